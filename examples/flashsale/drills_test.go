package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/livepage"
	"github.com/gormcache/gormcache/monitoring/promcache"
	"github.com/gormcache/gormcache/monitoring/promcache/promtest"
	"github.com/gormcache/gormcache/test/testenv"
)

// lightLoad is low enough to run under the race detector.
var lightLoad = loadProfile{callers: 80, period: 200 * time.Millisecond}

// observer records a drill through Prometheus and the live page.
type observer struct {
	t       *testing.T
	scrapes []promtest.Scrape
	page    http.Handler
	// baseline and last are the page's conditions before the fault and at its end.
	baseline, last livepage.Condition
}

func (o *observer) observe(cache *gormcache.Cache, tick int) {
	o.scrapes = append(o.scrapes, scaleToMinutes(promtest.ScrapeCollector(o.t, promcache.NewCollector(cache))))
	if tick == 0 {
		o.page = livepage.Handler(cache)
	}
	o.fetchDiagnosis()
	if tick == baselineTicks {
		// A drill is shorter than the page's window, so the fault phase gets a new handler.
		o.baseline, o.page = o.last, livepage.Handler(cache)
		o.fetchDiagnosis()
	}
}

func (o *observer) fetchDiagnosis() {
	w := httptest.NewRecorder()
	o.page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?format=json", nil))
	var view struct{ Diagnosis livepage.Diagnosis }
	assert.NoError(o.t, json.Unmarshal(w.Body.Bytes(), &view))
	o.last = view.Diagnosis.Condition
}

// scaleToMinutes scales counters as if each tick lasted a minute, since alerts take minutes to fire.
func scaleToMinutes(scrape promtest.Scrape) promtest.Scrape {
	for series := range scrape {
		if strings.Contains(series, "_total{") {
			scrape[series] *= float64(time.Minute / tick)
		}
	}
	return scrape
}

func sumCounts(s gormcache.Stats) (reads, queries int) {
	for _, t := range s.Tables {
		reads += int(t.MemoryHits + t.RedisHits + t.NullHits + t.BloomRejections + t.RangeRejections + t.StaleHits + t.Misses)
		queries += int(t.Loads)
		for _, n := range t.Bypasses {
			reads += int(n)
			queries += int(n)
		}
	}
	return reads, queries
}

func TestDrills(t *testing.T) {
	for i, expected := range []struct {
		condition                    livepage.Condition
		firingAlerts, inactiveAlerts string
		outages                      uint64
		readsPerFault                int
	}{
		{condition: livepage.Breakdown, firingAlerts: "Breakdown", inactiveAlerts: "Penetration|LoadSpike|RedisDown"},
		{condition: livepage.Penetration, firingAlerts: "Penetration", inactiveAlerts: "Breakdown|LoadSpike|RedisDown"},
		{condition: livepage.Avalanche, firingAlerts: "LoadSpike", inactiveAlerts: "Penetration|Breakdown|RedisDown"},
		{condition: livepage.Avalanche, firingAlerts: "RedisDown", inactiveAlerts: "Penetration", outages: 1, readsPerFault: 2},
	} {
		d := drills[i]
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			var servers options
			// A real Redis needs far less of the processor than the embedded one.
			if _, err := exec.LookPath("redis-server"); err == nil {
				servers.redis = "redis://" + testenv.NewRealRedis(t).Addr
			}
			s := newShop(t, servers)
			var r *result
			var o *observer
			// Under CPU starvation the cache can mark a healthy Redis as down, which invalidates the
			// drill.
			for range 3 {
				o = &observer{t: t}
				var err error
				r, err = d.run(t.Context(), s, lightLoad, o.observe)
				require.NoError(t, err)
				if r.after.Redis.Outages <= expected.outages {
					break
				}
				t.Log("the cache lost Redis by itself; trying again")
			}
			var report strings.Builder
			assert.True(t, d.report(printer{&report}, r))
			t.Log("\n" + report.String())

			readsBefore, queriesBefore := sumCounts(r.before)
			reads, queries := sumCounts(r.after)
			assert.Equal(t, r.cached.queries, queries-queriesBefore, "queries at the driver and in Stats")
			assert.Equal(t, r.cached.reads+expected.readsPerFault*r.cached.faultCount, reads-readsBefore, "reads by the callers and in Stats")
			assert.Equal(t, r.plain.reads, r.plain.queries, "without the plugin each read is a query")

			assert.Equal(t, livepage.Healthy, o.baseline)
			assert.Equal(t, expected.condition, o.last)

			fired := func(alerts string) string {
				return fmt.Sprintf(`max_over_time(ALERTS{alertname=~"Gormcache(%s)", alertstate="firing"}[1h])`, alerts)
			}
			promtest.Replay(t, o.scrapes, []promtest.Check{
				{Query: fired(".*"), Minute: baselineTicks},
				{Query: fired(expected.firingAlerts), Minute: drillTicks, ExpectsSeries: true},
				{Query: fired(expected.inactiveAlerts), Minute: drillTicks},
			}, "../../monitoring/promcache/alerts.yml")
		})
	}
}

// Plain GORM in the cache's place must fail every drill, and so must one error.
func TestDrillChecksCanFail(t *testing.T) {
	for _, d := range drills {
		r := &result{load: saleLoad}
		r.cached.rates, r.cached.reads, r.cached.faultCount, r.cached.peakConcurrency = []float64{10}, 5000, 8, 1
		r.plain.rates = []float64{1000}
		_, ok := d.evaluate(r)
		require.True(t, ok, d.name)

		r.cached.counter.record(assert.AnError)
		_, ok = d.evaluate(r)
		require.False(t, ok, d.name)

		r.cached.counter.firstError.Store(nil)
		r.cached.rates, r.cached.queries = r.plain.rates, r.cached.reads
		if d.name == "Kill Redis" {
			r.cached.peakConcurrency = poolSize
		}
		_, ok = d.evaluate(r)
		require.False(t, ok, d.name)
	}
}
