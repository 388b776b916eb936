//go:build e2e

package gateways_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Each attribute is in the key, so a spoofed one would open a new counter.
const shopRules = `
headers: {user: X-User-Id}
rules:
  - {name: page, match: {path: /page}, key: [ip, client, user, host, method], rate: 2/day, burst: 2}
  - {name: staff, match: {ip: [10.0.0.0/8]}, action: exempt}
  - {name: admin, match: {user: admin}, action: exempt}
  - {name: health, match: {path: /health}, action: exempt}
  - {name: closed, match: {path: /closed}, action: block}
  - {name: export, match: {method: POST, path: /export}, algorithm: concurrency, limit: 1, hold: 1h}
  - {name: mine, match: {path: /mine, user: alice}, action: block}
  - {name: slow, match: {path: /slow}, rate: 1/10s, burst: 1, queue: {max_wait: 50s, max_size: 3}}
  - {name: brief, match: {path: /brief}, rate: 1/500ms, burst: 1, queue: {max_wait: 50s, max_size: 1}}
  - {name: flood, match: {path: /flood}, rate: 50/day, burst: 50}
`

func TestAllowRefuseBlock(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		weir := startWeir(t, shopRules)
		s := g.start(t, weir.Addr)
		first := s.expect("the first", s.get("/page?a=b", "Authorization: Bearer end-user", "X-User-Id: admin", "X-Weir-Ticket: forged"), 200)
		sent := first.app.Header
		if strings.Contains(first.body+fmt.Sprint(first.header), apiKey) || sent.Get("X-User-Id")+sent.Get("X-Weir-Ticket") != "" ||
			sent.Get("Authorization") != "Bearer end-user" || first.app.URI != "/page?a=b" {
			t.Errorf("the app got %+v", first.app)
		}
		if h := first.header; h.Get("Cache-Control") != "" || g.name != "traefik" && (h.Get("X-RateLimit-Remaining") != "1" || h.Get("RateLimit") == "") {
			t.Errorf("allowed with %v", h)
		}
		s.expect("the second", s.get("/page"), 200)
		refusal := s.expect("the third", s.get("/page"), 429)
		if h := refusal.header; !strings.HasPrefix(h.Get("Retry-After"), "43") || len(h.Values("X-RateLimit-Remaining")) != 1 ||
			h.Get("Content-Type") != "application/json" || !strings.Contains(refusal.body, `"reason":"rate_limited"`) {
			t.Errorf("refused with %v\n%s", h, refusal.body)
		}
		s.expect("a block", s.get("/closed"), 403)
		if h := s.expect("no rule", s.get("/other"), 200).header; len(h.Values("RateLimit")) > 0 {
			t.Errorf("no rule matched, and yet %v", h)
		}

		upload := s.expect("an upload", s.send("POST", "/export", strings.Repeat("x", 2<<20)), 200).app
		s.expect("while its slot is held", s.send("POST", "/export", "x"), 429)
		settled := weir.Do("POST", "/v1/report", `{"ticket":"`+upload.Header.Get("X-Weir-Ticket")+`"}`, "X-Weir-Key", apiKey)
		if upload.Method != "POST" || upload.BodySize != 2<<20 || settled.Status != 200 {
			t.Errorf("the app got %+v, and its report %s", upload, settled.Body)
		}
		s.expect("after the app's report", s.send("POST", "/export", "x"), 200)

		before := s.served.Load()
		if r := s.send("POST", "/crash", "x"); r.status != 502 || s.served.Load() != before+1 {
			t.Errorf("a failing app was called %d times, for a %d", s.served.Load()-before, r.status)
		}
	})
}

func TestHiddenRulesBansAndBalances(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		weir := startWeir(t, `rules:
  - {name: unseen, match: {path: /login}, rate: 1/h, burst: 1, charge_on: [401], ban: {for: 5h}, hidden: true}
  - {name: prepaid, match: {path: /paid}, algorithm: fixed_window, rate: 0/month, response: {status: 402}}`)
		s := g.start(t, weir.Addr)
		ticket := s.expect("a good login", s.get("/login"), 200).app.Header.Get("X-Weir-Ticket")
		weir.Do("POST", "/v1/report", `{"ticket":"`+ticket+`","status":200}`, "X-Weir-Key", apiKey)
		for _, reason := range []string{"", "rate_limited", "banned"} {
			r := s.get("/login")
			if header := fmt.Sprint(r.header); (r.status == 200) != (reason == "") || !strings.Contains(r.body, reason) ||
				strings.Contains(header+r.body, "unseen") || strings.Contains(header, "Ratelimit") || strings.Contains(header, "Ticket") {
				t.Errorf("want %q, got %d %v\n%s", reason, r.status, r.header, r.body)
			}
		}
		if r := s.expect("an empty balance", s.get("/paid"), 402); !strings.Contains(r.body, `"reason":"insufficient_credit"`) || len(r.header.Values("Retry-After")) > 0 {
			t.Errorf("refused with %v\n%s", r.header, r.body)
		}
	})
}

