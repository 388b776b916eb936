package usage

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const (
	scanAtOnce = 1000
	// A page that has searched for this long is given as it is.
	pageTime = 2 * time.Second
	// clockError is how far the store's clock may be ahead of this instance's.
	clockError = 5 * 60 * meter.Second
)

// Why a query was refused. Any other error of a listing means that the store cannot give a whole answer now.
var (
	ErrNoUsage  = errors.New("no usage is kept under that rule")
	ErrBadQuery = errors.New("bad request")
)

// Query picks rows of one rule.
type Query struct {
	Rule string
	// At picks the windows that hold that time. The default is now. With Since or Until, they are
	// those that end after Since and no later than Until, so that periods in a row share no window.
	At, Since, Until time.Time
	// Month, if set, stands for Since and Until at its bounds, in the time zone that each window had.
	Month time.Time
	Key   map[string]string // values of the key's attributes: themselves, or their digests or fingerprints
	Over  float64           // the least Percent, if above 0
	After string            // the cursor of the page before
}

// position is a cursor's content.
type position struct {
	At     int64  `json:"a,omitempty"` // so that "now" stays the same moment
	End    int64  `json:"e"`           // no later window is left
	Within string `json:"c,omitempty"` // the store's cursor in that window
	Home   string `json:"h,omitempty"` // the region whose store has caught up with the others
}

// Listing goes through the rows of a query: window by window, the latest first, and in no order within one.
type Listing struct {
	Attributes []string // of the rows' keys

	keeper  *Keeper
	rule    string
	over    int64
	wanted  map[string][]string      // each spelling of the values asked for
	values  map[string]string        // those of them from which a counter can be found
	windows [][]period               // that are left, each with the same End
	zones   map[int64]*time.Location // by End
	passes  func(from, end int64) bool
	position
}

// List starts a listing.
func (k *Keeper) List(ctx context.Context, q Query) (*Listing, error) {
	first, _ := k.namesOf(q.Rule)
	l := &Listing{keeper: k, rule: first, over: int64(math.Ceil(q.Over*onePercent - 1e-6)), Attributes: []string{}, zones: map[int64]*time.Location{}}
	ranged := !q.Since.IsZero() || !q.Until.IsZero() || !q.Month.IsZero()
	if l.End = math.MaxInt64; !ranged {
		l.At = cmp.Or(q.At, moment(store.Now())).UnixMicro()
	}
	if q.After != "" {
		if text, err := base64.RawURLEncoding.DecodeString(q.After); err != nil || json.Unmarshal(text, &l.position) != nil || l.End == math.MaxInt64 {
			return nil, errBadCursor
		}
	}
	l.passes = func(from, end int64) bool {
		if !q.Month.IsZero() {
			year, month, _ := moment(end - 1).In(cmp.Or(l.zones[end], time.UTC)).Date()
			return year == q.Month.Year() && month == q.Month.Month()
		} else if ranged {
			return (q.Since.IsZero() || end > q.Since.UnixMicro()) && (q.Until.IsZero() || end <= q.Until.UnixMicro())
		}
		return from <= l.At && l.At < end
	}
	periods, err := l.catalogue(ctx)
	if err != nil {
		return nil, err
	}
	var known []string
	if rule := k.Rules().Renamed(q.Rule); rule != nil && rule.Usage != nil {
		known = slices.Clone(rule.Key)
	} else if len(periods) == 0 {
		return nil, ErrNoUsage
	}
	today := slices.Clone(known)
	for _, p := range periods {
		known = union(known, p.Names)
	}
	if periods = slices.DeleteFunc(periods, func(p period) bool { return !l.passes(p.From, p.End) }); len(periods) == 0 {
		l.Attributes = union(l.Attributes, today)
	}
	if slices.ContainsFunc(periods, func(p period) bool { return p.Behind > store.Now() }) {
		return nil, errors.New("an instance has keys that are not on record yet")
	}
	for _, p := range periods {
		if l.Attributes = union(l.Attributes, p.Names); p.End > l.End {
			continue
		} else if last := len(l.windows) - 1; last >= 0 && l.windows[last][0].End == p.End {
			l.windows[last] = append(l.windows[last], p)
		} else {
			l.windows = append(l.windows, []period{p})
		}
	}
	return l, l.filterBy(q.Key, known)
}

