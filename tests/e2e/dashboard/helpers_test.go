//go:build e2e

// Package dashboard_test drives the dashboard in real browsers, against real processes.
package dashboard_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"reflect"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	adminKey = "the-admin-key-0123456789"
	apiKey   = "the-api-key-0123456789"
)

func weir(t *testing.T, args ...string) *rig.Service {
	t.Helper()
	s := rig.Weir(t, append([]string{"--admin-key", adminKey, "--api-key", apiKey}, args...)...)
	s.Key = apiKey
	return s
}

// ask calls the admin API as another editor would, and returns the body of its 200.
func ask(t *testing.T, s *rig.Service, method, path, body string) string {
	t.Helper()
	reply := s.Do(method, "/v1/admin/"+path, body, "X-Weir-Key", adminKey)
	if reply.Status != 200 {
		t.Fatalf("%s %s: %d %s", method, path, reply.Status, reply.Body)
	}
	return string(reply.Body)
}

// expectRule compares a saved rule with JSON, whatever the order of their fields.
func expectRule(t *testing.T, s *rig.Service, name, want string) {
	t.Helper()
	got := ask(t, s, "GET", "rules/"+name, "")
	var saved, wanted any
	if json.Unmarshal([]byte(got), &saved) != nil || json.Unmarshal([]byte(want), &wanted) != nil || !reflect.DeepEqual(saved, wanted) {
		t.Fatalf("the rule is %s, want %s", got, want)
	}
}

// behindGateway returns the address of a proxy that changes the service's answers. An error becomes a 502.
func behindGateway(t *testing.T, s *rig.Service, change func(*http.Response) error) string {
	target, _ := url.Parse(s.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = change
	gateway := httptest.NewServer(proxy)
	t.Cleanup(gateway.Close)
	return gateway.URL
}
