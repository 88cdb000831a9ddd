package guards

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/cespare/xxhash/v2"

	"github.com/gormcache/gormcache/internal/store"
)

const (
	chunkWords = 1 << 15 // 256 KiB
	// chunkTTL is short, because a copy soon falls behind the log.
	chunkTTL = time.Minute
	// copyTimeout is how long a new instance waits for another instance to start
	// sharing its filter, before it scans.
	copyTimeout = 2 * time.Second
	// copyRequestInfix precedes the log cursor in the signal that asks for a copy.
	copyRequestInfix = ":request:"
)

// A filterHeader is the entry that describes a filter's copy in Redis.
type filterHeader struct {
	// LogCursor is the last record of the log whose keys the copy holds. It is of
	// use to an instance that has applied all later ones itself.
	LogCursor int64  `json:"position"`
	KeyCount  uint   `json:"keys"`
	Capacity  uint   `json:"capacity"`
	BitCount  uint   `json:"bits"`
	HashCount uint   `json:"hashes"`
	Checksum  uint64 `json:"checksum"`
}

func (g *bloomGuard) buildKey(suffix string) string { return g.table.id + "::bloom" + suffix }

func (g *bloomGuard) buildChunkKey(n int) string { return g.buildKey(":" + strconv.Itoa(n)) }

// populateFilter gives a filter its keys: from a copy in Redis, or under the lease from a
// scan, which it then shares.
func (g *bloomGuard) populateFilter(ctx context.Context, f *filter) error {
	t, cache := g.table, g.table.cache
	if cache.Redis == nil {
		return g.scan(ctx, f)
	}
	var outdated *store.Entry
	var requestedAt time.Duration
	return retryLease(ctx, func() (isDone bool, err error) {
		result, err := g.acquireLease(f, outdated)
		switch {
		case err != nil || result.IsLeasedByOther:
			return false, err
		case result.Entry == nil:
			return true, g.publish(f, result.Lease, func() error { return g.scan(ctx, f) })
		}
		header, isCurrent := g.parseHeader(result.Entry)
		if isCurrent && header.LogCursor >= f.startCursor && g.download(f, result.Entry, header) {
			return true, nil
		}
		// An instance that has this filter has kept it up to date, and can share it again.
		mayBeShared := isCurrent && cache.Client.GetStatus().InstanceCount > 1
		if mayBeShared && requestedAt == 0 {
			requestedAt = cache.now()
			t.invalidation.Signal(g.buildKey(copyRequestInfix + strconv.FormatInt(cache.Client.GetLogCursor()+1, 10)))
		}
		if !mayBeShared || cache.now()-requestedAt > copyTimeout {
			outdated = result.Entry
		}
		return false, nil
	})
}

// acquireLease asks Redis for the header of a copy, or for the lease to store one.
func (g *bloomGuard) acquireLease(f *filter, outdated *store.Entry) (store.AcquireResult, error) {
	if !g.isComplete(f) {
		return store.AcquireResult{}, errFilterInvalidated
	}
	results, err := g.table.cache.Redis.AcquireLeases(g.table.ctx, []string{g.buildKey("")}, f.getHeaderStamps(), []*store.Entry{outdated})
	if err != nil {
		return store.AcquireResult{}, errFilterInvalidated
	}
	return results[0], nil
}

func (f *filter) getHeaderStamps() store.ExpectedStamps {
	return store.ExpectedStamps{Kind: store.Filter, Stamp: f.token.GetExpectedStamps().NullStamp}
}

// parseHeader decodes a header, and reports whether its filter is neither old nor full.
func (g *bloomGuard) parseHeader(e *store.Entry) (header filterHeader, current bool) {
	if json.Unmarshal([]byte(e.Data), &header) != nil || header.BitCount == 0 || header.BitCount > 20*maxBloomKeys || header.HashCount == 0 || header.HashCount > 64 {
		return header, false
	}
	// With a margin, since instances find their filters old at nearly one moment.
	ttl := g.table.Policy.TTL
	return header, g.table.cache.readClocks().getAge(e.LoadedAtUnixMilli) < ttl-ttl/10 && header.KeyCount <= header.Capacity && !g.isCurrentFilterHeader(e)
}

// isCurrentFilterHeader reports whether a header is of the filter that is being replaced.
func (g *bloomGuard) isCurrentFilterHeader(e *store.Entry) bool {
	old := g.current.Load()
	return old != nil && old.scannedAt.unixMilli == e.LoadedAtUnixMilli
}

