// Package stats holds the cache's counters. It is not public API.
package stats

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// maxTables bounds the tables counted separately; any further ones count as "other".
const maxTables = 1000

// Set is the counters of one cache.
type Set struct {
	WriteWaits Histogram

	mu     sync.RWMutex
	tables map[string]*Table
}

// Table is the counters of one table; gormcache.TableStats says what each means.
type Table struct {
	Name string

	MemoryHits, RedisHits, NullHits             atomic.Uint64
	BloomRejections, RangeRejections, StaleHits atomic.Uint64
	Misses, Coalesced, NotFound                 atomic.Uint64
	Loads, LoadErrors, Refreshes                atomic.Uint64
	Shed, Degraded                              atomic.Uint64
	Audits, AuditMismatches                     atomic.Uint64

	LoadLatency             Histogram
	Bypasses, Invalidations LabeledCounter
	HotKeys                 HotKeys
}

// GetTable returns the counters of the named table.
func (s *Set) GetTable(name string) *Table {
	s.mu.RLock()
	t := s.tables[name]
	s.mu.RUnlock()
	if t != nil {
		return t
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables == nil {
		s.tables = map[string]*Table{}
	}
	if s.tables[name] == nil && len(s.tables) >= maxTables {
		name = "other"
	}
	if s.tables[name] == nil {
		s.tables[name] = &Table{Name: name}
	}
	return s.tables[name]
}

// ListTables returns every table's counters, sorted by name.
func (s *Set) ListTables() []*Table {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.tables), func(a, b *Table) int { return strings.Compare(a.Name, b.Name) })
}

// LabeledCounter is a counter for each of a fixed, small set of labels.
type LabeledCounter struct{ counts sync.Map }

// Add adds n to a label's counter.
func (l *LabeledCounter) Add(label string, n int) {
	count, ok := l.counts.Load(label)
	if !ok {
		count, _ = l.counts.LoadOrStore(label, new(atomic.Uint64))
	}
	count.(*atomic.Uint64).Add(uint64(n))
}

// Counts returns each label's count.
func (l *LabeledCounter) Counts() map[string]uint64 {
	counts := map[string]uint64{}
	for label, count := range l.counts.Range {
		counts[label.(string)] = count.(*atomic.Uint64).Load()
	}
	return counts
}

var bucketBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 10 * time.Second,
}

// Histogram is a distribution of durations.
type Histogram struct {
	counts [len(bucketBounds) + 1]atomic.Uint64
	sum    atomic.Int64
}

// Observe adds a duration.
func (h *Histogram) Observe(d time.Duration) {
	bucket, _ := slices.BinarySearch(bucketBounds[:], d)
	h.counts[bucket].Add(1)
	h.sum.Add(int64(d))
}

// Buckets returns the upper bounds, the count in each bucket and above the
// last, and the sum.
func (h *Histogram) Buckets() (upper []time.Duration, counts []uint64, sum time.Duration) {
	for i := range h.counts {
		counts = append(counts, h.counts[i].Load())
	}
	return slices.Clone(bucketBounds[:]), counts, time.Duration(h.sum.Load())
}
