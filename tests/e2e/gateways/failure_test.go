//go:build e2e

package gateways_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

// inEachMode runs the config as shipped and, if that fails open, edited to fail closed.
func inEachMode(t *testing.T, g gateway, weirAddr string, test func(s *site, failed int)) {
	if !g.failsOpen {
		test(g.start(t, weirAddr), g.closedStatus)
		return
	}
	test(g.start(t, weirAddr), http.StatusOK)
	test(g.start(t, weirAddr, g.toClose), g.closedStatus)
}

func TestFailMode(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		weir := startWeir(t, shopRules)
		link := rig.Toxiproxy(t, weir.Addr)
		inEachMode(t, g, link.Addr, func(s *site, failed int) {
			s.expect("at first", s.get("/closed"), 403)
			link.Cut()
			r := s.expect("with Weir down", s.send("POST", "/closed?a=b", strings.Repeat("x", 2<<20), "X-User-Id: admin"), failed)
			if got := r.app; got != nil && (got.Method != "POST" || got.URI != "/closed?a=b" || got.BodySize != 2<<20 ||
				got.Header.Get("X-User-Id") != "" || strings.Contains(r.body, apiKey)) {
				t.Errorf("the app got %+v", got)
			}
			link.Heal()
			if g.failsOpen { // Traefik would wait for 30 s
				link.Hang()
				s.expect("with Weir hung", s.get("/closed"), failed)
				link.Heal()
			}
			rig.Eventually(t, "Weir is obeyed again", func() bool { return s.get("/closed").status == 403 })
		})
	})
}

func TestAnswersWithoutADecision(t *testing.T) {
	standIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, err := strconv.Atoi(strings.TrimPrefix(r.Header.Get("X-Forwarded-Uri"), "/"))
		if err == nil {
			w.WriteHeader(status)
		}
	}))
	defer standIn.Close()
	onEach(t, func(t *testing.T, g gateway) {
		inEachMode(t, g, standIn.Listener.Addr().String(), func(s *site, failed int) {
			for status, followsMode := range map[int]bool{400: false, 413: false, 401: true, 403: true, 404: true, 429: true, 500: true, 503: true} {
				if r := s.get("/" + strconv.Itoa(status)); (r.app != nil) != (followsMode && failed == 200) {
					t.Errorf("a %d gave %d, where no answer gives %d", status, r.status, failed)
				}
			}
		})
	})
}

// withoutItsStore starts one of two instances that share 2 a day for each path, and takes their store away.
func withoutItsStore(t *testing.T, args ...string) *rig.Service {
	redis := rig.Redis(t)
	shared := []string{"--store", redis.URL, "--rules", rig.RuleFile(t, `rules: [{name: two, key: [path], rate: 2/day, burst: 2}]`), "--api-key", apiKey}
	rig.Weir(t, shared...)
	weir := rig.Weir(t, append(shared, args...)...)
	weir.Key = apiKey
	rig.Eventually(t, "both instances to be counted", func() bool { return weir.Metrics()["weir_instances"] == 2 })
	redis.Kill()
	return weir
}

func TestStoreDegradedIsARefusal(t *testing.T) {
	weir := withoutItsStore(t)
	onEach(t, func(t *testing.T, g gateway) {
		s := g.start(t, weir.Addr)
		s.expect("within the instance's share", s.get("/"+g.name), 200)
		if r := s.expect("past it", s.get("/"+g.name), 429); r.header.Get("Retry-After") == "" || !strings.Contains(r.body, "store_degraded") {
			t.Errorf("refused with %v\n%s", r.header, r.body)
		}
	})
}

// The race that the Caddyfile describes shows in only about one flood in ten, so this checks its cause.
func TestCaddyPoolsNoConnectionToWeir(t *testing.T) {
	standIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("X-Weir-Decision", "allow"); !r.Close {
			t.Error("the check's connection would be kept")
		}
	}))
	defer standIn.Close()
	caddy := named("caddy")
	s := caddy.start(t, standIn.Listener.Addr().String(), caddy.toClose)
	s.expect("a request", s.get("/"), 200)
}

func TestRefusalWithAStatusOfTroubleIsObeyed(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		s := g.start(t, startWeir(t, `rules:
  - {name: busy, match: {path: /503}, action: block, response: {status: 503}}
  - {name: login, match: {path: /401}, action: block, response: {status: 401, body: "Log in.", content_type: text/plain}}`).Addr)
		s.expect("a 503", s.get("/503"), 503)
		if r := s.get("/401"); g.name == "nginx" {
			s.expect("a status that the config does not list", r, 429)
		} else if s.expect("a 401", r, 401); r.body != "Log in." {
			t.Errorf("the body is %q", r.body)
		}
	})
}
