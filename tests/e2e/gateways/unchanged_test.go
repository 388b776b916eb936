//go:build e2e

package gateways_test

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/weir-limiter/weir/adapters/client"
	"github.com/weir-limiter/weir/adapters/client/remote"
	"github.com/weir-limiter/weir/tests/rig"
)

// The first rule counts charges. Under the second, any status that is reported would undo one.
const countingRules = `rules:
  - {name: all, rate: 1/day, burst: 1000, unless: {path: /ready}}
  - {name: fragile, match: {path: [/think, /events, /upload]}, rate: 1/day, burst: 1000, reset_on: [2xx], refund_on: [4xx, 5xx]}
  - {name: scarce, match: {path: /page, host: scarce.example}, rate: 1/day, burst: 2}
  - {name: closed, match: {path: /closed}, action: block}`

// front is the shop behind a gateway, the middleware or nothing.
type front struct {
	*site
	name    string
	shop    *shop
	weir    *rig.Service
	reports sync.WaitGroup
}

// impatient makes a gateway's ordinary timeouts pass within a test.
var impatient = map[string][][2]string{
	"nginx":   {{"\nhttp {", "\nhttp { proxy_read_timeout 1s;"}},
	"haproxy": {{"30s", "1s"}},
}

const pastTheTimeouts = 1500 * time.Millisecond

