package limiter

import (
	"cmp"
	"crypto/hmac"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	ticketFormat = 1
	sealedFormat = 2                // it has an Unbilled
	ticketLife   = 10 * time.Minute // or a rule's hold, if that is longer
)

// ErrBadTicket reports a ticket that no instance of this fleet signed.
var ErrBadTicket = errors.New("the ticket is not one that this service issued")

var ticketText = base64.RawURLEncoding.Strict()

// ticket is a signed record of what a check charged. It carries each limit too, so
// it is settled on the terms that it was issued on.
type ticket struct {
	id              [2]int64
	issued, expires int64
	localTo         int64 // the engine whose local counters were charged, or 0
	items           []item

	unbilled *Unbilled
	sealed   []byte // the same, encrypted, since a ticket shows no attribute
}

type item struct {
	rule        string
	key, mark   store.Key
	ban         store.Key // that a refund ends
	cost, entry int64
	limit       meter.Limit
	own         bool  // the limit is an account's, which the rule knows nothing of
	region      uint8 // see store.Charge
}

// The bits of the kernel's byte that hold item.own, and say that a mark, a ban's key or a region follows.
const (
	ownLimit = 0x80
	marked   = 0x40
	bannable = 0x20
	regional = 0x10
)

var otherKeyBits = [...]byte{marked, bannable}

func (it *item) otherKeys() [2]*store.Key { return [...]*store.Key{&it.mark, &it.ban} }

// The numbers of a ticket and of an item, in their order in the text.

func (t *ticket) numbers() [5]*int64 {
	return [...]*int64{&t.id[0], &t.id[1], &t.issued, &t.expires, &t.localTo}
}

func (it *item) numbers() [11]*int64 {
	l := &it.limit
	return [...]*int64{&it.cost, &it.entry, &l.Size, &l.Count, &l.Period, &l.MaxTurns, &l.Step, &l.Tail, &l.Edges[0], &l.Edges[1], &l.Edges[2]}
}

// issue returns the ticket of an admitted request.
func (e *Engine) issue(d *Decision) string {
	t := ticket{id: [2]int64{randomID(), randomID()}, issued: d.Began}
	if d.Degraded {
		t.localTo = e.id
	}
	life := ticketLife
	t.items = make([]item, 0, 4)
	d.charged(func(l *Limit, c *store.Charge) {
		if c.Outcome.Verdict == meter.Fits && !l.onGuessKey {
			it := d.itemOf(l, c)
			if l.Rule.Ban != nil && l.gated && !e.options.Upgrading() {
				it.ban = d.group.Charges[l.gate].Key
			}
			t.items = append(t.items, it)
			life = max(life, l.Rule.Hold)
		}
	})
	t.expires = t.issued + (d.Waited + d.Delay + life).Microseconds()
	signer := e.options.Secrets.Signers()[0]
	if d.unbilled != nil {
		plain, _ := json.Marshal(d.unbilled) // plain data always encodes
		t.sealed = signer.cipher.Seal(nil, nil, plain, nil)
	}
	signed := t.append(append(d.identity[:0], e.prefix...)) // the namespace is signed, not sent
	d.identity = signer.appendSignature(signed, signed)
	return ticketText.EncodeToString(d.identity[len(e.prefix):])
}

func (d *Decision) itemOf(l *Limit, c *store.Charge) item {
	return item{l.Rule.Name, c.Key, c.Mark, store.Key{}, c.Cost, c.Outcome.Entry, *c.Limit, d.Matches.List[l.Match].Tier.OfAccount(), c.Region}
}

