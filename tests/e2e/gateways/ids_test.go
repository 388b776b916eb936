//go:build e2e

package gateways_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	traceID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	traceparent = "00-" + traceID + "-00f067aa0ba902b7-01"
)

func TestARefusalIsLoggedWithTheGatewaysIDs(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		weir := startWeir(t, shopRules)
		s := g.start(t, weir.Addr)
		s.expect("a block", s.get("/closed", "traceparent: "+traceparent, "X-Request-Id: the-callers-own"), 403)
		rig.Eventually(t, "the refusal in Weir's log", func() bool { return loggedID.MatchString(weir.Output()) })
		id := loggedID.FindStringSubmatch(weir.Output())[1]
		if makesNone := g.name == "traefik"; (id == "the-callers-own") != makesNone || !strings.Contains(weir.Output(), traceID) {
			t.Errorf("Weir logged the id %q, or not the trace", id)
		}
		rig.Eventually(t, "the same id in the gateway's log", func() bool { return strings.Contains(s.log(), id) })
	})
}

var loggedID = regexp.MustCompile(`"request_id":"([^"]+)"`)

func TestHostileIDsChangeNoDecision(t *testing.T) {
	ids := []string{"", `"}{\`, "%s%n $request_uri", "{env.WEIR_API_KEY}", "\xff\xfe", "a\tb", strings.Repeat("é", 100), strings.Repeat("0", 30<<10)}
	onEach(t, func(t *testing.T, g gateway) {
		weir := startWeir(t, shopRules)
		s := g.start(t, weir.Addr)
		for _, name := range []string{"traceparent", "X-Request-Id", "Origin", "Sec-Fetch-Site", "Access-Control-Request-Method"} {
			for _, id := range ids {
				what := fmt.Sprintf("%s: %.40q", name, id)
				s.expect(what, s.get("/other", name+": "+id), 200)
				s.expect(what, s.get("/closed", name+": "+id), 403)
			}
			s.expect("two of "+name, s.get("/closed", name+": "+traceparent, name+": "+traceparent), 403)

			// A gateway may turn these away itself, as it would any such header. If it does not, Weir must decide.
			for _, id := range []string{"a\x01b", "a\x7fb", "a\rb", "a\r\n b", strings.Repeat("0", 63<<10), strings.Repeat("0", 200<<10)} {
				what := fmt.Sprintf("%s: %.40q", name, id)
				s.turnsAway(what, s.get("/closed", name+": "+id))
				if s.get("/other", "X-Other: "+id).app != nil {
					s.expect(what, s.get("/other", name+": "+id), 200)
				}
			}
			s.turnsAway("many of "+name, s.get("/closed", strings.Repeat(name+": "+traceparent+"\r\n", 2000)+"X-Last: 1"))
		}
		if strings.Contains(weir.Output(), apiKey) {
			t.Error("an id put the API key in Weir's log")
		}
	})
}
