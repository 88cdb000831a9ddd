package metadata

import (
	"context"
	"time"
)

// A read waits for its own table's description. For work that other tables share or
// can delay, it waits at most these times, counted once for all reads of the table.
const (
	maxQueueWait  = 200 * time.Millisecond
	maxSharedWait = 500 * time.Millisecond // for Redis and the catalog's snapshot together
)

// maxBypasses is how many reads of a table may query it at once while its first
// description is delayed. The others wait for permission or for the description.
const maxBypasses = 4

// A BindCall is the one run of bind that a Binder has in progress.
type BindCall struct {
	done chan struct{}
	// waitExpired is closed once reads should go on without the result.
	waitExpired chan struct{}
	expireWait  func()
	// sharedWait is the time spent in startSharedWait so far. Only bind's goroutine uses it.
	sharedWait time.Duration
	// redisWait is the part of sharedWait that was spent in startRedisWait.
	redisWait       time.Duration
	bypassSemaphore chan struct{}
}

// BeginBypass waits for permission to query the table directly. It returns false if the
// call or ctx is done first.
func (c *BindCall) BeginBypass(ctx context.Context) bool {
	select {
	case c.bypassSemaphore <- struct{}{}:
		return true
	case <-c.done:
	case <-ctx.Done():
	}
	return false
}

// EndBypass follows a BeginBypass that returned true.
func (c *BindCall) EndBypass() { <-c.bypassSemaphore }

// startRedisWait is startSharedWait for a wait that also counts against the reads' deadline for Redis.
func (c *BindCall) startRedisWait() (end func()) {
	before, endSharedWait := c.sharedWait, c.startSharedWait()
	return func() {
		endSharedWait()
		c.redisWait += c.sharedWait - before
	}
}

// startSharedWait counts against maxSharedWait, until end is called.
func (c *BindCall) startSharedWait() (end func()) {
	start, cancel := time.Now(), c.expireWaitAfter(maxSharedWait-c.sharedWait)
	return func() {
		cancel()
		c.sharedWait += time.Since(start)
	}
}

// expireWaitAfter schedules expireWait, until cancel is called.
func (c *BindCall) expireWaitAfter(delay time.Duration) (cancel func()) {
	timer := time.AfterFunc(delay, c.expireWait)
	return func() { timer.Stop() }
}
