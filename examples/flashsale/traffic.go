package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// loadProfile is a number of callers, each of which reads once per period, or as soon as its previous read
// returns.
type loadProfile struct {
	callers int
	period  time.Duration
}

func (p loadProfile) perSecond() int { return int(time.Duration(p.callers) * time.Second / p.period) }

// callCounter counts calls and failures, and keeps the first error.
type callCounter struct {
	calls, failures atomic.Int64
	firstError      atomic.Pointer[error]
}

func (t *callCounter) record(err error) {
	if err != nil {
		t.failures.Add(1)
		t.firstError.CompareAndSwap(nil, &err)
	}
}

// run makes every caller call read, with the call's sequence number, until ctx ends. It waits for
// in-flight calls.
func (p loadProfile) run(ctx context.Context, t *callCounter, read func(n int64) error) {
	var callers sync.WaitGroup
	for i := range p.callers {
		callers.Go(func() {
			wait := p.period * time.Duration(i) / time.Duration(p.callers)
			for sleepContext(ctx, wait) {
				start := time.Now()
				t.record(read(t.calls.Add(1)))
				wait = p.period - time.Since(start)
			}
		})
	}
	callers.Wait()
}

// sleepContext waits for d and reports whether ctx is still live.
func sleepContext(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// viewPopularProduct is ordinary traffic: a popular product, the first ones most often.
func viewPopularProduct(inst *instance) error {
	return inst.viewProduct(1 + rand.Int64N(1+rand.Int64N(1+rand.Int64N(popularCount))))
}
