package livepage

import (
	"time"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/internal/metrics"
)

// activity is what happened to a table between two snapshots.
type activity struct {
	table                       string
	memory, redis               float64 // hits
	rejected                    float64 // "not found" without a load
	misses, coalesced, notFound float64
	loads, refreshes, shed      float64
	bypasses, drops, tableDrops float64
	timedLoads                  float64
	loadTime                    time.Duration
}

func (a activity) reads() float64 { return a.memory + a.redis + a.rejected + a.misses }

// percent is capped because the counters of a snapshot are not read at one instant.
func (a activity) percent(n float64) float64 { return 100 * n / max(n, a.reads()) }

// computeActivities has an element for each table of after, in the same order.
func computeActivities(before, after gormcache.Stats) []activity {
	earlier := make(map[string]gormcache.TableStats, len(before.Tables))
	for _, t := range before.Tables {
		earlier[t.Table] = t
	}
	all := make([]activity, len(after.Tables))
	for i, t := range after.Tables {
		b := earlier[t.Table]
		all[i] = activity{
			table:      t.Table,
			memory:     getIncrease(b.MemoryHits, t.MemoryHits) + getIncrease(b.StaleHits, t.StaleHits),
			redis:      getIncrease(b.RedisHits, t.RedisHits),
			rejected:   getIncrease(b.NullHits, t.NullHits) + getIncrease(b.BloomRejections, t.BloomRejections) + getIncrease(b.RangeRejections, t.RangeRejections),
			misses:     getIncrease(b.Misses, t.Misses),
			coalesced:  getIncrease(b.Coalesced, t.Coalesced),
			notFound:   getIncrease(b.NotFound, t.NotFound),
			loads:      getIncrease(b.Loads, t.Loads),
			refreshes:  getIncrease(b.Refreshes, t.Refreshes),
			shed:       getIncrease(b.Shed, t.Shed),
			bypasses:   getIncrease(sumCounts(b.Bypasses), sumCounts(t.Bypasses)),
			drops:      getIncrease(sumCounts(b.Invalidations), sumCounts(t.Invalidations)),
			tableDrops: getIncrease(b.Invalidations["table"], t.Invalidations["table"]),
			timedLoads: getIncrease(metrics.CountSamples(b.LoadLatency), metrics.CountSamples(t.LoadLatency)),
			loadTime:   max(t.LoadLatency.Sum-b.LoadLatency.Sum, 0),
		}
	}
	return all
}

// sumActivities adds up the reads, loads and bypasses of all tables.
func sumActivities(tables []activity) (all activity) {
	for _, a := range tables {
		all.memory += a.memory
		all.redis += a.redis
		all.rejected += a.rejected
		all.misses += a.misses
		all.loads += a.loads
		all.bypasses += a.bypasses
	}
	return all
}

func getIncrease(before, after uint64) float64 { return float64(after - min(before, after)) }

func sumCounts(counts map[string]uint64) (n uint64) {
	for _, c := range counts {
		n += c
	}
	return n
}
