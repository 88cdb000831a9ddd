package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	highConcurrency = 64 // goroutines, in the scenarios that have many
	// maxTimings bounds the calls that one worker times in one turn.
	maxTimings = 1 << 20
)

// trial is one scenario on one table, from an empty Redis.
type trial struct {
	options
	*network
	ctx      context.Context
	name     string
	table    table
	report   *report
	cleanups []func() error
	seeds    atomic.Uint64
}

func (t *trial) runScenario(measure func(*trial)) {
	defer func() {
		for _, f := range slices.Backward(t.cleanups) {
			_ = f()
		}
	}()
	check(t.admin.FlushAll(t.ctx).Err())
	measure(t)
}

func (t *trial) cleanup(f func() error) { t.cleanups = append(t.cleanups, f) }

// hotRows is how many rows, from the first, are cached beforehand.
func (t *trial) hotRows() int { return min(t.hot, t.table.size()) }

// runInParallel calls f for 0 to n-1, in parallel and untimed.
func (t *trial) runInParallel(n int, f func(i int) error) {
	const workers = 16
	group, ctx := errgroup.WithContext(t.ctx)
	for first := range workers {
		group.Go(func() (err error) {
			for i := first; i < n && err == nil; i += workers {
				err = cmp.Or(ctx.Err(), f(i))
			}
			return err
		})
	}
	t.checkError("warming", group.Wait())
}

func (t *trial) checkError(name string, err error) {
	if err != nil {
		check(fmt.Errorf("%s: %s: %w", t.name, name, err))
	}
}

// warmByList caches the hot rows in a candidate that keeps rows, not queries.
func (t *trial) warmByList(c *candidate) *candidate {
	lists := slices.Collect(slices.Chunk(makeRange(0, t.hotRows()), 500))
	t.runInParallel(len(lists), func(i int) error { return dropValue(t.table.list(c.db, lists[i])) })
	return c
}

func (t *trial) warmByRow(c *candidate) *candidate {
	t.runInParallel(t.hotRows(), func(i int) error { return dropValue(t.table.first(c.db, i)) })
	return c
}

func dropValue[T any](_ T, err error) error { return err }

// worker is one goroutine's state.
type worker struct {
	*rand.Rand
	zipf    *rand.Zipf
	untimed time.Duration // spent checking answers
	timings []time.Duration
	calls   int
}

// exclude takes the time spent checking out of the measurement.
func (w *worker) exclude(checkTime time.Duration, err error) error {
	w.untimed += checkTime
	return err
}

// load is a call with its concurrency and rate.
type load struct {
	*candidate
	call    func(*worker) error
	workers int     // 0 means 1
	rate    float64 // calls a second over all workers; 0 means flat out
	limit   int     // calls by a worker in one turn; 0 means no limit
	timed   bool    // keep each call's time
}

// sample is what a load did in one round.
type sample struct {
	elapsed                       time.Duration
	calls, queries, trips, allocs float64
	timings                       []time.Duration
}

func (s *sample) add(o sample) {
	s.elapsed += o.elapsed
	s.calls, s.queries, s.trips, s.allocs = s.calls+o.calls, s.queries+o.queries, s.trips+o.trips, s.allocs+o.allocs
	s.timings = append(s.timings, o.timings...)
}

func (s sample) perCall() float64        { return float64(s.elapsed) / s.calls }
func (s sample) perSecond() float64      { return s.calls / s.elapsed.Seconds() }
func (s sample) queriesPerCall() float64 { return s.queries / s.calls }
func (s sample) allocsPerCall() float64  { return s.allocs / s.calls }
func (s sample) p50() float64            { return float64(quantile(s.timings, 0.5)) }
func (s sample) p99() float64            { return float64(quantile(s.timings, 0.99)) }

func quantile[T cmp.Ordered](values []T, q float64) T {
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}

