package httpapi

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/adapters/inbound/connections"
)

type listener struct {
	*connections.Listener
	used *atomic.Int64 // of the memory budget
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn.(*connections.Conn), Context: context.Background(), budgetShare: budgetShare{used: l.used}}, nil
}

// connection is also the context of the request being served on it: one that is
// done when the caller hangs up. Watching for that takes a goroutine, so it starts
// only when a held request asks for Done.
type connection struct {
	*connections.Conn
	context.Context
	budgetShare
	admission admission
	overCap   bool          // it came past the cap, and gets one answer
	gone      chan struct{} // not nil while watching
	watched   chan struct{} // closed when the watch has ended
	linger    bool          // the caller may still be sending
	// early is what has been read of the next request, into room. The server waits for a request
	// by reading one byte, and the rest should not cost another system call.
	early []byte
	room  [2 << 10]byte
}

func (c *connection) Done() <-chan struct{} {
	if c.gone == nil {
		c.gone, c.watched = make(chan struct{}), make(chan struct{})
		_ = c.SetReadDeadline(time.Time{}) // on a broken connection the read fails too
		go c.watch()
	}
	return c.gone
}

func (c *connection) Err() error {
	select {
	case <-c.gone:
		return context.Canceled
	default:
		return nil
	}
}

func (c *connection) watch() {
	defer close(c.watched)
	if err := c.readAhead(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		close(c.gone)
	}
}

func (c *connection) readAhead() error {
	if len(c.early) > 0 {
		return nil
	}
	n, err := c.Conn.Read(c.room[:])
	c.early = c.room[:n]
	return err
}

func (c *connection) stopWatching() {
	if c.gone != nil {
		_ = c.SetReadDeadline(time.Unix(1, 0)) // the server sets its own before the next read
		<-c.watched
		c.gone = nil
	}
}

func (c *connection) Read(p []byte) (n int, err error) {
	// A body whose length was not given pays past the small size, for all the room that it is offered.
	if c.paysAsItComes && c.received < smallRequest && len(p) <= MaxHeaders {
		p = p[:min(len(p), smallRequest-c.received)]
	} else if c.paysAsItComes && !c.expect(c.received+len(p)) {
		c.refused = true
		return 0, errNoRoom
	}
	if len(p) < len(c.room) || len(c.early) > 0 {
		err = c.readAhead()
		n = copy(p, c.early)
		c.early = c.early[n:]
	} else {
		n, err = c.Conn.Read(p)
	}
	c.received += n
	return n, err
}

// Write sets its own deadline. fasthttp would leave that of the last answer in place
// for a refusal or a 100 Continue, which a connection that has been idle would then lose.
func (c *connection) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(writeTimeout)) // on a broken connection the write fails too
	return c.Conn.Write(p)
}

// Close lets a caller that is still sending read its refusal. Closing at once would
// reset the connection, and a gateway that gets no answer may fail open.
func (c *connection) Close() error {
	if c.linger && c.CloseWrite() == nil {
		_ = c.SetReadDeadline(time.Now().Add(time.Second))
		for discarded := int64(1); discarded > 0; c.Hold(0) { // until the caller or the deadline ends it
			discarded, _ = io.CopyN(io.Discard, c.Conn, MaxBody)
		}
	}
	return c.Conn.Close()
}