var errBadCursor = fmt.Errorf(`%w: "after" takes the "next" of the page before`, ErrBadQuery)

func union(names, more []string) []string {
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// catalogue returns the rule's catalogue, the latest first, once this instance has written all that it knows.
func (l *Listing) catalogue(ctx context.Context) (all []period, err error) {
	k := l.keeper
	if k.Records == nil {
		return nil, documents.ErrNoRecords
	} else if err := k.Unsettled(); err != nil {
		return nil, err
	}
	unwritten := k.index(ctx)
	if l.Home, err = k.Replica.CatchUp(ctx, l.Home); err != nil {
		return nil, err
	}
	for page, err := range pages(ctx, k, k.catalogue(l.rule, 0)) {
		for _, e := range page {
			if err = cmp.Or(err, e.Err); e.Value != nil {
				all = append(all, *e.Value)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	zones := map[string]*time.Location{}
	kept := map[int64]bool{} // a window goes as a whole
	for _, p := range all {
		if zones[p.Zone] == nil {
			if zones[p.Zone], err = time.LoadLocation(p.Zone); err != nil {
				return nil, err
			}
		}
		l.zones[p.End] = zones[p.Zone]
		kept[p.End] = kept[p.End] || p.Until > store.Now()
	}
	if unwritten != nil && k.lacks(l.rule, l.passes) {
		return nil, fmt.Errorf("some keys are not on record yet: %w", unwritten)
	}
	all = slices.DeleteFunc(all, func(p period) bool { return !kept[p.End] })
	slices.SortFunc(all, func(a, b period) int { return cmp.Or(cmp.Compare(b.End, a.End), strings.Compare(a.id(), b.id())) })
	return all, nil
}

func (l *Listing) filterBy(key map[string]string, known []string) error {
	l.wanted, l.values = map[string][]string{}, map[string]string{}
	for name, text := range key {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%w: %.40q is no parameter, and no attribute of the rule's key (%s)", ErrBadQuery, name, strings.Join(known, ", "))
		}
		value := l.keeper.Rules().Normal(name, text)
		l.wanted[name] = []string{text, value, rules.Digest(value), shortened(value, maxValue)}
		if !isMasked(text) && value == text { // another spelling may be from before an edit of ignore_case
			l.values[name] = value
		}
	}
	return nil
}

const digestLength = len(rules.DigestPrefix) + 64

func isMasked(text string) bool {
	return strings.Contains(text, rules.DigestPrefix) || rules.IsFingerprint(text)
}

// shown masks the values that have become secret since they were written.
func shown(set *rules.Set, o *owner) *owner {
	for name, value := range o.Key {
		if !set.HidesHolder(name, value) {
			continue
		} else if at := len(value) - digestLength; at >= 0 && strings.HasPrefix(value[at:], rules.DigestPrefix) {
			o.Key[name] = value[at:] // it is one, or was shortened to end in one
		} else {
			o.Key[name] = rules.Digest(value)
		}
	}
	return o
}

func (l *Listing) matches(o *owner) bool {
	for name, spellings := range l.wanted {
		value, has := o.Key[name]
		byFingerprint := rules.IsFingerprint(spellings[0]) && rules.FingerprintOfDigest(value) == spellings[0]
		if !has || !slices.Contains(spellings, value) && !byFingerprint {
			return false
		}
	}
	return l.passes(o.From, l.End) // windows that end together may start apart
}

// Done reports whether there are no more rows.
func (l *Listing) Done() bool { return len(l.windows) == 0 }

// Cursor is the After of a query that goes on from here, or "" at the end.
func (l *Listing) Cursor() string {
	if l.Done() {
		return ""
	}
	at := l.position
	at.End = l.windows[0][0].End
	text, _ := json.Marshal(at) // numbers and text
	return base64.RawURLEncoding.EncodeToString(text)
}

// Next returns up to limit rows. Before the end, a page has fewer only under a filter, or if the store is slow.
func (l *Listing) Next(ctx context.Context, limit int) ([]Row, error) {
	rows, began := []Row{}, time.Now()
	filtered := l.filtered()
	for sparse := filtered; !l.Done() && len(rows) < limit && time.Since(began) < pageTime; {
		// A search reads ahead, and starts again in smaller steps if it finds more than the page holds.
		size := limit - len(rows)
		if sparse {
			size = max(size, scanAtOnce)
		} else if filtered && size <= limit/2 {
			break
		}
		found, next, err := l.step(ctx, size)
		if err != nil {
			return nil, err
		} else if len(rows)+len(found) > limit && sparse {
			sparse = false
			continue
		}
		if rows, l.Within = append(rows, found...), next; next == "" {
			l.windows = l.windows[1:]
		}
	}
	return rows, l.keeper.Unsettled() // an outage meanwhile may have left debts
}

// step reads about size of the current window's records, and returns the rows that pass and the store's cursor.
func (l *Listing) step(ctx context.Context, size int) (rows []Row, next string, err error) {
	k, set, w := l.keeper, l.keeper.Rules(), window{l.rule, l.windows[0][0].End}
	if w.End != l.End {
		l.End, l.Within = w.End, ""
	}
	records := k.records(w, 0)
	var entries []documents.Entry[record]
	if ids := l.idsIn(l.windows[0]); ids != nil && len(ids) <= size && l.Within == "" {
		entries, err = records.Read(ctx, ids...)
	} else if entries, next, err = records.Page(ctx, l.Within, size); errors.Is(err, store.ErrBadCursor) {
		err = errBadCursor
	}
	var ids []string
	var counters []store.Key
	entries = slices.DeleteFunc(entries, func(e documents.Entry[record]) bool {
		if err = cmp.Or(err, e.Err); e.Value == nil || e.Value.Owner == nil || !l.matches(shown(set, e.Value.Owner)) {
			return true
		}
		key, bad := keyOf(e.ID)
		ids, counters, err = append(ids, e.ID), append(counters, key), cmp.Or(err, bad)
		return false
	})
	if err != nil {
		return nil, "", err
	}
	reads, err := k.read(ctx, counters)
	if err != nil {
		return nil, "", err
	}
	sizes, err := l.sizesNow(entries)
	if err != nil {
		return nil, "", err
	}
	// A part that was copied and dropped between those two reads is in neither.
	copies := entries
	if store.Now()+clockError >= w.End+meter.Settling || k.evicted.count.Load() > 0 {
		if err := k.copyEvicted(ctx); err != nil && k.evicted.holds(w) {
			return nil, "", err
		}
		copies, err = records.Read(ctx, ids...)
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		s, latest := sightOf(reads[i], w.End), cmp.Or(copies[i].Value, entries[i].Value)
		parts := with(latest.Parts, k.partsIn(s))
		of := entries[i].Value.Owner
		total, share := of.total(parts, w.End, s)
		if size, known := sizes[counters[i]]; known && (!of.EachRegion || len(parts) < 2) {
			total.Size = size
			share = total.share(s.balance, s.now < w.End)
		}
		if row := k.rowOf(w, counters[i], of, total, share, s); len(parts) > 0 && (l.over == 0 || row.share >= l.over) {
			rows = append(rows, row)
		}
		err = copies[i].Err
	}
	return rows, next, err
}

// sizesNow returns the limits that the keys of an open window have now. An export of all rows does
// without, since it would read every account.
func (l *Listing) sizesNow(entries []documents.Entry[record]) (map[store.Key]int64, error) {
	if !l.filtered() || l.End <= store.Now() || l.keeper.termsOf(l.rule) == nil {
		return nil, nil
	}
	keys := make([][]rules.Attribute, len(entries))
	for i, e := range entries {
		for name, value := range e.Value.Owner.Key {
			keys[i] = append(keys[i], rules.Attribute{Name: name, Value: value})
		}
	}
	return l.keeper.Engine.Sizes(l.rule, keys)
}

func (l *Listing) filtered() bool { return l.over > 0 || len(l.wanted) > 0 }

// idsIn returns the records that the query's values name in a window, or nil if it must be searched.
func (l *Listing) idsIn(periods []period) []string {
	ids := map[string]bool{}
	for _, p := range periods {
		var values []string
		for _, name := range p.Names {
			value, given := l.values[name]
			if values = append(values, value); !given {
				return nil
			}
		}
		ids[idOf(l.keeper.Engine.KeyOf(p.Family, values))] = true
	}
	return slices.Sorted(maps.Keys(ids))
}
