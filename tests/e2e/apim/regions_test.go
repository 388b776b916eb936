//go:build e2e

package apim

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

// The alert in bicep/ matches the start of the message.
const failoverTrace = "weir error: Weir answered from another region."

func (g gateway) in(region string) gateway {
	g.Region = region
	return g
}

// fakeRegions stands in for the apps, each under /NAME, and records the calls that they get.
type fakeRegions struct {
	sync.Mutex
	url   string
	calls []string
}

// startRegions allows every check, but where answers has a handler for a call such as "eu check".
func startRegions(t *testing.T, answers map[string]http.HandlerFunc) *fakeRegions {
	f := &fakeRegions{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.Replace(r.URL.Path[1:], "/v1/", " ", 1)
		f.Lock()
		f.calls = append(f.calls, name)
		f.Unlock()
		if answer := answers[name]; answer != nil {
			answer(w, r)
			return
		}
		w.Header().Set("X-Weir-Decision", "allow")
		fmt.Fprint(w, `{"ticket": "t"}`)
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

// behind sets the gateway's weir-url, in which @ stands for the server.
func (f *fakeRegions) behind(g gateway, list string) gateway {
	g.weirURL, g.patient = strings.ReplaceAll(list, "@", f.url+"/"), true
	return g
}

func (f *fakeRegions) expect(t *testing.T, want string) {
	t.Helper()
	f.Lock()
	defer f.Unlock()
	if got := strings.Join(f.calls, ", "); got != want {
		t.Errorf("the calls were %q, want %q", got, want)
	}
	f.calls = nil
}

const threeRegions = "westeurope=@eu,eastus2=@us2,eastus=@us"

func regionAsked(t *testing.T, g gateway) {
	down := always(503)
	f := startRegions(t, map[string]http.HandlerFunc{"eu check": down, "us check": down, "us2 check": down})
	for _, test := range []struct{ list, region, want string }{
		{threeRegions, "West Europe", "eu check, us2 check"},
		{threeRegions, "East US 2", "us2 check, us check"},
		{threeRegions, "East US", "us check, eu check"},
		{threeRegions, "Japan East", "eu check, us2 check"},
		{"West Europe = @eu/, East US = @us/,", "eastus", "us check, eu check"},
		{"eastus=@us", "East US", "us check"},
		{"@eu", "East US", "eu check"},
	} {
		for _, tier := range tiers {
			got := f.behind(g, test.list).on(tier).in(test.region).refuses(t, 503, call{Policy: setting(t, "weir.fail", "closed")})
			if f.expect(t, test.want); !slices.Equal(got.Traces, []string{noDecisionTrace + "status 503."}) {
				t.Errorf("%v: %+v", test, got)
			}
		}
	}
}

func failover(t *testing.T, g gateway) {
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	refusing := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Weir-Decision", "refuse")
			http.Error(w, "{}", status)
		}
	}
	const moved, reportMoved = "eu check, us2 check, us2 report", "eu check, eu report, us2 report"
	for name, test := range map[string]struct {
		check, report http.HandlerFunc
		status        int
		want          string
	}{
		"all is well":       {nil, nil, 200, "eu check, eu report"},
		"no answer":         {hangUp, nil, 200, moved},
		"not ready":         {always(503), nil, 200, moved},
		"the host's 429":    {always(429), nil, 200, moved},
		"a stopped app":     {always(403), nil, 200, moved},
		"a refusal":         {refusing(429), nil, 429, "eu check"},
		"a refusal by 503":  {refusing(503), nil, 503, "eu check"},
		"a malformed check": {always(400), nil, 400, "eu check"},
		"a lost report":     {nil, hangUp, 200, reportMoved},
		"a report's 502":    {nil, always(502), 200, reportMoved},
		"a report's 429":    {nil, always(429), 200, reportMoved},
		"a rejected report": {nil, always(400), 200, "eu check, eu report"},
	} {
		t.Run(name, func(t *testing.T) {
			f := startRegions(t, map[string]http.HandlerFunc{"eu check": test.check, "eu report": test.report})
			f.behind(g, threeRegions).expect(t, test.status, call{})
			f.expect(t, test.want)
		})
	}

	f := startRegions(t, map[string]http.HandlerFunc{"eu check": always(503)})
	for range 64 {
		for region, moves := range map[string]bool{"West Europe": true, "East US": false} {
			got := f.behind(g, threeRegions).in(region).expect(t, 200, call{})
			if slices.Equal(got.Traces, []string{failoverTrace}) != (moves && got.RequestID[0] == '0') {
				t.Errorf("in %s: %+v", region, got)
			}
		}
	}
}

func twoRegions(t *testing.T, g gateway) {
	w := rig.Regions(t, "eu", "us")
	args := []string{"--api-key", apiKey, "--store-timeout", "3s", "--rules", rig.RuleFile(t, `rules:
  - {name: quota, key: [path], algorithm: fixed_window, rate: 4/lifetime, refund_on: [5xx]}`)}
	eu, us := w.Weir("eu", args...), w.Weir("us", args...)
	via := func(europe string) gateway {
		g.weirURL, g.patient = "westeurope="+europe+",eastus="+us.URL, true
		return g.on("Developer")
	}
	admitted := func(path string, gateways ...gateway) (n int) {
		for i := range 6 {
			if got := gateways[i%len(gateways)].try(t, call{Path: path}); got.Status == 200 {
				n++
			} else if got.Status != 429 {
				t.Fatalf("%+v", got)
			}
		}
		return n
	}
	// losing passes calls on to Europe. Of those to the route, it loses the call, or only the reply.
	losing := func(route string, delivered bool) string {
		target, err := url.Parse(eu.URL)
		rig.Must(t, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		return g.answering(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != route {
				proxy.ServeHTTP(w, r)
				return
			} else if delivered {
				proxy.ServeHTTP(httptest.NewRecorder(), r)
			}
			w.WriteHeader(http.StatusGatewayTimeout)
		}).weirURL
	}

	if n := admitted("/shared", via(eu.URL), via(eu.URL).in("East US")); n != 4 {
		t.Errorf("two gateways admitted %d of 4", n)
	}
	if n := admitted("/twice", via(losing("/v1/check", true))); n != 2 {
		t.Errorf("%d were admitted, though each was charged twice against 4", n)
	}
	for path, delivered := range map[string]bool{"/refunded-elsewhere": false, "/refunded-once": true} {
		via(eu.URL).expect(t, 200, call{Path: path})
		via(losing("/v1/report", delivered)).expect(t, 502, call{Path: path, Backend: backend{Status: 502}})
		if n := admitted(path, via(eu.URL)); n != 3 {
			t.Errorf("%s: %d were admitted of the 3 that were left", path, n)
		}
	}

	eu.Signal(syscall.SIGSTOP)
	hung := via(eu.URL)
	hung.patient = false
	rig.Eventually(t, "the other region to refuse after a timeout", func() bool { return hung.try(t, call{Path: "/shared"}).Status == 429 })
	eu.Kill()
	if n := admitted("/without-europe", via(eu.URL)); n != 4 {
		t.Errorf("with Europe's app gone, %d of 4 were admitted", n)
	}
}
