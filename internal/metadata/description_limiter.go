package metadata

import (
	"database/sql"
	"sync"
	"time"
)

// maxDescriptions is the most tables of one pool that are described at once.
const maxDescriptions = 8

// A descriptionLimiter bounds the connections that the catalog takes from a pool.
// Waiters are admitted in order.
type descriptionLimiter struct {
	pool *sql.DB

	mu           sync.Mutex
	runningCount int
	// waiters has at most one element for each Binder.
	waiters      []chan struct{}
	lastAdmitted time.Time
}

// getLimit is a quarter of the pool, as loads may take half. It is at least two where
// that leaves a connection free, so that one locked table stops no other's description.
func (l *descriptionLimiter) getLimit() int {
	size := l.pool.Stats().MaxOpenConnections
	if size <= 0 {
		return maxDescriptions
	}
	return max(1, min(2, size-1), min(size/4, maxDescriptions))
}

// enqueue returns a channel that is closed on admission, after which release must be
// called. maxWait is how long a read should wait for that: 0 if the queue has stalled.
func (l *descriptionLimiter) enqueue() (admitted chan struct{}, maxWait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	admitted = make(chan struct{})
	l.waiters = append(l.waiters, admitted)
	l.admitLocked()
	return admitted, max(0, maxQueueWait-time.Since(l.lastAdmitted))
}

func (l *descriptionLimiter) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.runningCount--
	l.admitLocked()
}

func (l *descriptionLimiter) admitLocked() {
	for limit := l.getLimit(); len(l.waiters) > 0 && l.runningCount < limit; l.waiters = l.waiters[1:] {
		l.runningCount, l.lastAdmitted = l.runningCount+1, time.Now()
		close(l.waiters[0])
	}
}

// acquire waits for admission, which Close unblocks by cancelling the running
// descriptions. With hasPreviousBinding, reads do not wait for it at all.
func (l *descriptionLimiter) acquire(call *BindCall, hasPreviousBinding bool) {
	admitted, maxWait := l.enqueue()
	select {
	case <-admitted:
		return
	default:
	}
	if hasPreviousBinding {
		maxWait = 0
	}
	defer call.expireWaitAfter(maxWait)()
	<-admitted
}
