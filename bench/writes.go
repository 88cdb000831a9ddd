package main

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"gorm.io/gorm"
)

const (
	zipfExponent = 1.1
	// busyRate is the reads a second of a busy instance: often enough that it
	// never stops polling, and few enough to leave the cores to what is measured.
	busyRate = 2000
)

// staleReadChecker records the stock that completed writes have left in each row, and counts reads of an
// older value.
type staleReadChecker struct {
	table table
	stock []atomic.Int64
	stale atomic.Int64
}

func (t *trial) newChecker() *staleReadChecker {
	return &staleReadChecker{table: t.table, stock: make([]atomic.Int64, t.table.size())}
}

func (l *staleReadChecker) write(db *gorm.DB, i int) error {
	stock, err := l.table.updateStock(db, i)
	if err == nil {
		l.recordWrite(i, stock)
	}
	return err
}

func (l *staleReadChecker) recordWrite(i int, stock int64) {
	for old := l.stock[i].Load(); old < stock && !l.stock[i].CompareAndSwap(old, stock); {
		old = l.stock[i].Load()
	}
}

func (l *staleReadChecker) read(db *gorm.DB, i int) error {
	minimum := l.stock[i].Load()
	stock, err := l.table.first(db, i)
	if err == nil && stock < minimum {
		l.stale.Add(1)
	}
	return err
}

// requireFresh reads the written hot rows once more, and fails if c has ever
// been stale. Only gormcache promises that it has not.
func (t *trial) requireFresh(l *staleReadChecker, c *candidate) {
	written := slices.DeleteFunc(makeRange(0, t.hotRows()), func(i int) bool { return l.stock[i].Load() == 0 })
	t.runInParallel(len(written), func(j int) error { return l.read(c.db, written[j]) })
	if n := l.stale.Load(); n > 0 {
		t.checkError(c.name, fmt.Errorf("%w: %d stale reads", errWrongAnswer, n))
	}
}

func measureMixedLoad(t *trial) {
	candidates := []*candidate{t.warmByList(t.openGormcache("on")), t.cachesOnRedis(), t.cachesInMemory(), t.openPlain()}
	var loads []load
	var checkers []*staleReadChecker
	for _, c := range candidates {
		l := t.newChecker()
		checkers = append(checkers, l)
		loads = append(loads, load{candidate: c, workers: highConcurrency, call: func(w *worker) error {
			i := int(w.zipf.Uint64())
			if w.IntN(100) < 5 {
				return l.write(c.db, i)
			}
			return l.read(c.db, i)
		}})
	}
	r := t.compareLoads(loads...)
	t.requireFresh(checkers[0], candidates[0])
	t.report.printWorkload("95% reads, 5% writes, " + formatGoroutines(highConcurrency))
	t.report.printHeadline(r[0], r[1], 4)
	t.report.printSpeedup(r[0], r[2], atLeast(2))
	t.report.printSpeedup(r[0], r[3], noTarget)
	// One query is added, so that a short round without any has a ratio.
	queries := func(s sample) float64 { return (s.queries + 1) / s.calls }
	for _, peer := range r[1:3] {
		t.report.printResult("fewer queries than "+peer.name, ratios(peer, r[0], queries), times, atLeast(20),
			fmt.Sprintf("%.3f against %.3f a call", r[0].total().queriesPerCall(), peer.total().queriesPerCall()))
	}
	t.report.printNote("stale reads", "0 against %d by %s and %d by %s", checkers[1].stale.Load(), r[1].name, checkers[2].stale.Load(), r[2].name)
}

// newWriteLoad changes random hot rows, from row number from on.
func (t *trial) newWriteLoad(c *candidate, l *staleReadChecker, from int) load {
	n := t.hotRows() - from
	return load{candidate: c, timed: true, call: func(w *worker) error { return l.write(c.db, from+w.IntN(n)) }}
}

func measureSingleInstanceWrite(t *trial) {
	subject, plain := t.openGormcache("on"), t.openPlain()
	for _, state := range []string{"an empty cache", fmt.Sprintf("%d rows cached", t.hotRows())} {
		l := t.newChecker()
		r := t.compareLoads(t.newWriteLoad(subject, l, 0), t.newWriteLoad(plain, t.newChecker(), 0))
		t.requireFresh(l, subject)
		t.report.printWorkload("One-row write, one instance, " + state)
		t.report.printSlowdown(r[0], r[1], atMost(1.5))
		t.warmByList(subject)
	}
}

// startBackgroundReads starts c reading a few hot rows, and returns how to stop it.
func (t *trial) startBackgroundReads(c *candidate, l *staleReadChecker) (stop func() sample) {
	must(t.table.list(c.db, makeRange(0, listKeys)))
	return t.startLoad(load{candidate: c, rate: busyRate, call: func(w *worker) error { return l.read(c.db, w.IntN(listKeys)) }})
}

func measureMultiInstanceWrite(t *trial) {
	subject, l := t.openGormcache("on"), t.newChecker()
	var stops []func() sample
	var other *candidate
	for range 3 {
		other = t.openGormcache("on")
		stops = append(stops, t.startBackgroundReads(other, l))
	}
	r := t.compareLoads(t.newWriteLoad(subject, l, 0), t.newWriteLoad(t.openPlain(), t.newChecker(), 0))
	for _, stop := range stops {
		stop()
	}
	t.requireFresh(l, other)
	t.report.printWorkload("One-row write, 3 other busy instances")
	t.report.printResult("median over bare GORM", differences(r[0], r[1], sample.p50), durations,
		atMost(float64(time.Millisecond)), formatComparison(r[0], r[1], sample.p50))
	t.report.printResult("p99 over bare GORM", differences(r[0], r[1], sample.p99), durations,
		atMost(float64(delta+time.Millisecond)), formatComparison(r[0], r[1], sample.p99))
}

func measureLargeTransaction(t *trial) {
	rows := makeRange(0, min(10_000, t.hotRows()))
	batches := slices.Collect(slices.Chunk(rows, listKeys))
	transaction := func(c *candidate, l *staleReadChecker) load {
		return load{candidate: c, limit: 1, call: func(*worker) error {
			stocks := make([]int64, len(batches))
			err := c.db.Transaction(func(tx *gorm.DB) (err error) {
				for j := 0; j < len(batches) && err == nil; j++ {
					stocks[j], err = t.table.updateStock(tx, batches[j]...)
				}
				return err
			})
			for _, i := range rows {
				l.recordWrite(i, stocks[i/listKeys])
			}
			return err
		}}
	}
	subject, l := t.warmByList(t.openGormcache("on")), t.newChecker()
	r := t.compareLoads(transaction(subject, l), transaction(t.openPlain(), t.newChecker()))
	t.requireFresh(l, subject)
	t.report.printWorkload(fmt.Sprintf("A transaction that updates %d rows, %d keys a statement", len(rows), listKeys))
	t.report.printSlowdown(r[0], r[1], noTarget)
}
