package connections

import (
	"container/list"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/adapters/inbound/access"
)

const (
	byteCost = 2 // what is read is copied, or is in a buffer that has doubled
	// evictionGrace is how long an evicted connection may take to be told so.
	evictionGrace = 100 * time.Millisecond
)

// Conn is an accepted connection, after TLS if there is any.
type Conn struct {
	net.Conn
	tracked     tracked
	certificate *access.Certified
}

// tracked is the connection below TLS, since a handshake takes memory too.
type tracked struct {
	net.Conn
	listener         *Listener
	trusted, evicted atomic.Bool

	// These need the listener's lock. Only an open, anonymous connection is in a list.
	list  *list.List
	place *list.Element
	held  int
}

// Trust is for a connection that has shown a credential. It fails while the listener is at its cap.
func (c *Conn) Trust() bool {
	if c.Trusted() {
		return true
	}
	t, l := &c.tracked, c.tracked.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.list == nil || l.trusted == l.most {
		return false
	}
	t.leave()
	l.trusted++
	t.trusted.Store(true)
	return true
}

// Trusted reports whether Trust has succeeded.
func (c *Conn) Trusted() bool { return c.tracked.trusted.Load() }

// Evicted reports whether the connection must give way. Its reads then fail as if they had timed out.
func (c *Conn) Evicted() bool { return c.tracked.evicted.Load() }

// Hold says how much memory an anonymous connection has now. Each byte that it reads adds to that.
func (c *Conn) Hold(bytes int) {
	if !c.Trusted() {
		c.tracked.hold(bytes, true)
	}
}

// Certificate is what the client's certificate proves. Only the reader may ask, after its first read.
func (c *Conn) Certificate() access.Certified {
	secured, isTLS := c.Conn.(*tls.Conn)
	if !isTLS {
		return access.Certified{}
	}
	if c.certificate == nil {
		c.certificate = new(c.tracked.listener.guard.Certify(secured.ConnectionState().PeerCertificates))
	}
	return *c.certificate
}

// CloseWrite ends the sending half.
func (c *Conn) CloseWrite() error {
	sender := c.Conn
	if sender == &c.tracked {
		sender = c.tracked.Conn
	}
	if half, ok := sender.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (t *tracked) Read(p []byte) (int, error) {
	if t.trusted.Load() {
		return t.Conn.Read(p)
	}
	if t.evicted.Load() { // the server may have put the deadline off since
		return 0, os.ErrDeadlineExceeded
	}
	n, err := t.Conn.Read(p)
	if n > 0 {
		t.hold(n*byteCost, false)
	}
	return n, err
}

func (t *tracked) Close() error {
	t.listener.mu.Lock()
	if t.leave(); t.trusted.Swap(false) {
		t.listener.trusted--
	}
	t.listener.mu.Unlock()
	return t.Conn.Close()
}

func (t *tracked) hold(bytes int, afresh bool) {
	l := t.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.list == nil {
		return
	}
	if afresh || t.list == &l.idle {
		if t.leave(); bytes == 0 {
			t.enter(&l.idle)
			return
		}
		t.enter(&l.holding)
	}
	if t.held, l.held = t.held+bytes, l.held+bytes; t.held > ownMemory {
		t.evict()
	}
	for l.held > sharedMemory {
		l.evictOldest(&l.holding)
	}
}

func (t *tracked) enter(to *list.List) { t.list, t.place = to, to.PushBack(t) }

func (t *tracked) leave() {
	if t.list != nil {
		t.list.Remove(t.place)
		t.listener.held -= t.held
		t.list, t.place, t.held = nil, nil, 0
	}
}

// evict wakes the connection's server, which then closes it.
func (t *tracked) evict() {
	t.leave()
	t.evicted.Store(true)
	_ = t.SetReadDeadline(time.Unix(1, 0)) // on a broken connection the read fails too
	_ = t.SetWriteDeadline(time.Now().Add(evictionGrace))
}
