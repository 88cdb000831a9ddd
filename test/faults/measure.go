//go:build unix

package faults

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormcache/gormcache/test/faults/history"
	"github.com/gormcache/gormcache/test/testenv"
)

// FrozenWrites compares the write latency of three instances while a fourth is running and while it is
// suspended. The two states alternate each second for options.Duration, so that other load on the machine
// affects both. No two instances write the same row, which excludes waits for row locks.
func FrozenWrites(owner testenv.Owner, options Options) (string, *Report) {
	options.Instances = 4
	h := startHarness(owner, options, true)
	var healthy, frozen []interval
	recordOneSecond := func(spans *[]interval) {
		from := history.Now()
		time.Sleep(time.Second)
		*spans = append(*spans, interval{from, history.Now()})
	}
	for end := time.Now().Add(h.Duration); len(frozen) == 0 || time.Now().Before(end); {
		recordOneSecond(&healthy)
		h.injectFault(fault{name: "freeze-instance", run: func(h *harness) { h.suspendInstance(0, false, func() { recordOneSecond(&frozen) }) }})
	}
	report := h.finish()
	return "writes with all healthy: " + formatWriteLatency(h.running[1:], healthy) +
		"\nwrites with one frozen:  " + formatWriteLatency(h.running[1:], frozen) + fmt.Sprintf("\nΔ is %v\n", delta), report
}

func formatWriteLatency(processes []*process, spans []interval) string {
	var elapsed []time.Duration
	for _, p := range processes {
		for _, r := range p.journal.Records() {
			if r.Outcome == history.Committed && slices.ContainsFunc(spans, func(s interval) bool { return s.from <= r.Call && r.Call < s.to }) {
				elapsed = append(elapsed, r.Return-r.Call)
			}
		}
	}
	if len(elapsed) == 0 {
		return "none"
	}
	slices.Sort(elapsed)
	return fmt.Sprintf("p50 %v, p99 %v of %d", roundDuration(elapsed[len(elapsed)/2]), roundDuration(elapsed[len(elapsed)*99/100]), len(elapsed))
}

// Outage keeps every Redis master killed, or frozen, for options.Duration under
// load. It tabulates the largest live heap and number of goroutines of any
// instance; the report has the slowest call and the time until hits resumed.
func Outage(owner testenv.Owner, options Options, freeze bool) (string, *Report) {
	h := startHarness(owner, options, false)
	var text strings.Builder
	sample := func(when string, length time.Duration) {
		var heap, goroutines uint64
		for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(25 * time.Millisecond) {
			for _, p := range h.running {
				h.requireAlive(p)
				heap, goroutines = max(heap, p.heap.Load()), max(goroutines, p.goroutines.Load())
			}
		}
		fmt.Fprintf(&text, "%-16s heap %5.1f MiB, %4d goroutines\n", when, float64(heap)/(1<<20), goroutines)
	}
	name, stop, resume := "redis-killed", (*testenv.RedisNode).Kill, func(n *testenv.RedisNode) { n.StartFromSnapshot() }
	if freeze {
		name = "redis-frozen"
		stop, resume = func(n *testenv.RedisNode) { h.must(n.Suspend()) }, func(n *testenv.RedisNode) { h.must(n.Resume()) }
	}
	sample("before", 3*time.Second)
	h.injectFault(fault{name: name, run: func(h *harness) {
		for _, shard := range h.redis.Shards {
			stop(shard.Master)
		}
		step := max(h.Duration/10, 100*time.Millisecond)
		for until := step; until <= max(h.Duration, step); until += step {
			sample(fmt.Sprintf("until %v", until), step)
		}
		for _, shard := range h.redis.Shards {
			resume(shard.Master)
		}
	}})
	sample("after", 3*time.Second)
	return text.String(), h.finish()
}
