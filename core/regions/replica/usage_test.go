package replica_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/usage"
	"github.com/weir-limiter/weir/tests/rig"
)

func TestAnExportInAnyRegionIsWholeOrSaysWhyNot(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		for i, in := range all {
			in.spend(10, "acme")
			in.spend(int64(i+1), in.region)
		}
		for _, in := range all {
			in.expectUsage(usage.Query{}, "acme 30", "ap 3", "eu 1", "us 2")
		}
		w.cutOff("ap")
		time.Sleep(settle)
		all[2].spend(4, "late")
		if rows, err := all[0].export(usage.Query{}); err == nil {
			t.Errorf("during a cut the export is %q", rows)
		}
		w.heal()
		time.Sleep(time.Minute)
		all[0].expectUsage(usage.Query{}, "acme 30", "ap 3", "eu 1", "late 4", "us 2")
	})
}

func TestTheNextPageMayBeAskedOfAnotherRegion(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us")
		for i := range 40 {
			all[i%2].spend(1, fmt.Sprint("t", i))
		}
		seen := map[string]int{}
		for q, page := (usage.Query{Rule: "quota"}), 0; page == 0 || q.After != ""; page++ {
			listing, err := all[page%2].Usage.List(t.Context(), q)
			rig.Must(t, err)
			rows, err := listing.Next(t.Context(), 7)
			rig.Must(t, err)
			for _, row := range rows {
				if seen[row.ID]++; seen[row.ID] > 1 {
					t.Errorf("%v is listed again", row.Key)
				}
			}
			q.After = listing.Cursor()
		}
		if len(seen) != 40 {
			t.Errorf("%d rows are listed", len(seen))
		}
	})
}

func TestAThresholdIsSentOnceForTheWholeLimit(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		var checks sync.WaitGroup
		for _, in := range all {
			checks.Go(func() {
				in.spend(27, "unseen") // no check sees the sum
				in.spend(26, "under")
				for range 33 {
					in.spend(1, "steady")
					time.Sleep(time.Second)
				}
			})
		}
		checks.Wait()
		time.Sleep(2 * time.Minute)
		sent := map[string]int{}
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, threshold := range w.thresholds {
			if sent[threshold.Row.Key["tenant"]]++; threshold.Row.Used < 80 || threshold.Row.Limit != 100 {
				t.Errorf("a threshold has the row %+v", threshold.Row)
			}
		}
		if fmt.Sprint(sent) != "map[steady:1 unseen:1]" {
			t.Errorf("these were sent: %v", sent)
		}
	})
}

func TestClosedWindowsOutliveTheRegionThatCountedThem(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		began := time.Now()
		single := w.start("eu")
		time.Sleep(2 * time.Second)
		single.spend(5, "old")
		single.stop()
		time.Sleep(time.Hour - 3*time.Minute)
		all := w.found("eu", "us")
		time.Sleep(time.Until(began.Add(time.Hour + time.Second)))
		all[0].spend(10, "acme")
		read := []limiter.Visit{{Key: all[1].spend(20, "acme").Limits[0].Key, Op: meter.Read}}
		time.Sleep(settle)
		all[0].stop()
		all[1].stop()
		time.Sleep(2 * time.Hour)
		all = w.found("eu", "us")
		time.Sleep(2 * time.Minute)
		if all[1].Visit(t.Context(), read); read[0].Err != nil || read[0].Billing.HasUsage() {
			t.Errorf("after the sweep, the counter has %+v (%v)", read[0].Billing, read[0].Err)
		}
		w.cutOff("eu")
		all[0].kill()
		all[1].retire("eu")
		time.Sleep(time.Minute)
		all[1].expectUsage(usage.Query{Since: began}, "acme 30", "old 5")
	})
}

func TestTheListsOfChangesEmptyThemselves(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		w.cutOff("ap")
		all[2].kill()
		all[0].importMany("t", 600)
		all[0].spend(1, "acme")
		if left := w.listedChanges("eu"); !strings.Contains(left, "copy-to/ap") {
			t.Errorf("the lists are %q", left)
		}
		all[0].retire("ap")
		time.Sleep(time.Minute)
		if left := w.listedChanges("eu"); left != "" {
			t.Errorf("left are %q", left)
		}
	})
}

func TestANewRegionGetsTheUsageOfARuleThatWasRemoved(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		single := w.start("eu")
		rig.Must(t, single.addRule("other"))
		time.Sleep(2 * time.Second)
		single.spend(5, "acme")
		_, err := single.Book.Save(t.Context(), rulebook.Edit{Rewrite: func(*rulebook.Edition) (string, error) { return "rules: []", nil }})
		rig.Must(t, err)
		single.stop()
		all := w.found("eu", "us")
		time.Sleep(settle)
		all[1].expectUsage(usage.Query{}, "acme 5")
	})
}

func TestARetirementIsALossUntilThatIsAccepted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		w.cutOff("eu")
		all[0].spend(5, "unheard")
		all[0].kill()
		all[1].retire("eu")
		time.Sleep(settle)
		if accepted, err := all[2].Loss.Accept(t.Context()); !accepted || err != nil || all[1].Loss.Since().IsZero() {
			t.Errorf("accepting gave %v, %v, and us knew of a loss since %v", accepted, err, all[1].Loss.Since())
		}
		_, err := all[1].Regions.Release(t.Context(), "eu")
		rig.Must(t, err)
		if time.Sleep(time.Minute); !all[1].Loss.Since().IsZero() {
			t.Error("the loss is told again")
		}
	})
}

func TestARetiredRegionsPartOfAnOpenWindowCountsOnce(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		began, all := time.Now(), w.found("eu", "us", "ap")
		for _, in := range all {
			in.spend(10, "acme")
			in.spend(7, in.region)
		}
		time.Sleep(settle)
		w.cutOff("eu")
		all[0].kill()
		all[1].retire("eu")
		time.Sleep(time.Minute)
		want := []string{"acme 30", "ap 7", "eu 7", "us 7"}
		all[2].expectUsage(usage.Query{}, want...)
		all[1].stop()
		all[2].stop()
		time.Sleep(2 * time.Hour)
		all = w.found("us", "ap")
		time.Sleep(3 * time.Minute) // for the sweep
		for _, in := range all {
			in.expectUsage(usage.Query{Since: began}, want...)
		}
	})
}
