package guards

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/gormcache/gormcache/invalidation"
)

const (
	// maxBufferedKeys bounds the keys that are buffered before a filter has its bits.
	maxBufferedKeys = 1 << 20
	// filterCheckInterval is how often a filter is checked for being invalid, old or full.
	filterCheckInterval = 250 * time.Millisecond
	// The backoff between builds stays within these bounds while filters keep being invalidated.
	minBuildDelay, maxBuildDelay = 100 * time.Millisecond, 30 * time.Second
)

// errFilterInvalidated means that a filter cannot be completed now, and may be later.
var errFilterInvalidated = errors.New("the filter was invalidated while it was built")

// A filter holds every primary key that may exist: those of a scan, and those
// that the log has named since before the scan began. A write whose new keys
// are not known ends the absence generation, and the filter with it.
type filter struct {
	// token was observed before the filter began to watch for new keys, at startCursor in the log.
	token        invalidation.Token
	startCursor  int64
	stopWatching func()
	// scannedAt is when its scan began. The wall-clock time identifies the filter.
	scannedAt clockReading
	maxAge    time.Duration

	mu            sync.RWMutex
	bits          *bloom.BloomFilter
	bufferedKeys  []string
	hasOverflowed bool // bufferedKeys reached maxBufferedKeys
	keyCount      uint
	capacity      uint
}

func (f *filter) add(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.bits != nil:
		if !f.bits.TestOrAddString(key) {
			f.keyCount++
		}
	case len(f.bufferedKeys) < maxBufferedKeys:
		f.bufferedKeys = append(f.bufferedKeys, key)
	default:
		f.hasOverflowed = true
	}
}

// allocate gives the filter its bits, which already hold some keys.
func (f *filter) allocate(bits *bloom.BloomFilter, keys, capacity uint) {
	f.mu.Lock()
	bufferedKeys := f.bufferedKeys
	f.bits, f.keyCount, f.capacity, f.bufferedKeys = bits, keys, capacity, nil
	f.mu.Unlock()
	for _, key := range bufferedKeys {
		f.add(key)
	}
}

func (f *filter) isFull() bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.keyCount > f.capacity
}

// A bloomGuard keeps a table's filter built.
type bloomGuard struct {
	table   *Table
	current atomic.Pointer[filter]
	// requestedCursor is the greatest log cursor at which another instance has asked for a copy.
	requestedCursor atomic.Int64
	wake            chan struct{}
	skipBackoff     chan struct{}
	failure         atomic.Pointer[error] // of the last build
	startOnce       sync.Once
}

func newBloomGuard(t *Table) *bloomGuard {
	return &bloomGuard{table: t, wake: make(chan struct{}, 1), skipBackoff: make(chan struct{}, 1)}
}

func (g *bloomGuard) observe() invalidation.Token {
	return g.table.cache.Client.BeginRead().Observe(&g.table.primary.invalidationKeyspace)
}

// isComplete reports whether f, which may be nil, has been told of every key created so far.
func (g *bloomGuard) isComplete(f *filter) bool {
	token := g.observe()
	return f != nil && token.CanUseFilter(&f.token)
}

// answerAbsent answers the unanswered keys that no row has, and returns their number.
func (g *bloomGuard) answerAbsent(token *invalidation.Token, keys [][]byte, answers []answer) (count int) {
	for i, key := range keys {
		if answers[i].entry == nil && g.excludesKey(token, key) {
			answers[i] = answer{entry: filteredNull, tier: FromFilter}
			count++
		}
	}
	return count
}

func (g *bloomGuard) excludesKey(token *invalidation.Token, key []byte) bool {
	f := g.current.Load()
	if f == nil || !token.CanUseFilter(&f.token) || token.GetStartTime()-f.scannedAt.monotonic > f.maxAge {
		return false
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	return !f.bits.Test(key)
}

// Start begins the table's background work, once it is registered.
func (t *Table) Start() {
	if g := t.bloom; g != nil {
		g.startOnce.Do(func() {
			t.cache.StartWorker(func(cacheContext context.Context) {
				defer context.AfterFunc(cacheContext, t.Stop)()
				g.runBuildLoop(t.ctx)
			})
		})
	}
}

// WaitUntilReady waits until the table's filter, if it has one, is in use.
func (t *Table) WaitUntilReady(ctx context.Context) error {
	g := t.bloom
	if g == nil {
		return nil
	}
	previousFailure := g.failure.Load()
	for !g.isComplete(g.current.Load()) && t.ctx.Err() == nil {
		if failure := g.failure.Load(); failure != nil && failure != previousFailure {
			return *failure
		}
		notify(g.wake)
		notify(g.skipBackoff)
		if err := sleep(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (g *bloomGuard) runBuildLoop(ctx context.Context) {
	t, cache := g.table, g.table.cache
	defer g.replace(nil)
	ticker := time.NewTicker(filterCheckInterval)
	defer ticker.Stop()
	var builtAt, nextBuildAt time.Duration
	for backoff, skipsBackoff := minBuildDelay, false; ; {
		f, token, now := g.current.Load(), g.observe(), cache.now()
		if !g.isComplete(f) {
			f = nil
			g.replace(nil)
		}
		isDue := f == nil || f.isFull() || now-f.scannedAt.monotonic >= t.Policy.TTL
		if isDue && token.CanBuildFilter() && (now >= nextBuildAt || skipsBackoff && f == nil) && token.WaitForPoll(ctx) {
			if backoff = min(2*backoff, maxBuildDelay); f != nil || now-builtAt > maxBuildDelay {
				backoff = minBuildDelay
			}
			g.reportBuild(ctx, g.build(ctx))
			// Scans take a fifth of the time at most, whatever keeps invalidating them.
			builtAt = cache.now()
			nextBuildAt = builtAt + max(4*(builtAt-now), backoff)
		}
		if from := g.requestedCursor.Swap(0); from > 0 {
			g.updateRedisCopy(ctx, from)
		}
		skipsBackoff = false
		select {
		case <-ticker.C:
		case <-g.wake:
		case <-g.skipBackoff:
			skipsBackoff = true
		case <-ctx.Done():
			return
		}
	}
}

func (g *bloomGuard) replace(next *filter) {
	if old := g.current.Swap(next); old != nil {
		old.stopWatching()
	}
}

func (g *bloomGuard) reportBuild(ctx context.Context, err error) {
	switch {
	case err == nil:
		g.failure.Store(nil)
	case errors.Is(err, errFilterInvalidated) || ctx.Err() != nil:
	case g.failure.Swap(&err) == nil:
		g.table.cache.Logger.Warn("gormcache: a Bloom filter could not be built", "table", g.table.Definition.Name, "error", err)
	}
}

func (g *bloomGuard) build(ctx context.Context) error {
	t, f := g.table, &filter{token: g.observe()}
	if !f.token.CanBuildFilter() {
		return errFilterInvalidated
	}
	f.stopWatching = t.invalidation.WatchCreatedKeys(func(key string) {
		if !g.handleCopyRequest(key) {
			f.add(key)
		}
	})
	f.startCursor = t.cache.Client.GetLogCursor()

	err := g.populateFilter(ctx, f)
	if err == nil && (f.hasOverflowed || !g.isComplete(f)) {
		err = errFilterInvalidated
	}
	if err != nil {
		f.stopWatching()
		return err
	}
	// It outlasts its ttl only while the next is being built.
	f.maxAge = 2*t.Policy.TTL + 6*(t.cache.now()-f.token.GetStartTime()) + filterCheckInterval
	g.replace(f)
	return nil
}
