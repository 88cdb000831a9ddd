package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"gorm.io/gorm"
)

// repeatedQueryCount is the number of distinct lists or pages that are read repeatedly, so that a cache of
// whole queries also hits.
const repeatedQueryCount = 200

// newHitLoad reads random hot rows by primary key.
func (t *trial) newHitLoad(c *candidate, workers int) load {
	return t.newReadLoad(c, workers, t.table.firstByKey)
}

// newReadLoad is newHitLoad for any form of the read.
func (t *trial) newReadLoad(c *candidate, workers int, read func(*gorm.DB, int) (time.Duration, error)) load {
	hot := t.hotRows()
	return load{candidate: c, workers: workers, call: func(w *worker) error { return w.exclude(read(c.db, w.IntN(hot))) }}
}

func formatGoroutines(n int) string {
	if n == 1 {
		return "1 goroutine"
	}
	return fmt.Sprintf("%d goroutines", n)
}

func measureMemoryHit(t *trial) {
	subject, caches, baseline, plain := t.warmByList(t.openGormcache("on")), t.warmByRow(t.cachesInMemory()), t.openBaseline(), t.openPlain()
	manual, jet := t.jetcache()
	throughJet := func(db *gorm.DB, i int) (time.Duration, error) { return t.table.firstThrough(t.ctx, jet, db, i) }
	t.runInParallel(t.hotRows(), func(i int) error { return dropValue(throughJet(manual.db, i)) })

	for _, n := range []int{1, highConcurrency} {
		r := t.compareLoads(t.newHitLoad(subject, n), t.newHitLoad(caches, n), t.newReadLoad(manual, n, throughJet),
			t.newReadLoad(baseline, n, t.table.firstUnchecked), t.newHitLoad(plain, n))
		t.requireHits(r[:3]...)
		t.report.printWorkload("Memory hit, " + formatGoroutines(n))
		t.report.printHeadline(r[0], r[1], 3.5)
		if n == 1 {
			t.report.printResult("the same, by the minimum target", ratios(r[1], r[0], sample.perCall), times, atLeast(3), "")
		}
		t.report.printSpeedup(r[0], r[2], withinNoise)
		t.report.printSpeedup(r[0], r[4], noTarget)
		t.report.printSlowdown(r[0], r[3], noTarget)
		t.report.printResult("allocations over the floor", differences(r[0], r[3], sample.allocsPerCall), wholeNumbers, atMost(2),
			fmt.Sprintf("%.2f against %.2f", r[0].total().allocsPerCall(), r[3].total().allocsPerCall()))
	}
}

func measureRedisHit(t *trial) {
	subject, caches := t.warmByList(t.openGormcache("local:false")), t.warmByRow(t.cachesOnRedis())
	r := t.compareLoads(t.newHitLoad(subject, highConcurrency), t.newHitLoad(caches, highConcurrency))
	t.requireHits(r...)
	t.report.printWorkload("Redis hit, " + formatGoroutines(highConcurrency))
	t.report.printHeadline(r[0], r[1], 4)

	counted, trips := countTrips(t.newHitLoad(subject, 1))
	r = t.compareLoads(counted, t.newHitLoad(caches, 1))
	t.requireHits(r...)
	t.report.printWorkload("Redis hit, 1 goroutine")
	t.report.printHeadline(r[0], r[1], 1)
	t.report.printRoundTrips(r[0], *trips, 1)
}

// countTrips records the Redis round trips during each call of a single worker. Their median excludes log
// polls that coincide with a call.
func countTrips(l load) (load, *[]float64) {
	var trips []float64
	call := l.call
	l.call = func(w *worker) error {
		before := l.roundTrips.Load()
		err := call(w)
		if len(trips) < maxTimings {
			trips = append(trips, float64(l.roundTrips.Load()-before))
		}
		return err
	}
	return l, &trips
}

// newListLoad reads the same random lists of hot rows for every candidate.
func (t *trial) newListLoad(c *candidate, read func(*gorm.DB, []int) (time.Duration, error)) load {
	random := rand.New(rand.NewPCG(1, 0))
	lists := make([][]int, min(repeatedQueryCount, t.hotRows()/10))
	for i := range lists {
		lists[i] = slices.Sorted(slices.Values(random.Perm(t.hotRows())[:listKeys]))
	}
	return t.newRepeatingLoad(c, len(lists), func(i int) (time.Duration, error) { return read(c.db, lists[i]) })
}

