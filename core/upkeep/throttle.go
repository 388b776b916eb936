package upkeep

import (
	"sync/atomic"
	"time"
)

// Throttle keeps something, such as a log line, from happening often. The zero value is ready.
type Throttle struct{ last atomic.Int64 }

// Allow says yes to one caller in each interval. now is in Unix microseconds. A clock that was set back holds nothing up.
func (t *Throttle) Allow(now int64, every time.Duration) bool {
	last := t.last.Load()
	return max(now-last, last-now) >= every.Microseconds() && t.last.CompareAndSwap(last, now)
}
