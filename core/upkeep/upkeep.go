// Package upkeep runs periodic work on a timer and also when requests arrive,
// since a serverless process is frozen between calls and its timers with it.
// It also has the lock and the throttle that such work needs.
package upkeep

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Tick is the finest interval that a task can have.
const Tick = 50 * time.Millisecond

// Task is work to repeat. It never overlaps itself, and must bound its own time.
type Task struct {
	Every time.Duration
	Run   func(context.Context)
}

// Schedule runs tasks when they are due.
type Schedule struct {
	ctx     context.Context
	stop    context.CancelFunc
	looked  atomic.Int64
	mu      sync.Mutex
	jobs    []*job
	running sync.WaitGroup
}

type job struct {
	Task
	started int64
	busy    atomic.Bool
}

// Start runs each task now and then at its interval, until Stop.
func Start(tasks ...Task) *Schedule {
	s := &Schedule{}
	s.ctx, s.stop = context.WithCancel(context.Background())
	for _, task := range tasks {
		s.jobs = append(s.jobs, &job{Task: task})
	}
	s.running.Go(func() {
		ticker := time.NewTicker(Tick)
		defer ticker.Stop()
		for {
			s.startDue(time.Now().UnixMicro())
			select {
			case <-ticker.C:
			case <-s.ctx.Done():
				return
			}
		}
	})
	return s
}

// Poke starts whatever the timer has missed. It is cheap enough for every request.
// now is wall-clock time in microseconds: the monotonic clock can stall in a freeze.
func (s *Schedule) Poke(now int64) {
	if now-s.looked.Load() > 2*Tick.Microseconds() {
		s.startDue(now)
	}
}

// Stop cancels the tasks and waits for them.
func (s *Schedule) Stop() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Schedule) startDue(now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.looked.Store(now)
	for _, j := range s.jobs {
		// A clock that was set back must not hold a task up.
		since := (time.Duration(now-j.started) * time.Microsecond).Abs()
		if s.ctx.Err() == nil && since >= j.Every-Tick/2 && j.busy.CompareAndSwap(false, true) {
			j.started = now
			s.running.Go(func() {
				defer j.busy.Store(false)
				j.Run(s.ctx)
			})
		}
	}
}