// newRepeatingLoad makes each of n reads once, and returns the load that picks among them.
func (t *trial) newRepeatingLoad(c *candidate, n int, read func(i int) (time.Duration, error)) load {
	for i := range n { // one at a time: concurrent misses race inside asjdf/gorm-cache
		t.checkError(c.name, dropValue(read(i)))
	}
	return load{candidate: c, call: func(w *worker) error { return w.exclude(read(w.IntN(n))) }}
}

func measureMemoryList(t *trial) {
	r := t.compareLoads(t.newListLoad(t.openGormcache("on"), t.table.list), t.newListLoad(t.cachesInMemory(), t.table.list),
		t.newListLoad(t.asjdfRows(), t.table.listWhere), t.newListLoad(t.openPlain(), t.table.list))
	t.requireHits(r[:3]...)
	t.report.printWorkload("100 random keys, from memory")
	t.report.printHeadline(r[0], r[1], 15)
	t.report.printSpeedup(r[0], r[2], atLeast(8))
	t.report.printSpeedup(r[0], r[3], noTarget)
}

func measureRedisList(t *trial) {
	r := t.compareLoads(t.newListLoad(t.openGormcache("local:false"), t.table.list), t.newListLoad(t.cachesOnRedis(), t.table.list))
	t.requireHits(r...)
	t.report.printWorkload("100 random keys, from Redis")
	t.report.printHeadline(r[0], r[1], 3)
}

func measureColdMiss(t *trial) {
	// No row is read twice, the first one by t.ours included.
	limit := max((t.table.size()-1)/(t.rounds+1), 1)
	unread := func(c *candidate) load {
		next := 0
		return load{candidate: c, limit: limit, call: func(*worker) error {
			if next++; next == t.table.size() {
				return fmt.Errorf("%d rows are too few for %d rounds", t.table.size(), t.rounds)
			}
			return dropValue(t.table.first(c.db, next))
		}}
	}
	counted, trips := countTrips(unread(t.openGormcache("on")))
	r := t.compareLoads(counted, unread(t.openPlain()))
	t.report.printWorkload("Cold miss")
	t.report.printSlowdown(r[0], r[1], atMost(3))
	t.report.printRoundTrips(r[0], *trips, 2)
}

func measureUncachedRead(t *trial) {
	const sliceCount = 20
	plain := t.openPlain()
	compare := func(work string, subject, plain load) {
		subject.timed, plain.timed = true, true
		r := t.compareInSlices(sliceCount, subject, plain)
		t.report.printWorkload(work)
		t.report.printResult("median time against bare GORM", ratios(r[0], r[1], sample.p50), times, atMost(1.03), formatComparison(r[0], r[1], sample.p50))
	}
	compare("Untagged model", t.newHitLoad(t.openGormcache(""), 1), t.newHitLoad(plain, 1))
	compare("Read that is not cached", t.newReadLoad(t.openGormcache("on"), 1, t.table.firstFrom), t.newReadLoad(plain, 1, t.table.firstFrom))
}

func measureUniqueHit(t *trial) {
	subject := t.warmByList(t.openGormcache("on"))
	t.runInParallel(t.hotRows(), func(i int) error { return dropValue(t.table.firstBySKU(subject.db, i)) })
	r := t.compareLoads(t.newReadLoad(subject, 1, t.table.firstBySKU), t.newHitLoad(subject, 1))
	t.requireHits(r...)
	r[1].name = "a primary-key hit"
	t.report.printWorkload("Unique-key hit")
	t.report.printSlowdown(r[0], r[1], atMost(1.5))
}

func measureQueryHit(t *trial) {
	pages := func(c *candidate) load {
		n := min(repeatedQueryCount, t.table.size()/pageRows)
		return t.newRepeatingLoad(c, n, func(i int) (time.Duration, error) { return t.table.page(c.db, i*pageRows) })
	}
	r := t.compareLoads(pages(t.openGormcache("queries")), pages(t.cachesInMemory()))
	t.requireHits(r...)
	t.report.printWorkload(fmt.Sprintf("Query hit, a page of %d rows", pageRows))
	t.report.printHeadline(r[0], r[1], 2)
}
