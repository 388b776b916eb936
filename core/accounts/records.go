package accounts

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// importStep is how many accounts of an import are saved and announced at a time.
const importStep = 2000

// ErrUnannounced is the error of a change that the store has, and other instances may not know of.
var ErrUnannounced = errors.New("the other instances could not be told yet")

// Saved is an account with its holder.
type Saved struct {
	rules.Holder
	Value string // "" if it is secret, or was only ever given as a digest
	rules.Account
	Err error // why it cannot be read
	// Over, if set, gives what to save in place of an account that exists.
	Over func(old rules.Account) rules.Account
}

// record is an account's stored form.
type record struct {
	Value      string                   `json:"v,omitempty"`
	Attributes map[string]string        `json:"a,omitempty"`
	Limits     map[string]rules.Numbers `json:"l,omitempty"`
	Blocked    bool                     `json:"b,omitempty"`
	Deleted    bool                     `json:"d,omitempty"`
	stamp
}

func (r *record) account() rules.Account {
	return rules.Account{Attributes: r.Attributes, Limits: r.Limits, Blocked: r.Blocked}
}

// over returns the record that replaces old. Saved by its digest, it keeps a value that may be shown.
func (s *Saved) over(old *record, set *rules.Set) *record {
	a := s.Account
	if old != nil && s.Over != nil {
		a = s.Over(old.account())
	}
	r := &record{Value: s.Value, Attributes: a.Attributes, Limits: a.Limits, Blocked: a.Blocked}
	if old != nil && s.Value == "" && !set.HidesHolder(s.Attribute, old.Value) {
		r.Value = old.Value
	}
	return r
}

// Name shows a secret as its fingerprint.
func (s *Saved) Name() string {
	return s.Attribute + "=" + cmp.Or(s.Value, s.Fingerprint())
}

// Masked hides the attributes that the rules have made secret since the account was saved.
func Masked(set *rules.Set, a rules.Account) rules.Account {
	a.Attributes = maps.Clone(a.Attributes)
	for name, text := range a.Attributes {
		if set.HidesHolder(name, text) {
			a.Attributes[name] = rules.Fingerprint(text)
		}
	}
	return a
}

// Faults returns what is wrong with the account under those rules.
func (s *Saved) Faults(set *rules.Set) rules.Faults {
	_, faults := set.Terms(s.Holder, &s.Account)
	// JSON spells a byte in six at most, so a few parts always fit.
	if len(s.Attributes) > 6 || len(s.Limits) > 0 {
		if body, _ := (documents.Kind{Format: format}).Encode(s.over(nil, set)); len(body) > store.MaxRecord {
			faults = append(faults, rules.Fault{Message: fmt.Sprintf("the account takes more than %d KiB", store.MaxRecord>>10), Mend: "shorten it"})
		}
	}
	return faults
}

const prefix, format = "accounts/", 1

func (d *Directory) collection(attribute string) documents.Collection[record] {
	return documents.Collection[record]{Records: d.options.Records, Collection: store.Collection{Name: prefix + attribute}, Format: format}
}

func idOf(h rules.Holder) string { return base64.RawURLEncoding.EncodeToString(h.Sum[:]) }

// savedIn returns nil if there is no such record.
func savedIn(attribute string, e documents.Entry[record]) *Saved {
	if live(e.Value) == nil && e.Err == nil {
		return nil
	}
	r := cmp.Or(e.Value, new(record))
	return &Saved{Holder: holderOf(attribute, e.ID), Value: r.Value, Account: r.account(), Err: e.Err}
}

func holderOf(attribute, id string) rules.Holder {
	h := rules.Holder{Attribute: attribute}
	sum, _ := base64.RawURLEncoding.DecodeString(id)
	copy(h.Sum[:], sum)
	return h
}

// Get reads an account from the store. It returns nil if there is none.
func (d *Directory) Get(ctx context.Context, h rules.Holder) (*Saved, error) {
	found, err := d.collection(h.Attribute).Read(ctx, idOf(h))
	if err != nil {
		return nil, err
	}
	return savedIn(h.Attribute, found[0]), nil
}

// ToCheck returns the accounts without the faulty parts that the store already has for them. An edit of
// the rules made those unfit, which must not stand in the way of another change, or of importing an export.
func (d *Directory) ToCheck(ctx context.Context, set *rules.Set, attribute string, list ...Saved) ([]Saved, error) {
	var ids []string
	var faulty []*Saved
	list = slices.Clone(list)
	for i := range list {
		if s := &list[i]; len(s.Faults(set)) > 0 {
			ids, faulty = append(ids, idOf(s.Holder)), append(faulty, s)
		}
	}
	found, err := d.collection(attribute).Read(ctx, ids...)
	for i, e := range found {
		if s := faulty[i]; e.Value != nil {
			s.Attributes, s.Limits = maps.Clone(s.Attributes), maps.Clone(s.Limits)
			maps.DeleteFunc(s.Attributes, func(name, text string) bool {
				_, faults := set.Terms(s.Holder, &rules.Account{Attributes: map[string]string{name: text}})
				return e.Value.Attributes[name] == text && len(faults) > 0
			})
			maps.DeleteFunc(s.Limits, func(rule string, n rules.Numbers) bool {
				old, had := e.Value.Limits[rule]
				return had && reflect.DeepEqual(old, n)
			})
		}
	}
	return list, err
}

