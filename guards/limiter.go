package guards

import (
	"container/list"
	"context"
	"database/sql"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// defaultMaxLoads is the limit for a pool that has none.
	defaultMaxLoads = 16
	// maxMergedKeys bounds the IN list that waiting loads are merged into.
	maxMergedKeys = 1000
	// starvationTimeout is how long a table with no running load waits before it may exceed the default limit.
	starvationTimeout = 100 * time.Millisecond
)

// Limits bounds the loads on one database. A zero field takes its default.
type Limits struct {
	MaxLoads  int
	PerSecond float64
	MaxQueued int
}

// A limiter runs a bounded number of loads at once. The others wait, in order
// within a table, and the tables are served round-robin. Those of one keyspace merge into one
// query, so the longer the queue the more keys each query answers.
type limiter struct {
	pool   *sql.DB
	limits Limits
	rate   *rate.Limiter

	mu           sync.Mutex
	runningCount int
	queuedCount  int                    // loads, not batches
	tables       map[string]*tableLoads // by table ID, while they have any
	roundRobin   list.List              // of the *tableLoads that have a queue
	mergeable    map[*keyspace]*batch
}

// tableLoads is one table's share of a limiter.
type tableLoads struct {
	id           string
	runningCount int
	queue        list.List     // of *batch
	position     *list.Element // nil while queue is empty
	// starvesAt is starvationTimeout after the queue became non-empty.
	starvesAt time.Time
}

// hasSlot reports whether table may start a load. It may fill three quarters of
// the slots that the others leave, and the last slot only with its first load:
// a table that is locked would keep all the slots that it can get.
func (l *limiter) hasSlot(table *tableLoads) bool {
	return table.runningCount <= 3*(l.getLimit()-l.runningCount-1)
}

// getStarvationLimit is the limit for a starved table, since several locked tables can fill
// every slot. A limit that the user has set is exact.
func (l *limiter) getStarvationLimit() int {
	if l.limits.MaxLoads > 0 {
		return l.limits.MaxLoads
	}
	limit := l.getLimit()
	return limit + max(1, limit/2)
}

func (table *tableLoads) isStarved() bool {
	return table.runningCount == 0 && !time.Now().Before(table.starvesAt)
}

// A batch is one query, for the loads merged into it.
type batch struct {
	keyspace      *keyspace
	table         *tableLoads
	keys          []string
	ctx           context.Context
	cancel        context.CancelFunc
	waiterCount   int
	queuePosition *list.Element // nil once it runs

	done   chan struct{}
	found  map[string]string
	sentAt time.Duration
	err    error
}

func (l *limiter) init(pool *sql.DB, limits Limits) {
	l.pool, l.limits, l.mergeable, l.tables = pool, limits, map[*keyspace]*batch{}, map[string]*tableLoads{}
	l.rate = rate.NewLimiter(rate.Inf, 0)
	if limits.PerSecond > 0 {
		l.rate = rate.NewLimiter(rate.Limit(limits.PerSecond), int(math.Ceil(min(limits.PerSecond, math.MaxInt32))))
	}
}

// getLimit leaves half of the pool for writes and uncached reads. The pool's size
// is often set after db.Use, so it is asked each time.
func (l *limiter) getLimit() int {
	if l.limits.MaxLoads > 0 {
		return l.limits.MaxLoads
	}
	if size := l.pool.Stats().MaxOpenConnections; size > 0 {
		return max(1, size/2)
	}
	return defaultMaxLoads
}

// GetLoadCounts returns how many queries run, how many may, and how many loads wait.
func (db *Database) GetLoadCounts() (runningCount, limit, queuedCount int) {
	l := &db.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.runningCount, l.getLimit(), l.queuedCount
}

// tryAcquireSlot takes a slot that no load is waiting for, until releaseSlot is called.
func (l *limiter) tryAcquireSlot() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	hasFreeSlot := l.queuedCount == 0 && l.runningCount < max(1, l.getLimit()-1)
	if hasFreeSlot {
		l.runningCount++
	}
	return hasFreeSlot
}

