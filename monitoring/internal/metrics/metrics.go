// Package metrics defines the metrics that the monitoring packages report. It is not public API.
//
// promcache and otelcache are separate modules that may be built with a later version of this one, so
// changes to this package's API must be backward compatible.
package metrics

import (
	"maps"
	"slices"
	"strings"

	"github.com/gormcache/gormcache"
)

// Emit receives one series: the value of the metric's label, if it has one, and the sample.
type Emit func(label string, n uint64)

// Metric is a counter or gauge family read from a T.
type Metric[T any] struct {
	// Name is dotted, and has no prefix and no unit.
	Name string
	// Unit is written as OpenTelemetry writes it.
	Unit string
	Help string
	// Label is the name of the label that distinguishes the series, if there are several.
	Label string
	// IsGauge is false for a counter.
	IsGauge bool
	Read    func(from *T, emit Emit)
}

// HistogramMetric is a distribution of durations read from a T.
type HistogramMetric[T any] struct {
	Name, Help string
	Read       func(from *T) gormcache.Histogram
}

type (
	table    = gormcache.TableStats
	instance = gormcache.Stats
)

// PerTable are the metrics that each cached table has.
var PerTable = []Metric[table]{
	{Name: "reads", Unit: "{read}", Label: "result", Help: "Keys and cached queries looked up, by what answered them.",
		Read: func(t *table, emit Emit) {
			emit("memory", t.MemoryHits)
			emit("redis", t.RedisHits)
			emit("null", t.NullHits)
			emit("bloom", t.BloomRejections)
			emit("range", t.RangeRejections)
			emit("stale", t.StaleHits)
			emit("miss", t.Misses)
		}},
	{Name: "coalesced_misses", Unit: "{read}", Help: "Misses that shared another caller's load.",
		Read: func(t *table, emit Emit) { emit("", t.Coalesced) }},
	{Name: "not_found_misses", Unit: "{read}", Help: "Misses whose row did not exist.",
		Read: func(t *table, emit Emit) { emit("", t.NotFound) }},
	{Name: "loads", Unit: "{query}", Help: "Queries sent to the database for misses, refreshes and warming.",
		Read: func(t *table, emit Emit) { emit("", t.Loads) }},
	{Name: "load.errors", Unit: "{query}", Help: "Loads that failed.",
		Read: func(t *table, emit Emit) { emit("", t.LoadErrors) }},
	{Name: "refreshes", Unit: "{entry}", Help: "Entries whose reload began before they expired.",
		Read: func(t *table, emit Emit) { emit("", t.Refreshes) }},
	{Name: "bypasses", Unit: "{read}", Label: "reason", Help: "Reads left to the database, by reason.",
		Read: func(t *table, emit Emit) { emitAll(t.Bypasses, emit) }},
	{Name: "shed_reads", Unit: "{read}", Help: "Reads turned away by the limiter.",
		Read: func(t *table, emit Emit) { emit("", t.Shed) }},
	{Name: "degraded_reads", Unit: "{read}", Help: "Reads answered with a stale row or by the fallback.",
		Read: func(t *table, emit Emit) { emit("", t.Degraded) }},
	{Name: "invalidations", Unit: "{invalidation}", Label: "scope", Help: "What this instance's writes dropped, by scope.",
		Read: func(t *table, emit Emit) { emitAll(t.Invalidations, emit) }},
	{Name: "audits", Unit: "{read}", Help: "Hits compared with the database.",
		Read: func(t *table, emit Emit) { emit("", t.Audits) }},
	{Name: "audit.mismatches", Unit: "{read}", Help: "Audited hits that differed from the database.",
		Read: func(t *table, emit Emit) { emit("", t.AuditMismatches) }},
}

// PerInstance are the metrics of the cache as a whole.
var PerInstance = []Metric[instance]{
	{Name: "memory.usage", Unit: "By", IsGauge: true, Help: "Size of the in-process tier.",
		Read: func(s *instance, emit Emit) { emit("", toGaugeValue(s.MemoryBytes)) }},
	{Name: "memory.limit", Unit: "By", IsGauge: true, Help: "Bound on the in-process tier.",
		Read: func(s *instance, emit Emit) { emit("", toGaugeValue(s.MemoryLimit)) }},
	{Name: "memory.entries", Unit: "{entry}", IsGauge: true, Help: "Entries in the in-process tier.",
		Read: func(s *instance, emit Emit) { emit("", toGaugeValue(s.MemoryEntries)) }},
	{Name: "limiter.running", Unit: "{query}", IsGauge: true, Help: "Loads that run now.",
		Read: func(s *instance, emit Emit) { emit("", toGaugeValue(s.LoadsRunning)) }},
	{Name: "limiter.queued", Unit: "{query}", IsGauge: true, Help: "Loads that wait for their turn.",
		Read: func(s *instance, emit Emit) { emit("", toGaugeValue(s.LoadsQueued)) }},
	{Name: "limiter.limit", Unit: "{query}", IsGauge: true, Help: "Bound on the loads that run at once.",
		Read: func(s *instance, emit Emit) { emit("", toGaugeValue(s.LoadLimit)) }},
	{Name: "redis.state", Unit: "{instance}", Label: "state", IsGauge: true, Help: "1 for the state in which this instance sees Redis, 0 for the others.",
		Read: func(s *instance, emit Emit) {
			states := map[string]uint64{"up": 0, "degraded": 0, "recovering": 0, "down": 0, "closed": 0, "none": 0}
			if s.Redis.State != "" {
				states[s.Redis.State] = 1
			}
			emitAll(states, emit)
		}},
	{Name: "redis.instances", Unit: "{instance}", IsGauge: true, Help: "Instances that are members of the namespace in Redis.",
		Read: func(s *instance, emit Emit) { emit("", toGaugeValue(s.Redis.Instances)) }},
	{Name: "redis.outages", Unit: "{outage}", Help: "Times that this instance lost Redis.",
		Read: func(s *instance, emit Emit) { emit("", s.Redis.Outages) }},
}

// LoadTime and WriteWait are the two distributions.
var (
	LoadTime = HistogramMetric[table]{Name: "load", Help: "Time that each load took.",
		Read: func(t *table) gormcache.Histogram { return t.LoadLatency }}
	WriteWait = HistogramMetric[instance]{Name: "write_wait", Help: "Time that each write waited for Redis and other instances.",
		Read: func(s *instance) gormcache.Histogram { return s.WriteWaits }}
)

// CountSamples is the number of durations in h.
func CountSamples(h gormcache.Histogram) (n uint64) {
	for _, c := range h.Counts {
		n += c
	}
	return n
}

// GetTableLabel is t's name as valid UTF-8: exporters refuse a whole batch for
// one label that is not.
func GetTableLabel(t *gormcache.TableStats) string { return strings.ToValidUTF8(t.Table, "\uFFFD") }

func toGaugeValue[N int | int64](n N) uint64 { return uint64(max(n, 0)) }

func emitAll(counts map[string]uint64, emit Emit) {
	for _, label := range slices.Sorted(maps.Keys(counts)) {
		emit(label, counts[label])
	}
}
