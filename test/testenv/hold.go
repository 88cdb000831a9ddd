package testenv

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Hold blocks one statement in the driver, to force an interleaving.
type Hold struct {
	t        testing.TB
	blocked  chan struct{}
	released chan struct{}
	once     sync.Once
	err      error
}

// HoldBefore blocks the next statement that satisfies match, such as [Statement.IsQuery], before it is
// sent. The statement is also released when its context or the test ends.
func (c *Counter) HoldBefore(t testing.TB, match func(Statement) bool) *Hold {
	return newHold(t, c.Before, match)
}

// HoldAfter is like HoldBefore, but blocks after the database has replied.
func (c *Counter) HoldAfter(t testing.TB, match func(Statement) bool) *Hold {
	return newHold(t, c.After, match)
}

func newHold(t testing.TB, add func(Hook) func(), match func(Statement) bool) *Hold {
	h := &Hold{t: t, blocked: make(chan struct{}), released: make(chan struct{})}
	var matched atomic.Bool
	t.Cleanup(add(func(ctx context.Context, s Statement) error {
		if !match(s) || matched.Swap(true) {
			return nil
		}
		close(h.blocked)
		select {
		case <-h.released:
			return h.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}))
	t.Cleanup(h.Release)
	return h
}

// Wait returns once a statement is blocked, and fails the test after [WaitTimeout].
func (h *Hold) Wait() {
	h.t.Helper()
	select {
	case <-h.blocked:
	case <-time.After(30 * time.Second):
		h.t.Fatal("no statement matched the Hold")
	}
}

// Release unblocks the statement.
func (h *Hold) Release() { h.Fail(nil) }

// Fail ends the statement with err.
func (h *Hold) Fail(err error) {
	h.once.Do(func() {
		h.err = err
		close(h.released)
	})
}