// open verifies a ticket's text and reads it.
func (e *Engine) open(text string) (*ticket, error) {
	raw, err := ticketText.AppendDecode(slices.Clone(e.prefix), []byte(text))
	end := len(raw) - signatureSize
	if err != nil || end <= len(e.prefix) || raw[len(e.prefix)] != ticketFormat && raw[len(e.prefix)] != sealedFormat {
		return nil, ErrBadTicket
	}
	t, err := readTicket(raw[len(e.prefix)], raw[len(e.prefix)+1:end])
	signs := func(s *Signer) bool { return hmac.Equal(s.appendSignature(nil, raw[:end]), raw[end:]) && t.unseal(s) }
	if err != nil || slices.ContainsFunc(e.options.Secrets.Signers(), signs) {
		return t, err
	}
	later := e.options.Secrets.Reread(t.localTo != 0 && e.options.Clock() < t.expires)
	if slices.ContainsFunc(e.options.Secrets.Signers(), signs) {
		return t, nil
	}
	return nil, cmp.Or(later, ErrBadTicket)
}

func (t *ticket) unseal(s *Signer) bool {
	if t.sealed == nil {
		return true
	}
	plain, err := s.cipher.Open(nil, nil, t.sealed, nil)
	return err == nil && json.Unmarshal(plain, &t.unbilled) == nil
}

func (t *ticket) append(dst []byte) []byte {
	if t.sealed == nil {
		dst = append(dst, ticketFormat)
	} else {
		dst = append(binary.AppendVarint(append(dst, sealedFormat), int64(len(t.sealed))), t.sealed...)
	}
	for _, n := range t.numbers() {
		dst = binary.AppendVarint(dst, *n)
	}
	for i := range t.items {
		it := &t.items[i]
		for _, n := range it.numbers() {
			dst = binary.AppendVarint(dst, *n)
		}
		dst = binary.AppendVarint(dst, int64(len(it.rule)))
		dst = append(append(append(dst, it.rule...), it.key[:]...), byte(it.limit.Kernel))
		kernel := len(dst) - 1
		if it.own {
			dst[kernel] |= ownLimit
		}
		for n, key := range it.otherKeys() {
			if *key != (store.Key{}) {
				dst[kernel] |= otherKeyBits[n]
				dst = append(dst, key[:]...)
			}
		}
		if it.region != 0 {
			dst[kernel] |= regional
			dst = append(dst, it.region)
		}
	}
	return dst
}

func readTicket(format byte, b []byte) (*ticket, error) {
	whole := true
	read := func(numbers ...*int64) {
		for _, n := range numbers {
			var size int
			*n, size = binary.Varint(b)
			b, whole = b[max(size, 0):], whole && size > 0
		}
	}
	t := &ticket{}
	if format == sealedFormat {
		var size int64
		if read(&size); size <= 0 || size > int64(len(b)) {
			return nil, ErrBadTicket
		}
		t.sealed, b = b[:size], b[size:]
	}
	numbers := t.numbers()
	for read(numbers[:]...); whole && len(b) > 0; {
		var it item
		var name int64
		numbers := it.numbers()
		read(append(numbers[:], &name)...)
		if name < 0 || name >= int64(len(b)-len(it.key)) {
			return nil, ErrBadTicket
		}
		it.rule, b = string(b[:name]), b[name:]
		kernel := b[len(it.key)]
		it.key, it.limit.Kernel, it.own, b = store.Key(b), meter.Kernel(kernel&^(ownLimit|marked|bannable|regional)), kernel&ownLimit != 0, b[len(it.key)+1:]
		for n, key := range it.otherKeys() {
			if kernel&otherKeyBits[n] == 0 {
				continue
			}
			if len(b) < len(key) {
				return nil, ErrBadTicket
			}
			*key, b = store.Key(b), b[len(key):]
		}
		if kernel&regional != 0 {
			if len(b) == 0 {
				return nil, ErrBadTicket
			}
			it.region, b = b[0], b[1:]
		}
		t.items = append(t.items, it)
	}
	if !whole {
		return nil, ErrBadTicket
	}
	return t, nil
}

// randomID need not be secret, only unlikely to repeat.
func randomID() int64 { return rand.Int64() | 1 }
