package client_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/client"
	"github.com/weir-limiter/weir/adapters/client/embedded"
)

// ledger is a Limiter that allows everything, and keeps the last report.
type ledger struct{ report client.Report }

func (*ledger) Check(context.Context, client.Request) (client.Decision, error) {
	return client.Decision{Allowed: true, Ticket: "t"}, nil
}

func (l *ledger) Report(_ context.Context, r client.Report) error {
	l.report = r
	return nil
}

// line is a response whose connection can break, or be hijacked.
type line struct {
	*httptest.ResponseRecorder
	broken error
}

func (l *line) Write(p []byte) (int, error) { return len(p), l.broken }
func (l *line) FlushError() error           { return l.broken }
func (l *line) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, _ := net.Pipe()
	return conn, nil, nil
}

type slowReader struct{}

func (slowReader) Read([]byte) (int, error) {
	time.Sleep(time.Minute)
	return 0, io.EOF
}

func TestWhatIsReported(t *testing.T) {
	type scene struct {
		w      http.ResponseWriter
		r      *http.Request
		line   *line
		hangUp func()
	}
	type costs = map[string]int64
	for name, c := range map[string]struct {
		body    io.Reader
		handle  func(scene) // a second into the request
		status  int
		latency time.Duration
		costs   costs
	}{
		"nothing written":     {nil, func(scene) {}, 200, time.Second, nil},
		"a panic":             {nil, func(scene) { panic("broken") }, 500, time.Second, nil},
		"the app's word":      {nil, func(s scene) { client.SetStatus(s.r.Context(), 401) }, 401, time.Second, nil},
		"a slow upload":       {slowReader{}, func(s scene) { _, _ = io.ReadAll(s.r.Body) }, 200, time.Second, nil},
		"a broken upload":     {iotest.ErrReader(io.ErrUnexpectedEOF), func(s scene) { _, _ = io.ReadAll(s.r.Body); s.w.WriteHeader(502) }, 0, 0, nil},
		"a hang-up":           {nil, func(s scene) { s.hangUp() }, 0, 0, nil},
		"a hang-up, then 500": {nil, func(s scene) { s.hangUp(); client.SetStatus(s.r.Context(), 500); s.w.WriteHeader(500) }, 0, 0, nil},
		"a long stream": {nil, func(s scene) {
			s.w.(http.Flusher).Flush()
			time.Sleep(time.Minute)
			client.SetCost(s.r.Context(), "in", 3)
		}, 200, time.Second, costs{"in": 3}},
		"a stream that is cut": {nil, func(s scene) {
			s.w.(http.Flusher).Flush()
			s.line.broken = io.ErrClosedPipe
			if err := http.NewResponseController(s.w).Flush(); !errors.Is(err, io.ErrClosedPipe) {
				t.Errorf("Flush gave %v", err)
			}
			client.SetCost(s.r.Context(), "in", 0)
			client.SetCost(s.r.Context(), "out", 25)
			panic(http.ErrAbortHandler)
		}, 0, time.Second, costs{"out": 25}},
		"a body that the status forbids": {nil, func(s scene) {
			s.w.WriteHeader(304)
			s.line.broken = http.ErrBodyNotAllowed
			_, _ = io.WriteString(s.w, "x")
		}, 304, time.Second, nil},
		"a router that waits for CloseNotify": {nil, func(s scene) {
			closed := s.w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
			s.hangUp()
			<-closed
		}, 0, 0, nil},
		"a deadline that passed": {nil, func(s scene) { <-s.r.Context().Done() }, 0, time.Hour, nil},
		"a socket": {nil, func(s scene) {
			conn, _, _ := s.w.(http.Hijacker).Hijack()
			time.Sleep(time.Minute)
			conn.Close()
		}, 0, time.Second, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, hangUp := context.WithTimeout(t.Context(), time.Hour)
			defer hangUp()
			l, w := new(ledger), &line{ResponseRecorder: httptest.NewRecorder()}
			estimate := func(_ *http.Request, r *client.Request) { r.Costs = costs{"in": 10, "out": 10} }
			defer func() {
				_ = recover()
				synctest.Wait()
				if got := l.report; got.Ticket != "t" || got.Status != c.status || got.Latency != c.latency || !maps.Equal(got.Costs, c.costs) {
					t.Errorf("%s: reported %+v", name, got)
				}
			}()
			client.Middleware{Limiter: l, Describe: estimate}.Wrap(http.HandlerFunc(func(inner http.ResponseWriter, r *http.Request) {
				time.Sleep(time.Second)
				c.handle(scene{inner, r, w, hangUp})
			})).ServeHTTP(w, httptest.NewRequestWithContext(ctx, "POST", "/", c.body))
		})
	}
}

