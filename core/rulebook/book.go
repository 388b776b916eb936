// Package rulebook keeps the rules in force, with their text and history. They belong
// either to a file or to the store, which they outlive: an instance keeps its last good
// set, and refills a store that comes back empty or older.
package rulebook

import (
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// Options configure a Book. File or Documents says who owns the rules.
type Options struct {
	File      string
	Documents documents.Client
	Copies    documents.Copies
	Replica   *replica.Replica // nil with one store
	// Spread is how long the other instances need to take up a save. It is for a store that
	// can lose its data, since they then put it back.
	Spread  time.Duration
	Compile func(text []byte) (*rules.Set, error)
	// Merge makes in onto the change that a rule underwent between before and after.
	Merge     func(onto, before, after, rule string) (string, error)
	Prepare   func(*rules.Set) // if set, is told of a set just before it comes into force
	OnChange  func(*Edition)
	OnProblem func(error) // told once of each set or edit that cannot be put in force
}

// Edition is one version of the rules. It never changes.
type Edition struct {
	Revision
	Text string // as its author wrote it
	Tag  string // tells it from every other version
	// Checksum is of the Text alone, so instances whose files have different histories agree on it.
	Checksum uint32
	// Problem is why the owner's latest rules are not in force. Set is then the last good one.
	Problem error
	Set     *rules.Set

	history *history
}

// Source is where an instance has its rules from.
type Source uint8

// The sources, from the least to the most reliable.
const (
	Initial Source = iota // the store has not answered, and may hold others
	Copy                  // the store has not answered, and these are the last that it held
	Owner                 // the store or the file
)

// Book holds the current Edition. It is safe for concurrent use.
type Book struct {
	options Options
	initial string
	state   atomic.Pointer[state]
	fresh   documents.Freshness
	topic   *replica.Topic

	turn   upkeep.Turn // held from reading or writing the store until the result is published; it guards the rest
	stored *documents.Document[history]
	failed time.Time // when a read last did
}

// state is all that a check needs, behind one atomic load.
type state struct {
	*Edition
	source Source
}

// New returns a book that starts from the text: the file's, or the initial rules. A copy of
// saved rules takes the place of the initial ones. It does not call the store.
func New(options Options, text []byte) (*Book, error) {
	set, err := options.Compile(text)
	if err != nil {
		return nil, err
	}
	b := &Book{options: options, initial: string(text), turn: upkeep.NewTurn(), stored: documents.Open[history](options.Documents, kind, name)}
	b.fresh = documents.Freshness{Refresh: b.Refresh, Down: b.stored.Down, Patience: options.Documents.Timeout}
	b.topic = options.Replica.Share(name, documents.Merging(kind, name, b.newer))
	if options.File != "" {
		b.state.Store(&state{b.fromFile(new(history), text, set), Owner})
		return b, nil
	}
	first := &state{editionOf(&history{Text: b.initial}, set), Initial}
	if saved := documents.LoadCopy[history](options.Copies, kind, name); saved != nil && saved.Version == 0 {
		first.source = Copy
	} else if saved != nil {
		if set, err := options.Compile([]byte(saved.Text)); err == nil {
			first = &state{editionOf(saved, set), Copy}
		}
	}
	b.state.Store(first)
	return b, nil
}

// Rules returns those in force, without waiting.
func (b *Book) Rules() (*rules.Set, Source) {
	s := b.state.Load()
	return s.Set, s.source
}

// CatchUp waits for the store's rules if this instance's are too old, as after a freeze.
func (b *Book) CatchUp(now int64) (waited bool) { return b.options.File == "" && b.fresh.CatchUp(now) }

func editionOf(v *history, set *rules.Set) *Edition {
	return &Edition{Revision: v.Revision, Text: v.Text, Tag: v.tag(), Checksum: crc32.ChecksumIEEE([]byte(v.Text)), Set: set, history: v}
}

// Current returns the edition that this instance holds, without waiting.
func (b *Book) Current() *Edition { return b.state.Load().Edition }

// File returns the path of the file that owns the rules, or "" if the store does.
func (b *Book) File() string { return b.options.File }

// History lists the edition and the versions kept from before it, newest first.
func (e *Edition) History() []Revision { return e.history.revisions() }

// PastSets compiles and yields each earlier version that is kept.
func (b *Book) PastSets(yield func(*rules.Set) bool) {
	e := b.Current()
	for _, r := range e.History()[1:] {
		_, text, _ := e.history.at(r.Version)
		if set, err := b.Compile(text); err == nil && !yield(set) {
			return
		}
	}
}

// At returns a version from the edition's history. Version 0 is this instance's initial rules.
func (b *Book) At(e *Edition, version int) (r Revision, text string, held bool) {
	if version == 0 && b.options.File == "" {
		return Revision{}, b.initial, true
	}
	return e.history.at(version)
}

// FileChanged puts the file's new rules in force or, given an error, keeps the last good ones.
func (b *Book) FileChanged(text []byte, set *rules.Set, err error) {
	next := *b.Current()
	if next.Problem = err; err == nil && string(text) != next.Text {
		next = *b.fromFile(next.history, text, set)
	}
	b.publish(&next)
}

func (b *Book) fromFile(last *history, text []byte, set *rules.Set) *Edition {
	return editionOf(last.followedBy(string(text), Revision{Saved: now(), Author: b.options.File}), set)
}

func (b *Book) publish(next *Edition) {
	last := b.state.Load()
	if next.Set != last.Set && b.options.Prepare != nil {
		b.options.Prepare(next.Set)
	}
	if next.Problem != nil {
		b.state.Store(&state{next, last.source})
	} else {
		b.state.Store(&state{next, Owner})
	}
	if b.options.File == "" && next.Problem == nil && (next.history != last.history || last.source == Initial) {
		documents.SaveCopy(b.options.Copies, kind, name, next.history)
	}
	if next.Problem != nil {
		b.options.OnProblem(next.Problem)
	} else if next.Tag != last.Tag {
		b.options.OnChange(next)
	}
}

func now() time.Time { return time.UnixMicro(store.Now()).UTC() }