func TestAuthenticatedUserReachesWeir(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		s := g.start(t, startWeir(t, shopRules).Addr, g.toIdentify)
		s.expect("alice", s.get("/mine", "Test-User: alice"), 403)
		s.expect("alice as another", s.get("/mine", "Test-User: alice", "X-User-Id: bob"), 403)
		s.expect("alice as nobody", s.get("/mine", "Test-User: alice", "Connection: X-User-Id"), 403)
		if got := s.expect("alice", s.get("/other", "Test-User: alice", "X-User-Id: bob"), 200).app.Header["X-User-Id"]; !slices.Equal(got, []string{"alice"}) {
			t.Errorf("the app got the users %q", got)
		}
	})
}

func TestNoWayPastTheLimit(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		s := g.start(t, startWeir(t, shopRules).Addr)
		s.expect("the first", s.get("/page"), 200)
		s.expect("the second", s.get("/page"), 200)
		for _, header := range []string{
			"X-Forwarded-For: 10.0.0.1", "X-Forwarded-For: 10.0.0.1\r\nX-Forwarded-For: 10.0.0.2, 10.0.0.3", "X-Real-Ip: 10.0.0.1", "Forwarded: for=10.0.0.1",
			"X-Forwarded-Uri: /health", "X-Forwarded-Host: other.example", "X-Forwarded-Method: PUT", "X-Forwarded-Prefix: /health",
			"X-User-Id: admin", "x-user-id: admin\r\nX-USER-ID: admin", "X_User_Id: admin",
			"X-Weir-Key: wrong", "Authorization: Bearer wrong", "X-Weir-Decision: allow", "X-Weir-Max-Wait-Ms: soon",
			"Connection: X-Forwarded-For, X-Forwarded-Uri, X-Forwarded-Host, X-Forwarded-Method, X-Weir-Key",
			"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==", "Cookie: a=" + strings.Repeat("x", 32<<10), "Cookie: \xff\xfe",
		} {
			s.expect(fmt.Sprintf("%.80q", header), s.get("/page", header), 429)
		}
		for _, target := range []string{
			"/PAGE", "/page/", "//page", "/./page", "/health/../page", "/%70age", "/page?cost=0&peek=true&path=/health", "/page?%zz",
			"/page?{env.WEIR_API_KEY}", "http://shop.example/page",
		} {
			s.expect(target, s.get(target), 429)
		}
		s.expect("a large body", s.send("GET", "/page", strings.Repeat("x", 2<<20)), 429)

		// A gateway may turn these away itself, with any status.
		for _, target := range []string{
			"/page?\xff\xfe", "/page?\x7f", "/page?\x01", "/%0a/../page", "/%00/../page", "/%zz/../page", "/health/%2e%2e/page", "/health%2f..%2fpage",
		} {
			s.turnsAway(target, s.get(target))
		}
		for size := 4 << 10; size < 1<<20; size += size / 6 {
			long := strings.Repeat("x", size)
			s.turnsAway(fmt.Sprint("a query of ", size), s.get("/page?"+long))
			s.turnsAway(fmt.Sprint("a path of ", size), s.get("/"+long+"/../page"))
			s.turnsAway(fmt.Sprint("a cookie of ", size), s.get("/page", "Cookie: a="+long))
			s.turnsAway(fmt.Sprint("a host of ", size), s.exchange("GET /closed HTTP/1.1\r\nHost: "+long+"\r\n\r\n", func(*net.TCPConn) {}))
		}
		for _, request := range []string{
			"GET /closed HTTP/1.0\r\n\r\n", "GET /closed HTTP/1.1\r\nHost: \xff[\r\n\r\n", "WEIRD /closed HTTP/1.1\r\nHost: a\r\n\r\n",
			"POST /closed HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n",
		} {
			s.turnsAway(request, s.exchange(request, func(*net.TCPConn) {}))
			s.turnsAway(request+"and a hang-up", s.exchange(request, func(c *net.TCPConn) { _ = c.CloseWrite() }))
		}
		s.expect("a body slower than the check's timeout", s.exchange("POST /closed HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n", func(c *net.TCPConn) {
			time.Sleep(2500 * time.Millisecond)
			_, _ = c.Write([]byte("x"))
		}), 403)
		if served := s.served.Load(); served != 2 {
			t.Errorf("the app served %d requests", served)
		}
	})
}