func behind(t *testing.T, name string) *front {
	f := &front{name: name, shop: newShop(), weir: startWeir(t, countingRules)}
	f.weir.Key = apiKey
	if i := slices.IndexFunc(gateways, func(g gateway) bool { return g.name == name }); i >= 0 {
		if name == "nginx" {
			f.shop.redirect = func(w http.ResponseWriter, _ *http.Request, path string) { w.Header().Set("X-Accel-Redirect", path) }
		}
		f.site = gateways[i].inFrontOf(t, f.shop, f.weir.Addr, impatient[name]...)
		return f
	}
	var handler http.Handler = f.shop
	if name == "middleware" {
		limiter, err := remote.New(remote.Options{URL: f.weir.URL, APIKey: apiKey, Timeout: time.Minute})
		rig.Must(t, err)
		handler = client.Middleware{Limiter: limiter, Reports: &f.reports}.Wrap(handler)
		f.shop.redirectThrough(handler)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.reports.Add(1) // so that a report which is yet to be made is waited for too
		defer f.reports.Done()
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.site = &site{t: t, addr: server.Listener.Addr().String()}
	return f
}

var fronts = []string{"nginx", "caddy", "haproxy", "traefik", "middleware"}

// used is what the first two rules have charged.
func (f *front) used() (all, fragile int64) {
	f.reports.Wait()
	limits := f.weir.Check(`{"peek": true, "attributes": {"path": "/think"}}`).Limits
	return 1000 - limits[0].Remaining, 1000 - limits[1].Remaining
}

// open sends the start of a request, and leaves its connection open.
func (f *front) open(start string, headers ...string) net.Conn {
	conn, err := net.Dial("tcp", f.addr)
	rig.Must(f.t, err)
	f.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	if start != "" {
		fmt.Fprint(conn, strings.Join(append([]string{start + " HTTP/1.1", "Host: shop.example"}, headers...), "\r\n"), "\r\n\r\n")
	}
	return conn
}

func (f *front) response(conn net.Conn) *bufio.Reader {
	f.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // its connection is closed
	rig.Must(f.t, err)
	return bufio.NewReader(response.Body)
}

func (f *front) await(what string, sign chan string) {
	f.t.Helper()
	select {
	case <-sign:
	case <-time.After(20 * time.Second):
		f.t.Fatalf("the app did not see that %s", what)
	}
}

func (f *front) same(got, want any) {
	f.t.Helper()
	if got != want {
		f.t.Errorf("got %.200v, want %.200v", got, want)
	}
}

var preflight = []string{"Origin: " + frontEnd, "Access-Control-Request-Method: PUT"}

// Each of these is one request that Weir must charge.
var uses = []struct {
	name    string
	hangsUp bool
	run     func(*front)
}{
	{"a page", false, func(f *front) {
		r := f.exchange("GET /page?q=a%2Fb HTTP/1.1\r\nHost: shop.example:8443\r\nCookie: a=b\r\n\r\n", func(*net.TCPConn) {})
		f.same(r.body, "GET shop.example:8443/page?q=a%2Fb a=b")
		f.same(len(r.header.Get("Set-Cookie")), 6008)
		if f.name != "traefik" && f.name != "nothing" {
			f.same(fmt.Sprint(r.header["X-Ratelimit-Limit"], len(r.header["X-Ratelimit-Reset"]), len(r.header["Ratelimit"])), "[1000] 1 1")
		}
	}},
	{"a health check with no Host", false, func(f *front) {
		f.same(f.exchange("GET /health HTTP/1.0\r\n\r\n", func(*net.TCPConn) {}).body, "/health")
	}},
	{"the app's own 401", false, func(f *front) {
		r := f.get("/private")
		f.same(fmt.Sprint(r.status, r.body), "401Log in.\n")
	}},
	{"the app's own 429", false, func(f *front) {
		r := f.get("/spent")
		f.same(fmt.Sprint(r.status, r.header["X-Ratelimit-Remaining"], r.header["X-Ratelimit-Limit"], r.header["Ratelimit"]), "429 [0] [] []")
	}},
	{"the app's own 413", false, func(f *front) {
		conn := f.open("POST /small", "Content-Length: 20")
		fmt.Fprint(conn, strings.Repeat("x", 20))
		response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // its connection is closed
		rig.Must(f.t, err)
		f.same(response.StatusCode, 413)
		if f.name == "middleware" || f.name == "nothing" { // a gateway has its own connection to the client
			f.same(response.Close, true)
		}
	}},
	{"a long path", false, func(f *front) {
		path := "/" + strings.Repeat("x", 9<<10)
		f.same(f.get(path).body, path)
	}},
	{"a path like the check's own", false, func(f *front) { f.same(f.get("/_weir").body, "/_weir") }},
	{"a header with underscores", false, func(f *front) { f.same(f.get("/weir", "X_User_Name: al").body, "/weiral") }},
	{"an internal redirect", false, func(f *front) { f.same(f.get("/download").body, "the report") }},
	{"a preflight and its request", false, func(f *front) {
		r := f.send("OPTIONS", "/page", "", preflight...)
		f.same(fmt.Sprint(r.status, r.header["Access-Control-Allow-Origin"], r.header["Access-Control-Allow-Methods"]), "204 ["+frontEnd+"] [PUT]")
		r = f.send("PUT", "/page", "x", preflight[0])
		f.same(fmt.Sprint(r.status, r.header["Access-Control-Allow-Origin"]), "200 ["+frontEnd+"]")
	}},
	{"a quiet WebSocket", false, func(f *front) {
		config, _ := websocket.NewConfig("ws://shop.example/socket", frontEnd)
		socket, err := websocket.NewClient(config, f.open(""))
		rig.Must(f.t, err)
		defer socket.Close()
		for _, pause := range []time.Duration{0, pastTheTimeouts} {
			time.Sleep(pause)
			var got string
			rig.Must(f.t, websocket.Message.Send(socket, "hello"))
			rig.Must(f.t, websocket.Message.Receive(socket, &got))
			f.same(got, "hello")
		}
	}},
	{"a large upload, which the app reads as it comes", false, func(f *front) {
		body := strings.Repeat("0123456789abcdef", 12<<20/16)
		conn := f.open("POST /upload", "Transfer-Encoding: chunked")
		fmt.Fprintf(conn, "%x\r\n%s\r\n", 64<<10, body[:64<<10])
		f.await("the upload began", f.shop.began)
		fmt.Fprintf(conn, "%x\r\n%s\r\n0\r\n\r\n", len(body)-64<<10, body[64<<10:])
		sum, _ := io.ReadAll(f.response(conn))
		f.same(string(sum), fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
	}},
	{"events, with a pause and then a hang-up", true, func(f *front) {
		conn := f.open("GET /events")
		events := f.response(conn)
		first, _ := events.ReadString('\n')
		time.Sleep(pastTheTimeouts)
		f.shop.events <- struct{}{}
		second, _ := events.ReadString('\n')
		f.same(first+second, "data: 1\ndata: 2\n")
		conn.Close()
		f.await("the client left", f.shop.left)
	}},
	{"a hang-up before the answer", true, func(f *front) {
		conn := f.open("GET /think")
		f.await("the request began", f.shop.began)
		conn.Close()
		f.await("the client left", f.shop.left)
	}},
	{"a hang-up in an upload", true, func(f *front) {
		conn := f.open("POST /upload", "Content-Length: 1000000")
		fmt.Fprint(conn, strings.Repeat("x", 64<<10))
		f.await("the upload began", f.shop.began)
		conn.Close()
		f.await("the client left", f.shop.left)
	}},
}

func TestTheAppIsAsItWasAndEachRequestIsChargedOnce(t *testing.T) {
	for _, name := range append(fronts, "nothing") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := behind(t, name)
			for _, use := range uses {
				t.Run(use.name, func(t *testing.T) {
					f.t = t
					all, fragile := f.used()
					if use.run(f); name == "nothing" {
						return
					}
					if allNow, fragileNow := f.used(); allNow != all+1 || use.hangsUp && fragileNow != fragile+1 {
						t.Errorf("the rules were charged %d and %d", allNow-all, fragileNow-fragile)
					}
				})
			}
		})
	}
}

