package store

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxWorkers bounds the goroutines that call the client, stuck ones included.
const maxWorkers = 64

// maxBatchKeys is the weight, in keys, at which a batch takes no more.
const maxBatchKeys = 512

// yieldThreshold is the number of callers in one batch after which the worker yields, so that the next batch can fill.
const yieldThreshold = 3

// A timer that gets to run over starvationLag late shows a starved process, which
// may then wait up to maxExtension longer before a batch times out.
const starvationLag, maxExtension = 30 * time.Millisecond, 2500 * time.Millisecond

var errTimeout = errors.New("redis call timed out")

type workers struct{ running atomic.Int32 }

func (w *workers) start(work func()) bool {
	if w.running.Add(1) > maxWorkers {
		w.running.Add(-1)
		return false
	}
	go func() {
		defer w.running.Add(-1)
		work()
	}()
	return true
}

// A batcher lets concurrent callers share round trips, and bounds their wait:
// the client ignores deadlines during a stall, so it is called from workers
// that can be abandoned.
type batcher[T any] struct {
	workers        *workers
	maxConcurrency int // round trips at once
	run            func(context.Context, *T) error

	mu          sync.Mutex
	queue       []*batch[T]
	sent        []*batch[T]
	idle        []chan struct{} // of sleeping workers
	workerCount int             // workers not abandoned, idle ones included
	isStopping  bool
	shouldYield bool // the last batch reached yieldThreshold
}

type batch[T any] struct {
	work T // belongs to the worker until done, and permanently if err is set
	err  error
	done chan struct{}

	weight      int
	callerCount int
	deadline    time.Time
	extension   time.Duration
	timer       *time.Timer
	cancel      context.CancelFunc
	finished    bool
}

// join has add put a request in a batch that is yet to be sent.
func (b *batcher[T]) join(timeout time.Duration, weight int, add func(*T)) *batch[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isStopping = false
	if n := len(b.queue); n > 0 && b.queue[n-1].weight+weight <= maxBatchKeys {
		current := b.queue[n-1]
		current.weight += weight
		current.callerCount++
		add(&current.work)
		return current
	}
	current := &batch[T]{done: make(chan struct{}), weight: weight, callerCount: 1}
	add(&current.work)
	current.deadline = time.Now().Add(timeout)
	current.timer = time.AfterFunc(timeout, func() { b.handleTimeout(current) })
	b.queue = append(b.queue, current)
	switch n := len(b.idle); {
	case n > 0:
		b.idle[n-1] <- struct{}{}
		b.idle = b.idle[:n-1]
	case b.workerCount < b.maxConcurrency && b.workers.start(b.runWorker):
		b.workerCount++
	}
	return current
}

func (b *batcher[T]) runWorker() {
	wake := make(chan struct{}, 1)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	b.mu.Lock()
	defer b.mu.Unlock()
	for yielded := false; ; {
		for len(b.queue) == 0 {
			if b.isStopping {
				b.workerCount--
				return
			}
			b.idle = append(b.idle, wake)
			b.mu.Unlock()
			<-wake
			b.mu.Lock()
		}
		if b.shouldYield && !yielded {
			// The last batch's callers have just been woken, and many will join this one.
			yielded = true
			b.mu.Unlock()
			runtime.Gosched()
			b.mu.Lock()
			continue
		}
		next := b.queue[0]
		b.shouldYield, yielded = next.callerCount >= yieldThreshold, false
		b.queue = removeBatch(b.queue, next)
		next.cancel = cancel
		b.sent = append(b.sent, next)
		b.mu.Unlock()
		err := b.run(ctx, &next.work)
		b.mu.Lock()
		if next.finished {
			return // abandoned by abort
		}
		b.sent = removeBatch(b.sent, next)
		next.finish(err)
	}
}

// handleTimeout aborts the batches, unless it is this process that is running late:
// with every core busy or after a pause, the answer may be waiting to be read.
func (b *batcher[T]) handleTimeout(timedOut *batch[T]) {
	runtime.Gosched()
	b.mu.Lock()
	lag := time.Since(timedOut.deadline)
	shouldExtend := !timedOut.finished && lag > starvationLag && timedOut.extension < maxExtension
	if shouldExtend {
		extension := min(2*lag, maxExtension/10)
		timedOut.extension, timedOut.deadline = timedOut.extension+extension, time.Now().Add(extension)
		timedOut.timer.Reset(extension)
	}
	shouldAbort := !timedOut.finished && !shouldExtend
	b.mu.Unlock()
	if shouldAbort {
		b.abort()
	}
}

// abort fails every batch and abandons the busy workers.
func (b *batcher[T]) abort() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, inFlight := range b.sent {
		inFlight.cancel()
		inFlight.finish(errTimeout)
		b.workerCount--
	}
	for _, waiting := range b.queue {
		waiting.finish(errTimeout)
	}
	b.sent, b.queue = nil, nil
}

func (b *batcher[T]) stopWorkers() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isStopping = true
	for _, wake := range b.idle {
		wake <- struct{}{}
	}
	b.idle = nil
}

func (b *batch[T]) finish(err error) {
	b.timer.Stop()
	b.finished, b.err = true, err
	close(b.done)
}

func removeBatch[T any](batches []*batch[T], target *batch[T]) []*batch[T] {
	i := slices.Index(batches, target)
	return slices.Delete(batches, i, i+1)
}
