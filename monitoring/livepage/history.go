package livepage

import (
	"slices"
	"time"

	"github.com/gormcache/gormcache"
)

const (
	minInterval = 900 * time.Millisecond // a little under the page's polling interval
	window      = 5 * time.Second        // what the rates and the diagnosis cover
	maxGap      = 90 * time.Second       // a hidden tab polls once a minute
	chartSpan   = 3 * time.Minute
)

type snapshot struct {
	at    time.Time
	stats gormcache.Stats
}

// point is the rates, per second, between two neighbouring snapshots.
type point struct {
	Millis   int64   `json:"millis"`
	Reads    float64 `json:"reads"`
	Misses   float64 `json:"misses"`
	Loads    float64 `json:"loads"`
	Bypasses float64 `json:"bypasses"`
}

// history holds recent snapshots and chart points. Both lists are bounded by age and minInterval.
type history struct {
	snapshots []snapshot
	points    []point
}

// takeSnapshot takes a snapshot, unless the last one is still fresh.
func (h *history) takeSnapshot(now time.Time, source Source) {
	if len(h.snapshots) > 0 {
		switch age := now.Sub(h.newest().at); {
		case age < minInterval:
			return
		case age > maxGap:
			// An average over so long would hide what is happening now.
			*h = history{}
		}
	}
	next := snapshot{now, source.Stats()}
	if len(h.snapshots) > 0 {
		last := h.newest()
		all, seconds := sumActivities(computeActivities(last.stats, next.stats)), now.Sub(last.at).Seconds()
		h.points = append(h.points, point{now.UnixMilli(), all.reads() / seconds, all.misses / seconds, all.loads / seconds, all.bypasses / seconds})
		h.points = slices.DeleteFunc(h.points, func(p point) bool { return now.Sub(time.UnixMilli(p.Millis)) > chartSpan })
	}
	h.snapshots = append(h.snapshots, next)
	for len(h.snapshots) > 2 && now.Sub(h.snapshots[1].at) >= window {
		h.snapshots = slices.Delete(h.snapshots, 0, 1)
	}
}

func (h *history) oldest() snapshot { return h.snapshots[0] }
func (h *history) newest() snapshot { return h.snapshots[len(h.snapshots)-1] }
