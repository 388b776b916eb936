package regions_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/usage"
)

func TestAResetOfARegionalLimitReachesAll(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		w.expect("before", atOnce(300, 1, w.running()).admitted(), 150)
		_, err := w.in("us").Reset(w.Context(), w.in("us").Rules().Rules[0], ann)
		w.must(err)
		time.Sleep(time.Second)
		w.expect("after", atOnce(300, 1, w.running()).admitted(), 150)
		w.fail([]string{"ap"}, nil)
		if _, err := w.in("us").Reset(w.Context(), w.in("us").Rules().Rules[0], ann); err == nil {
			w.Error("a reset that missed a region does not say so")
		}
	}, monthly(50, ", scope: region"))
}

func TestTheUsageOfARegionalLimitAddsUpTheLimits(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		atOnce(60, 1, w.running())
		atOnce(20, 1, w.running("us"))
		time.Sleep(5 * time.Second)
		for _, q := range []usage.Query{{Rule: "quota"}, {Rule: "quota", Key: map[string]string{"user": "ann"}}} {
			listing, err := w.in("eu").Usage.List(w.Context(), q)
			w.must(err)
			rows, err := listing.Next(w.Context(), 10)
			if w.must(err); len(rows) != 1 || rows[0].Used != 80 || rows[0].Limit != 150 || *rows[0].Percent != 80 {
				w.Errorf("the rows are %+v", rows)
			}
		}
	}, monthly(50, ", scope: region, usage: true"))
}

func TestAChangeOfScopeAsksAndStartsAfresh(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		atOnce(60, 1, w.running())
		time.Sleep(2 * time.Second)
		old := w.in("eu").Rules()
		w.edit(monthly(100, ", scope: region"))
		if all := w.in("eu").Rules().RestartsFrom(old); len(all) != 1 || !all[0].Asks || !strings.Contains(all[0].Message, "scope") {
			w.Errorf("the edit restarts %+v", all)
		}
		w.expectShown(0, 100)
	}, monthly(100))
}
