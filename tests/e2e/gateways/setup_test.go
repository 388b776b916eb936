//go:build e2e

// Package gateways_test runs real gateways from the shipped configs, in front of a real Weir.
package gateways_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/tests/rig"
)

const apiKey = "key-of-the-gateway-tests"

type gateway struct {
	name         string
	args         []string
	failsOpen    bool
	closedStatus int
	toClose      [2]string // the edit that the config's comment gives for failing closed
	toIdentify   [2]string // an edit that stands in for authentication: Test-User names the user
}

var gateways = []gateway{
	{
		name: "nginx", args: []string{"-p", ".", "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; master_process off;"},
		failsOpen: true, closedStatus: 500, toClose: [2]string{"return 204;", "return 503;"},
		toIdentify: [2]string{`default "";`, `default $http_test_user;`},
	},
	{
		name: "caddy", args: []string{"run", "--config", "Caddyfile"},
		failsOpen: true, closedStatus: 503, toClose: [2]string{"next line.\n\timport app", "\n\trespond 503"},
		toIdentify: [2]string{`vars weir_user ""`, `vars weir_user {header.Test-User}`},
	},
	{
		name: "haproxy", args: []string{"-db", "-f", "haproxy.cfg"},
		failsOpen: true, closedStatus: 503, toClose: [2]string{"allow unavailable }", "allow }"},
		toIdentify: [2]string{"# Set X-User-Id here", "http-request set-header X-User-Id %[req.hdr(Test-User)] #"},
	},
	{
		name: "traefik", args: []string{"--configFile=traefik.yml"}, closedStatus: 500,
		toIdentify: [2]string{`{ X-User-Id: "" }`, `{ X-User-Id: alice }`},
	},
}

func named(name string) gateway {
	return gateways[slices.IndexFunc(gateways, func(g gateway) bool { return g.name == name })]
}

func onEach(t *testing.T, test func(*testing.T, gateway)) {
	for _, g := range gateways {
		t.Run(g.name, func(t *testing.T) { test(t, g) })
	}
}

// site is a gateway, with an app behind it that answers with what it was sent.
type site struct {
	t       *testing.T
	addr    string
	relay   string // of HAProxy's checks
	process *rig.Process
	served  atomic.Int64
	log     func() string // all that the gateway has logged
}

type echo struct {
	Method, URI string
	Header      http.Header
	BodySize    int64
}

func serveEcho(w http.ResponseWriter, r *http.Request) {
	size, _ := io.Copy(io.Discard, r.Body)
	if r.URL.Path == "/crash" {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("From-App", "yes")
	_ = json.NewEncoder(w).Encode(echo{r.Method, r.RequestURI, r.Header, size})
}

// start runs the shipped config with other addresses, and with the edits made.
func (g gateway) start(t *testing.T, weirAddr string, edits ...[2]string) *site {
	return g.inFrontOf(t, http.HandlerFunc(serveEcho), weirAddr, edits...)
}

// inFrontOf is start with another app.
func (g gateway) inFrontOf(t *testing.T, handler http.Handler, weirAddr string, edits ...[2]string) *site {
	s := &site{t: t, addr: rig.Addr(t), relay: rig.Addr(t)}
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.served.Add(1); r.Header.Get("X-Weir-Key") == apiKey {
			t.Errorf("the app got the API key, with %s", r.URL)
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(app.Close)

	_, port, _ := net.SplitHostPort(s.addr)
	changes := []string{"127.0.0.1:8080", weirAddr, "127.0.0.1:3000", app.Listener.Addr().String(), "127.0.0.1:8001", s.relay, "8000", port}
	for _, edit := range edits {
		changes = append(changes, edit[:]...)
	}
	dir, shipped := t.TempDir(), filepath.Join(rig.Root(t), "infra/gateways", g.name)
	files, err := os.ReadDir(shipped)
	rig.Must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(shipped, file.Name()))
		rig.Must(t, err)
		rig.Must(t, os.WriteFile(filepath.Join(dir, file.Name()), []byte(strings.NewReplacer(changes...).Replace(string(text))), 0o600))
	}
	rig.Must(t, os.WriteFile(filepath.Join(dir, "weir-key.conf"), []byte("proxy_set_header X-Weir-Key "+apiKey+";\n"), 0o600))
	s.process = rig.Start(t, rig.Command{
		Path: rig.Tool(t, g.name), Args: g.args, Dir: dir,
		Env: []string{"WEIR_API_KEY=" + apiKey, "XDG_DATA_HOME=" + dir, "XDG_CONFIG_HOME=" + dir},
		// Traefik listens before it has its routes.
		Ready: func() bool {
			return rig.Listening(s.addr) && (g.name != "traefik" || s.get("/ready").status != http.StatusNotFound)
		},
	})
	s.served.Store(0)
	s.log = func() string {
		file, _ := os.ReadFile(filepath.Join(dir, "access.log")) // only nginx has one
		return s.process.Output() + string(file)
	}
	t.Cleanup(func() {
		if strings.Contains(s.log(), apiKey) {
			t.Error("the gateway logged the API key")
		}
	})
	return s
}

func startWeir(t *testing.T, rules string) *rig.Service {
	return rig.Weir(t, "--rules", rig.RuleFile(t, rules), "--api-key", apiKey)
}

type reply struct {
	status int // 0 if the gateway hung up
	header http.Header
	body   string
	app    *echo // set if the app answered
}

func (s *site) get(target string, headers ...string) reply {
	return s.send("GET", target, "", headers...)
}

// send writes the request byte for byte, as no HTTP client would.
func (s *site) send(method, target, body string, headers ...string) reply {
	if body != "" {
		headers = append(headers, "Content-Length: "+strconv.Itoa(len(body)))
	}
	head := strings.Join(append([]string{fmt.Sprintf("%s %s HTTP/1.1", method, target), "Host: shop.example"}, headers...), "\r\n")
	return s.exchange(head+"\r\n\r\n"+body, func(*net.TCPConn) {})
}

func (s *site) exchange(request string, sent func(*net.TCPConn)) (r reply) {
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		s.t.Error(err)
		return r
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	go func() {
		_, _ = io.WriteString(conn, request) // a gateway may answer before it has read it all
		sent(conn.(*net.TCPConn))
	}()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return r
	}
	body, _ := io.ReadAll(response.Body)
	r = reply{status: response.StatusCode, header: response.Header, body: string(body)}
	if r.header.Get("From-App") != "" {
		r.app = new(echo)
		_ = json.Unmarshal(body, r.app)
	}
	return r
}

func (s *site) expect(what string, r reply, status int) reply {
	s.t.Helper()
	if r.status != status || (r.app != nil) != (status == http.StatusOK) {
		s.t.Fatalf("%s: got %d, want %d\n%v\n%.300s", what, r.status, status, r.header, r.body)
	}
	return r
}
