//go:build unix

package simulation

import (
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed to simulate")
	seeds     = flag.Uint64("seeds", 2, "how many seeds to simulate")
)

// A workload keeps instances reading and writing.
type workload struct {
	*simulation
	workers sync.WaitGroup
	stopped atomic.Bool
	// transient is the last row handed to a worker that inserts and deletes it.
	transient atomic.Int32
}

func (c *workload) addInstance() {
	in := c.start()
	repeat := func(pause time.Duration, step func(*lockedRand)) {
		d := c.random.fork()
		c.workers.Go(func() {
			for !c.stopped.Load() && !in.dead.Load() {
				step(d)
				time.Sleep(d.drawDuration(pause))
			}
		})
	}
	for range 2 {
		repeat(16*time.Millisecond, func(d *lockedRand) {
			in.read(d.intn(len(readVariants)), 1+d.intn(items+int(c.transient.Load())))
		})
	}
	own, exists := items+int(c.transient.Add(1)), false
	repeat(120*time.Millisecond, func(d *lockedRand) {
		id := 1 + d.intn(items/2)
		switch n := d.intn(20); {
		case n == 0:
			in.write(updateByCondition, id)
		case n > 4:
			in.write(updates[d.intn(len(updates))], id)
		case exists:
			in.delete(own)
			exists = false
		default:
			in.write(insert, own)
			exists = true
		}
	})
}

// applyFaultsFor applies faults to every link for a duration.
func (c *workload) applyFaultsFor(w linkFaults, duration time.Duration) {
	c.setAllLinkFaults(w)
	time.Sleep(duration)
	c.setAllLinkFaults(linkFaults{})
}

func (c *workload) stall(duration time.Duration) {
	c.applyFaultsFor(linkFaults{stalledUntil: time.Now().Add(duration)}, duration)
}

var faults = []struct {
	name   string
	inject func(*workload)
}{
	{"a short stall", func(c *workload) { c.stall(c.random.drawDuration(600 * time.Millisecond)) }},
	{"a long stall", func(c *workload) { c.stall(500*time.Millisecond + c.random.drawDuration(time.Second)) }},
	{"refused connections", func(c *workload) { c.applyFaultsFor(linkFaults{refusing: true}, c.random.drawDuration(time.Second)) }},
	{"a slow network", func(c *workload) {
		c.applyFaultsFor(linkFaults{lag: c.random.drawDuration(200 * time.Millisecond)}, time.Second)
	}},
	{"dropped connections", func(c *workload) { c.applyFaultsFor(linkFaults{dropOneIn: 30}, 300*time.Millisecond) }},
	{"flushes", func(c *workload) {
		for range 3 {
			c.redis.FlushAll()
			time.Sleep(c.random.drawDuration(100 * time.Millisecond))
		}
	}},
	{"death after COMMIT", func(c *workload) {
		listLiveInstances := c.listLiveInstances()
		target, died := listLiveInstances[c.random.intn(len(listLiveInstances))], make(chan struct{})
		target.afterCommit.set(func() {
			target.kill()
			close(died)
		})
		<-died
		c.addInstance()
	}},
}

func TestSeededFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runSimulation(t, seed, runWorkload) })
	}
}

func runWorkload(w *simulation) {
	c := &workload{simulation: w}
	stop := func() {
		c.stopped.Store(true)
		c.workers.Wait()
	}
	defer stop()
	for range 3 {
		c.addInstance()
	}
	for _, i := range w.random.fork().source.Perm(len(faults)) {
		time.Sleep(200 * time.Millisecond)
		w.t.Logf("step %d: %s", w.nextSequence(), faults[i].name)
		faults[i].inject(c)
		time.Sleep(100 * time.Millisecond)
		w.waitForRecovery()
	}
	stop()

	var memory, redis, nulls uint64
	for _, in := range w.instances {
		for _, table := range in.cache.Stats().Tables {
			memory, redis, nulls = memory+table.MemoryHits, redis+table.RedisHits, nulls+table.NullHits
		}
	}
	w.t.Logf("%d calls; hits: %d in memory, %d in Redis, %d nulls", len(w.journal), memory, redis, nulls)
	assert.Greater(w.t, min(memory, redis), uint64(20), "too few hits to prove anything")
}