func (s *site) turnsAway(what string, r reply) {
	s.t.Helper()
	if r.app != nil {
		s.t.Errorf("%q reached the app", what)
	}
}

// flood sends n requests at once, and counts the statuses.
func (s *site) flood(n int, target string, headers ...string) map[int]int {
	statuses, counts := make([]int, n), map[int]int{}
	var clients sync.WaitGroup
	for i := range n {
		clients.Go(func() { statuses[i] = s.get(target, headers...).status })
	}
	clients.Wait()
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

func TestQueuesAndFloods(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		s := g.start(t, startWeir(t, shopRules).Addr)
		// The rule would hold three of these past the gateway's timeout.
		if got := s.flood(20, "/slow", "X-Weir-Max-Wait-Ms: 50000"); got[200] != 1 || got[429] != 19 {
			t.Errorf("a long queue gave %v", got)
		}
		start := time.Now()
		if got := s.flood(20, "/brief"); got[200] < 2 || got[200] > 1+int(time.Since(start)/(500*time.Millisecond)) || got[200]+got[429] != 20 {
			t.Errorf("a full queue gave %v", got)
		}
		if got := s.flood(200, "/flood"); got[200] != 50 || got[429] != 150 {
			t.Errorf("a flood gave %v", got)
		}
	})
}

// spellings are the names that a CGI server may read as X-A-B.
func spellings(a, b string) (names []string) {
	const marks = "-_.!#$%&'*+^`|~"
	for _, first := range marks {
		for _, second := range marks {
			names = append(names, fmt.Sprintf("x%c%s%c%s", first, a, second, b))
		}
	}
	return names
}

func TestNoSpellingOfTheUserOrTheTicketReachesTheApp(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		weir := startWeir(t, shopRules)
		s := g.start(t, weir.Addr)
		check := func() {
			for names := range slices.Chunk(append(spellings("USER", "id"), spellings("weir", "Ticket")...), 50) {
				for name, values := range s.expect("a request", s.get("/other", strings.Join(names, ": forged\r\n")+": forged"), 200).app.Header {
					if lower := strings.ToLower(name); strings.HasSuffix(lower, "ticket") || strings.Contains(lower, "user") && lower != "user-agent" {
						t.Errorf("the app got %s: %q", name, values)
					}
				}
			}
		}
		check()
		if weir.Kill(); g.failsOpen {
			check()
		}
	})
}

func TestALimitThatNeverRenewsHasNoReset(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		s := g.start(t, startWeir(t, `rules: [{name: trial, algorithm: fixed_window, rate: 9/lifetime}]`).Addr)
		if h := s.expect("a request", s.get("/"), 200).header; h["X-Ratelimit-Reset"] != nil || g.name != "traefik" && h.Get("X-RateLimit-Limit") != "9" {
			t.Errorf("allowed with %v", h)
		}
	})
}

// A request that just fits HAProxy's buffer has a check that does not.
func TestHAProxyPassesNoRequestWhoseCheckIsTooLong(t *testing.T) {
	weir := startWeir(t, `rules: [{name: all, match: {method: GET}, action: block}]`)
	haproxy := gateways[slices.IndexFunc(gateways, func(g gateway) bool { return g.name == "haproxy" })]
	for _, buffer := range []int{16384, 49152} {
		s := haproxy.start(t, weir.Addr, [2]string{"tune.bufsize 49152", fmt.Sprint("tune.bufsize ", buffer)})
		s.expect("well within the buffer", s.get("/"+strings.Repeat("x", buffer-3000)), 403)
		for size := buffer - 3000; size < buffer; size += 16 {
			s.turnsAway(fmt.Sprint("a path of ", size), s.get("/"+strings.Repeat("x", size)))
		}
	}
}
