package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const workerCount = 4

// request is one read or purchase.
type request struct {
	id         int64
	isPurchase bool
	latency    time.Duration
}

// generateRequests is deterministic: a few products get most of the reads, 2% of reads are of missing
// products, and one request in 500 is a purchase.
func generateRequests(n int) []request {
	random := rand.New(rand.NewPCG(1, 2))
	rank := rand.NewZipf(random, 1.4, 2, productCount-1)
	requests := make([]request, n)
	for i := range requests {
		requests[i].id = 1 + int64(rank.Uint64())
		switch sample := random.IntN(500); {
		case sample == 0:
			requests[i].isPurchase = true
		case sample <= 10:
			requests[i].id += productCount
		}
	}
	return requests
}

// replayResult is one instance's query count and latencies. The latencies are sorted.
type replayResult struct {
	queries       int
	reads, writes []time.Duration
	elapsed       time.Duration
}

func replay(ctx context.Context, inst *instance, requests []request) (replayResult, error) {
	inst.queryCounter.reset(0)
	if err := inst.warm(ctx, &Product{}, productCount); err != nil {
		return replayResult{}, err
	}
	start := time.Now()
	callers, ctx := errgroup.WithContext(ctx)
	for chunk := range slices.Chunk(requests, (len(requests)+workerCount-1)/workerCount) {
		callers.Go(func() error {
			for i := 0; i < len(chunk) && ctx.Err() == nil; i++ {
				call, startedAt := inst.viewProduct, time.Now()
				if chunk[i].isPurchase {
					call = inst.buy
				}
				if err := call(chunk[i].id); err != nil {
					return err
				}
				chunk[i].latency = time.Since(startedAt)
			}
			return ctx.Err()
		})
	}
	err := callers.Wait()
	o := replayResult{elapsed: time.Since(start)}
	o.queries, _ = inst.queryCounter.getCounts()
	for _, v := range requests {
		if v.isPurchase {
			o.writes = append(o.writes, v.latency)
		} else {
			o.reads = append(o.reads, v.latency)
		}
	}
	slices.Sort(o.reads)
	slices.Sort(o.writes)
	return o, err
}

// compare runs the same visits without the plugin and then with it.
func compare(ctx context.Context, out printer, s *shop, requestCount int) error {
	return s.withInstancePair(ctx, func(plain, cached *instance) error {
		without, err := replay(ctx, plain, generateRequests(requestCount))
		if err != nil {
			return err
		}
		with, err := replay(ctx, cached, generateRequests(requestCount))
		if err != nil {
			return err
		}
		out.printf("\nThe same %d reads and %d purchases by %d shoppers. The cache is warmed first, and its queries count.\n\n", len(with.reads), len(with.writes), workerCount)
		row := func(name string, without, with any) { out.printf("  %-24s %12v %12v\n", name, without, with) }
		row("", "plain GORM", "gormcache")
		row("database queries", without.queries, with.queries)
		row("read, median", formatPercentile(without.reads, 50), formatPercentile(with.reads, 50))
		row("read, 90th percentile", formatPercentile(without.reads, 90), formatPercentile(with.reads, 90))
		row("read, 99th percentile", formatPercentile(without.reads, 99), formatPercentile(with.reads, 99))
		row("purchase, median", formatPercentile(without.writes, 50), formatPercentile(with.writes, 50))
		row("all the visits", without.elapsed.Round(time.Millisecond), with.elapsed.Round(time.Millisecond))
		if s.database.dir != "" {
			out.printf("\n  Embedded SQLite has no network to cross, so plain GORM is faster here than on a server (-postgres, -mysql).")
		}
		if s.redis.stop != nil {
			out.printf("\n  The embedded Redis runs scripts far more slowly than a real one (-redis), which misses and purchases pay for.")
		}
		out.printf("\n")
		return nil
	})
}

func formatPercentile(sorted []time.Duration, p int) string {
	if len(sorted) == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f µs", float64(sorted[len(sorted)*p/100])/float64(time.Microsecond))
}