// handleCopyRequest takes a key from the log if it is a request for a copy.
func (g *bloomGuard) handleCopyRequest(key string) bool {
	logCursor, ok := strings.CutPrefix(key[len(g.table.id):], "::bloom"+copyRequestInfix)
	if ok {
		from, _ := strconv.ParseInt(logCursor, 10, 64)
		g.requestedCursor.Store(max(from, g.requestedCursor.Load()))
		notify(g.wake)
	}
	return ok
}

// updateRedisCopy brings the copy in Redis up to a position, unless another holder does.
func (g *bloomGuard) updateRedisCopy(ctx context.Context, logCursor int64) {
	f := g.current.Load()
	var outdated *store.Entry
	// The instance that asked scans if this fails.
	_ = retryLease(ctx, func() (isDone bool, err error) {
		result, err := g.acquireLease(f, outdated)
		switch {
		case err != nil || result.IsLeasedByOther:
			return false, err
		case result.Entry == nil:
			return true, g.publish(f, result.Lease, func() error { return nil })
		}
		outdated = result.Entry
		header, _ := g.parseHeader(outdated)
		return header.LogCursor >= logCursor || outdated.LoadedAtUnixMilli > f.scannedAt.unixMilli, nil
	})
}

// publish runs prepare and then stores a copy of the filter, under a lease. If
// Redis is full, the filter serves this instance alone.
func (g *bloomGuard) publish(f *filter, lease store.Lease, prepare func() error) error {
	cache := g.table.cache
	if lease == "" {
		return prepare()
	}
	release := []store.LeaseRelease{{Key: g.buildKey(""), Lease: lease, TTL: 2 * g.table.Policy.TTL}}
	stopRenewing := cache.startRenewing(slices.Clone(release))
	err := prepare()
	if err == nil {
		release[0].Entry = g.upload(f)
	}
	stopRenewing()
	_ = cache.Redis.ReleaseLeases(f.getHeaderStamps(), release) // an unreleased lease expires
	return err
}

// upload stores the filter's bits and returns their header, or nil.
func (g *bloomGuard) upload(f *filter) *store.Entry {
	t := g.table
	if !t.cache.Client.Sync(t.ctx) {
		return nil
	}
	// BitCount are only ever set, so each chunk holds at least what this position did.
	logCursor := t.cache.Client.GetLogCursor()
	f.mu.RLock()
	header := filterHeader{LogCursor: logCursor, KeyCount: f.keyCount, Capacity: f.capacity, BitCount: f.bits.Cap(), HashCount: f.bits.K()}
	words, complete := f.bits.BitSet().Words(), !f.hasOverflowed
	f.mu.RUnlock()
	if !complete || !g.isComplete(f) {
		return nil
	}
	sum, n := xxhash.New(), 0
	for chunk := range slices.Chunk(words, chunkWords) {
		f.mu.RLock()
		data, _ := binary.Append(nil, binary.LittleEndian, chunk)
		f.mu.RUnlock()
		_, _ = sum.Write(data)
		if t.cache.Redis.PutChunk(g.buildChunkKey(n), data, chunkTTL) != nil {
			return nil
		}
		n++
	}
	header.Checksum = sum.Sum64()
	data, _ := json.Marshal(header)
	return &store.Entry{Kind: store.Filter, Data: string(data), LoadedAtUnixMilli: f.scannedAt.unixMilli, Jitter: uint16(header.LogCursor)}
}

func (g *bloomGuard) download(f *filter, e *store.Entry, header filterHeader) bool {
	cache := g.table.cache
	words := make([]uint64, (header.BitCount+63)/64)
	sum, n := xxhash.New(), 0
	for chunk := range slices.Chunk(words, chunkWords) {
		data := []byte(cache.Redis.GetChunk(g.buildChunkKey(n)))
		if _, err := binary.Decode(data, binary.LittleEndian, chunk); err != nil {
			return false
		}
		_, _ = sum.Write(data)
		n++
	}
	if sum.Sum64() != header.Checksum {
		return false
	}
	f.scannedAt = clockReading{cache.readClocks().toMonotonic(e.LoadedAtUnixMilli), e.LoadedAtUnixMilli}
	f.allocate(bloom.FromWithM(words, header.BitCount, header.HashCount), header.KeyCount, header.Capacity)
	return true
}
