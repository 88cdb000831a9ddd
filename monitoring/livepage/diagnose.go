package livepage

import (
	"fmt"
	"time"

	"github.com/gormcache/gormcache"
)

// Condition is the diagnosed state of a cache.
type Condition string

// The conditions. A failure is named from the traffic, even while the guards
// keep it away from the database; the summary says how much gets through.
const (
	Healthy Condition = "healthy"
	// Penetration is many reads of rows that do not exist.
	Penetration Condition = "penetration"
	// Breakdown is many callers waiting on one missing hot entry.
	Breakdown Condition = "breakdown"
	// Avalanche is many entries missing at once, or Redis being lost.
	Avalanche Condition = "avalanche"
)

// Diagnosis says in plain words what is happening and what to do about it.
type Diagnosis struct {
	Condition Condition `json:"condition"`
	// Table is the worst affected table, if the failure is specific to one.
	Table   string `json:"table"`
	Summary string `json:"summary"`
	Action  string `json:"action"`
}

// The alert rules in promcache use the same thresholds.
const (
	minEventsPerSecond    = 10   // fewer events than this are no incident, whatever their share
	minAbsentRatio        = 0.25 // of reads
	minCoalescedReadRatio = 0.02 // of reads
	minCoalescedMissRatio = 0.75 // of misses
	minReloadedRatio      = 0.10 // of reads
)

// Diagnose compares two snapshots of one cache, taken elapsed apart. Of several
// failures it names the one that leaves most reads waiting for the database.
func Diagnose(before, after gormcache.Stats, elapsed time.Duration) Diagnosis {
	if d, isUnavailable := diagnoseRedis(before.Redis, after.Redis); isUnavailable {
		return d
	}
	seconds := max(elapsed, time.Second).Seconds()
	tables := computeActivities(before, after)
	var worst *finding
	for _, a := range tables {
		for _, check := range []func(activity, float64) *finding{detectPenetration, detectBreakdown, detectAvalanche} {
			if f := check(a, seconds); f != nil && (worst == nil || f.waitingReads > worst.waitingReads) {
				f.Table, worst = a.table, f
			}
		}
	}
	if worst != nil {
		return worst.Diagnosis
	}
	all := sumActivities(tables)
	if all.reads() == 0 {
		return Diagnosis{Condition: Healthy, Summary: "No cached table is being read."}
	}
	return Diagnosis{Condition: Healthy, Summary: fmt.Sprintf(
		"The cache answers %.1f%% of %.0f reads a second, and sends the database %.1f queries a second.",
		100*(1-all.misses/all.reads()), all.reads()/seconds, all.loads/seconds)}
}

func diagnoseRedis(before, after gormcache.RedisStats) (Diagnosis, bool) {
	d := Diagnosis{Condition: Avalanche, Action: "Restore Redis; the cache recovers by itself. Meanwhile MaxLoads bounds the queries, and staleIfError keeps a model served from memory."}
	switch {
	case after.State == "down":
		d.Summary = "Redis is down, so reads go to the database through the limiter."
	case after.State == "degraded":
		d.Summary = "A Redis shard is unreachable, so reads of its keys go to the database through the limiter."
	case after.State == "recovering":
		d.Summary = "Redis answers, but its entries are not trusted until every instance has reported its writes."
		d.Action = "Wait a few seconds."
	case after.Outages > before.Outages:
		d.Summary = "Redis was lost a moment ago, and reads went to the database. It is back."
		d.Action = "If this repeats, check Redis's latency and the network."
	default:
		return Diagnosis{}, false
	}
	return d, true
}

type finding struct {
	Diagnosis
	waitingReads float64
}

func detectPenetration(a activity, seconds float64) *finding {
	absent := a.rejected + a.notFound
	if absent < minEventsPerSecond*seconds || absent < minAbsentRatio*a.reads() {
		return nil
	}
	f := &finding{waitingReads: a.notFound, Diagnosis: Diagnosis{
		Condition: Penetration,
		Summary: fmt.Sprintf("%.0f%% of the reads of %s ask for rows that do not exist. The cache stops %.1f%% of those before the database.",
			a.percent(absent), a.table, 100*a.rejected/absent),
		Action: "The database is shielded. Find the caller that sends these keys.",
	}}
	if a.notFound >= minEventsPerSecond*seconds {
		f.Action = "Tag the model with bloom or range, and find the caller that sends these keys."
	}
	return f
}

func detectBreakdown(a activity, seconds float64) *finding {
	if a.coalesced < minEventsPerSecond*seconds || a.coalesced < minCoalescedReadRatio*a.reads() || a.coalesced < minCoalescedMissRatio*a.misses {
		return nil
	}
	return &finding{waitingReads: a.coalesced, Diagnosis: Diagnosis{
		Condition: Breakdown,
		Summary: fmt.Sprintf("A hot entry of %s keeps going missing: %.0f reads a second wait for it, sharing %.1f queries a second.",
			a.table, a.misses/seconds, a.loads/seconds),
		Action: "See the hot keys. If the row is written often, move the columns that change to another table; if it expires, tag the model with staleWhileRefresh.",
	}}
}

func detectAvalanche(a activity, seconds float64) *finding {
	reloaded := max(a.misses-a.coalesced-a.notFound, 0) + a.refreshes
	f := &finding{waitingReads: reloaded, Diagnosis: Diagnosis{Condition: Avalanche}}
	switch {
	case reloaded >= minEventsPerSecond*seconds && reloaded >= minReloadedRatio*a.reads():
		f.Summary = fmt.Sprintf("Many entries of %s are expiring or missing at once: %.0f a second need a load, in %.1f queries a second.",
			a.table, reloaded/seconds, a.loads/seconds)
		f.Action = "After a start or a flush this passes, and Warm shortens it. If it comes in waves, raise jitter or ttl."
		if a.tableDrops > 0 {
			f.Action = "Writes that are not bounded by primary key are dropping the whole table. Find them with Explain."
		}
	case a.shed > 0:
		f.Summary = fmt.Sprintf("Misses of %s exceed the limiter's bounds: %.1f reads a second are shed.", a.table, a.shed/seconds)
		f.Action = "Raise LoadsPerSecond or MaxQueued if the database has room."
	default:
		return nil
	}
	return f
}
