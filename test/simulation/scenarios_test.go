//go:build unix

package simulation

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/internal/stats"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// runWithPair runs a scenario on two instances that have every row in memory.
func runWithPair(t *testing.T, scenario func(t *testing.T, w *simulation, reader, writer *instance)) {
	runSimulation(t, *firstSeed, func(w *simulation) {
		reader, writer := w.start(), w.start()
		for _, in := range w.instances {
			in.read(fromRedis, items) // registering a model invalidates the table's entries
			in.read(byKey, items)
		}
		for id := 1; id <= items; id++ {
			require.True(w.t, reader.isCached(id) && writer.isCached(id))
		}
		scenario(w.t, w, reader, writer)
	})
}

func TestWriteWaitsForAPollThatMissedIt(t *testing.T) {
	runWithPair(t, func(t *testing.T, _ *simulation, reader, writer *instance) {
		for range 10 {
			time.Sleep(2 * delta)
			reader.read(byKey, 1)
			require.True(t, reader.isHit(byKey, 1))
			reader.link.set(linkFaults{stalledUntil: time.Now().Add(2 * delta)})
			writer.write(update, 1)
			assert.False(t, reader.isHit(byKey, 1))
		}
	})
}

func TestLoadThatOverlapsAWriteStoresNothing(t *testing.T) {
	runWithPair(t, func(t *testing.T, _ *simulation, reader, writer *instance) {
		writer.write(update, 1)
		reader.afterQuery.set(func() { writer.write(update, 1) })
		require.False(t, reader.isHit(byKey, 1))
		assert.False(t, writer.isHit(fromRedis, 1))
		reader.read(byKey, 1)
	})
}

func TestOthersReleaseTheFenceOfADeadInstance(t *testing.T) {
	runWithPair(t, func(t *testing.T, _ *simulation, reader, writer *instance) {
		epoch := reader.getRedisStats().Epoch
		writer.afterCommit.set(writer.kill)
		writer.write(update, 1)
		for range 5 {
			assert.False(t, reader.isCached(1), "the commit of a dead instance may take long")
			assert.True(t, reader.isHit(byKey, 2))
			time.Sleep(5 * time.Second)
		}
		time.Sleep(invalidation.MaxInDoubtTime - 15*time.Second)
		assert.True(t, reader.isCached(1))
		assert.Equal(t, 1, reader.getRedisStats().Instances)
		assert.Equal(t, epoch, reader.getRedisStats().Epoch)
	})
}

func TestWriterDiesAsItsTableIsFirstCached(t *testing.T) {
	runSimulation(t, *firstSeed, func(w *simulation) {
		reader, writer := w.start(), w.start()
		writer.beforeCommit.set(func() {
			require.True(w.t, reader.isCached(1))
			time.Sleep(time.Second) // the writer's heartbeats pass the registration
			writer.link.set(linkFaults{refusing: true})
		})
		writer.afterCommit.set(writer.kill)
		record := w.beginWrite(1)
		require.NoError(w.t, update(writer.db, 1, record.Version))
		time.Sleep(7 * time.Second)
		w.record(record)
		assert.Equal(w.t, 1, reader.getRedisStats().Instances)
		assert.True(w.t, reader.isCached(1))
	})
}

func TestBarrierTimeoutStartsANewEpoch(t *testing.T) {
	runWithPair(t, func(t *testing.T, w *simulation, reader, writer *instance) {
		epoch := reader.getRedisStats().Epoch
		w.setAllLinkFaults(linkFaults{refusing: true})
		writer.write(update, 1)
		writer.kill()
		w.setAllLinkFaults(linkFaults{})
		for range 20 {
			reader.read(byKey, 1)
			time.Sleep(100 * time.Millisecond)
		}
		assert.Equal(t, "recovering", reader.getRedisStats().State)
		w.waitForRecovery()
		assert.NotEqual(t, epoch, reader.getRedisStats().Epoch)
		assert.False(t, reader.isHit(byKey, 2))
		assert.True(t, reader.isCached(1))
	})
}

func TestTenMinuteOutage(t *testing.T) {
	for name, outage := range map[string]func() linkFaults{
		"refused": func() linkFaults { return linkFaults{refusing: true} },
		"stalled": func() linkFaults { return linkFaults{stalledUntil: time.Now().Add(10 * time.Minute)} },
	} {
		t.Run(name, func(t *testing.T) {
			runWithPair(t, func(t *testing.T, w *simulation, reader, writer *instance) {
				epoch, end := reader.getRedisStats().Epoch, time.Now().Add(10*time.Minute)
				w.setAllLinkFaults(outage())
				writer.write(update, 1)
				reader.read(byKey, 1)
				var early int
				for time.Until(end) > 2*time.Second {
					began := time.Now()
					writer.write(update, 1)
					reader.read(byKey, 1)
					require.Less(t, time.Since(began), 200*time.Millisecond, "only the first calls wait for Redis")
					if early == 0 && time.Until(end) < 9*time.Minute {
						early = countCacheGoroutines()
					}
					time.Sleep(min(5*time.Second, time.Until(end)-time.Second))
				}
				assert.Less(t, countCacheGoroutines(), early+20)

				time.Sleep(time.Until(end))
				w.setAllLinkFaults(linkFaults{})
				w.waitForRecovery()
				assert.Equal(t, epoch, reader.getRedisStats().Epoch)
				assert.True(t, reader.isCached(1))
				assert.True(t, reader.isHit(byKey, 2), "an outage that everyone survives keeps the cache warm")
			})
		})
	}
}

