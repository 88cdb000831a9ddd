package livepage

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/internal/bypass"
)

const maxHotKeys, maxBypasses = 8, 5

// view is the JSON document that the page renders. Rates are per second over Seconds.
type view struct {
	// Diagnosis is nil until there are two snapshots to compare.
	Diagnosis *Diagnosis   `json:"diagnosis"`
	Seconds   float64      `json:"seconds"`
	Points    []point      `json:"points"`
	Instance  instanceView `json:"instance"`
	Total     tableView    `json:"total"`
	Tables    []tableView  `json:"tables"`
	HotKeys   []keyView    `json:"hotKeys"`
	Bypasses  []bypassView `json:"bypasses"`
}

type instanceView struct {
	Redis         string `json:"redis"`
	Instances     int    `json:"instances"`
	Outages       uint64 `json:"outages"`
	MemoryBytes   int64  `json:"memoryBytes"`
	MemoryLimit   int64  `json:"memoryLimit"`
	MemoryEntries int64  `json:"memoryEntries"`
	LoadsRunning  int    `json:"loadsRunning"`
	LoadLimit     int    `json:"loadLimit"`
	LoadsQueued   int    `json:"loadsQueued"`
}

type tableView struct {
	Name       string  `json:"name"`
	Reads      float64 `json:"reads"`
	Memory     float64 `json:"memory"`
	Redis      float64 `json:"redis"`
	Stopped    float64 `json:"stopped"`
	Misses     float64 `json:"misses"`
	Coalesced  float64 `json:"coalesced"`
	Loads      float64 `json:"loads"`
	LoadMillis float64 `json:"loadMillis"`
	Bypasses   float64 `json:"bypasses"`
	Shed       float64 `json:"shed"`
	Drops      float64 `json:"drops"`
	// Mismatches is cumulative, because a single mismatch needs investigation.
	Mismatches uint64 `json:"mismatches"`
}

type keyView struct {
	Table  string `json:"table"`
	Key    string `json:"key"`
	Masked bool   `json:"masked"`
	Reads  uint64 `json:"reads"`
}

type bypassView struct {
	Table  string `json:"table"`
	Reason string `json:"reason"`
	Why    string `json:"why"`
	Remedy string `json:"remedy"`
	Reads  uint64 `json:"reads"`
}

func newView(h *history, formatKey func(gormcache.HotKey) (string, bool)) view {
	before, after := h.oldest(), h.newest()
	stats, elapsed := after.stats, after.at.Sub(before.at)
	tables := computeActivities(before.stats, stats)
	v := view{
		Seconds: elapsed.Seconds(),
		Points:  slices.Clone(h.points),
		Total:   newTableView(sumActivities(tables), elapsed),
		Instance: instanceView{
			stats.Redis.State, stats.Redis.Instances, stats.Redis.Outages,
			stats.MemoryBytes, stats.MemoryLimit, stats.MemoryEntries,
			stats.LoadsRunning, stats.LoadLimit, stats.LoadsQueued,
		},
	}
	if d := Diagnose(before.stats, stats, elapsed); elapsed > 0 || d.Condition != Healthy {
		v.Diagnosis = &d
	}
	for i, t := range stats.Tables {
		row := newTableView(tables[i], elapsed)
		row.Mismatches = t.AuditMismatches
		v.Tables = append(v.Tables, row)
		for _, key := range t.HotKeys {
			text, masked := formatKey(key)
			v.HotKeys = append(v.HotKeys, keyView{t.Table, text, masked, key.Reads})
		}
		for reason, reads := range t.Bypasses {
			if reads > 0 {
				why, remedy := bypass.Reason(reason).Explain()
				v.Bypasses = append(v.Bypasses, bypassView{t.Table, reason, why, remedy, reads})
			}
		}
	}
	slices.SortStableFunc(v.HotKeys, func(a, b keyView) int { return cmp.Compare(b.Reads, a.Reads) })
	slices.SortFunc(v.Bypasses, func(a, b bypassView) int {
		return cmp.Or(cmp.Compare(b.Reads, a.Reads), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Reason, b.Reason))
	})
	v.HotKeys = v.HotKeys[:min(len(v.HotKeys), maxHotKeys)]
	v.Bypasses = v.Bypasses[:min(len(v.Bypasses), maxBypasses)]
	return v
}

func newTableView(a activity, elapsed time.Duration) tableView {
	s := max(elapsed, minInterval).Seconds()
	return tableView{
		Name: a.table, Reads: a.reads() / s,
		Memory: a.memory / s, Redis: a.redis / s, Stopped: a.rejected / s, Misses: a.misses / s,
		Coalesced: a.coalesced / s, Loads: a.loads / s, Bypasses: a.bypasses / s, Shed: a.shed / s, Drops: a.drops / s,
		LoadMillis: 1000 * a.loadTime.Seconds() / max(a.timedLoads, 1),
	}
}

// formatKey masks a key with a tag that stays the same from poll to poll, so
// that it can still be followed.
func (h *handler) formatKey(key gormcache.HotKey) (text string, masked bool) {
	if key.Integer || h.showKeys {
		return key.Key, false
	}
	return fmt.Sprintf("masked-%06x", maphash.String(h.seed, key.Key)>>40), true
}
