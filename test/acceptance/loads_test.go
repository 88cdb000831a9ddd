package acceptance

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

// waitingContext calls onWait when its caller starts to wait on Done.
type waitingContext struct {
	context.Context
	onWait func()
}

func (c waitingContext) Done() <-chan struct{} {
	c.onWait()
	return c.Context.Done()
}

// startConcurrentReads starts n calls of r, distributed over instances, and returns once all of them are
// blocked. wait returns their results.
func startConcurrentReads(t *testing.T, n int, r read, instances ...*instance) (wait func() []readResult) {
	outcomes := make([]readResult, n)
	var waiting, running sync.WaitGroup
	waiting.Add(n)
	for i := range outcomes {
		ctx := waitingContext{t.Context(), sync.OnceFunc(waiting.Done)}
		running.Go(func() {
			defer ctx.onWait()
			outcomes[i] = r(instances[i%len(instances)].WithContext(ctx))
		})
	}
	runAsync(t, func() bool { waiting.Wait(); return true })()
	return runAsync(t, func() []readResult { running.Wait(); return outcomes })
}

func requireAllEqual(t *testing.T, expected readResult, outcomes []readResult) {
	t.Helper()
	for _, actual := range outcomes {
		require.Equal(t, expected, actual)
	}
}

// startBlockedLoad starts r, and returns once the reply to its query is blocked in the driver.
func (inst *instance) startBlockedLoad(t *testing.T, r read) (load *testenv.Hold, wait func() readResult) {
	t.Helper()
	inst.fixture.waitForSync(t)
	load = inst.counter.HoldAfter(t, testenv.Statement.IsQuery)
	wait = runAsync(t, func() readResult { return r(inst.DB) })
	load.Wait()
	return load, wait
}

func withContext(ctx context.Context) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB { return db.WithContext(ctx) }
}

// requireSingleLoad runs r on 1,000 goroutines at once, and requires exactly one query in total.
func requireSingleLoad(t *testing.T, r read, instances []*instance) {
	t.Helper()
	outcomes := make([]readResult, 1000)
	start := make(chan struct{})
	var callers sync.WaitGroup
	for i := range outcomes {
		callers.Go(func() {
			<-start
			outcomes[i] = r(instances[i%len(instances)].DB)
		})
	}
	for _, inst := range instances {
		inst.limitPool(t, 16) // so that a failure does not swamp the shared server
		inst.counter.Reset()
	}
	close(start)
	callers.Wait()
	requireAllEqual(t, r(instances[0].fixture.plain), outcomes)
	queries := 0
	for _, inst := range instances {
		queries += inst.counter.Queries()
	}
	instances[0].fixture.requireEqualCount(t, 1, queries)
}

func TestThousandCallersOnFourInstancesCostOneQuery(t *testing.T) {
	runSeriallyOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		createTable(t, f, member{Email: "ann@example.com"})
		createTable(t, f, review{Stars: 5})
		instances := []*instance{f.startInstance(t), f.startInstance(t), f.startInstance(t), f.startInstance(t)}
		t.Run("first read of the table", func(t *testing.T) { requireSingleLoad(t, readFirst[item](1), instances) })
		t.Run("cold key", func(t *testing.T) { requireSingleLoad(t, readFirst[item](2), instances) })
		t.Run("missing key", func(t *testing.T) { requireSingleLoad(t, readFirst[item](9), instances) })
		t.Run("after a write", func(t *testing.T) {
			require.NoError(t, addStock(instances[0].DB, 1))
			f.waitForSync(t)
			requireSingleLoad(t, readFirst[item](1), instances)
		})
		t.Run("after a migration", func(t *testing.T) {
			testenv.Execute(t, instances[0].DB, "CREATE UNIQUE INDEX by_stock ON items (stock)")
			time.Sleep(20 * time.Millisecond) // every poll from before the fence's release has expired
			requireSingleLoad(t, readFirst[item](2), instances)
		})
		t.Run("unique key", func(t *testing.T) { requireSingleLoad(t, readByEmail("ann@example.com"), instances) })
		t.Run("query", func(t *testing.T) { requireSingleLoad(t, readCount[review]("stars > ?", 3), instances) })
	})
}