// countCacheGoroutines leaves out those of the simulated network and of miniredis.
func countCacheGoroutines() (n int) {
	stacks := make([]byte, 32<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if !strings.Contains(stack, "(*link).forward") && !strings.Contains(stack, "miniredis") {
			n++
		}
	}
	return n
}

// A bareWriter fences as the callbacks do. SQLite cannot lose a commit, so they
// never mark a write as in doubt.
type bareWriter struct {
	*invalidation.Client
	t *testing.T
}

func (w *simulation) startBareWriter() bareWriter {
	client, memory := w.newLink().client(), store.NewMemory(0)
	invalidationClient, err := invalidation.Open(invalidation.Options{
		Redis: store.NewRedis(client, namespace), Memory: memory, Delta: delta,
		Logger: slog.New(slog.DiscardHandler), Stats: new(stats.Set),
	})
	require.NoError(w.t, err)
	w.t.Cleanup(func() {
		invalidationClient.Close()
		memory.Close()
		_ = client.Close()
	})
	return bareWriter{invalidationClient, w.t}
}

func (b bareWriter) fence(id int) *invalidation.Write {
	change := new(keying.Change)
	assert.NoError(b.t, change.AddKeys(b.GetRegistry(), sqltext.Name{Table: "items"}, [][]any{{id}}))
	return b.Prepare(change)
}

func (b bareWriter) leaveInDoubt(id int) {
	write := b.fence(id)
	write.MarkInDoubt()
	write.ScheduleRelease(invalidation.MaxInDoubtTime)
}

// commitLate is the database finishing a commit that its client gave up on.
func (w *simulation) commitLate(id int) {
	r := w.beginWrite(id)
	w.exec(fmt.Sprintf("UPDATE items SET version = %d WHERE id = %d", r.Version, id))
	w.record(r)
}

// runConcurrently calls do with n ids that no row has.
func runConcurrently(n int, do func(id int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(1000 + i) })
	}
	all.Wait()
}

func TestInDoubtWriteKeepsItsFence(t *testing.T) {
	runWithPair(t, func(t *testing.T, w *simulation, reader, other *instance) {
		require.NoError(t, other.cache.Close())
		w.startBareWriter().leaveInDoubt(1)
		assert.False(t, reader.isCached(1))
		assert.True(t, reader.isHit(byKey, 2))
		w.redis.FlushAll()
		time.Sleep(invalidation.MaxInDoubtTime - 5*time.Second)
		assert.False(t, reader.isCached(1), "the fence is restored after a flush")
		w.commitLate(1)
		reader.read(byKey, 1)
		time.Sleep(6 * time.Second)
		assert.True(t, reader.isCached(1))
	})
}

func TestTooManyInDoubtWritesShareOneFence(t *testing.T) {
	runWithPair(t, func(t *testing.T, w *simulation, reader, other *instance) {
		require.NoError(t, other.cache.Close())
		writer := w.startBareWriter()
		runConcurrently(1024, writer.leaveInDoubt)
		assert.True(t, reader.isHit(byKey, 2))
		time.Sleep(5 * time.Second)
		for id := 5; id > 0; id -= 2 {
			writer.leaveInDoubt(id)
		}
		time.Sleep(time.Second)
		assert.Equal(t, 1024+1, w.countFences())
		assert.False(t, reader.isCached(2), "the shared fence is on the whole table")

		time.Sleep(invalidation.MaxInDoubtTime - 3*time.Second)
		assert.Equal(t, 1, w.countFences())
		reader.read(byKey, 1)
		w.commitLate(1)
		reader.read(byKey, 1)
		time.Sleep(3 * time.Second)
		assert.Zero(t, w.countFences())
		assert.True(t, reader.isCached(1))
	})
}

func TestGapInTheLogClearsMemory(t *testing.T) {
	runWithPair(t, func(t *testing.T, w *simulation, reader, writer *instance) {
		epoch, busy := reader.getRedisStats().Epoch, w.startBareWriter()
		reader.link.set(linkFaults{stalledUntil: time.Now().Add(400 * time.Millisecond)})
		writer.write(update, 1)
		require.NoError(t, writer.cache.Close())
		runConcurrently(2100, func(id int) { assert.NoError(t, busy.fence(id).Finish()) })

		assert.False(t, reader.isHit(byKey, 1))
		before := reader.cache.Stats().Tables[0].RedisHits
		assert.True(t, reader.isHit(byKey, 2))
		assert.Equal(t, before+1, reader.cache.Stats().Tables[0].RedisHits, "Redis's entries outlive the gap, and memory's do not")
		assert.Equal(t, epoch, reader.getRedisStats().Epoch)
	})
}