// fetch queries for keys when a slot is free, and says when their query was sent.
func (l *limiter) fetch(ctx context.Context, k *keyspace, keys []string) (found map[string]string, sentAt time.Duration, err error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	l.mu.Lock()
	table := l.tables[k.table.id]
	if table == nil {
		table = &tableLoads{id: k.table.id}
	}
	if table.position == nil && l.hasSlot(table) {
		if !l.rate.Allow() {
			l.mu.Unlock()
			return nil, 0, ErrOverloaded
		}
		l.acquireSlotLocked(table)
		l.mu.Unlock()
		defer l.releaseTableSlot(table)
		sentAt = k.table.cache.now()
		found, err = k.loader.fetch(ctx, keys)
		return found, sentAt, err
	}
	b := l.enqueueLocked(ctx, table, k, keys)
	l.mu.Unlock()
	if b == nil {
		return nil, 0, ErrOverloaded
	}
	select {
	case <-b.done:
		return b.found, b.sentAt, b.err
	case <-ctx.Done():
		l.removeBatchWaiter(b)
		return nil, 0, ctx.Err()
	}
}

// enqueueLocked returns the batch that will load the keys, or nil to shed them.
func (l *limiter) enqueueLocked(ctx context.Context, table *tableLoads, k *keyspace, keys []string) *batch {
	if l.limits.MaxQueued > 0 && l.queuedCount >= l.limits.MaxQueued {
		return nil
	}
	b := l.mergeable[k]
	if b == nil || len(b.keys)+len(keys) > maxMergedKeys {
		if !l.rate.Allow() {
			return nil
		}
		b = &batch{keyspace: k, table: table, done: make(chan struct{})}
		b.ctx, b.cancel = context.WithCancel(context.WithoutCancel(ctx))
		b.queuePosition, l.mergeable[k], l.tables[table.id] = table.queue.PushBack(b), b, table
		if table.position == nil {
			table.position, table.starvesAt = l.roundRobin.PushBack(table), time.Now().Add(starvationTimeout)
			time.AfterFunc(starvationTimeout, func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.dispatchLocked()
			})
		}
	}
	b.keys = append(b.keys, keys...)
	b.waiterCount++
	l.queuedCount++
	return b
}

func (l *limiter) removeBatchWaiter(b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b.waiterCount--
	if b.queuePosition != nil {
		l.queuedCount--
	}
	if b.waiterCount == 0 {
		l.dequeueLocked(b)
		b.cancel()
	}
}

func (l *limiter) dequeueLocked(b *batch) {
	if b.queuePosition == nil {
		return
	}
	if b.table.queue.Remove(b.queuePosition); b.table.queue.Len() == 0 {
		l.roundRobin.Remove(b.table.position)
		b.table.position = nil
		l.removeIfIdleLocked(b.table)
	}
	b.queuePosition = nil
	l.queuedCount -= b.waiterCount
	if l.mergeable[b.keyspace] == b {
		delete(l.mergeable, b.keyspace)
	}
}

func (l *limiter) acquireSlotLocked(table *tableLoads) {
	l.runningCount++
	table.runningCount++
	l.tables[table.id] = table
}

func (l *limiter) removeIfIdleLocked(table *tableLoads) {
	if table.runningCount == 0 && table.position == nil {
		delete(l.tables, table.id)
	}
}

func (l *limiter) releaseTableSlot(table *tableLoads) {
	l.mu.Lock()
	table.runningCount--
	l.removeIfIdleLocked(table)
	l.mu.Unlock()
	l.releaseSlot()
}

// releaseSlot gives a freed slot to the tables that wait.
func (l *limiter) releaseSlot() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.runningCount--
	l.dispatchLocked()
}

func (l *limiter) dispatchLocked() {
	for position := l.roundRobin.Front(); position != nil && l.runningCount < l.getStarvationLimit(); {
		table := position.Value.(*tableLoads)
		if !l.hasSlot(table) && !table.isStarved() {
			position = position.Next()
			continue
		}
		l.roundRobin.MoveToBack(position)
		l.startLocked(table.queue.Front().Value.(*batch))
		position = l.roundRobin.Front()
	}
}

func (l *limiter) startLocked(b *batch) {
	l.dequeueLocked(b)
	cache := b.keyspace.table.cache
	isStarted := cache.StartWorker(func(context.Context) {
		defer l.releaseTableSlot(b.table)
		defer close(b.done)
		defer b.cancel()
		b.sentAt = cache.now()
		b.found, b.err = b.keyspace.loader.fetch(b.ctx, b.keys)
	})
	if isStarted {
		l.acquireSlotLocked(b.table)
	}
}