// startLoad drives l until the function that it returns is called. Each worker
// makes at least one call.
func (t *trial) startLoad(l load) (stop func() sample) {
	var stopped atomic.Bool
	wait := t.startWorkers(l, &stopped)
	t.cleanup(func() error { stopped.Store(true); return dropValue(wait()) })
	return func() sample {
		stopped.Store(true)
		s, err := wait()
		t.checkError(l.name, err)
		return s
	}
}

// runLoad drives l for d, or to its limit.
func (t *trial) runLoad(l load, d time.Duration) sample {
	var stopped atomic.Bool
	wait := t.startWorkers(l, &stopped)
	defer time.AfterFunc(d, func() { stopped.Store(true) }).Stop()
	s, err := wait()
	t.checkError(l.name, cmp.Or(err, t.ctx.Err()))
	return s
}

func (t *trial) startWorkers(l load, stopped *atomic.Bool) (wait func() (sample, error)) {
	workers := make([]*worker, max(l.workers, 1))
	for i := range workers {
		r := rand.New(rand.NewPCG(t.seeds.Add(1), 0))
		workers[i] = &worker{Rand: r, zipf: rand.NewZipf(r, zipfExponent, 1, uint64(t.table.size()-1))}
	}
	t.waitForReady(l.candidate)
	l.counter.Reset()
	var group errgroup.Group
	trips, allocs, start := l.roundTrips.Load(), mallocs(), time.Now()
	pprof.Do(t.ctx, pprof.Labels("candidate", l.name), func(context.Context) {
		for i, w := range workers {
			group.Go(func() error { return w.run(l, start, i, len(workers), stopped) })
		}
	})
	return func() (sample, error) {
		err := group.Wait()
		s := sample{elapsed: time.Since(start), queries: float64(l.counter.Queries()), trips: float64(l.roundTrips.Load() - trips)}
		s.allocs = float64(mallocs() - allocs)
		for _, w := range workers {
			s.add(sample{elapsed: -w.untimed / time.Duration(len(workers)), calls: float64(w.calls), timings: w.timings})
		}
		return s, err
	}
}

// run is worker number i of n.
func (w *worker) run(l load, start time.Time, i, n int, stopped *atomic.Bool) error {
	for w.calls == 0 || w.calls != l.limit && !stopped.Load() {
		if l.rate > 0 {
			time.Sleep(time.Until(start.Add(time.Duration(float64(w.calls*n+i) / l.rate * float64(time.Second)))))
		}
		var startedAt time.Time
		if l.timed {
			startedAt = time.Now()
		}
		if err := l.call(w); err != nil {
			return err
		}
		if l.timed && len(w.timings) < maxTimings {
			w.timings = append(w.timings, time.Since(startedAt))
		}
		w.calls++
	}
	return nil
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

// result is a load's sample for each round.
type result struct {
	name   string
	rounds []sample
}

// compareLoads runs each load once in every round.
func (t *trial) compareLoads(loads ...load) []result { return t.compareInSlices(1, loads...) }

// compareInSlices splits each round into sliceCount time slices, for differences small enough that drift
// would hide them. The order of the loads rotates, and an unmeasured run opens the connections.
func (t *trial) compareInSlices(sliceCount int, loads ...load) []result {
	results := make([]result, len(loads))
	for i, l := range loads {
		results[i] = result{l.name, make([]sample, t.rounds)}
		t.runLoad(l, t.duration/2)
	}
	for n := range t.rounds * sliceCount {
		for j := range loads {
			if n%sliceCount == 0 {
				runtime.GC() // nobody pays for another's garbage
			}
			i := (n + j) % len(loads)
			results[i].rounds[n/sliceCount].add(t.runLoad(loads[i], t.duration/time.Duration(sliceCount)))
		}
	}
	return results
}

func (r result) total() (sum sample) {
	for _, s := range r.rounds {
		sum.add(s)
	}
	return sum
}

// requireHits fails if more than 1% of the calls in a result sent a query.
func (t *trial) requireHits(results ...result) {
	for _, r := range results {
		if s := r.total(); s.queriesPerCall() > 0.01 {
			t.checkError(r.name, fmt.Errorf("%.0f queries in %.0f calls that should all be hits", s.queries, s.calls))
		}
	}
}
