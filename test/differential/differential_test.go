package differential

import (
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

var (
	operations = flag.Int("ops", 1000, "operations on each database, shared among the workers")
	workers    = flag.Int("workers", 1, "workers, each with a database and a reference database")
	firstSeed  = flag.Uint64("seed", 1, "the first worker's seed; the others count up from it")
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestSameAnswers(t *testing.T) {
	eachDatabase := func(t *testing.T, config func(t *testing.T) gormcache.Config) {
		t.Parallel()
		for _, kind := range testenv.Kinds {
			t.Run(kind, func(t *testing.T) {
				t.Parallel()
				runWorkers(t, kind, config)
			})
		}
	}
	t.Run("redis", func(t *testing.T) {
		// Every database shares one Redis, and their tables and keys are alike.
		server := testenv.NewRedis(t)
		eachDatabase(t, func(t *testing.T) gormcache.Config {
			return gormcache.Config{Redis: server.Client(t), Delta: time.Millisecond}
		})
	})
	t.Run("single", func(t *testing.T) {
		eachDatabase(t, func(*testing.T) gormcache.Config { return gormcache.Config{SingleProcess: true} })
	})
}

func runWorkers(t *testing.T, kind string, config func(t *testing.T) gormcache.Config) {
	// Not t.Parallel: workers mostly wait, so there should be more of them than cores.
	var waitGroup sync.WaitGroup
	for i := range *workers {
		seed := *firstSeed + uint64(i)
		waitGroup.Go(func() {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
				w := newWorker(t, kind, seed, config)
				w.run((*operations + *workers - 1) / *workers)
				w.requireHits()
				t.Logf("%d operations: %d writes and transactions, %d reads avoided a query", w.operationCount, w.writeCount, w.hitCount)
			})
		})
	}
	waitGroup.Wait()
}
