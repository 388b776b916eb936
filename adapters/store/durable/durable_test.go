package durable

import (
	"bytes"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const hour = 3600 * meter.Second

var (
	window  = meter.FixedWindow(10_000, 30*meter.Day)
	bucket  = meter.Bucket(100, meter.Day, 100)
	sliding = meter.SlidingWindow(100, meter.Day)
	log     = meter.Log(100, meter.Day)
	lasting = map[string]*meter.Limit{"window": &window, "bucket": &bucket, "sliding": &sliding, "log": &log}
)

// machine is a folder and a clock, on which a test starts instances and drives their keepers.
type machine struct {
	testing.TB
	dir     string
	now     int64
	maxKeys int
}

type instance struct {
	*machine
	*keeper
	output bytes.Buffer
}

func newMachine(t testing.TB) *machine {
	return &machine{TB: t, dir: t.TempDir(), now: 700 * 30 * meter.Day, maxKeys: 10_000}
}

func (m *machine) start(name string) *instance {
	i := &instance{machine: m}
	o := Options{Dir: m.dir, Name: name, MaxKeys: m.maxKeys, Log: slog.New(slog.NewTextHandler(&i.output, nil))}
	i.keeper = newKeeper(o, func() int64 { return m.now })
	m.Cleanup(i.kill)
	return i
}

func (m *machine) must(err error) {
	if m.Helper(); err != nil {
		m.Fatal(err)
	}
}

// kill ends the instance with nothing more written.
func (i *instance) kill() {
	i.release()
	i.kept.release()
}

func (i *instance) restart(name string) *instance {
	i.Helper()
	i.must(i.close())
	return i.start(name)
}

// charge returns what is used afterwards. A key's rule is its name up to a space.
func (i *instance) charge(key string, op meter.Op, limit *meter.Limit, cost int64) int64 {
	rule, _, _ := strings.Cut(key, " ")
	g := store.Group{Charges: []store.Charge{{Key: store.KeyOf([]byte(key)), Rule: rule, Charge: meter.Charge{Limit: limit, Op: op, Cost: cost}}}}
	i.table.Apply(&g, i.now)
	return g.Charges[0].Outcome.Used
}

func (i *instance) spend(cost int64) {
	for key, limit := range lasting {
		i.charge(key, meter.Take, limit, cost)
	}
}

func (i *instance) expect(used int64) {
	i.Helper()
	for key, limit := range lasting {
		if got := i.charge(key, meter.Take, limit, 0); got != used {
			i.Errorf("the %s has used %d, want %d; the log has %q", key, got, used, &i.output)
		}
	}
}

func (i *instance) expectLogged(text string, times int) {
	if i.Helper(); strings.Count(i.output.String(), text) != times {
		i.Errorf("want %q %d times in the log: %s", text, times, &i.output)
	}
}

func (i *instance) flood(from, to int) {
	for n := from; n < to; n++ {
		i.charge("flood "+strconv.Itoa(n), meter.Take, &window, 1)
	}
}

func (i *instance) fileSize() int64 {
	info, err := os.Stat(i.path)
	i.must(err)
	return info.Size()
}

func TestLastingCountersSurviveARestartAndOthersDoNot(t *testing.T) {
	i, quick := newMachine(t).start("a"), meter.FixedWindow(100, 60*meter.Second)
	i.spend(30)
	i.must(i.save())
	i.now += meter.Second
	i.spend(40)
	i.charge("quick", meter.Take, &quick, 5)
	i = i.restart("a")
	if i.expect(70); i.charge("quick", meter.Take, &quick, 0) != 0 {
		t.Error("a limit of a minute was kept")
	}
	for key, limit := range lasting {
		i.charge(key, meter.Reset, limit, 0)
	}
	i = i.restart("a")
	i.expect(0)
	i.expectLogged("level=", 0)
}

func TestABucketRefillsWhileNothingRuns(t *testing.T) {
	i := newMachine(t).start("a")
	i.spend(100)
	i.must(i.close())
	i.now += meter.Day / 4
	if got := i.start("a").charge("bucket", meter.Take, &bucket, 0); got != 75 {
		t.Errorf("it has used %d", got)
	}
}

func TestAnEditedRuleKeepsItsUsage(t *testing.T) {
	i, raised, quick := newMachine(t).start("a"), meter.FixedWindow(50_000, 30*meter.Day), meter.Bucket(100, meter.Second, 100)
	i.spend(90)
	i = i.restart("a")
	if got := i.charge("window", meter.Take, &raised, 10); got != 100 {
		t.Errorf("the raised limit has used %d", got)
	}
	// A limit that is no longer lasting must not leave its old count in the file.
	i.charge("bucket", meter.Reset, &quick, 0)
	if got := i.restart("a").charge("bucket", meter.Take, &bucket, 0); got != 0 {
		t.Errorf("the bucket has used %d", got)
	}
}

func TestAClockSetBackLosesNothing(t *testing.T) {
	i := newMachine(t).start("a")
	i.spend(70)
	i.must(i.close())
	right := i.now
	i.now = meter.Day // as on a machine that has no battery
	i = i.start("a")
	i.expect(70)
	i.expectLogged("the clock is behind", 1)
	i.behind, i.now = true, right
	i.restart("a").expect(70)
}

// Each round is a random mix of spending, floods and sweeps, and ends in a kill.
func TestAKillLosesOnlyWhatCameAfterTheLastSave(t *testing.T) {
	m, random := newMachine(t), rand.New(rand.NewPCG(1, 2))
	m.maxKeys = 40_000 // too many for one step of a sweep
	saved, flooded, killedInASweep := int64(0), 0, 0
	for range 12 {
		i := m.start("a")
		i.expect(saved)
		for range 1 + random.IntN(4) {
			i.spend(1)
			more := random.IntN(10_000)
			i.flood(flooded, flooded+more)
			saved, flooded, m.now = saved+1, flooded+more, m.now+meter.Second
			if random.IntN(2) == 0 {
				i.needed = 0 // so that a sweep is due
			}
			i.must(i.save())
		}
		if i.spend(1); i.sweep != nil {
			killedInASweep++
		}
		i.kill()
	}
	if killedInASweep == 0 {
		t.Error("no kill came in the middle of a sweep")
	}
}

func TestTheFileIsBoundedAndForgetsWhatHasExpired(t *testing.T) {
	i := newMachine(t).start("a")
	i.spend(70)
	for n := range 60 {
		i.flood(n*5000, (n+1)*5000)
		i.must(i.save())
	}
	if size := i.fileSize(); size > 4<<20 { // all that was written is 18 MB
		t.Errorf("the file has %d bytes", size)
	}
	i = i.restart("a")
	i.flood(0, 50_000) // the rules are known after a restart too
	i.expect(70)
	i.now += 31 * meter.Day
	i.must(i.save())
	i.now += 2 * hour
	if i.must(i.save()); i.file.size != 0 {
		t.Errorf("%d bytes of expired counters are left", i.file.size)
	}
}

func TestInstancesThatShareAFolderFindTheirOwnCounters(t *testing.T) {
	for _, names := range [][2]string{{"127.0.0.1:8080", "[::1]:8080"}, {"", ""}} {
		m := newMachine(t)
		a := m.start(names[0])
		a.spend(10)
		m.must(a.save())
		b := m.start(names[1])
		b.spend(20)
		m.must(errors.Join(a.close(), b.close()))
		m.start(names[0]).expect(10)
		m.start(names[1]).expect(20)
	}
}

func TestCountersOutlastAChangeOfName(t *testing.T) {
	i := newMachine(t).start("first")
	for n := range 20 {
		i.spend(1)
		i = i.restart(strconv.Itoa(n))
	}
	i.expect(20)
	if files, _ := os.ReadDir(filepath.Dir(i.path)); len(files) != 1+2*copiedKept {
		t.Errorf("%d files are left", len(files))
	}
	i.spend(5)
	i.start("18").expect(20) // it was only restarting
}

func TestAnInstanceThatReturnsToANameKeepsWhatItSpentUnderOthers(t *testing.T) {
	for seed := range uint64(10) {
		m, random := newMachine(t), rand.New(rand.NewPCG(seed, 0))
		i, stranger := m.start("0"), m.start("stranger")
		for spent := range int64(12) {
			i.expect(spent)
			i.spend(1)
			i = i.restart(strconv.Itoa(random.IntN(4)))
		}
		// A file that was written later, but does not descend from its own, is not taken.
		stranger.spend(50)
		m.must(errors.Join(i.restart("last").close(), stranger.close()))
		m.start(strings.TrimSuffix(filepath.Base(i.path), suffix)).expect(12)
	}
}

func TestARestartThatOverlapsAddsBothProcessesCounts(t *testing.T) {
	m := newMachine(t)
	old := m.start("a")
	old.spend(40)
	old.charge("reset", meter.Take, &window, 7)
	m.must(old.save())
	next := m.start("a")
	next.expect(40)
	for range 3 {
		m.now += meter.Second
		old.spend(5)
		next.spend(10)
		old.behind = true // its sweeps rewrite what the other has read
		if m.must(old.save()); !errors.Is(next.save(), errHeld) {
			t.Fatal("two processes have the file")
		}
	}
	old.charge("only old", meter.Take, &window, 3)
	next.charge("reset", meter.Reset, &window, 0)
	m.must(errors.Join(old.close(), next.save()))
	next.expect(85)
	next.expectLogged("another process", 1)
	next.expectLogged("kept on disk again", 1)
	next.kill()
	next = m.start("a")
	next.expect(85)
	if only, reset := next.charge("only old", meter.Take, &window, 0), next.charge("reset", meter.Take, &window, 0); only != 3 || reset != 0 {
		t.Errorf("got %d and %d", only, reset)
	}
	m.now += meter.Day * 3 / 4
	if got := next.charge("bucket", meter.Take, &bucket, 0); got != 10 {
		t.Errorf("the bucket has used %d after refilling 75", got)
	}
}

func TestAFullDiskIsLoggedOnceAndCaughtUpWith(t *testing.T) {
	i := newMachine(t).start("a")
	i.spend(10)
	i.must(i.save())
	i.file.db.MaxSize = int(i.fileSize()) // a stand-in for a full disk
	for n := range 5 {
		i.spend(10)
		if i.flood(n*2000, (n+1)*2000); i.save() == nil {
			t.Fatal("the file grew")
		}
	}
	i.expect(60)
	i.file.db.MaxSize = 0
	i.must(i.save())
	i.expectLogged("not being kept", 1)
	i.expectLogged("kept on disk again", 1)
	i.kill()
	i.start("a").expect(60)
}

func TestAFolderThatCannotBeWrittenIsTriedAgain(t *testing.T) {
	m := newMachine(t)
	obstacle := filepath.Join(m.dir, "counters")
	m.must(os.WriteFile(obstacle, nil, 0o600))
	i := m.start("a")
	i.spend(10)
	if first, second := i.save(), i.save(); first == nil || second == nil {
		t.Fatal("it saved")
	}
	i.expectLogged("not being kept", 1)
	m.must(os.Remove(obstacle))
	i.restart("a").expect(10)
}

func TestAFileThatIsDeletedIsWrittenAgain(t *testing.T) {
	i := newMachine(t).start("a")
	i.spend(10)
	i.must(errors.Join(i.save(), os.RemoveAll(i.dir), i.save()))
	i.kill()
	i.start("a").expect(10)
}

func TestDamageNeverStopsAStartNorInventsACount(t *testing.T) {
	i := newMachine(t).start("a")
	i.flood(0, 3000)
	i.must(i.save())
	i.spend(70)
	i.must(i.close())
	whole, err := os.ReadFile(i.path)
	i.must(err)
	salvaged := 0
	for seed := range uint64(60) {
		m, random, data := newMachine(t), rand.New(rand.NewPCG(seed, 0)), bytes.Clone(whole)
		switch at := random.IntN(len(data)); seed % 4 {
		case 0:
			data = data[:at>>random.IntN(8)]
		case 1:
			data[at] ^= 0x10
		case 2:
			clear(data[at/4096*4096:][:4096])
		default:
			for page := 0; page < len(data); page += 4096 { // where bbolt's own headers are
				if random.IntN(4) == 0 {
					binary.LittleEndian.PutUint32(data[page+random.IntN(40):], random.Uint32())
				}
			}
		}
		path := pathOf(m.dir, "a")
		m.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
		i := m.start("a")
		used := i.charge("window", meter.Take, &window, 1)
		if used != 1 && used != 71 {
			t.Errorf("seed %d: %d are used", seed, used)
		}
		if i.restart("a").charge("window", meter.Take, &window, 0) != used {
			t.Errorf("seed %d: the count was not kept afterwards: %s", seed, &i.output)
		}
		if _, err := os.Stat(path + ".damaged"); err == nil && used == 71 {
			i.expectLogged("is damaged", 1)
			salvaged++
		}
	}
	if salvaged == 0 {
		t.Error("nothing was read from any damaged file")
	}
}

func TestALaterFormatIsNeitherReadNorOverwritten(t *testing.T) {
	i := newMachine(t).start("a")
	i.spend(70)
	i.must(i.save())
	i.must(i.file.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) }))
	i.kill()
	before, _ := os.ReadFile(i.path)
	i = i.start("a")
	i.spend(1)
	i.expect(1)
	err := i.close()
	if after, _ := os.ReadFile(i.path); !errors.Is(err, errNewerFormat) || !bytes.Equal(before, after) {
		t.Errorf("the file was written, or the error is %v", err)
	}
	i.expectLogged("a later release", 1)
	i.start("b").expect(0)
}

func TestTheStoreKeepsWhatConcurrentChecksSpent(t *testing.T) {
	o := Options{Dir: t.TempDir(), Name: "a"}
	take := func(s *Store, key int, cost int64) int64 {
		g := &store.Group{Began: store.Now(), Charges: []store.Charge{{Key: store.KeyOf([]byte{byte(key)}), Charge: meter.Charge{Limit: &log, Cost: cost}}}}
		s.Apply(t.Context(), []*store.Group{g})
		return g.Charges[0].Outcome.Used
	}
	for round := range int64(2) {
		s, err := Open(o)
		if err != nil {
			t.Fatal(err)
		}
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for n := range 1000 {
					take(s, n%100, 1)
				}
			})
		}
		callers.Wait()
		if used, err := take(s, 99, 0), errors.Join(s.Close(), s.Close()); used != 40*(round+1) || err != nil {
			t.Errorf("round %d: %d are used; %v", round, used, err)
		}
	}
	if _, err := Open(Options{}); err == nil {
		t.Error("a store with no folder opened")
	}
}
