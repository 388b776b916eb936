package accounts

import (
	"encoding/binary"
	"hash/fnv"
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/rules"
)

const (
	maxAccounts = 1 << 18 // that an instance remembers
	maxAbsences = 1 << 17 // values that it remembers to have none
	ways        = 8       // places that one key can have in a table
	regular     = 2       // uses that tell a customer from a value that was made up for one check
)

// key is how a check names an account. It is quicker to make than a digest, and holds no secret.
type key [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func keyOf(attribute, value string) key {
	return key{maphash.String(seeds[0], value), maphash.String(seeds[1], value) ^ maphash.String(seeds[0], attribute) | 1}
}

// tag is how instances name an account to each other.
type tag uint64

// everything stands for all accounts.
const everything tag = 0

func tagOf(h rules.Holder) tag {
	attribute := fnv.New64a()
	attribute.Write([]byte(h.Attribute))
	return tag(binary.BigEndian.Uint64(h.Sum[:])^attribute.Sum64()) | 1
}

// entry is what one read found. Times are in Unix microseconds.
type entry struct {
	key         key
	rereadAt    atomic.Int64 // from then on, a use has it read again in the background
	place       *place
	unreadable  bool
	announced   bool         // a change to it has been announced since the read
	*content                 // nil if there is no account
	usableUntil atomic.Int64 // from then on, a check waits for that read
	readAt      int64
	holder      rules.Holder
}

// content is shared by accounts that say the same.
type content struct {
	account rules.Account
	terms   atomic.Pointer[rules.Terms]
}

// table is a cache of fixed size that is read without a lock. Its writers must take turns.
type table struct {
	size uint64                  // in rows, a power of two
	rows atomic.Pointer[[]place] // nil until the first put
}

// place holds an entry, and repeats what most checks need of it: following the pointer would
// miss the processor's cache a second time, which is most of what an account costs a check.
type place struct {
	key        [2]atomic.Uint64 // zero only if the place was never used
	quietUntil atomic.Int64     // the entry's rereadAt, or 0 while it is doubted or being replaced
	content    atomic.Pointer[content]
	entry      atomic.Pointer[entry]
	uses       atomic.Int32 // up to regular
}

// nth returns the places that a key can have, in the order in which they are tried.
func nth(row []place, k key, n uint64) *place { return &row[(k[1]>>1+n)%ways] }

// row returns a slice, since Go would read an array's first bytes to check the pointer.
func (t *table) row(k key) []place {
	if all := t.rows.Load(); all != nil {
		return (*all)[(k[0]&(t.size-1))*ways:][:ways]
	}
	return nil
}

func (t *table) find(k key) *place {
	row := t.row(k)
	for n := range uint64(len(row)) {
		switch p := nth(row, k, n); {
		case p.key[1].Load() == 0:
			return nil
		case p.has(k) && p.entry.Load() != nil:
			if p.uses.Load() < regular {
				p.uses.Add(1)
			}
			return p
		}
	}
	return nil
}

func (p *place) has(k key) bool { return p.key[0].Load() == k[0] && p.key[1].Load() == k[1] }

// quiet returns the key's account if nothing needs doing about it, and no writer came between.
func (p *place) quiet(k key, now int64) *content {
	until, c := p.quietUntil.Load(), p.content.Load()
	if now < until && p.has(k) && p.quietUntil.Load() == until {
		return c
	}
	return nil
}

// entryOf returns nil if another key has taken the place.
func (p *place) entryOf(k key) *entry {
	if p != nil {
		if e := p.entry.Load(); e != nil && e.key == k {
			return e
		}
	}
	return nil
}

// put returns the entry that made way, if any.
func (t *table) put(e *entry) (gone *entry) {
	if t.rows.Load() == nil {
		t.rows.Store(new(make([]place, t.size*ways)))
	}
	p := t.find(e.key)
	if p == nil {
		p = roomIn(t.row(e.key), e.key)
		p.uses.Store(0)
	}
	p.quietUntil.Store(0)
	p.key[0].Store(e.key[0])
	p.key[1].Store(e.key[1])
	p.content.Store(e.content)
	e.place, gone = p, p.entry.Swap(e)
	p.quietUntil.Store(e.rereadAt.Load())
	return gone
}

// roomIn returns a free place, or else one that is little used.
func roomIn(row []place, k key) *place {
	for n := range uint64(ways) {
		if p := nth(row, k, n); p.entry.Load() == nil {
			return p
		}
	}
	first := rand.Uint64N(ways)
	for n := range uint64(ways) {
		if p := nth(row, k, first+n); p.uses.Load() < regular {
			return p
		}
	}
	for i := range row { // all were regulars once, and must show that they still are
		row[i].uses.Store(regular - 1)
	}
	return nth(row, k, first)
}

// leave frees the entry's place, unless another has it by now.
func (e *entry) leave() {
	if e.place.entry.Load() == e {
		e.place.quietUntil.Store(0)
		e.place.content.Store(nil)
		e.place.entry.Store(nil)
	}
}
