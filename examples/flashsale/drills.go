package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// drill is a fault injected during normal traffic.
type drill struct {
	name, description string
	// queryTime is added to each query, as a busy server would add it.
	queryTime time.Duration
	// read is the nth read while the fault is active.
	read func(inst *instance, p loadProfile, n int64) error
	// injectFault causes the fault until ctx ends, and returns how many times it did.
	injectFault func(ctx context.Context, inst *instance, p loadProfile) (faultCount int, err error)
	// check summarizes the result, and reports whether it passes.
	check func(r *result) (summary string, ok bool)
}

const hotProduct = 1

var drills = []drill{
	{
		name:        "Delete a hot key under load",
		description: "Everyone reads one product, whose entry is deleted twice a second.",
		queryTime:   80 * time.Millisecond,
		read:        func(inst *instance, _ loadProfile, _ int64) error { return inst.viewProduct(hotProduct) },
		injectFault: func(ctx context.Context, inst *instance, _ loadProfile) (int, error) {
			if inst.cache == nil {
				return 0, nil
			}
			return repeat(ctx, 500*time.Millisecond, func() error {
				return inst.cache.Invalidate(context.WithoutCancel(ctx), &Product{}, hotProduct)
			})
		},
		check: func(r *result) (string, bool) {
			// A load that overlaps the deletion cannot be stored, so another follows it.
			return fmt.Sprintf("%d deletions cost %d queries", r.cached.faultCount, r.cached.queries),
				r.cached.queries <= 3*r.cached.faultCount
		},
	},
	{
		name:        "Flood with missing ids",
		description: "Three reads in four ask for a random product that does not exist.",
		queryTime:   10 * time.Millisecond,
		read: func(inst *instance, _ loadProfile, n int64) error {
			if n%4 == 0 {
				return viewPopularProduct(inst)
			}
			return inst.viewProduct(productCount + 1 + rand.Int64N(1<<30))
		},
		check: func(r *result) (string, bool) {
			return fmt.Sprintf("%d reads cost %d queries", r.cached.reads, r.cached.queries),
				r.cached.queries <= 5+r.cached.reads/100
		},
	},
	{
		name:        "Let a batch of warmed keys expire",
		description: "A batch of offers is warmed at once with ttl:1s;jitter:100%, and read steadily.",
		queryTime:   2 * time.Millisecond,
		read: func(inst *instance, p loadProfile, n int64) error {
			return inst.viewOffer(1 + n%int64(getBatchSize(p)))
		},
		injectFault: func(ctx context.Context, inst *instance, p loadProfile) (int, error) {
			return getBatchSize(p), inst.warm(context.WithoutCancel(ctx), &Offer{}, getBatchSize(p))
		},
		check: func(r *result) (string, bool) {
			// Without jitter, every read would miss for a third of a second.
			return fmt.Sprintf("%d entries expired spread out, at a peak of %.0f queries a second", r.cached.faultCount, r.cached.peakRate()),
				r.cached.peakRate() <= 0.65*float64(r.load.perSecond())
		},
	},
	{
		name:        "Kill Redis",
		description: "Redis is cut off while shoppers browse and buy; each purchase is read back.",
		queryTime:   20 * time.Millisecond,
		read:        func(inst *instance, _ loadProfile, _ int64) error { return viewPopularProduct(inst) },
		injectFault: func(ctx context.Context, inst *instance, _ loadProfile) (int, error) {
			if inst.cache == nil {
				return 0, nil // its purchases would go around the other instance's cache
			}
			inst.dialer.disconnect()
			return repeat(ctx, 250*time.Millisecond, func() error { return inst.buyAndCheck(hotProduct) })
		},
		check: func(r *result) (string, bool) {
			return fmt.Sprintf("%d reads cost %d queries, %d purchases were read back fresh", r.cached.reads, r.cached.queries, r.cached.faultCount),
				r.cached.faultCount > 0
		},
	},
}

// getBatchSize returns the number of offers that p reads in a third of a second.
func getBatchSize(p loadProfile) int { return min(p.perSecond()/3, offerCount) }

// repeat calls f, with interval between calls, until ctx ends or f fails.
func repeat(ctx context.Context, interval time.Duration, f func() error) (calls int, err error) {
	for {
		if err := f(); err != nil {
			return calls, err
		}
		if calls++; !sleepContext(ctx, interval) {
			return calls, nil
		}
	}
}