func onEachFront(t *testing.T, test func(*testing.T, *front)) {
	for _, name := range fronts {
		t.Run(name, func(t *testing.T) { test(t, behind(t, name)) })
	}
}

// scarce asks for the page of which there are two a day.
func (f *front) scarce(method, body string, headers ...string) reply {
	head := append([]string{method + " /page HTTP/1.1", "Host: scarce.example"}, headers...)
	return f.exchange(strings.Join(head, "\r\n")+"\r\n\r\n"+body, func(*net.TCPConn) {})
}

func TestABrowserCanReadARefusal(t *testing.T) {
	onEachFront(t, func(_ *testing.T, f *front) {
		for _, want := range []int{200, 200, 429} {
			f.same(f.scarce("OPTIONS", "", preflight...).status, 204)
			f.same(f.scarce("PUT", "", preflight[0]).status, want)
		}
		for site, want := range map[string]string{"same-site": "[" + frontEnd + "] [true]", "cross-site": "[*] []"} {
			h := f.scarce("PUT", "", preflight[0], "Sec-Fetch-Site: "+site).header
			f.same(fmt.Sprint(h["Access-Control-Allow-Origin"], h["Access-Control-Allow-Credentials"]), want)
			f.same(strings.Contains(h.Get("Access-Control-Expose-Headers"), "Retry-After"), true)
		}
		f.same(f.send("OPTIONS", "/closed", "", preflight...).status, 403)
	})
}

func TestAForgedPreflightIsNoWayPastTheLimit(t *testing.T) {
	onEachFront(t, func(t *testing.T, f *front) {
		f.scarce("GET", "")
		f.scarce("GET", "")
		forged := []string{"Origin: https://other.example", "Access-Control-Request-Method: GET"}
		f.same(f.scarce("GET", "", forged...).status, 429)
		f.same(f.scarce("OPTIONS", "", forged[0], "X-Weir-Preflight: yes").status, 429)
		f.same(f.scarce("OPTIONS", "", forged[1]).status, 429)
		for header, body := range map[string]string{
			"Content-Length: 3": "a=b", "Transfer-Encoding: chunked": "3\r\na=b\r\n0\r\n\r\n", "Cookie: a=b": "", "Authorization: Bearer a": "",
			"Transfer_Encoding:\r\nTransfer-Encoding: chunked": "3\r\na=b\r\n0\r\n\r\n",
			"X-HTTP-Method-Override: POST":                     "", "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==": "",
		} {
			if status := f.scarce("OPTIONS", body, append(forged, header, "X-Weir-Preflight: yes")...).status; status != 429 && status != 413 {
				t.Errorf("with %q it got %d", header, status)
			}
		}
		// One that nothing tells from a browser's is bounded.
		served, start := 0, time.Now()
		for range 100 {
			if f.scarce("OPTIONS", "", forged...).status == 200 {
				served++
			}
		}
		// nginx may have spent one on the body that it saw only after the check.
		if served < 29 || served > 30+int(time.Since(start)/(10*time.Second)) {
			t.Errorf("%d of 100 were served", served)
		}
	})
}

func TestAClientCannotOpenATunnelOrDropItsTicket(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		f := behind(t, g.name)
		f.same(f.get("/upgrade", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABkAAQAAP__").body == "true", false)

		s := g.start(t, f.weir.Addr)
		sent := s.expect("a request", s.get("/think", "Connection: X-Weir-Ticket", "X-Weir-Ticket: forged"), 200).app.Header
		if tickets := sent.Values("X-Weir-Ticket"); len(tickets) != 1 || len(tickets[0]) < 20 {
			t.Errorf("the app got the tickets %q", tickets)
		}
	})
}
