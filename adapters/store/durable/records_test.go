package durable

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/storetest"
)

func (i *instance) accounts() storetest.Records {
	return storetest.Records{TB: i.TB, Store: i.kept, In: store.Collection{Name: "accounts"}}
}

func (i *instance) usage() storetest.Records {
	return storetest.Records{TB: i.TB, Store: i.kept, In: store.Collection{Name: "usage", Until: i.now + meter.Day, FromChecks: true}}
}

func opened(t testing.TB) *Store {
	s, err := Open(Options{Dir: t.TempDir()})
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, s.Close()) })
	return s
}

func TestRecordsConform(t *testing.T) { storetest.RunRecords(t, opened(t)) }

func TestAKillLosesNoAccountNorTheUsageOfASavedCounter(t *testing.T) {
	i := newMachine(t).start("a")
	if i.spend(1); i.save() != nil || exists(i.kept.path) {
		t.Fatal("a store with no records has a file for them")
	}
	i.usage().Put("saved", "", "1", nil)
	i.spend(1)
	i.must(i.save())
	i.kill()
	i = i.start("a")
	i.usage().Expect("saved", "1")

	var writers sync.WaitGroup
	for n := range 50 {
		writers.Go(func() { i.accounts().Put(strconv.Itoa(n), "", "pro", nil) })
	}
	writers.Wait()
	version := i.accounts().Expect("7", "pro")
	i.kill()
	i = i.start("a")
	if i.accounts().Put("7", version, "", nil); len(i.accounts().List(8, nil)) != 49 {
		t.Error("an acknowledged account was lost")
	}
	i.expectLogged("level=", 0)
}

func TestAListingJoinsTheSavedAndTheUnsaved(t *testing.T) {
	i := newMachine(t).start("a")
	writes := i.usage().Fill(40)
	i.must(i.save())
	for _, w := range writes[:20] {
		i.usage().Put(w.ID, w.Version, "", nil)
		i.usage().Put(w.ID+"+", "", "new", nil)
	}
	if all := i.usage().List(3, nil); len(all) != 40 || all["0"].Version != "" || all["0+"].Version == "" {
		t.Errorf("got %q", all)
	}
}

func TestACollectionExpires(t *testing.T) {
	i := newMachine(t).start("a")
	i.accounts().Put("a", "", "pro", nil)
	i.usage().Put("a", "", "1", nil)
	i.now += meter.Day - 1
	i = i.restart("a")
	i.usage().Expect("a", "1")
	i.now += 2 * hour
	i.must(i.save())
	i.usage().Expect("a", "")
	i.accounts().Expect("a", "pro")
}

func TestRecordsFollowTheCountersAndOutlastTheirDeletion(t *testing.T) {
	i := newMachine(t).start("x")
	for n, name := range []string{"y", "x", "z", "y", "y", "w", "x"} {
		i.accounts().Put(strconv.Itoa(n), "", "pro", nil)
		i.usage().Put(strconv.Itoa(n), "", "1", nil)
		if i.must(i.close()); n == 4 || n == 5 {
			i.must(os.RemoveAll(filepath.Dir(i.path)))
		}
		if i = i.start(name); len(i.accounts().List(9, nil)) != n+1 || len(i.usage().List(9, nil)) != n+1 {
			t.Fatalf("step %d, to %s, lost records: %s", n, name, &i.output)
		}
	}
	i.start("beside").accounts().Expect("0", "")
}

func TestARestartThatOverlapsKeepsBothProcessesRecords(t *testing.T) {
	old := newMachine(t).start("a")
	old.accounts().Put("before", "", "pro", nil)
	next := old.start("a")
	next.accounts().Expect("before", "pro")
	next.accounts().Put("refused", "", "pro", errHeld)
	next.usage().Put("next", "", "1", nil)
	old.usage().Put("old", "", "1", nil)
	old.accounts().Put("during", "", "pro", nil)
	old.must(errors.Join(old.close(), next.save()))
	next.accounts().Put("after", "", "pro", nil)
	next.kill()
	next = next.start("a")
	if accounts, usage := next.accounts().List(9, nil), next.usage().List(9, nil); len(accounts) != 3 || len(usage) != 2 {
		t.Errorf("got %q and %q", accounts, usage)
	}
	if files, _ := os.ReadDir(filepath.Dir(next.kept.path)); len(files) != 1 {
		t.Errorf("%v are left", files)
	}
}

