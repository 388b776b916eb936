package client

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
)

var limitHeaders = []string{"Ratelimit", "Ratelimit-Policy", "X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"}

// recorder watches a response, and adds Weir's headers to it. It can still stream and be upgraded.
type recorder struct {
	http.ResponseWriter
	ctx     context.Context // the request's
	limits  http.Header     // nil once it is too late to add them
	outcome *outcome        // nil without a ticket
}

// addLimits leaves alone a response that has rate-limit headers of its own.
func (r *recorder) addLimits() {
	if r.limits == nil {
		return
	}
	limits := r.limits
	r.limits = nil
	for name := range r.Header() {
		if slices.ContainsFunc(limitHeaders, func(ours string) bool { return strings.EqualFold(name, ours) }) {
			return
		}
	}
	maps.Copy(r.Header(), limits)
}

func (r *recorder) answer(status int) {
	r.addLimits()
	r.outcome.answer(status)
}

func (r *recorder) WriteHeader(status int) {
	if status >= http.StatusOK {
		r.answer(status)
	}
	if status == http.StatusRequestEntityTooLarge {
		// A MaxBytesReader has the server close the connection, but only through the server's own writer. So trip one on that.
		_, _ = io.ReadAll(http.MaxBytesReader(r.ResponseWriter, io.NopCloser(strings.NewReader("x")), 0))
	}
	r.ResponseWriter.WriteHeader(status)
}

// ReadFrom keeps sendfile, unless the source's errors must be told from the connection's.
func (r *recorder) ReadFrom(source io.Reader) (int64, error) {
	if r.outcome != nil {
		return io.Copy(struct{ io.Writer }{r}, source)
	}
	r.addLimits()
	return io.Copy(r.ResponseWriter, source)
}

func (r *recorder) Write(p []byte) (int, error) {
	r.answer(http.StatusOK)
	n, err := r.ResponseWriter.Write(p)
	return n, r.outcome.blame(err)
}

func (r *recorder) Flush() { _ = r.FlushError() }

func (r *recorder) FlushError() error {
	r.answer(http.StatusOK)
	return r.outcome.blame(http.NewResponseController(r.ResponseWriter).Flush())
}

// CloseNotify is deprecated, but some routers cannot stream without it.
func (r *recorder) CloseNotify() <-chan bool {
	closed := make(chan bool, 1)
	context.AfterFunc(r.ctx, func() { closed <- true })
	return closed
}

// Hijack puts the report off until the connection is closed, which may be after the handler returns.
func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.addLimits()
	conn, buffered, err := http.NewResponseController(r.ResponseWriter).Hijack()
	if err != nil || r.outcome == nil {
		return conn, buffered, err
	}
	o := r.outcome
	o.note(func() { o.hijacked, o.holders, o.latency = true, o.holders+1, cmp.Or(o.latency, o.waited()) })
	return &socket{conn, sync.OnceFunc(o.release)}, buffered, nil
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// socket is a hijacked connection.
type socket struct {
	net.Conn
	closed func()
}

func (s *socket) Close() error {
	defer s.closed()
	return s.Conn.Close()
}

// CloseWrite lets a proxy pass on the end of one direction.
func (s *socket) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// NetConn returns the connection underneath, as that of a tls.Conn does.
func (s *socket) NetConn() net.Conn { return s.Conn }
