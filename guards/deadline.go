package guards

import (
	"context"
	"sync"
	"time"

	"github.com/gormcache/gormcache/invalidation"
)

const (
	// minRedisWait is left to a load whose caller's deadline has passed for other
	// reasons, such as a paused process. A healthy Redis needs far less.
	minRedisWait = 50 * time.Millisecond
	// renewedLeaseWait is the time for the next round trip while another instance
	// shows that it is waiting for the database.
	renewedLeaseWait = 300 * time.Millisecond
)

// getRedisDeadline returns when the read stops waiting for Redis, over all its
// round trips. Time spent on the database does not count.
func (r *Read) getRedisDeadline(now time.Duration) time.Duration {
	return max(max(r.Token.GetStartTime(), r.RedisTimeoutOrigin)+invalidation.MaxReadWait+r.databaseTime, now+minRedisWait)
}

// A redisDeadline ends a loadCall's round trips to Redis at the earliest deadline
// of its callers. The call then loads without a lease.
type redisDeadline struct {
	cache *Cache

	mu    sync.Mutex
	at    time.Duration
	timer *time.Timer // of the round trip under way, or nil
}

// startRoundTrip returns a context that ends at the deadline, even if that moves.
func (d *redisDeadline) startRoundTrip(parent context.Context) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancel(parent)
	d.mu.Lock()
	defer d.mu.Unlock()
	remaining := d.at - d.cache.now()
	if remaining <= 0 {
		cancel()
	}
	d.timer = time.AfterFunc(remaining, cancel)
	return ctx, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.timer.Stop()
		d.timer = nil
		cancel()
	}
}

func (d *redisDeadline) shortenTo(at time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if at >= d.at {
		return
	}
	if d.at = at; d.timer != nil {
		d.timer.Reset(at - d.cache.now())
	}
}

// extend moves the deadline by duration, and at least to minimum from now. It is
// called between round trips.
func (d *redisDeadline) extend(duration, minimum time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.at = max(d.at+duration, d.cache.now()+minimum)
}
