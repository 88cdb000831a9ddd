package main

import (
	"fmt"
	"runtime"
	"time"
)

// window is the measurement time of a scenario without rounds.
func (t *trial) window() time.Duration { return t.duration * time.Duration(t.rounds) }

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		check(t.ctx.Err())
	}
}

func heapBytes() float64 {
	runtime.GC()
	runtime.GC() // the second empties the sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// measureBytesPerRow measures the second half of the hot rows, after connections and their buffers have
// been allocated.
func measureBytesPerRow(t *trial) {
	half := t.hotRows() / 2
	measureBytes := func(c *candidate) (memory, redis float64) {
		read := func(from int) (float64, float64) {
			t.runInParallel(half, func(i int) error { return dropValue(t.table.first(c.db, from+i)) })
			c.counter.Reset()
			return heapBytes(), t.sumRedisInfo(t.ctx, "used_memory") - t.sumRedisInfo(t.ctx, "mem_clients_normal")
		}
		memoryBefore, redisBefore := read(0)
		memory, redis = read(half)
		runtime.KeepAlive(c)
		return (memory - memoryBefore) / float64(half), (redis - redisBefore) / float64(half)
	}
	memory, redis := measureBytes(t.openGormcache("on"))
	peerMemory, _ := measureBytes(t.cachesInMemory())
	_, peerRedis := measureBytes(t.cachesOnRedis())
	t.report.printWorkload("Bytes for each cached row")
	t.report.printNote("in memory", "%.0f against %.0f for caches", memory, peerMemory)
	t.report.printNote("in Redis", "%.0f against %.0f for caches", redis, peerRedis)
}

func measureTailLatency(t *trial) {
	const writers = 8
	reader, writer, l := t.warmByList(t.openGormcache("on")), t.openGormcache("on"), t.newChecker()
	half := t.hotRows() / 2
	hits := load{candidate: reader, timed: true, rate: 20_000, call: func(w *worker) error { return l.read(reader.db, w.IntN(half)) }}
	writes := t.newWriteLoad(writer, l, half)
	writes.workers = writers

	withoutWrites := t.runLoad(hits, t.window())
	stop := t.startLoad(writes)
	withWrites := t.runLoad(hits, t.window())
	written := stop()
	t.requireFresh(l, reader)
	t.report.printWorkload(fmt.Sprintf("Hits while %s of another instance write other rows", formatGoroutines(writers)))
	t.report.printNote("no writes", "%s", formatReadStats(withoutWrites))
	t.report.printNote(fmt.Sprintf("%.0f writes a second", written.perSecond()), "%s", formatReadStats(withWrites))
}

func formatReadStats(s sample) string {
	return fmt.Sprintf("%.0f reads and %.0f queries a second; median %s, p99 %s",
		s.perSecond(), s.queries/s.elapsed.Seconds(), formatDuration(s.p50()), formatDuration(s.p99()))
}

func measureHotRow(t *trial) {
	t.report.printWorkload("One row, offered 500 writes and on another instance 8000 reads a second")
	for _, open := range []func() *candidate{func() *candidate { return t.openGormcache("on") }, t.openPlain} {
		reader, writer, l := open(), open(), t.newChecker()
		stop := t.startLoad(load{candidate: writer, workers: 8, rate: 500, timed: true, call: func(*worker) error {
			return l.write(writer.db, 0)
		}})
		read := t.runLoad(load{candidate: reader, workers: highConcurrency, rate: 8000, timed: true, call: func(*worker) error {
			return l.read(reader.db, 0)
		}}, t.window())
		written := stop()
		t.requireFresh(l, reader)
		t.report.printNote(reader.name+", reads", "%s", formatReadStats(read))
		t.report.printNote(reader.name+", writes", "%.0f a second; median %s, p99 %s",
			written.perSecond(), formatDuration(written.p50()), formatDuration(written.p99()))
	}
}

// redisUsage is a rate of work by Redis. Commands include those inside scripts.
type redisUsage struct{ trips, commands, cores float64 }

func (u redisUsage) String() string {
	return fmt.Sprintf("%.0f round trips and %.0f commands a second; %.1f%% of a core", u.trips, u.commands, 100*u.cores)
}

func (t *trial) measureRedisUsage(instances []*candidate) redisUsage {
	total := func() (u redisUsage) {
		for _, c := range instances {
			u.trips += float64(c.roundTrips.Load())
		}
		u.commands = t.sumRedisInfo(t.ctx, "total_commands_processed")
		u.cores = t.sumRedisInfo(t.ctx, "used_cpu_sys", "used_cpu_user")
		return u
	}
	const ownCommands = 2
	before, start := total(), time.Now()
	t.sleep(t.window())
	after, seconds := total(), time.Since(start).Seconds()
	return redisUsage{
		(after.trips - before.trips) / seconds,
		(after.commands - before.commands - ownCommands) / seconds,
		(after.cores - before.cores) / seconds,
	}
}

func measureRedisLoad(t *trial) {
	const projected = 200
	t.report.printWorkload(fmt.Sprintf("Load on Redis; a busy instance has %d memory hits a second", busyRate))
	var instances []*candidate
	var busy, idle redisUsage
	unused := t.measureRedisUsage(nil)
	t.report.printNote("no instances", "%v", unused)
	for _, n := range []int{1, 4, 16} {
		for len(instances) < n {
			instances = append(instances, t.openGormcache("on"))
		}
		var stops []func() sample
		for _, c := range instances {
			stops = append(stops, t.startBackgroundReads(c, t.newChecker()))
		}
		busy = t.measureRedisUsage(instances)
		for _, stop := range stops {
			stop()
		}
		t.sleep(t.window()) // to let them notice that they are idle
		idle = t.measureRedisUsage(instances)
		t.report.printNote(fmt.Sprintf("%d busy", n), "%v", busy)
		t.report.printNote(fmt.Sprintf("%d idle", n), "%v", idle)
	}
	project := func(state string, u redisUsage) {
		k := projected / float64(len(instances))
		u = redisUsage{k * u.trips, k * u.commands, unused.cores + k*max(u.cores-unused.cores, 0)}
		t.report.printNote(fmt.Sprintf("%d %s, projected from %d", projected, state, len(instances)), "%v", u)
	}
	project("busy", busy)
	project("idle", idle)
}
