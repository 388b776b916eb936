package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	// A call to a far server has no time to wait for a handshake, and many calls are in flight.
	// So a node opens ahead one connection for each such span that a handshake took.
	handshakePerConn = 10 * time.Millisecond
	mostOpenedAhead  = 16

	failuresToRenew = 3 // in a row
	renewEvery      = time.Second
	// A server that hangs would otherwise wake to a whole pool of handshakes from each instance.
	redialEvery = 500 * time.Millisecond
)

// node is one server and its connections. They are opened in the background, ahead of need,
// so no call's deadline cuts a handshake short. They are used in turn, which keeps all alive.
type node struct {
	addr     string
	at       *address
	login    *atomic.Pointer[login]
	sentinel bool

	failures atomic.Int32 // calls in a row that it did not serve
	fullAt   atomic.Int64 // when it last had no memory left, or 0
	movedAt  atomic.Int64 // when it last lacked a key that the layout gives it, or 0
	scripts  sync.Map     // those that it has run
	clock    clock

	forChecks, forBulk merger // of the calls for records

	life    context.Context
	end     context.CancelFunc
	mu      sync.Mutex
	idle    []*conn // longest idle first
	count   int     // connections that are open or opening, less the replaced
	opening int
	ahead   int           // how many the last handshake called for
	changed chan struct{} // if set, closed when a connection becomes idle or fails to open
	dialErr error         // of the last attempt
	dialled time.Time
	renewed time.Time
}

// unsent is the error of a command that never left.
type unsent struct{ error }

func (u unsent) Unwrap() error { return u.error }

// do runs the commands in one round trip. Each keeps its own error.
func (n *node) do(ctx context.Context, commands ...goredis.Cmder) {
	setErr := func(err error) {
		for _, command := range commands {
			command.SetErr(err)
		}
	}
	for firstSpent := (time.Time{}); ; setErr(nil) {
		c, err := n.take(ctx)
		if err == nil {
			c.send(ctx, n.login.Load(), commands)
			err = commands[len(commands)-1].Err()
			answered := err == nil || isRefusal(err)
			if !errors.Is(err, errSpent) {
				n.release(c, answered)
				n.observe(answered, err)
				return
			}
			// Another is tried, unless the server closes even the connections that are opened in their place.
			firstSpent = cmp.Or(firstSpent, time.Now())
			if n.release(c, false); !c.openedAt.After(firstSpent) {
				continue
			}
		}
		n.failures.Add(1)
		setErr(unsent{err})
		return
	}
}

// observe renews the connections if they may lead to a server that is gone or demoted.
// A managed server's name moves to the new primary while old connections stay open.
func (n *node) observe(answered bool, err error) {
	switch {
	case err != nil && (isReadOnly(err) || goredis.IsAuthError(err)):
		n.failures.Add(1)
		n.renew()
	case !answered && n.failures.Add(1) >= failuresToRenew:
		n.renew()
	case answered && n.failures.Load() != 0:
		n.failures.Store(0)
	}
}

// take returns an idle connection, or waits for one.
func (n *node) take(ctx context.Context) (*conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for waited := false; ; waited = true {
		switch {
		case n.life.Err() != nil:
			return nil, goredis.ErrClosed
		case ctx.Err() != nil:
			return nil, fmt.Errorf("waiting for a connection to Redis: %w", ctx.Err())
		case len(n.idle) > 0:
			c := n.idle[0]
			if n.idle = slices.Delete(n.idle, 0, 1); len(n.idle) == 0 && n.opening == 0 {
				n.open(1)
			}
			return c, nil
		case waited && n.dialErr != nil:
			return nil, n.dialErr
		case !waited || n.opening == 0:
			n.open(2) // a call that waited may run out of time, which costs its connection
		}
		n.wait(ctx)
	}
}

// wait lets go of the lock until something has changed.
func (n *node) wait(ctx context.Context) {
	if n.changed == nil {
		n.changed = make(chan struct{})
	}
	changed := n.changed
	n.mu.Unlock()
	defer n.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

func (n *node) wake() {
	if n.changed != nil {
		close(n.changed)
		n.changed = nil
	}
}

// warm waits until no connection is being opened.
func (n *node) warm(ctx context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.opening > 0 && ctx.Err() == nil {
		n.wait(ctx)
	}
}

// release takes a connection back, or opens another in its place.
func (n *node) release(c *conn, sound bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer n.wake()
	if sound && !c.replaced && n.life.Err() == nil {
		n.idle, n.dialErr = append(n.idle, c), nil
		return
	}
	go c.close()
	if !c.replaced {
		n.count--
		n.open(1)
	}
}

// open starts on that many more connections, as far as the pool's size allows.
func (n *node) open(more int) {
	for ; more > 0 && n.count < n.at.PoolSize && n.life.Err() == nil; more-- {
		if n.failures.Load() >= failuresToRenew && n.opening > n.ahead && time.Since(n.dialled) < redialEvery {
			return
		}
		n.count, n.opening, n.dialled = n.count+1, n.opening+1, time.Now()
		go func() {
			began := time.Now()
			c, err := n.dial(n.life)
			n.opened(c, err, time.Since(began))
		}()
	}
}

func (n *node) opened(c *conn, err error, took time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer n.wake()
	n.opening--
	if n.dialErr = err; err != nil {
		n.count--
		return
	}
	n.idle = append(n.idle, c)
	n.drop(func(c *conn) bool { return c.replaced || n.life.Err() != nil })
	if !n.sentinel {
		n.ahead = min(int(took/handshakePerConn), mostOpenedAhead)
		n.open(n.ahead - n.count)
	}
}

func (n *node) drop(unwanted func(*conn) bool) {
	n.idle = slices.DeleteFunc(n.idle, func(c *conn) bool {
		if !unwanted(c) {
			return false
		}
		go c.close()
		return true
	})
}

// renew replaces the idle connections. They serve until a new one is open.
func (n *node) renew() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.renewed) < renewEvery {
		return
	}
	n.renewed = time.Now()
	for _, c := range n.idle {
		if !c.replaced {
			c.replaced = true
			n.count--
			n.open(1)
		}
	}
}

// close lets calls in flight finish.
func (n *node) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.end()
	n.drop(func(*conn) bool { return true })
	n.wake()
}
