package store

import (
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/cespare/xxhash/v2"
	"github.com/maypok86/otter/v2"

	"github.com/gormcache/gormcache/internal/row"
)

const (
	// entryOverhead is what an entry costs beyond its text: the Entry, otter's
	// node and table slot, and rounding.
	entryOverhead = 224
	// bytesPerDirectSlot sizes directSlots at 1/64 of the tier.
	bytesPerDirectSlot = 512
	// accessSampleInterval is N: one in N hits in a direct slot is reported to otter. Its
	// own record of reads is lossy too.
	accessSampleInterval = 32
)

// An entryCache is an *otter.Cache. Each importer would compile that generic type again.
type entryCache interface {
	GetIfPresent(hash uint64) (*Entry, bool)
	Set(hash uint64, e *Entry) (*Entry, bool)
	Invalidate(hash uint64) (*Entry, bool)
	InvalidateAll()
	WeightedSize() uint64
	EstimatedSize() int
	StopAllGoroutines() bool
}

// Memory is the in-process tier. It only holds entries: whether one is still
// valid and unexpired is checked by the reader.
type Memory struct {
	// Nulls have a separate cache, so inserting them evicts no row. Both
	// are indexed by hash so that a look-up need not build a string.
	rows, nulls entryCache
	// directSlots lead from a hash straight to an entry that otter holds. A hit's
	// latency is mostly CPU cache misses, and this costs two instead of five.
	directSlots []atomic.Pointer[Entry]
	limit       int64
}

// NewMemory returns a tier of at most limit bytes.
func NewMemory(limit int64) *Memory {
	slotCount := int64(1) << (bits.Len64(uint64(min(limit/bytesPerDirectSlot, 1<<24)|1)) - 1)
	m := &Memory{directSlots: make([]atomic.Pointer[Entry], slotCount), limit: limit}
	newCache := func(bytes int64) entryCache {
		return otter.Must(&otter.Options[uint64, *Entry]{
			MaximumWeight: uint64(max(bytes, 1)), Weigher: getEntryWeight,
			OnAtomicDeletion: func(event otter.DeletionEvent[uint64, *Entry]) {
				event.Value.nextRefreshAt.Store(evictedSentinel)
				m.getDirectSlot(event.Key).CompareAndSwap(event.Value, nil)
			},
		})
	}
	m.rows, m.nulls = newCache(limit-limit/16-8*slotCount), newCache(limit/16)
	return m
}

func getEntryWeight(_ uint64, e *Entry) uint32 {
	bytes := entryOverhead + len(e.Key) + len(e.Data)
	if e.Set != nil {
		bytes += 16 * (len(e.Set.Rows) + len(e.Set.Columns))
	}
	return uint32(bytes)
}

func (m *Memory) getDirectSlot(hash uint64) *atomic.Pointer[Entry] {
	return &m.directSlots[hash&uint64(len(m.directSlots)-1)]
}

// Get returns the key's entry, or nil.
func (m *Memory) Get(key []byte) *Entry {
	hash := xxhash.Sum64(key)
	slot := m.getDirectSlot(hash)
	if e := slot.Load(); e != nil {
		prefetchData(e)
		if e.Key == string(key) && !e.isEvicted() && rand.Uint32()%accessSampleInterval != 0 {
			return e
		}
	}
	e, ok := m.rows.GetIfPresent(hash)
	if !ok {
		e, ok = m.nulls.GetIfPresent(hash)
	}
	if !ok || e.Key != string(key) {
		return nil
	}
	if slot.Load() != e {
		if slot.Store(e); e.isEvicted() {
			slot.CompareAndSwap(e, nil)
		}
	}
	return e
}

// Prefetch has the processor fetch the keys' entries in parallel, which Get
// would wait for one after another.
func (m *Memory) Prefetch(keys [][]byte) {
	var found [32]*Entry
	for len(keys) > 0 {
		n := min(len(keys), len(found))
		var hashes [len(found)]uint64
		for i, key := range keys[:n] {
			hashes[i] = xxhash.Sum64(key)
		}
		for i, hash := range hashes[:n] {
			found[i] = m.getDirectSlot(hash).Load()
		}
		for _, e := range found[:n] {
			if e != nil {
				prefetchData(e)
			}
		}
		keys = keys[n:]
	}
}

// prefetchData reads a byte of each cache line of an entry's data. Walking the
// fields would wait for each line before it asked for the next.
func prefetchData(e *Entry) {
	var sum byte
	for i := min(len(e.Data), 512) - 1; i >= 0; i -= 64 {
		sum += e.Data[i]
	}
	runtime.KeepAlive(sum)
}

// Set makes a copy of e its key's entry.
func (m *Memory) Set(e *Entry) {
	hash := xxhash.Sum64String(e.Key)
	target, other := m.rows, m.nulls
	if e.Kind == Null {
		target, other = other, target
	}
	target.Set(hash, cloneInline(e))
	other.Invalidate(hash)
}

// cloneInline copies an entry so that its key and data share its allocation, if they are short.
// Each size makes a whole number of cache lines.
func cloneInline(e *Entry) *Entry {
	var c *Entry
	var text []byte
	switch n := len(e.Key) + len(e.Data); {
	case e.Set != nil || n > 424:
		c = &Entry{Key: e.Key, Data: e.Data}
	case n <= 40:
		c, text = newEntryWithBuffer[[40]byte]()
	case n <= 104:
		c, text = newEntryWithBuffer[[104]byte]()
	case n <= 168:
		c, text = newEntryWithBuffer[[168]byte]()
	case n <= 232:
		c, text = newEntryWithBuffer[[232]byte]()
	case n <= 296:
		c, text = newEntryWithBuffer[[296]byte]()
	case n <= 360:
		c, text = newEntryWithBuffer[[360]byte]()
	default:
		c, text = newEntryWithBuffer[[424]byte]()
	}
	if text != nil {
		text = append(append(text, e.Key...), e.Data...)
		combined := unsafe.String(unsafe.SliceData(text), len(text)) // never written again
		c.Key, c.Data = combined[:len(e.Key)], combined[len(e.Key):]
	}
	c.Stamp, c.LoadedAt, c.Set, c.LoadedAtUnixMilli, c.DescriptionDigest, c.Jitter, c.Kind = e.Stamp, e.LoadedAt, e.Set, e.LoadedAtUnixMilli, e.DescriptionDigest, e.Jitter, e.Kind
	if c.Kind == Row {
		c.NullMask = row.Row(c.Data).FindNulls()
	}
	return c
}

// newEntryWithBuffer allocates an entry and an array of bytes as one object.
func newEntryWithBuffer[Bytes any]() (*Entry, []byte) {
	combined := new(struct {
		entry  Entry
		buffer Bytes
	})
	return &combined.entry, unsafe.Slice((*byte)(unsafe.Pointer(&combined.buffer)), unsafe.Sizeof(combined.buffer))[:0]
}

// Delete removes the key's entry.
func (m *Memory) Delete(key string) {
	hash := xxhash.Sum64String(key)
	m.rows.Invalidate(hash)
	m.nulls.Invalidate(hash)
}

// GetUsage returns the bytes in use, their limit and the number of entries.
func (m *Memory) GetUsage() (bytes, limit, entries int64) {
	return int64(m.rows.WeightedSize() + m.nulls.WeightedSize()), m.limit, int64(m.rows.EstimatedSize() + m.nulls.EstimatedSize())
}

// Close empties the tier.
func (m *Memory) Close() {
	for _, part := range []entryCache{m.rows, m.nulls} {
		part.InvalidateAll()
		part.StopAllGoroutines()
	}
}
