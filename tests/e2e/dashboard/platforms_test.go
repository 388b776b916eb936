//go:build e2e

package dashboard_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/infra/pack/packtest"
	"github.com/weir-limiter/weir/tests/rig"
)

// balanced sends each call to the next instance.
func balanced(t *testing.T, instances ...*rig.Service) *rig.Service {
	var calls atomic.Int64
	return serve(t, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			target, _ := url.Parse(instances[calls.Add(1)%int64(len(instances))].URL)
			r.SetURL(target)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
}

// functionURL is a stand-in for a Lambda function's URL, before the emulator.
func functionURL(t *testing.T, emulator *rig.Service) *rig.Service {
	var oneAtATime sync.Mutex
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // one that broke off gets a 400
		event := events.LambdaFunctionURLRequest{
			Version: "2.0", RawPath: r.URL.EscapedPath(), RawQueryString: r.URL.RawQuery, Headers: map[string]string{"host": r.Host},
			Body: base64.StdEncoding.EncodeToString(body), IsBase64Encoded: true,
		}
		event.RequestContext.HTTP.Method = r.Method
		for name, values := range r.Header {
			event.Headers[strings.ToLower(name)] = strings.Join(values, ",")
		}
		payload, _ := json.Marshal(event)
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		var response events.LambdaFunctionURLResponse
		if err := json.Unmarshal(emulator.Do("POST", rig.LambdaInvocations, string(payload)).Body, &response); err != nil || response.StatusCode == 0 {
			t.Errorf("%s gave no response: %v", r.URL, err)
			return
		}
		for name, value := range response.Headers {
			w.Header().Set(name, value)
		}
		w.WriteHeader(response.StatusCode)
		content := io.Reader(strings.NewReader(response.Body))
		if response.IsBase64Encoded {
			content = base64.NewDecoder(base64.StdEncoding, content)
		}
		_, _ = io.Copy(w, content) // the page may have left
	}))
}

func serve(t *testing.T, handler http.Handler) *rig.Service {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	s := rig.ServiceAt(t, server.Listener.Addr().String())
	s.Key = apiKey
	return s
}

func TestTheMainFlowWorksThroughAnyInstanceOfAnyPlatform(t *testing.T) {
	t.Parallel()
	for name, instance := range map[string]func(t *testing.T) func(env []string) *rig.Service{
		"weir serve": func(t *testing.T) func([]string) *rig.Service {
			return func(env []string) *rig.Service { return rig.WeirWithEnv(t, env) }
		},
		"the stand-in for the Functions host": func(t *testing.T) func([]string) *rig.Service {
			dir := packtest.Unpack(t, "weir-azure.zip", "")
			return func(env []string) *rig.Service { return rig.FunctionsHost(t, dir, env...) }
		},
		"the Lambda emulator": func(t *testing.T) func([]string) *rig.Service {
			dir := packtest.Unpack(t, "weir-lambda-"+runtime.GOARCH+".zip", "")
			return func(env []string) *rig.Service { return functionURL(t, rig.Lambda(t, dir, env...)) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			start, env := instance(t), []string{"WEIR_STORE=" + rig.Redis(t).URL, "WEIR_STORE_TIMEOUT=10s", "WEIR_API_KEY=" + apiKey, "WEIR_ADMIN_KEY=" + adminKey}
			mainFlow(t, balanced(t, start(env), start(env), start(env)))
		})
	}
}

// mainFlow acts at once after each answer, so an instance that has yet to hear of a change must not show.
func mainFlow(t *testing.T, s *rig.Service) {
	ask(t, s, "PUT", "rules", hourly)
	b := signedIn(t, s)
	expect(t, "admitted", admitted(s, mallory, 8), 5)
	b.click("Block 203.0.113.9")
	b.click("Block")
	b.sees("is blocked")

	b.click("Rules")
	for version, rate := range []string{"6/h", "7/h"} {
		b.click("Edit api")
		b.fill("Rate", rate+kb.Enter)
		b.sees(fmt.Sprintf("Version %d is in force", version+2))
		expect(t, "the list once the save is told", strings.Contains(evaluate[string](b, `document.querySelector("tbody").innerText`), rate), true)
	}

	b.click("Keys")
	b.click("Unblock 203.0.113.9")
	b.sees("No address is blocked")
	b.fill("client", "mallory"+kb.Enter)
	b.sees("2 of 7 left")
	b.click("Reset key…")
	b.click("Reset")
	b.sees("7 of 7 left")
	b.click("Audit")
	b.seesIn("tr", "Block 203.0.113.9")
}
