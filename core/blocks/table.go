package blocks

import (
	"cmp"
	"iter"
	"math"
	"net/netip"
	"slices"
	"sort"
	"strings"
	"unique"
)

// The ends of a block that stays, and of one that was lifted. No clock is wrong about either.
const (
	forever = math.MaxInt64
	lifted  = 1
)

// subject is a network, or else a temporary override in its stored form.
type subject struct {
	network  netip.Prefix
	override unique.Handle[string]
}

func (s subject) isOverride() bool { return !s.network.IsValid() }

// compare puts the overrides before the networks.
func (s subject) compare(other subject) int {
	if order := Compare(s.network, other.network); order != 0 || s.override == other.override {
		return order
	}
	return strings.Compare(s.override.Value(), other.override.Value())
}

// entry is the latest word on one subject. Its times are Unix microseconds.
type entry struct {
	subject
	at    int64 // when it was said
	until int64 // when it ends, or ended
	keep  int64 // until when it is needed: to be in force, or to outweigh an older copy that still is
}

func (e entry) outweighs(other entry) bool {
	return cmp.Or(cmp.Compare(e.at, other.at), cmp.Compare(e.until, other.until), cmp.Compare(e.keep, other.keep)) > 0
}

// onlyAdds reports whether it is a block that follows no unblock, and so is not meant to shorten another.
func (e entry) onlyAdds() bool { return !e.isOverride() && e.keep == e.until }

// Compare orders networks by their first address, and puts one before those inside it.
func Compare(a, b netip.Prefix) int {
	if order := a.Addr().Compare(b.Addr()); order != 0 {
		return order
	}
	return a.Bits() - b.Bits()
}

// table has one entry for each of its subjects, in their order. It never changes.
type table []entry

func sorted(entries []entry) table {
	slices.SortFunc(entries, func(a, b entry) int { return a.compare(b.subject) })
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.subject == b.subject })
}

// find returns the zero entry, which every other outweighs, for a subject that is not there.
func (t table) find(s subject) entry {
	if i, found := sort.Find(len(t), func(i int) int { return s.compare(t[i].subject) }); found {
		return t[i]
	}
	return entry{}
}

func (t table) overrides() table {
	return t[:sort.Search(len(t), func(i int) bool { return !t[i].isOverride() })]
}

// union yields the weightier entry for each subject of two tables.
func union(a, b table) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for a, b := a, b; len(a)+len(b) > 0; {
			var next entry
			switch {
			case len(b) == 0 || len(a) > 0 && a[0].compare(b[0].subject) < 0:
				next, a = a[0], a[1:]
			case len(a) == 0 || a[0].subject != b[0].subject:
				next, b = b[0], b[1:]
			default:
				next, a, b = weightier(a[0], b[0]), a[1:], b[1:]
			}
			if !yield(next) {
				return
			}
		}
	}
}

func weightier(a, b entry) entry {
	if b.outweighs(a) {
		return b
	}
	return a
}

func merge(a, b table) table { return slices.AppendSeq(make(table, 0, len(a)+len(b)), union(a, b)) }

// needed is merge without the entries that have done their work.
func needed(a, b table, now int64) table {
	return slices.DeleteFunc(merge(a, b), func(e entry) bool { return e.keep <= now })
}

// newsTo returns the entries that the other table lacks, or has older ones for.
func (t table) newsTo(other table) (news table) {
	for _, e := range t {
		if e.outweighs(other.find(e.subject)) {
			news = append(news, e)
		}
	}
	return news
}

// index is a table that finds the networks around an address by one binary search.
type index struct {
	table
	outer []int32 // for each entry, the place of the narrowest one around it, or -1
	ends  int64   // when its last block does
}

func indexOf(t table) *index {
	x := &index{table: t, outer: make([]int32, len(t))}
	for i, e := range t {
		if x.outer[i] = x.around(int32(i-1), e.network.Addr()); !e.isOverride() {
			x.ends = max(x.ends, e.until)
		}
	}
	return x
}

// around goes outwards from the entry at i, to the first that holds the address.
func (x *index) around(i int32, address netip.Addr) int32 {
	for i >= 0 && !x.table[i].network.Contains(address) {
		i = x.outer[i]
	}
	return i
}

// blocks reports whether an entry blocks the address, and is not outweighed in the other table.
func (x *index) blocks(address netip.Addr, now int64, other table) bool {
	last := sort.Search(len(x.table), func(i int) bool { return address.Less(x.table[i].network.Addr()) }) - 1
	for i := x.around(int32(last), address); i >= 0; i = x.outer[i] {
		if e := x.table[i]; now < e.until && !other.find(e.subject).outweighs(e) {
			return true
		}
	}
	return false
}

// view is all that an instance knows. It never changes.
type view struct{ base, recent *index }

func (v *view) find(s subject) entry {
	return weightier(v.base.find(s), v.recent.find(s))
}