// Page lists accounts in no order. The cursor is "" at the start and at the end.
func (d *Directory) Page(ctx context.Context, attribute, cursor string, limit int) (page []*Saved, next string, err error) {
	for more := true; more; more = cursor != "" && len(page) < limit {
		var found []documents.Entry[record]
		if found, cursor, err = d.collection(attribute).Page(ctx, cursor, limit-len(page)); err != nil {
			return nil, "", err
		}
		for _, e := range found {
			if s := savedIn(attribute, e); s != nil {
				page = append(page, s)
			}
		}
	}
	return page, cursor, nil
}

// Change saves what change makes of an account, where nil stands for none. change runs again after a
// lost race. The account is then in force here, and on every instance within 2 s.
func (d *Directory) Change(ctx context.Context, set *rules.Set, h rules.Holder, change func(old *Saved) (*Saved, error)) (*Saved, error) {
	var refused error
	var saved *Saved
	behind, err := d.edit(ctx, h, func(in documents.Collection[record], at replica.Place) error {
		entries, err := in.Update(ctx, []string{idOf(h)}, func(_ int, old *record) (*record, error) {
			var next *Saved
			if next, refused = change(savedIn(h.Attribute, documents.Entry[record]{ID: idOf(h), Value: old})); refused != nil {
				return nil, refused
			} else if next == nil {
				return d.stamped(old, nil, at), nil
			}
			return d.stamped(old, next.over(live(old), set), at), nil
		})
		saved = savedIn(h.Attribute, entries[0])
		return err
	})
	if refused != nil {
		return nil, refused
	}
	return saved, d.publishOne(ctx, h, behind, err)
}

// Discard deletes an account that cannot be read.
func (d *Directory) Discard(ctx context.Context, h rules.Holder) error {
	in := d.collection(h.Attribute)
	found, err := in.Read(ctx, idOf(h))
	if err != nil || found[0].Err == nil {
		return err
	}
	found[0].Err = nil
	if err = in.Write(ctx, found); err == nil && d.options.Replica.Several() { // another region may have a copy that can be read
		_, err = d.Change(ctx, nil, h, func(*Saved) (*Saved, error) { return nil, nil })
		return err
	}
	return d.publishOne(ctx, h, nil, err)
}

func (d *Directory) publishOne(ctx context.Context, h rules.Holder, behind, failure error) error {
	if behind != nil {
		failure = fmt.Errorf("%w: %w", ErrUnannounced, behind)
	}
	return d.publish(ctx, news{changed: []tag{tagOf(h)}}, failure)
}

// Import saves distinct accounts of one attribute, and can be repeated. It returns how many at the start
// of the list are saved for sure.
func (d *Directory) Import(ctx context.Context, set *rules.Set, list []Saved) (saved int, err error) {
	for step := range slices.Chunk(list, importStep) {
		ids, n := make([]string, len(step)), news{changed: make([]tag, len(step))}
		for i, s := range step {
			ids[i], n.changed[i] = idOf(s.Holder), tagOf(s.Holder)
		}
		in := d.collection(step[0].Attribute)
		in.Bulk = true
		at := d.options.Replica.Gather(ctx, in.Collection, ids)
		entries, err := in.Update(ctx, ids, func(i int, old *record) (*record, error) {
			return d.stamped(old, step[i].over(live(old), set), at), nil
		})
		if failed := slices.IndexFunc(entries, func(e documents.Entry[record]) bool { return e.Err != nil }); failed >= 0 {
			return saved + failed, d.publish(ctx, n, err)
		}
		saved += len(step)
		n.imported = saved == len(list)
		if err := d.publish(ctx, n, nil); err != nil {
			return saved, err
		}
		d.spread(ctx, in.Collection, ids, n.imported)
	}
	return saved, nil
}

// publish follows every write. One that changed nothing may repeat one that was never announced,
// and one that failed may have been applied, so it is announced without keeping its caller.
func (d *Directory) publish(ctx context.Context, n news, failure error) error {
	number := d.queue(n)
	if failure != nil {
		return failure
	}
	rereading := d.doubt(n.changed, store.Now())
	if err := d.announce(context.WithoutCancel(ctx), number); err != nil {
		return fmt.Errorf("%w: %w", ErrUnannounced, err)
	}
	d.settle(ctx, rereading)
	return nil
}
