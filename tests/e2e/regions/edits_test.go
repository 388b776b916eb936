//go:build e2e

package regions_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/stats"
	"github.com/weir-limiter/weir/tests/rig"
)

const editedRules = `accounts: [tenant]
rules:
- {name: quota, key: [tenant], algorithm: fixed_window, rate: 100/year, refund_on: [500], usage: {notify: [80%]}}
`

// editor is an instance whose store owns the rules.
type editor struct {
	*rig.Service
	t *testing.T
}

func startEditor(t *testing.T, w *rig.World, region string, args ...string) editor {
	return editor{w.Weir(region, append(args, "--admin-key", memberKey, "--store-timeout", "2s")...), t}
}

func (e editor) admin(method, path, body string, headers ...string) rig.Reply {
	return e.Do(method, "/v1/admin/"+path, body, append(headers, "X-Weir-Key", memberKey)...)
}

func (e editor) expect(status int, method, path, body string, headers ...string) rig.Reply {
	e.t.Helper()
	reply := e.admin(method, path, body, headers...)
	if reply.Status != status {
		e.t.Fatalf("%s %s got %d %s", method, path, reply.Status, reply.Body)
	}
	return reply
}

func (e editor) read(path string, into any) {
	e.t.Helper()
	rig.Must(e.t, json.Unmarshal(e.expect(http.StatusOK, "GET", path, "").Body, into))
}

func (e editor) await(path, part string) {
	e.t.Helper()
	rig.Eventually(e.t, path+" to show "+part, func() bool { return strings.Contains(string(e.admin("GET", path, "").Body), part) })
}

func (e editor) check(tenant, address string) rig.Answer {
	return e.Check(fmt.Sprintf(`{"attributes": {"tenant": %q, "ip": %q}}`, tenant, address))
}

// awaitEverywhere logs how long after its acknowledgement an edit binds in the last region.
func awaitEverywhere(t *testing.T, what string, all []editor, edit func(), binds func(editor) bool) {
	t.Helper()
	began := time.Now()
	edit()
	acknowledged := time.Now()
	for _, e := range all {
		rig.Eventually(t, what+" to bind everywhere", func() bool { return binds(e) })
	}
	t.Logf("%s: acknowledged after %v, and in force everywhere %v later", what, acknowledged.Sub(began).Round(time.Millisecond), time.Since(acknowledged).Round(time.Millisecond))
}

func TestEditsInAnyRegionReachEveryOther(t *testing.T) {
	t.Parallel()
	w := rig.Regions(t, "eu", "us", "ap")
	all := []editor{startEditor(t, w, "eu"), startEditor(t, w, "us"), startEditor(t, w, "ap")}
	all[2].expect(http.StatusOK, "PUT", "rules", editedRules)
	for i, e := range all {
		name, address, other := w.Names[i], fmt.Sprint("192.0.2.", i), all[(i+1)%3]
		awaitEverywhere(t, "a rule from "+name, all, func() {
			e.expect(http.StatusOK, "PUT", "rules/"+name, fmt.Sprintf(`{"match": {"tenant": "by-rule-%s"}, "action": "block"}`, name))
		}, func(e editor) bool { return !e.check("by-rule-"+name, "").Allowed })
		awaitEverywhere(t, "a block from "+name, all, func() { e.expect(http.StatusOK, "POST", "block", `{"ip": "`+address+`"}`) },
			func(e editor) bool { return e.check("", address).Rule != "quota" && !e.check("", address).Allowed })
		var tag string
		awaitEverywhere(t, "an account from "+name, all, func() {
			tag = e.expect(http.StatusOK, "PUT", "accounts/tenant/"+name, `{"blocked": true}`).Header.Get("ETag")
		}, func(e editor) bool { return !e.check(name, "").Allowed })
		other.expect(http.StatusOK, "PUT", "accounts/tenant/"+name, `{"attributes": {"plan": "pro"}}`, "If-Match", tag)
		e.expect(http.StatusPreconditionFailed, "DELETE", "accounts/tenant/"+name, "", "If-Match", tag)
	}
	all[1].expect(http.StatusOK, "POST", "override", `{"rule": "quota", "match": {"tenant": "guest"}, "rate": "777/year", "for": "1h"}`)
	all[0].await("overrides", "777/year")

	var trail struct{ Entries []audit.Entry }
	all[2].read("audit?action=block", &trail)
	var regions []string
	for _, entry := range trail.Entries {
		regions = append(regions, entry.Region)
	}
	if !slices.Equal(regions, []string{"ap", "us", "eu"}) {
		t.Errorf("the trail has blocks from %q", regions)
	}
}

