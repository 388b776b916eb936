//go:build e2e

package gateways_test

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

func TestHAProxyReloadsWithAStreamOpen(t *testing.T) {
	f := behind(t, "haproxy")
	conn := f.open("GET /events")
	events := f.response(conn)
	first, _ := events.ReadString('\n')

	old, reload := f.process, f.process.Command
	reload.Args = append(slices.Clone(reload.Args), "-sf", strconv.Itoa(old.PID()))
	reload.Ready = func() bool { return old.Exited() || strings.Contains(old.Output(), "Proxy weir stopped") }
	rig.Start(t, reload)

	f.shop.events <- struct{}{}
	second, _ := events.ReadString('\n')
	f.same(first+second, "data: 1\ndata: 2\n")
	for _, want := range []int{200, 200, 429} {
		f.same(f.scarce("GET", "").status, want)
	}
	conn.Close()
	old.Wait()
}

func TestHAProxyFailsOpenForWeirAlone(t *testing.T) {
	s := named("haproxy").start(t, startWeir(t, shopRules).Addr, [2]string{"dst = address", `dst = "` + rig.Addr(t) + `"`})
	s.expect("with the script cut off from its relay", s.get("/"), 503)
}

func TestHAProxysRelayTakesOnlyTheKey(t *testing.T) {
	s := named("haproxy").start(t, startWeir(t, shopRules).Addr)
	relay := &site{t: t, addr: s.relay}
	for header, want := range map[string]int{"X-Weir-Key: " + apiKey: http.StatusOK, "X-Weir-Key: wrong": 401, "Accept: */*": 401} {
		if got := relay.get("/healthz", header).status; got != want {
			t.Errorf("with %s: got %d, want %d", header, got, want)
		}
	}
}
