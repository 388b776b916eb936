package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// What a store's errors mean. Any other error is a failure of the store. Nothing was
// applied, unless the error is an Unsure.
var (
	// ErrBusy is a healthy store that had no turn for the call in time: a lost race,
	// or this instance's own backlog. The request is refused.
	ErrBusy = errors.New("no turn at the store in time")
	// ErrThrottled is a store that is out of paid capacity.
	ErrThrottled = errors.New("the store is throttling")
	// ErrFull is a store with no room for a key that the group would have created.
	ErrFull = errors.New("the store has no room for new keys")
	// ErrMisconfigured is a store that cannot work until its set-up changes.
	ErrMisconfigured = errors.New("the store is not set up for Weir")
)

// Misconfigured returns an ErrMisconfigured with its cause.
func Misconfigured(format string, args ...any) error {
	return fmt.Errorf("%w: "+format, append([]any{ErrMisconfigured}, args...)...)
}

// IsFailure reports whether err says that the store is not working.
func IsFailure(err error) bool {
	return err != nil && !errors.Is(err, ErrBusy) && !errors.Is(err, ErrThrottled) && !errors.Is(err, ErrFull)
}

// Unsure is the error of a call that was sent and not answered, so it may have been applied.
// The groups that would have been applied together share one.
type Unsure struct {
	Err error
	// Applied, if set, asks the store later whether it ran the call. After a no, it never will.
	Applied func(context.Context) (bool, error)
}

func (u *Unsure) Error() string { return u.Err.Error() }

func (u *Unsure) Unwrap() error { return u.Err }

// MayHaveApplied reports whether err is that of a call that the store may have applied.
func MayHaveApplied(err error) bool {
	_, unsure := errors.AsType[*Unsure](err)
	return unsure
}

// AskUntilAnswered makes an Unsure's Applied of ask. It lets one caller ask at a time, and remembers the first answer.
func AskUntilAnswered(ask func(context.Context) (bool, error)) func(context.Context) (bool, error) {
	var mu sync.Mutex
	var answered, applied bool
	return func(ctx context.Context) (_ bool, err error) {
		mu.Lock()
		defer mu.Unlock()
		if !answered {
			applied, err = ask(ctx)
			answered = err == nil
		}
		return applied, err
	}
}
