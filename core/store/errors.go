package store

import (
	"errors"
	"fmt"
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
