package limiter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	secretName      = "ticket-secret"
	maxOtherSecrets = 100
	// sharedSecrets is how many of a region's newest others go to the other regions. All regions' together fit the list.
	sharedSecrets = 15
)

var secretKind = documents.Kind{Format: 1}

// SecretCopier lets each region verify the tickets of the others.
var SecretCopier = documents.Merging(secretKind, secretName, func(ours, theirs *secretDocument) *secretDocument {
	for _, secret := range append([]string{theirs.Secret}, theirs.Others[:min(len(theirs.Others), sharedSecrets)]...) {
		ours = ours.with(secret)
	}
	return ours
})

var errSecretUnknown = errors.New("the secret that signed the ticket may not have reached this instance yet")

// StoredSecret is for instances with no API key: the first one leaves a random secret in the
// store. Until an instance has read that, it signs with its own, which it adds afterwards.
type StoredSecret struct {
	// Gather, if set, brings the store the secrets of the other regions, or says why it cannot.
	Gather func(context.Context) error

	signers atomic.Pointer[signers]
	used    atomic.Bool // since the last Sync

	turn       chan struct{} // held during a call to the store; it guards the rest
	stored     *documents.Document[secretDocument]
	ours       string
	signed     bool // with ours
	synced     bool
	triedAt    int64
	gatheredAt int64
	ungathered error
}

type secretDocument struct {
	Secret string   `json:"secret"`
	Others []string `json:"others,omitempty"` // that have signed tickets too, newest first
}

// with returns the same document if it has the secret.
func (d *secretDocument) with(secret string) *secretDocument {
	if d.Secret == secret || slices.Contains(d.Others, secret) {
		return d
	}
	return &secretDocument{d.Secret, slices.Concat([]string{secret}, d.Others[:min(len(d.Others), maxOtherSecrets-1)])}
}

// NewStoredSecret does no I/O. Call Sync at the start, and then every second.
func NewStoredSecret(client documents.Client) *StoredSecret {
	s := &StoredSecret{stored: documents.Open[secretDocument](client, secretKind, secretName), ours: randomSecret()}
	s.turn = make(chan struct{}, 1)
	s.signers.Store(new(signersOf([]string{s.ours})))
	return s
}

// Signers implements Secrets.
func (s *StoredSecret) Signers() []*Signer {
	if !s.used.Load() {
		s.used.Store(true)
	}
	return *s.signers.Load()
}

// Reread implements Secrets. Forged tickets can make it call the store only a few times a second.
func (s *StoredSecret) Reread(degraded bool) error {
	if s.stored.Down() {
		return errSecretUnknown
	}
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.Gather != nil && store.Now()-s.gatheredAt > 100*meter.Millisecond {
		s.ungathered = s.Gather(context.Background())
		s.gatheredAt, s.triedAt = store.Now(), 0
	}
	if store.Now()-s.triedAt > 100*meter.Millisecond && !s.stored.Down() {
		if err := s.sync(context.Background()); err != nil {
			return fmt.Errorf("%w: %w", errSecretUnknown, err)
		}
	}
	if degraded || !s.synced || s.ungathered != nil { // its instance may still be cut off
		return errSecretUnknown
	}
	return nil
}

// Sync adopts the store's secret, or gives it ours. It calls the store again only while
// tickets are in use, since a store that lost its data may have been given another.
func (s *StoredSecret) Sync(ctx context.Context) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.used.Load() || !s.synced {
		_ = s.sync(ctx) // ours stays, and the next call tries again
	}
}

func (s *StoredSecret) sync(ctx context.Context) error {
	s.triedAt, s.synced = store.Now(), false
	changed, err := s.stored.Read(ctx)
	if s.signed = s.used.Swap(false) || s.signed; err != nil || s.stored.Unreadable != nil {
		s.synced = err == nil
		return err
	}
	doc := s.stored.Value
	if doc == nil {
		doc = &secretDocument{Secret: s.ours}
	} else if s.signed {
		doc = doc.with(s.ours)
	}
	if doc != s.stored.Value {
		if err := s.stored.Write(ctx, doc); errors.Is(err, store.ErrConflict) {
			return s.sync(ctx)
		} else if err != nil {
			return err
		}
	}
	if s.synced = true; changed || s.ours != doc.Secret {
		s.signers.Store(new(signersOf(slices.Concat([]string{doc.Secret, s.ours}, doc.Others))))
		s.ours = doc.Secret
	}
	return nil
}