func TestLoadConcurrentWithAWriteIsNotStored(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 3)
		createTable(t, f, member{Email: "ann@example.com"})
		createTable(t, f, review{Stars: 5})
		writer, reader := f.startInstance(t), f.startInstance(t)
		for _, c := range []struct {
			name   string
			r      read
			writer *instance
			write  string
		}{
			{"row", readFirst[item](1), writer, "UPDATE items SET stock = 1 WHERE id = 1"},
			{"same instance", readFirst[item](2), reader, "UPDATE items SET stock = 2 WHERE id = 2"},
			{"table", readFirst[item](3), writer, "UPDATE items SET stock = 3"},
			{"null", readFirst[item](4), writer, "INSERT INTO items (name) VALUES ('new')"},
			{"unique key", readByEmail("ann@example.com"), writer, "UPDATE members SET name = 'Ann' WHERE id = 1"},
			{"unique null", readByEmail("bo@example.com"), writer, "UPDATE members SET email = 'bo@example.com' WHERE id = 1"},
			{"query", readCount[review]("stars > ?", 3), writer, "DELETE FROM reviews WHERE id = 1"},
		} {
			t.Run(c.name, func(t *testing.T) {
				load, waitForOverlappingRead := reader.startBlockedLoad(t, c.r)
				testenv.Execute(t, c.writer.DB, c.write)
				waitForLaterReads := startConcurrentReads(t, 4, c.r, reader)
				load.Release()
				waitForOverlappingRead()
				requireAllEqual(t, c.r(f.plain), waitForLaterReads())
				reader.requireCached(t, c.r)
				writer.requireCached(t, c.r)
			})
		}
	})
}

func TestSharedLoadSurvivesLeaderFailure(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		inst, other := f.startInstance(t), f.startInstance(t)

		t.Run("cancelled", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			load, waitForLeader := inst.startBlockedLoad(t, readFirst[item](1).withScope(withContext(ctx)))
			waitForFollowers := startConcurrentReads(t, 8, readFirst[item](1), inst, other)
			cancel()
			require.Equal(t, context.Canceled.Error(), waitForLeader().Error)
			load.Release()
			requireAllEqual(t, readFirst[item](1)(f.plain), waitForFollowers())
			inst.requireQueryCount(t, 0, readFirst[item](1))
		})
		t.Run("panics in a hook", func(t *testing.T) {
			r := readFirst[hookedItem](2)
			load, waitForLeader := inst.startBlockedLoad(t, func(db *gorm.DB) readResult {
				assert.PanicsWithValue(t, "in AfterFind", func() { r(withViewer("panic")(db)) })
				return readResult{}
			})
			waitForFollowers := startConcurrentReads(t, 8, r, inst, other)
			load.Release()
			waitForLeader()
			requireAllEqual(t, r(f.plain), waitForFollowers())
			inst.requireQueryCount(t, 0, r)
		})
	})
}

func TestWaiterKeepsItsOwnDeadline(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		inst, other := f.startInstance(t), f.startInstance(t)
		load, waitForLeader := inst.startBlockedLoad(t, readFirst[item](1))
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		// The load stays blocked until these calls have returned.
		local := runAsync(t, func() error { return inst.WithContext(ctx).First(&item{}, 1).Error })
		remote := runAsync(t, func() error { return other.WithContext(ctx).First(&item{}, 1).Error })
		require.ErrorIs(t, local(), context.DeadlineExceeded)
		require.ErrorIs(t, remote(), context.DeadlineExceeded)
		load.Release()
		require.Equal(t, readFirst[item](1)(f.plain), waitForLeader())
	})
}

func TestBlockedLoadDoesNotBlockOtherInstancesForever(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		stuck, other := f.startInstance(t), f.startInstance(t)
		load, waitForLeader := stuck.startBlockedLoad(t, readFirst[item](1))
		requireAllEqual(t, readFirst[item](1)(f.plain), startConcurrentReads(t, 8, readFirst[item](1), other)())
		load.Release()
		waitForLeader()
	}, onlySQLite...)
}

func TestLoadErrorPropagatesToWaitersAndIsNotCached(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		inst := f.startInstance(t)
		load, waitForLeader := inst.startBlockedLoad(t, readFirst[item](1))
		removeHook := inst.counter.Before(func(context.Context, testenv.Statement) error { return errInjected })
		waitForFollowers := startConcurrentReads(t, 8, readFirst[item](1), inst)
		load.Fail(errInjected)
		for _, actual := range append(waitForFollowers(), waitForLeader()) {
			require.Equal(t, errInjected.Error(), actual.Error)
		}
		removeHook()
		inst.requireQueryCount(t, 1, readFirst[item](1))
		inst.requireQueryCount(t, 0, readFirst[item](1))
	})
}

func TestCallersOfOneLoadShareNoMemory(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createRecords(t, f)
		inst := f.startInstance(t)
		mutatingRead := newRead(func(db *gorm.DB, r *record) *gorm.DB {
			result := db.First(r, 1)
			if assert.NoError(t, result.Error) {
				r.Bytes[0]++
				r.Secret.bytes[0]++
				r.Labels[0] += "!"
				*r.Maybe += "!"
			}
			return result
		})
		load, waitForLeader := inst.startBlockedLoad(t, mutatingRead)
		waitForFollowers := startConcurrentReads(t, 8, mutatingRead, inst)
		load.Release()
		requireAllEqual(t, waitForLeader(), waitForFollowers())
		inst.requireQueryCount(t, 0, readFirst[record](1))
	})
}
