package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/livepage"
)

// A drill is one second of normal traffic and then four with the fault.
const (
	tick          = 250 * time.Millisecond
	baselineTicks = 4
	drillTicks    = 20
)

// drillTarget is one instance's state during a drill.
type drillTarget struct {
	instance      *instance
	counter       callCounter
	isFaultActive atomic.Bool

	rates                                       []float64 // queries a second, in each tick
	reads, queries, peakConcurrency, faultCount int
}

func (target *drillTarget) peakRate() float64 { return slices.Max(target.rates) }

// runLoad sends normal reads until the fault is active, and then d.read.
func (target *drillTarget) runLoad(ctx context.Context, d drill, p loadProfile) {
	p.run(ctx, &target.counter, func(n int64) error {
		if target.isFaultActive.Load() {
			return d.read(target.instance, p, n)
		}
		return viewPopularProduct(target.instance)
	})
}

func (target *drillTarget) injectFault(ctx context.Context, d drill, p loadProfile) {
	target.isFaultActive.Store(true)
	if d.injectFault != nil {
		var err error
		target.faultCount, err = d.injectFault(ctx, target.instance, p)
		target.counter.record(err)
	}
}

// result is a finished drill.
type result struct {
	load          loadProfile
	plain, cached drillTarget
	// before and after are the cache's own statistics, taken while it was idle.
	before, after gormcache.Stats
	diagnosis     livepage.Diagnosis
}

// run injects the fault into an instance without the plugin and one with it at the same time. It calls
// observe at the start, as tick 0, and at the end of each tick.
func (d drill) run(ctx context.Context, s *shop, p loadProfile, observe func(cache *gormcache.Cache, tick int)) (*result, error) {
	r := &result{load: p}
	return r, s.withInstancePair(ctx, func(plain, cached *instance) error {
		if err := cached.warm(ctx, &Product{}, popularCount); err != nil {
			return err
		}
		r.plain.instance, r.cached.instance, r.before = plain, cached, cached.cache.Stats()
		observe(cached.cache, 0)

		targets := []*drillTarget{&r.plain, &r.cached}
		live, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		for _, target := range targets {
			target.instance.queryCounter.reset(d.queryTime)
			running.Go(func() { target.runLoad(live, d, p) })
		}
		var statsAtFault gormcache.Stats
		var faultTime time.Time
		for i, last := 1, time.Now(); i <= drillTicks && sleepContext(ctx, tick); i++ {
			now := time.Now()
			for _, target := range targets {
				queries, _ := target.instance.queryCounter.getCounts()
				target.rates = append(target.rates, float64(queries-target.queries)/now.Sub(last).Seconds())
				target.queries = queries
			}
			last = now
			observe(cached.cache, i)
			if i == baselineTicks {
				statsAtFault, faultTime = cached.cache.Stats(), now
				for _, target := range targets {
					running.Go(func() { target.injectFault(live, d, p) })
				}
			}
		}
		r.diagnosis = livepage.Diagnose(statsAtFault, cached.cache.Stats(), time.Since(faultTime))
		stop()
		running.Wait()

		r.after = waitForIdleStats(ctx, cached.cache)
		for _, target := range targets {
			target.reads = int(target.counter.calls.Load())
			target.queries, target.peakConcurrency = target.instance.queryCounter.getCounts()
		}
		return ctx.Err()
	})
}

// waitForIdleStats returns the statistics once background refreshes have finished.
func waitForIdleStats(ctx context.Context, cache *gormcache.Cache) (stats gormcache.Stats) {
	for idle := 0; idle < 3 && sleepContext(ctx, 50*time.Millisecond); {
		if stats = cache.Stats(); stats.LoadsRunning+stats.LoadsQueued == 0 {
			idle++
		} else {
			idle = 0
		}
	}
	return stats
}

// evaluate combines d.check with the conditions of every drill: no read fails or is wrong, and concurrent
// loads stay within maxLoads.
func (d drill) evaluate(r *result) (string, bool) {
	for _, target := range []*drillTarget{&r.cached, &r.plain} {
		if err := target.counter.firstError.Load(); err != nil {
			return fmt.Sprintf("%d calls failed, the first with: %v", target.counter.failures.Load(), *err), false
		}
	}
	summary, ok := d.check(r)
	return fmt.Sprintf("%s; no errors; at most %d at once (limit %d)", summary, r.cached.peakConcurrency, maxLoads),
		ok && r.cached.peakConcurrency <= maxLoads
}

// report prints a finished drill and says whether it passed.
func (d drill) report(out printer, r *result) bool {
	out.printf("%s\n", renderChart(r.plain.rates, r.cached.rates))
	out.printf("  Diagnosis: %s. %s\n", r.diagnosis.Condition, r.diagnosis.Summary)
	summary, ok := d.evaluate(r)
	label := "FAIL"
	if ok {
		label = "PASS"
	}
	out.printf("  %s: %s.\n", label, summary)
	return ok
}

func runDrills(ctx context.Context, out printer, s *shop, all []drill, p loadProfile) error {
	var failed []string
	for i, d := range all {
		out.printf("\nDrill %d: %s\n  %s\n  Up to %d reads a second; each query is slowed by %v.\n\n", i+1, d.name, d.description, p.perSecond(), d.queryTime)
		r, err := d.run(ctx, s, p, func(*gormcache.Cache, int) {})
		if err != nil {
			return err
		}
		if !d.report(out, r) {
			failed = append(failed, d.name)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("failed drills: %s", strings.Join(failed, "; "))
	}
	return nil
}
