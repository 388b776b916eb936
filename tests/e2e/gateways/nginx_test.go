//go:build e2e

package gateways_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const nginxSite = "listen unix:site-http.sock;"

func TestNginxChargesAnInternalRedirectOnceAndKeepsItsErrorPages(t *testing.T) {
	root := t.TempDir()
	rig.Must(t, os.Mkdir(filepath.Join(root, "help"), 0o700))
	for name, text := range map[string]string{"help/index.html": "the index", "sorry.html": "our own page", "users": ""} {
		rig.Must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	weir := startWeir(t, `rules: [{name: once, key: [path], rate: 1/h, burst: 1, refund_on: [5xx]}]`)
	s := gateways[0].start(t, weir.Addr, [2]string{nginxSite, nginxSite + `
		root ` + root + `;
		error_page 403 404 502 /sorry.html;
		location = /sorry.html { internal; }
		location /help/ { index index.html; }
		location /spa/ { try_files $uri /help/index.html; }
		location /routed/ { try_files $uri /front-controller; }
		location /denied { deny all; }
		location /basic { auth_basic staff; auth_basic_user_file ` + root + `/users; }`})
	for path, want := range map[string]struct {
		status int
		body   string
	}{
		"/help/": {200, "the index"}, "/spa/cart": {200, "the index"}, "/routed/7": {200, `"X-Weir-Ticket":["`},
		"/help/missing": {404, "our own page"}, "/crash": {502, "our own page"},
	} {
		if r := s.get(path); r.status != want.status || !strings.Contains(r.body, want.body) || strings.Join(r.header.Values("X-RateLimit-Limit"), ",") != "1" {
			t.Errorf("%s: got %d %v\n%s", path, r.status, r.header, r.body)
		}
		if r := s.get(path); r.status != 429 || !strings.Contains(r.body, "rate_limited") {
			t.Errorf("%s again: got %d\n%s", path, r.status, r.body)
		}
	}
	if r := s.get("/denied"); r.status != 403 || r.body != "our own page" {
		t.Errorf("deny gave %d\n%s", r.status, r.body)
	}
	if r := s.get("/basic"); r.status != 401 || r.header.Get("WWW-Authenticate") == "" {
		t.Errorf("auth_basic gave %d %v", r.status, r.header)
	}
}

func TestNginxLeavesTheSitesLoginsAloneAndChargesThem(t *testing.T) {
	users := filepath.Join(t.TempDir(), "users")
	rig.Must(t, os.WriteFile(users, []byte("al:{PLAIN}right\n"), 0o600))
	const right, wrong = "Authorization: Basic YWw6cmlnaHQ=", "Authorization: Basic YWw6d3Jvbmc="
	weir := startWeir(t, `rules: [{name: three, key: [path], rate: 1/h, burst: 3, refund_on: [5xx]}]`)
	const toApp = "proxy_set_header Host $host; rewrite ^ /echo break; proxy_pass http://app;"
	app := httptest.NewServer(http.HandlerFunc(serveEcho))
	defer app.Close()
	s := gateways[0].start(t, weir.Addr, [2]string{"upstream weir {", "upstream app { server " + app.Listener.Addr().String() + "; } upstream weir {"},
		[2]string{nginxSite, nginxSite + `
		auth_basic_user_file ` + users + `;
		location /staff { satisfy any; allow 10.0.0.0/8; deny all; auth_basic staff; ` + toApp + ` }
		location /local { allow 127.0.0.1; deny all; ` + toApp + ` }
		location /sso { auth_request /session; ` + toApp + ` }
		location = /session { internal; if ($cookie_session) { return 204; } return 401; }`})

	for path, login := range map[string]string{"/staff": right, "/sso": "Cookie: session=1"} {
		s.expect("a claim to be inside", s.get(path, "X-Forwarded-For: 10.0.0.1", "X_Forwarded_For: 10.0.0.1", "X-Real-Ip: 10.0.0.1"), 401)
		s.expect("a wrong password", s.get(path, wrong), 401)
		sent := s.expect("a login", s.get(path, login, "X-User-Id: admin", "X-Weir-Ticket: forged"), 200).app.Header
		if sent["X-User-Id"] != nil || len(sent.Get("X-Weir-Ticket")) < 20 {
			t.Errorf("%s: the app got %v", path, sent)
		}
		s.expect("a fourth try", s.get(path, login), 429)
	}
	s.expect("the client's own address", s.get("/local"), 200)
	weir.Kill()
	s.expect("no login, with Weir down", s.get("/staff"), 401)
	s.expect("a login, with Weir down", s.get("/staff", right), 200)
}

func TestNginxsSiteSeesTheSchemeHostAndAddress(t *testing.T) {
	cert, key := selfSigned(t)
	secure, certificate := rig.Addr(t), " ssl; ssl_certificate "+cert+"; ssl_certificate_key "+key+";"
	s := gateways[0].start(t, startWeir(t, shopRules).Addr,
		[2]string{"access_log access.log with_id;", "listen " + secure + certificate},
		[2]string{nginxSite, nginxSite + "listen unix:site-https.sock" + certificate + `
		location /seen { return 200 "$scheme $http_host $remote_addr $request_uri"; }
		location /moved { return 302 /seen?a=%2F; }`})
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	for scheme, addr := range map[string]string{"http": s.addr, "https": secure} {
		response, err := client.Get(scheme + "://" + addr + "/moved")
		rig.Must(t, err)
		got, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if want := fmt.Sprint(scheme, " ", addr, " 127.0.0.1 /seen?a=%2F"); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
