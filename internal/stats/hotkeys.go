package stats

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	// sampleInterval is how many reads each sample represents.
	sampleInterval = 64
	// maxTrackedKeys is how many keys are tracked. Any key with more than this
	// share of the samples is among them.
	maxTrackedKeys = 64
	halfLife       = 30 * time.Second
)

// ShouldSample reports whether this read should be given to HotKeys.Add.
func ShouldSample() bool { return rand.Uint32()%sampleInterval == 0 }

// HotKey is a key and an estimate of its recent reads.
type HotKey struct {
	Key     string
	Integer bool
	Reads   uint64
}

// HotKeys finds the most read keys in a sample, by the Misra-Gries algorithm.
type HotKeys struct {
	mu        sync.Mutex
	keys      []HotKey
	lastDecay time.Time
}

// Add counts a sampled read.
func (h *HotKeys) Add(key string, integer bool) {
	if !h.mu.TryLock() {
		return // a read never waits to be sampled
	}
	defer h.mu.Unlock()
	h.decay()
	for i := range h.keys {
		if h.keys[i].Key == key {
			h.keys[i].Reads += sampleInterval
			return
		}
	}
	if len(h.keys) < maxTrackedKeys {
		h.keys = append(h.keys, HotKey{key, integer, sampleInterval})
		return
	}
	h.reduceCounts(func(reads uint64) uint64 { return reads - sampleInterval })
}

func (h *HotKeys) decay() {
	if halvings := time.Since(h.lastDecay) / halfLife; halvings > 0 {
		h.lastDecay = time.Now()
		h.reduceCounts(func(reads uint64) uint64 { return reads >> halvings })
	}
}

func (h *HotKeys) reduceCounts(reduce func(uint64) uint64) {
	for i := range h.keys {
		h.keys[i].Reads = reduce(h.keys[i].Reads)
	}
	h.keys = slices.DeleteFunc(h.keys, func(k HotKey) bool { return k.Reads < sampleInterval })
}

// Top returns the n hottest keys, hottest first.
func (h *HotKeys) Top(n int) []HotKey {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.decay()
	top := slices.SortedFunc(slices.Values(h.keys), func(a, b HotKey) int { return cmp.Compare(b.Reads, a.Reads) })
	return top[:min(n, len(top))]
}
