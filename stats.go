package gormcache

import (
	"context"
	"slices"
	"time"

	"github.com/gormcache/gormcache/callbacks"
	"github.com/gormcache/gormcache/internal/stats"
	"github.com/gormcache/gormcache/invalidation"
)

// Stats is a snapshot of one instance. Counts run from db.Use.
type Stats struct {
	// Tables has an element for each cached table, sorted by name.
	Tables []TableStats
	Redis  RedisStats
	// MemoryBytes of MemoryLimit are taken by MemoryEntries entries.
	MemoryBytes, MemoryLimit, MemoryEntries int64
	// LoadsRunning of at most LoadLimit queries run now, and LoadsQueued wait.
	LoadsRunning, LoadLimit, LoadsQueued int
	// WriteWaits times how long each write waited for Redis and other instances.
	WriteWaits Histogram
}

// TableStats counts the work on one table. Each key looked up, and each cached
// query, counts once in exactly one of MemoryHits, RedisHits, NullHits,
// BloomRejections, RangeRejections, StaleHits and Misses.
type TableStats struct {
	Table string

	MemoryHits, RedisHits uint64
	// NullHits found "no such row" in either tier.
	NullHits uint64
	// BloomRejections and RangeRejections were answered "not found" by the
	// filter, and by the range tag or the model's ValidCacheKey.
	BloomRejections, RangeRejections uint64
	// StaleHits were answered from memory under staleIfError while Redis was down.
	StaleHits uint64
	// Misses needed a load, their own or a shared one.
	Misses uint64
	// Coalesced are the misses that shared another caller's load.
	Coalesced uint64
	// NotFound are the misses whose row did not exist.
	NotFound uint64

	// Loads counts the queries that the cache sent for rows: for misses,
	// refreshes and Warm. LoadLatency times them.
	Loads, LoadErrors uint64
	LoadLatency       Histogram
	// Refreshes counts the entries whose reload began before they expired.
	Refreshes uint64

	// Bypasses counts the reads left to the database, by reason.
	Bypasses map[string]uint64
	// Shed reads were rejected by the limiter. Degraded reads were answered
	// with a stale row or by the fallback.
	Shed, Degraded uint64

	// Invalidations counts what this instance's writes invalidated, by scope: "key"
	// for each single key, "table", "absence" and "queries".
	Invalidations map[string]uint64
	// Audits counts the hits compared with the database.
	Audits, AuditMismatches uint64
	// HotKeys are the most read keys of about the last minute, hottest first.
	HotKeys []HotKey
}

// HotKey is a key and an estimate of its recent reads.
type HotKey struct {
	Key string
	// Integer is set for a key made of integers, which is unlikely to be personal data.
	Integer bool
	Reads   uint64
}

// RedisStats is the state of the shared tier.
type RedisStats struct {
	// State is "up", "degraded" (some shard is unreachable), "recovering",
	// "down", "closed", or "none" with SingleProcess.
	State     string
	Epoch     string
	Instances int
	// Outages counts the times that this instance lost Redis.
	Outages uint64
}

// Histogram is a distribution of durations.
type Histogram struct {
	// Counts[i] durations were above Bounds[i-1] and at most Bounds[i]. The one
	// further element counts those above every bound.
	Bounds []time.Duration
	Counts []uint64
	Sum    time.Duration
}

// maxHotKeys is how many of a table's keys Stats lists.
const maxHotKeys = 10

// Stats returns a snapshot of this instance's counters.
func (c *Cache) Stats() Stats {
	s := Stats{WriteWaits: convertHistogram(&c.stats.WriteWaits), Redis: RedisStats{State: string(invalidation.StateLocal)}}
	if components := c.components.Load(); components != nil {
		status := components.cache.Client.GetStatus()
		s.Redis = RedisStats{State: string(status.State), Epoch: status.Epoch, Instances: status.InstanceCount, Outages: status.OutageCount}
		s.MemoryBytes, s.MemoryLimit, s.MemoryEntries = components.cache.Memory.GetUsage()
		s.LoadsRunning, s.LoadLimit, s.LoadsQueued = components.pools.GetLoadCounts()
	}
	for _, t := range c.stats.ListTables() {
		s.Tables = append(s.Tables, convertTableStats(t))
	}
	return s
}

func convertTableStats(t *stats.Table) TableStats {
	s := TableStats{
		Table:      t.Name,
		MemoryHits: t.MemoryHits.Load(), RedisHits: t.RedisHits.Load(), NullHits: t.NullHits.Load(),
		BloomRejections: t.BloomRejections.Load(), RangeRejections: t.RangeRejections.Load(), StaleHits: t.StaleHits.Load(),
		Misses: t.Misses.Load(), Coalesced: t.Coalesced.Load(), NotFound: t.NotFound.Load(),
		Loads: t.Loads.Load(), LoadErrors: t.LoadErrors.Load(), LoadLatency: convertHistogram(&t.LoadLatency), Refreshes: t.Refreshes.Load(),
		Bypasses: t.Bypasses.Counts(), Shed: t.Shed.Load(), Degraded: t.Degraded.Load(),
		Invalidations: t.Invalidations.Counts(), Audits: t.Audits.Load(), AuditMismatches: t.AuditMismatches.Load(),
	}
	for _, key := range t.HotKeys.Top(maxHotKeys) {
		s.HotKeys = append(s.HotKeys, HotKey(key))
	}
	return s
}

func convertHistogram(h *stats.Histogram) (snapshot Histogram) {
	snapshot.Bounds, snapshot.Counts, snapshot.Sum = h.Buckets()
	return snapshot
}

// Read is one read of a tagged model, as an observer receives it.
type Read struct {
	Table string
	// Source is what answered: "memory", "redis", "database" (a load), "filter"
	// (the Bloom filter or a key's validation), "stale", "fallback", "shed"
	// (nothing did) or "bypass" (the read was left to the database).
	Source string
}

// Observe has observe called for each read of a tagged model, with the read's
// context and on its goroutine, so it must be quick.
func (c *Cache) Observe(observe func(ctx context.Context, read Read)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []callbacks.Observer
	if before := c.observers.Load(); before != nil {
		all = slices.Clone(*before)
	}
	all = append(all, func(ctx context.Context, table, source string) { observe(ctx, Read{Table: table, Source: source}) })
	c.observers.Store(&all)
}
