//go:build e2e

package gateways_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

func TestNginxChargesAnInternalRedirectOnceAndKeepsItsErrorPages(t *testing.T) {
	root := t.TempDir()
	rig.Must(t, os.Mkdir(filepath.Join(root, "help"), 0o700))
	for name, text := range map[string]string{"help/index.html": "the index", "sorry.html": "our own page", "users": ""} {
		rig.Must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	const ours = "error_page 401 = @weir_refused;"
	weir := startWeir(t, `rules: [{name: once, key: [path], rate: 1/h, burst: 1, refund_on: [5xx]}]`)
	s := gateways[0].start(t, weir.Addr, [2]string{ours, ours + `
		root ` + root + `;
		error_page 403 404 502 /sorry.html;
		location = /sorry.html { internal; auth_request off; }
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
