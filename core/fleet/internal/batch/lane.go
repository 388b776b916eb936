package batch

import (
	"runtime"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

const (
	// A store further away than this is worth several calls in flight. A nearer one
	// is limited by CPU, which fewer and larger calls save.
	farAway    = 400 * time.Microsecond
	farOverlap = 4
	// A call of this many callers or charges saves little by growing, so it may go beside one other,
	// and the store need not idle while we read a reply.
	manyCallers, manyCharges = 32, 96
)

// lane is a line of calls. The store's mutex guards it.
type lane struct {
	stage   *Stage
	key     store.Key
	waiting []*call
	calls   int
	shared  bool // the last call carried several callers, so more are probably close behind the next
	charges int  // charges in flight

	lastStart time.Time
	roundTrip time.Duration // the quickest of late
	timer     *time.Timer   // starts a waiting call when those in flight take too long
}

type call struct {
	groups  []*store.Group
	charges int
	callers int
	crowded bool // this instance had a large backlog when the call left
	done    chan struct{}
}

// enqueue adds the groups to the last waiting call. It returns the signal of its end, and
// whether they have made it large enough to go at once.
func (l *lane) enqueue(groups []*store.Group, charges int) (done <-chan struct{}, filled bool) {
	if n := len(l.waiting); n == 0 || l.waiting[n-1].charges+charges > MaxCharges {
		l.waiting = append(l.waiting, &call{groups: make([]*store.Group, 0, 64), done: make(chan struct{})})
		if n == 0 {
			l.armTimer()
		}
	}
	c := l.waiting[len(l.waiting)-1]
	filledBefore := l.filled()
	c.groups, c.charges, c.callers = append(c.groups, groups...), c.charges+charges, c.callers+1
	return c.done, !filledBefore && l.filled()
}

// filled reports whether the first waiting call should join the only one in flight.
func (l *lane) filled() bool {
	return !l.stage.serial && l.calls == 1 && (l.waiting[0].callers >= manyCallers || l.waiting[0].charges >= manyCharges)
}

// untilOverlap is how long until another call may join those in flight. The spacing
// bounds their number, and keeps a slow or hung call from holding up the rest.
func (l *lane) untilOverlap() time.Duration {
	if l.charges >= maxInFlight {
		return l.stage.options.Timeout // one will have ended by then
	}
	gap := min(l.stage.options.Timeout/16, grace)
	if l.roundTrip >= farAway && l.calls < farOverlap {
		gap = min(gap, l.roundTrip/farOverlap)
	}
	return gap - time.Since(l.lastStart)
}

func (l *lane) armTimer() {
	// Never already due: on fake time, two such timers at once crash the race detector of Go 1.26.
	switch wait := max(l.untilOverlap(), time.Nanosecond); {
	case l.stage.serial:
	case l.timer == nil:
		l.timer = time.AfterFunc(wait, l.startNext)
	default:
		l.timer.Reset(wait)
	}
}

// startNext sends the first waiting call, if it may go now.
func (l *lane) startNext() {
	l.stage.mu.Lock()
	next := l.next()
	l.stage.mu.Unlock()
	l.drain(next)
}

// gather starts a call once the requests that are ready to run have had the chance to join it.
func (l *lane) gather() {
	runtime.Gosched()
	l.startNext()
}

func (l *lane) start(c *call) {
	l.calls++
	l.shared = c.done != nil && len(c.groups) > 2
	l.charges += c.charges
	c.crowded = l.stage.backlog > crowd || len(l.stage.lanes) > maxRacing
	l.lastStart = time.Now()
}

// next takes the first waiting call off the line, if it may go now.
func (l *lane) next() (c *call) {
	if len(l.waiting) > 0 && (l.calls == 0 || l.filled() || !l.stage.serial && l.untilOverlap() <= 0) {
		c, l.waiting[0] = l.waiting[0], nil
		l.waiting = l.waiting[1:]
		l.start(c)
	}
	switch {
	case len(l.waiting) > 0:
		l.armTimer()
	case l.timer != nil:
		l.timer.Stop()
	case l.calls == 0 && l.stage.serial:
		delete(l.stage.lanes, l.key)
	}
	return c
}

// drain sends calls for as long as one is ready when the last has ended.
func (l *lane) drain(c *call) {
	for c != nil {
		c = l.run(c)
	}
}

func (l *lane) run(c *call) (next *call) {
	result := l.stage.send(c)
	if c.done != nil {
		close(c.done)
		runtime.Gosched() // requests that are ready to run join the next call, which makes calls fewer
	}
	// The lane stays taken through a pause, so that what arrives meanwhile joins the next call.
	if paced, ok := l.stage.backend.(interface{ Pause(store.Key) time.Duration }); ok {
		if pause := min(paced.Pause(l.key), l.stage.options.Timeout/3); pause > 0 {
			time.AfterFunc(pause, func() { l.drain(l.finish(c, result)) })
			return nil
		}
	}
	return l.finish(c, result)
}

// finish ends a call, and returns the next if it may go now.
func (l *lane) finish(c *call, result Call) (next *call) {
	l.stage.mu.Lock()
	defer l.stage.mu.Unlock()
	l.stage.backlog -= c.charges
	l.calls--
	l.charges -= c.charges
	if result.Err == nil {
		l.observeRoundTrip(result.Took)
	}
	return l.next()
}

// observeRoundTrip follows a quicker call at once and slower ones only by creeping,
// so that a busy CPU is not taken for distance.
func (l *lane) observeRoundTrip(took time.Duration) {
	if l.roundTrip == 0 {
		l.roundTrip = took
	}
	l.roundTrip = min(took, l.roundTrip+l.roundTrip/1024+1)
}
