package upkeep

import "context"

// Turn is a lock that may be held across store calls, since a caller can stop waiting for it. A send takes it.
type Turn chan struct{}

// NewTurn returns one that is free.
func NewTurn() Turn { return make(Turn, 1) }

// Do runs work with the lock held, unless ctx ends first.
func (t Turn) Do(ctx context.Context, work func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
