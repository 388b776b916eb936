//go:build e2e

package gateways_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/websocket"
)

// shop is an ordinary app. Like many, it serves most paths by any method.
type shop struct {
	http.ServeMux
	// redirect serves another path in place of the request's.
	redirect func(w http.ResponseWriter, r *http.Request, path string)

	began, left chan string   // the paths of requests that are under way, and whose client has hung up
	events      chan struct{} // each lets the stream send one more
}

const frontEnd = "https://www.shop.example"

func newShop() *shop {
	a := &shop{began: make(chan string, 8), left: make(chan string, 8), events: make(chan struct{}, 8)}
	a.redirectThrough(a)
	a.HandleFunc("/ready", func(http.ResponseWriter, *http.Request) {})
	a.HandleFunc("/page", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "session="+strings.Repeat("x", 6000))
		fmt.Fprint(w, r.Method, " ", r.Host, r.RequestURI, " ", r.Header.Get("Cookie"))
	})
	a.HandleFunc("/download", func(w http.ResponseWriter, r *http.Request) { a.redirect(w, r, "/stored/report") })
	a.HandleFunc("/stored/report", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the report") })
	a.HandleFunc("/private", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "Log in.", http.StatusUnauthorized) })
	a.HandleFunc("/spent", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Add("X-RateLimit-Remaining", "0") // as a reverse proxy copies it
		w.WriteHeader(http.StatusTooManyRequests)
	})
	a.HandleFunc("/small", func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 10)); err != nil {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	a.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI, r.Header.Get("X_user_name")) })
	a.HandleFunc("/upgrade", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, strings.Contains(r.Header.Get("Upgrade"), "h2c") && r.Header.Get("Http2-Settings") != "")
	})
	a.Handle("/socket", websocket.Server{Handler: func(c *websocket.Conn) { _, _ = io.Copy(c, c) }})
	a.HandleFunc("/upload", a.upload)
	a.HandleFunc("/events", a.stream)
	a.HandleFunc("/think", func(w http.ResponseWriter, r *http.Request) {
		a.began <- r.URL.Path
		<-r.Context().Done()
		http.Error(w, "cancelled", http.StatusInternalServerError)
		a.left <- r.URL.Path
	})
	return a
}

func (a *shop) redirectThrough(root http.Handler) {
	a.redirect = func(w http.ResponseWriter, r *http.Request, path string) {
		r = r.Clone(r.Context())
		r.URL.Path = path
		root.ServeHTTP(w, r)
	}
}

func (a *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Origin") == frontEnd {
		w.Header().Set("Access-Control-Allow-Origin", frontEnd)
		if r.Method == http.MethodOptions {
			w.Header().Set("Access-Control-Allow-Methods", "PUT")
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	a.ServeMux.ServeHTTP(w, r)
}

func (a *shop) upload(w http.ResponseWriter, r *http.Request) {
	sum := sha256.New()
	_, _ = io.CopyN(sum, r.Body, 1)
	a.began <- r.URL.Path
	if _, err := io.Copy(sum, r.Body); err != nil {
		a.left <- r.URL.Path // and it answers 200, by writing nothing
		return
	}
	fmt.Fprintf(w, "%x", sum.Sum(nil))
}

func (a *shop) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for n := 1; ; n++ {
		fmt.Fprintf(w, "data: %d\n", n)
		w.(http.Flusher).Flush()
		select {
		case <-a.events:
		case <-r.Context().Done():
			a.left <- r.URL.Path
			panic(http.ErrAbortHandler) // as a reverse proxy does
		}
	}
}
