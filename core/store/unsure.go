package store

import (
	"context"
	"errors"
	"sync"
)

// Unsure is the error of a group or a write that was sent and not answered, so it may have been applied.
type Unsure struct {
	Err error
	// Ask, if set, finds out later what became of the group. One that has not run by then never will.
	Ask func(context.Context) (Inquiry, error)
}

func (u *Unsure) Error() string { return u.Err.Error() }

func (u *Unsure) Unwrap() error { return u.Err }

// MayHaveApplied reports whether err is that of a call that the store may have applied.
func MayHaveApplied(err error) bool {
	_, unsure := errors.AsType[*Unsure](err)
	return unsure
}

// Inquiry is what a store says later of a group that it did not answer.
type Inquiry struct {
	Fate Fate
	At   int64 // the store's clock when it applied the group
}

// Fate is what became of an unanswered group.
type Fate uint8

// The fates.
const (
	Untold  Fate = iota // the store no longer knows
	Lost                // the call changed nothing
	Refused             // the call ran, and the group did not fit
	Applied
)

// AskUntilAnswered lets one caller ask at a time, and remembers the first answer.
func AskUntilAnswered[T any](ask func(context.Context) (T, error)) func(context.Context) (T, error) {
	var (
		mu       sync.Mutex
		answered bool
		answer   T
	)
	return func(ctx context.Context) (_ T, err error) {
		mu.Lock()
		defer mu.Unlock()
		if !answered {
			answer, err = ask(ctx)
			answered = err == nil
		}
		return answer, err
	}
}