func TestRegionsThatAreApartRefuseRulesAndTakeAccountsAndBlocks(t *testing.T) {
	t.Parallel()
	w := rig.Regions(t, "eu", "us")
	eu, us := startEditor(t, w, "eu"), startEditor(t, w, "us")
	us.expect(http.StatusOK, "PUT", "rules", editedRules+"- {name: slots, key: [tenant], algorithm: concurrency, limit: 5}\n")
	w.CutOff("us")
	var standings string
	for i, e := range []editor{eu, us} {
		if reply := e.expect(http.StatusServiceUnavailable, "DELETE", "rules/quota", ""); !strings.Contains(string(reply.Body), "nothing was saved") {
			t.Errorf("the refusal is %s", reply.Body)
		}
		e.expect(http.StatusOK, "PUT", "accounts/tenant/acme", `{"attributes": {"plan": "from-`+w.Names[i]+`"}}`)
		e.expect(http.StatusOK, "POST", "block", fmt.Sprintf(`{"ip": "192.0.2.%d"}`, i))
		standings += string(e.expect(http.StatusOK, "GET", "accounts/tenant/acme", "").Body)
		e.expect(http.StatusNotFound, "GET", "accounts/tenant/nobody", "")
	}
	if !strings.Contains(standings, `"out_of_reach"`) { // one side lacks the home of the slots
		t.Errorf("the account is shown as %s", standings)
	}
	eu.await("audit", `"partial"`)
	eu.await("stats", "The region us is left out")
	w.Heal()
	for _, e := range []editor{eu, us} {
		e.await("accounts/tenant/acme", "from-us")
		e.await("blocks", "192.0.2.0")
		e.await("blocks", "192.0.2.1")
		e.await("audit?action=conflict", "from-eu")
		e.expect(http.StatusOK, "GET", "rules/quota", "")
	}
}

func TestARegionThatComesBackEmptyIsFilledAndOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	w := rig.Regions(t, "eu", "us")
	eu, us := startEditor(t, w, "eu"), startEditor(t, w, "us")
	eu.expect(http.StatusOK, "PUT", "rules", editedRules)
	eu.expect(http.StatusOK, "POST", "block", `{"ip": "192.0.2.1"}`)
	var lines strings.Builder
	for i := range 900 {
		fmt.Fprintf(&lines, `{"value": "t%d", "blocked": true}`+"\n", i)
	}
	us.expect(http.StatusOK, "POST", "accounts/tenant", lines.String())
	eu.await("usage?rule=quota", `"usage"`) // which waits for the first copying
	w.Redis["us"].Restart()
	eu.await("audit?action=conflict", "region us lost data")
	eu.await("usage?rule=quota", "accept-loss")
	eu.expect(http.StatusOK, "GET", "accounts/tenant", "")
	eu.expect(http.StatusOK, "POST", "loss/accept", "")
	us.await("usage?rule=quota", `"usage"`)

	eu.Kill()
	us.Kill()
	w.Redis["eu"].Kill()
	us = editor{rig.WeirWithEnv(t, w.Env("us"), "--admin-key", memberKey, "--store-timeout", "2s"), t}
	rig.Eventually(t, "eu to be retired", func() bool { _, err := regionsCommand(t, us.Service, "retire", "eu"); return err == nil })
	if refusal := us.expect(http.StatusConflict, "GET", "usage?rule=quota", ""); !strings.Contains(string(refusal.Body), "was retired") {
		t.Errorf("the export got %s", refusal.Body)
	}
	if out, err := regionsCommand(t, us.Service, "retire", "eu", "--release"); err != nil || !strings.Contains(out, "hold the whole of every limit") {
		t.Errorf("releasing gave %v: %s", err, out)
	}
	us.await("regions", `"released"`)
	us.expect(http.StatusOK, "POST", "loss/accept", "")
	us.await("usage?rule=quota", `"usage"`)
	if refusal := us.expect(http.StatusConflict, "POST", "regions/retire", `{"region": "us"}`); !strings.Contains(string(refusal.Body), "still answers") {
		t.Errorf("the last region's retirement got %s", refusal.Body)
	}
	var page struct{ Accounts []struct{} }
	if us.read("accounts/tenant?limit=1000", &page); len(page.Accounts) != 900 || us.check("t1", "").Allowed || us.check("", "192.0.2.1").Allowed {
		t.Errorf("there are %d accounts, or some block is not in force", len(page.Accounts))
	}
	us.expect(http.StatusOK, "PATCH", "rules/quota", `{"rate": "200/year"}`)
	us.await("audit?action=conflict", "region eu was retired")
}

func TestStatisticsAreOfOneRegionOrOfAll(t *testing.T) {
	t.Parallel()
	w := rig.Regions(t, "eu", "us")
	eu, us := startEditor(t, w, "eu"), startEditor(t, w, "us")
	eu.expect(http.StatusOK, "POST", "block", `{"ip": "192.0.2.1"}`)
	us.await("blocks", "192.0.2.1")
	for _, e := range []editor{eu, us, us} {
		e.check("", "192.0.2.1")
	}
	for region, want := range map[string]int64{"": 3, "eu": 1, "us": 2} {
		var view stats.View
		rig.Eventually(t, fmt.Sprintf("%d refusals in %q", want, region), func() bool {
			eu.read("stats?region="+region, &view)
			return view.All.Totals.Refused == want
		})
		var refused stats.Refusals
		us.read("refusals?region="+region, &refused)
		if !slices.Equal(view.Regions, w.Names) || region != "" && (len(view.Instances) != 1 || view.Instances[0].Region != region) ||
			slices.ContainsFunc(refused.Refusals, func(r stats.Refusal) bool { return r.Region == "" || region != "" && r.Region != region }) {
			t.Errorf("%q has the regions %q, the instances %+v and the refusals %+v", region, view.Regions, view.Instances, refused.Refusals)
		}
	}
	eu.expect(http.StatusBadRequest, "GET", "stats?region=mars", "")
}
