//go:build e2e

package regions_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/usage"
	"github.com/weir-limiter/weir/tests/rig"
)

func (e editor) spend(tenant string, cost int) rig.Answer {
	return e.Check(fmt.Sprintf(`{"attributes": {"tenant": %q}, "cost": %d}`, tenant, cost))
}

// exportInTurn asks each region for the next page.
func exportInTurn(all ...editor) map[string]int64 {
	used := map[string]int64{}
	for i, after := 0, ""; i == 0 || after != ""; i++ {
		var page struct {
			Usage []usage.Row
			Next  string
		}
		all[i%len(all)].read("usage?rule=quota&limit=2&after="+after, &page)
		for _, row := range page.Usage {
			used[row.Key["tenant"]] += row.Used
		}
		after = page.Next
	}
	return used
}

func TestUsageAndItsThresholdsAreOfTheWholeLimit(t *testing.T) {
	t.Parallel()
	var thresholds atomic.Int64
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "usage_threshold") {
			thresholds.Add(1)
		}
	}))
	t.Cleanup(webhook.Close)
	w := rig.Regions(t, "eu", "us", "ap")
	var all []editor
	for _, name := range w.Names {
		all = append(all, startEditor(t, w, name, "--rules", rig.RuleFile(t, editedRules), "--alert-webhook", webhook.URL))
	}
	for i, e := range all {
		e.spend("acme", 27)
		e.spend(w.Names[i], i+1)
		refund := fmt.Sprintf(`{"ticket": %q, "status": 500}`, e.spend(w.Names[i], 10).Ticket)
		if reply := all[(i+1)%3].Do("POST", "/v1/report", refund); reply.Status >= http.StatusMultipleChoices {
			t.Errorf("a ticket from another region got %d %s", reply.Status, reply.Body)
		}
	}
	all[0].await("usage?rule=quota", `"usage"`)
	if used := fmt.Sprint(exportInTurn(all...)); used != "map[acme:81 ap:3 eu:1 us:2]" {
		t.Errorf("the export is %s", used)
	}
	rig.Eventually(t, "the threshold", func() bool { return thresholds.Load() > 0 })
	time.Sleep(7 * time.Second) // each region has looked into its outbox by then
	if count := thresholds.Load(); count != 1 {
		t.Errorf("the threshold was sent %d times", count)
	}
	w.CutOff("ap")
	all[0].expect(http.StatusServiceUnavailable, "GET", "usage?rule=quota", "")
}

func TestUsageAndAccountsAreCopiedBetweenRedisAndCosmosDB(t *testing.T) {
	t.Parallel()
	list := "eu=" + rig.Redis(t).URL + ",us=" + rig.Cosmos(t).URL
	var all []editor
	for _, name := range []string{"eu", "us"} {
		args := []string{"--regions", list, "--region", name, "--rules", rig.RuleFile(t, editedRules), "--admin-key", memberKey, "--store-timeout", "2s"}
		all = append(all, editor{rig.Weir(t, args...), t})
		all[len(all)-1].await("usage?rule=quota", `"usage"`)
	}
	for i, e := range all {
		e.expect(http.StatusOK, "PUT", fmt.Sprint("accounts/tenant/t", i), `{"attributes": {"plan": "pro"}}`)
		all[1-i].expect(http.StatusOK, "GET", fmt.Sprint("accounts/tenant/t", i), "")
		for tenant := range 3 {
			e.spend(fmt.Sprint("t", tenant+i), 5)
		}
	}
	for _, order := range [][]editor{{all[0], all[1]}, {all[1], all[0]}} {
		if used := fmt.Sprint(exportInTurn(order...)); used != "map[t0:5 t1:10 t2:10 t3:5]" {
			t.Errorf("the export is %s", used)
		}
	}
}