func TestAFullDiskAcknowledgesNoAccountAndKeepsUsageForLater(t *testing.T) {
	i := newMachine(t).start("a")
	i.accounts().Put("a", "", "pro", nil)
	i.kept.file.db.MaxSize = 1 // a stand-in for a full disk
	i.usage().Fill(5000)
	w := []store.Write{{Record: store.Record{ID: "b", Document: store.Document{Body: []byte("pro")}}}}
	if i.kept.WriteRecords(t.Context(), i.accounts().In, w); !store.MayHaveApplied(w[0].Err) {
		t.Fatalf("got %v", w[0].Err)
	}
	i.accounts().Put("c", "", "pro", i.kept.trouble)
	if risks, _ := i.kept.Risks(t.Context()); len(risks) != 1 {
		t.Errorf("the risks are %q", risks)
	}
	i.kept.onDisk = mostOnDisk
	i.usage().Put("new", "", "1", store.ErrFull)
	i.usage().Put("7", i.usage().Expect("7", "7"), "changed", nil)
	i.kept.file.db.MaxSize = 0
	i.must(i.save())
	i.expectLogged("usage are not being kept", 1)
	i.kill()
	i.start("a").usage().Expect("7", "changed")
}

func TestRecordsThatAreDeletedUnderARunningStoreAreWrittenAgain(t *testing.T) {
	i := newMachine(t).start("a")
	i.accounts().Put("a", "", "pro", nil)
	i.must(errors.Join(os.RemoveAll(i.dir), i.save()))
	i.restart("a").accounts().Expect("a", "pro")
}

func TestRecordsThatCannotBeReadAreReportedAndLeftAlone(t *testing.T) {
	i := newMachine(t).start("a")
	i.accounts().Put("a", "", "the body", nil)
	whole, err := os.ReadFile(i.kept.path)
	i.must(errors.Join(err, i.kept.file.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) })))
	later, err := os.ReadFile(i.kept.path)
	i.must(errors.Join(err, i.close()))
	for want, data := range map[error][]byte{errNewerFormat: later, errDamaged: whole[100:], nil: bytes.ReplaceAll(whole, []byte("the body"), []byte("the b0dy"))} {
		i.must(os.WriteFile(i.kept.path, data, 0o600))
		i = i.start("a")
		found, err := i.kept.ReadRecords(t.Context(), i.accounts().In, []string{"a"})
		if !errors.Is(err, want) || want == nil && (found[0].Body != nil || found[0].Version == "") {
			t.Errorf("got %q and %v, want %v", found, err, want)
		}
		if want != nil {
			i.usage().Put("a", "", "1", want)
		}
		i.must(i.close())
		if after, _ := os.ReadFile(i.kept.path); !bytes.Equal(after, data) {
			t.Errorf("after %v, the file was changed", want)
		}
	}
}

func BenchmarkRecords(b *testing.B) {
	for _, n := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) { storetest.BenchmarkRecords(b, opened(b), n) })
	}
}

// BenchmarkSingleWrites has 64 writers on each core.
func BenchmarkSingleWrites(b *testing.B) {
	for _, in := range []store.Collection{{Name: "accounts"}, {Name: "usage", FromChecks: true}} {
		b.Run(in.Name, func(b *testing.B) {
			r := storetest.Records{TB: b, Store: opened(b), In: in}
			b.SetParallelism(64)
			b.RunParallel(func(each *testing.PB) {
				for each.Next() {
					r.Put(rand.Text(), "", "a body", nil)
				}
			})
		})
	}
}