func TestASocketHoldsItsSlotUntilItIsClosed(t *testing.T) {
	onBoth(t, func(t *testing.T, start fleet) {
		var open []net.Conn
		h := client.Middleware{Limiter: start("name: slots, algorithm: concurrency, limit: 2, hold: 1h")[0]}.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			must(t, err)
			open = append(open, conn)
		}))
		for _, want := range []int{2, 3, 3} {
			for range 20 {
				h.ServeHTTP(&line{ResponseRecorder: httptest.NewRecorder()}, get("/"))
				synctest.Wait()
			}
			if len(open) != want {
				t.Fatalf("%d were opened, want %d", len(open), want)
			}
			open[0].Close()
		}
	})
}

func TestTheLoginRecipeUnderAFormThatAnswers200ToAWrongPassword(t *testing.T) {
	rules, err := os.ReadFile("../../infra/rules/failed-logins.yaml")
	must(t, err)
	for _, loginsFirst := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			l, err := embedded.New(embedded.Options{Rules: string(rules)})
			must(t, err)
			defer l.Close()
			h := client.Middleware{Limiter: l}.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.FormValue("password") == "right" {
					client.SetStatus(r.Context(), http.StatusNoContent)
					http.Redirect(w, r, "/", http.StatusSeeOther)
				}
			}))
			try := func(password string) (passed int) {
				for range 200 {
					if visit(h, httptest.NewRequest("POST", "/login?password="+password, nil)).Code != 429 {
						passed++
					}
					synctest.Wait()
				}
				return passed
			}
			if loginsFirst && try("right") != 200 {
				t.Error("right logins locked the account")
			}
			if passed := try("wrong"); passed != 5 {
				t.Errorf("%d guesses passed", passed)
			}
		})
	}
}

func TestACallWithinABatchPaysForItself(t *testing.T) {
	onBoth(t, func(t *testing.T, start fleet) {
		var root http.Handler
		root = client.Middleware{Limiter: start("name: all, rate: 1/h, burst: 1")[0]}.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/batch" || visit(root, get("/item").WithContext(r.Context())).Code != 429 {
				t.Error("the call was served")
			}
		}))
		if w := visit(root, get("/batch")); w.Code != 200 {
			t.Errorf("the batch got %d", w.Code)
		}
	})
}

// The server removes an upload's temporary files through the request that it made.
func TestTheServerSeesTheFormAndTheRoute(t *testing.T) {
	var body strings.Builder
	form := multipart.NewWriter(&body)
	must(t, errors.Join(form.WriteField("a", "b"), form.Close()))
	r := httptest.NewRequest("POST", "/upload", strings.NewReader(body.String()))
	r.Header.Set("Content-Type", form.FormDataContentType())
	mux := http.NewServeMux()
	mux.HandleFunc("POST /upload", func(_ http.ResponseWriter, r *http.Request) { must(t, r.ParseMultipartForm(0)) })
	if visit(client.Middleware{Limiter: new(ledger)}.Wrap(mux), r); r.MultipartForm == nil || r.Pattern != "POST /upload" {
		t.Errorf("the form is %v, and the pattern %q", r.MultipartForm, r.Pattern)
	}
}

func TestWaitAfterCloseIsAnError(t *testing.T) {
	l, err := embedded.New(embedded.Options{Rules: "rules: [{name: all, rate: 10/s}]"})
	must(t, err)
	must(t, l.Close())
	if d, err := client.Wait(t.Context(), l, client.Request{}); err == nil || d.Allowed {
		t.Errorf("got %+v and %v", d, err)
	}
}
