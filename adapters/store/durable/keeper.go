package durable

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"time"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/meter"
)

const (
	// sweepStep is the least that a sweep writes at a time, in bytes, and what any log may waste.
	sweepStep = 1 << 20
	// sweepEvery removes expired counters from a log that does not grow.
	sweepEvery = 3600 * meter.Second
)

// keeper keeps a table's lasting counters in a file. One goroutine uses it.
type keeper struct {
	table *counters.Table
	clock func() int64
	log   *slog.Logger
	path  string
	kept  *keptRecords

	file *file // nil while this process cannot have it
	// Until it first has the file: the batches that it has read, and the number of the last.
	base [][]byte
	seen uint64

	sweep   *sweep
	swept   int64 // when the last sweep ended
	needed  int   // about how many bytes the live counters take
	behind  bool  // the file lacks changes, until a sweep ends
	failing bool  // that has been logged
}

// sweep is a pass that writes every live counter again.
type sweep struct {
	after   uint64 // the last batch that it makes needless
	part    int    // of the table, to write next
	written int
}

// newKeeper finds the instance's file and reads it into a new table.
func newKeeper(o Options, clock func() int64) *keeper {
	k := &keeper{table: counters.New(cmp.Or(o.MaxKeys, memory.DefaultMaxKeys)), clock: clock, path: pathOf(o.Dir, o.Name)}
	k.log = cmp.Or(o.Log, slog.Default()).With("file", k.path)
	if from, err := inherit(k.path); err != nil {
		k.log.Error("the counters of an earlier instance were not taken over", "from", from, "cause", err)
	} else if from != "" {
		k.log.Info("counters taken over from an instance that has stopped", "from", from)
	}
	now, newest, records := clock(), int64(0), 0
	k.report(k.load(func(r *counters.Record) {
		k.table.Restore(r.Key, now, func(counters.Record) counters.Record { return *r })
		newest, records = max(newest, r.At), records+1
	}))
	if ahead := newest - now; ahead > 60*meter.Second {
		k.log.Warn("the clock is behind the kept counters, which refill only once it has caught up",
			"behind", (time.Duration(ahead) * time.Microsecond).Round(time.Second).String())
	}
	k.kept = openRecords(recordsBeside(k.path), clock, cmp.Or(o.Log, slog.Default()))
	if k.table.Track(); k.file != nil {
		k.needed = k.file.size / max(records, 1) * k.table.Len()
	}
	k.swept = now
	return k
}

// load visits what the file holds at the start. If this process cannot have the file, it reads it all the same.
func (k *keeper) load(visit func(*counters.Record)) (err error) {
	k.file, err = openFile(k.path, handoverWait, func(_ uint64, batch []byte) error { return readBatch(batch, visit) })
	switch {
	case errors.Is(err, errDamaged):
		_ = readFile(k.path, func(_ uint64, batch []byte) error { return readBatch(batch, visit) }) // as far as it goes
		return k.setAside(err)
	case err != nil:
		_ = readFile(k.path, func(number uint64, batch []byte) error { // the first error is the one to log
			if number > k.seen {
				k.base, k.seen = append(k.base, slices.Clone(batch)), number
			}
			return readBatch(batch, visit)
		})
	}
	return err
}

// acquire takes the file once it can, and adds what another process wrote there meanwhile.
func (k *keeper) acquire() (err error) {
	theirs := counterSet{}
	k.file, err = openFile(k.path, 0, func(number uint64, batch []byte) error {
		if number <= k.seen {
			return nil
		}
		return readBatch(batch, theirs.add)
	})
	switch {
	case errors.Is(err, errDamaged):
		return k.setAside(err)
	case err != nil:
		return err
	}
	merge(k.table, k.base, theirs, k.clock())
	k.base, k.behind = nil, true
	return nil
}

// setAside leaves a damaged file for the operator, and starts another.
func (k *keeper) setAside(cause error) error {
	k.release()
	if err := os.Rename(k.path, k.path+".damaged"); err != nil {
		return errors.Join(cause, err)
	}
	k.log.Error("the counters' file is damaged; what could be read is kept, and the file now ends in .damaged", "cause", cause)
	return k.acquire()
}

// release gives up a file that is of no more use. The table is then all that counts.
func (k *keeper) release() {
	if k.file != nil {
		_ = k.file.close() // nothing in it is needed
	}
	k.file, k.base, k.seen = nil, nil, math.MaxUint64
}

// save writes what has changed, and takes a step of a sweep if one is due.
func (k *keeper) save() (err error) {
	defer func() { k.report(err) }()
	if k.file != nil && k.file.unlinked() {
		k.release()
	}
	if k.file == nil {
		if err := k.acquire(); err != nil {
			_ = k.kept.save()
			return err
		}
	}
	if err = k.write(); err != nil {
		k.behind, k.sweep = true, nil
	}
	if errors.Is(err, errDamaged) {
		return k.setAside(err)
	}
	return err
}

func (k *keeper) write() error {
	var out batches
	now := k.clock()
	k.table.Changed(out.add)
	if k.sweep == nil && (k.behind || k.file.size > 2*k.needed+sweepStep || k.file.size > 0 && now-k.swept > sweepEvery) {
		k.sweep = &sweep{after: k.file.last}
	}
	s := k.sweep
	if s == nil {
		return k.commit(out.finish(), 0)
	}
	// A sweep outruns the changes, and hurries if the file lacks some or restarts have left it overgrown.
	changes, step := out.size, max(sweepStep, 2*out.size, k.file.size/16)
	if k.behind {
		step = max(step, 8*sweepStep)
	}
	for ; s.part < k.table.Parts() && out.size-changes < step; s.part++ {
		k.table.Lasting(s.part, now, out.add)
	}
	if s.written += out.size - changes; s.part < k.table.Parts() {
		return k.commit(out.finish(), 0)
	}
	k.sweep, k.swept, k.needed, k.behind = nil, now, s.written, false
	return k.commit(out.finish(), s.after)
}

// commit writes the records first: a counter may say that its record exists, or have left a closed window to it.
func (k *keeper) commit(batches [][]byte, needless uint64) error {
	_ = k.kept.save() // which logs its trouble, and must not stop the counters
	return k.file.write(batches, needless)
}

// report logs the start of a trouble, and its end.
func (k *keeper) report(err error) {
	switch {
	case errors.Is(err, errHeld) && !k.failing:
		k.log.Warn("another process has the counters' file; this one's counts are added when that one stops")
	case err != nil && !k.failing:
		k.log.Error("counters are not being kept on disk; checks go on from memory", "cause", err)
	case err == nil && k.failing && !k.behind:
		k.log.Info("counters are kept on disk again")
	}
	k.failing = err != nil || k.failing && k.behind
}

func (k *keeper) close() error {
	err := k.save()
	for err == nil && k.behind {
		err = k.save()
	}
	if err = errors.Join(err, k.kept.close()); k.file != nil {
		err = errors.Join(err, k.file.close())
	}
	if err != nil {
		return fmt.Errorf("the latest counts were not kept in %s: %w", k.path, err)
	}
	return nil
}
