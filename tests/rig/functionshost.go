package rig

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The real host rejects a function whose route begins so.
var reservedRoute = regexp.MustCompile(`(?i)^/?(admin|runtime)`)

type hostFile struct {
	Version       string
	CustomHandler struct {
		Description struct {
			DefaultExecutablePath string
			Arguments             []string
		}
		EnableProxyingHTTPRequest, EnableForwardingHTTPRequest bool
	}
	Extensions struct{ HTTP struct{ RoutePrefix string } }
}

// Binding is a function's trigger or output.
type Binding struct {
	Type, Direction, AuthLevel, Route string
	Methods                           []string
}

// FunctionsHandler reads the package in dir, and returns how the host would start it and the routes it would pass on.
func FunctionsHandler(t testing.TB, dir, addr string, settings ...string) (Command, map[string]Binding) {
	var host hostFile
	host.Extensions.HTTP.RoutePrefix = "api"
	readJSON(t, filepath.Join(dir, "host.json"), &host)
	handler := host.CustomHandler
	if host.Version != "2.0" || !handler.EnableProxyingHTTPRequest && !handler.EnableForwardingHTTPRequest {
		t.Fatalf("the host would wrap each request in JSON: %+v", host)
	}

	routes := map[string]Binding{}
	files, _ := filepath.Glob(filepath.Join(dir, "*", "function.json"))
	for _, file := range files {
		var function struct{ Bindings []Binding }
		readJSON(t, file, &function)
		b := function.Bindings
		if len(b) != 2 || b[0].Type != "httpTrigger" || b[0].Direction != "in" || b[1].Type != "http" || b[1].Direction != "out" ||
			reservedRoute.MatchString(b[0].Route) {
			t.Fatalf("the host would not pass requests to %s: %+v", file, b)
		}
		route := regexp.MustCompile(`{\*(\w+)}`).ReplaceAllString(b[0].Route, "{$1...}")
		routes["/"+strings.TrimPrefix(host.Extensions.HTTP.RoutePrefix+"/"+route, "/")] = b[0]
	}

	_, port, _ := strings.Cut(addr, ":")
	return Command{
		Path: filepath.Join(dir, handler.Description.DefaultExecutablePath), Args: handler.Description.Arguments, Dir: dir,
		Env: append([]string{"FUNCTIONS_CUSTOMHANDLER_PORT=" + port}, settings...),
	}, routes
}

// FunctionsHost runs the package in dir as one instance of a function app, under a stand-in for the host.
func FunctionsHost(t testing.TB, dir string, settings ...string) *Service {
	addr := Addr(t)
	command, routes := FunctionsHandler(t, dir, addr, settings...)
	command.Ready = func() bool { // any reply to / will do
		response, err := http.Get("http://" + addr)
		return err == nil && response.Body.Close() == nil
	}
	process := Start(t, command)

	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: addr})
		r.SetXForwarded() // like the real host's proxy, it drops what the caller put in these headers
	}}
	mux := http.NewServeMux()
	for pattern, trigger := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case trigger.AuthLevel != "anonymous":
				w.WriteHeader(http.StatusUnauthorized)
			case trigger.Methods != nil && !strings.Contains(strings.ToUpper(strings.Join(trigger.Methods, " ")), r.Method):
				w.WriteHeader(http.StatusNotFound)
			default:
				r.Header.Set("X-Azure-Functions-InvocationId", "1")
				_ = http.NewResponseController(w).EnableFullDuplex() // or a quick reply closes the body under the proxy
				proxy.ServeHTTP(w, r)
			}
		})
	}
	host := httptest.NewServer(mux)
	t.Cleanup(host.Close)
	return &Service{Process: process, URL: host.URL}
}

func readJSON(t testing.TB, path string, into any) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}
