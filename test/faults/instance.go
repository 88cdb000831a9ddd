//go:build unix

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/faults/history"
	"github.com/gormcache/gormcache/test/testenv"
)

// instanceVariable is the environment variable that holds a child process's instanceConfig.
const instanceVariable = "GORMCACHE_FAULTS_INSTANCE"

// instanceConfig configures one child process.
type instanceConfig struct {
	// Number counts from 1 to Instances.
	Number, Instances int32
	Seed              uint64
	ReadsPerSecond    int
	// OwnRows confines the writes to rows that no other instance locks.
	OwnRows bool

	Database                          testenv.Database
	Redis                             testenv.Endpoint
	SharedStatePath, ProcessStatePath string
}

// instance is the application in one child process.
type instance struct {
	instanceConfig
	db     *gorm.DB
	shared *sharedState
	state  *processState
}

// ServeIfInstance never returns in a process that the harness has started. A
// program that uses the harness calls it first.
func ServeIfInstance() {
	text, ok := os.LookupEnv(instanceVariable)
	if !ok {
		return
	}
	inst := &instance{}
	exitOnError(json.Unmarshal([]byte(text), &inst.instanceConfig))
	// The supervisor holds standard input open for as long as it lives.
	go func() {
		_, err := os.Stdin.Read(make([]byte, 1))
		exitOnError(err)
	}()
	inst.serve()
	os.Exit(0)
}

func exitOnError(err error) {
	if err != nil {
		slog.Error("the instance cannot go on", "error", err)
		os.Exit(1)
	}
}

func (inst *instance) serve() {
	// Log lines use the checker's clock, so that they can be correlated with the history.
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.String("at", formatTime(history.Now()))
			}
			return a
		},
	})).With("instance", inst.Number))
	redis.SetLogger(&logging.VoidLogger{})

	sharedMapping, err := history.Share[sharedState](inst.SharedStatePath)
	exitOnError(err)
	stateMapping, err := history.Share[processState](inst.ProcessStatePath)
	exitOnError(err)
	db, driver, err := inst.Database.Connect()
	exitOnError(err)
	inst.shared, inst.state, inst.db = sharedMapping.Value, stateMapping.Value, db
	pool, err := db.DB()
	exitOnError(err)
	pool.SetMaxOpenConns(12)
	driver.After(inst.afterStatement)
	cache := gormcache.New(gormcache.Config{Redis: inst.Redis.Client(), Models: listModels(), AuditRate: 0.002})
	exitOnError(db.Use(cache))

	var workers sync.WaitGroup
	var stream uint64
	start := func(work func(*rand.Rand)) {
		stream++
		random := rand.New(rand.NewPCG(inst.Seed, stream))
		workers.Go(func() { work(random) })
	}
	for range readersPerInstance {
		start(inst.runReader)
	}
	writes := []func(*rand.Rand){inst.writeShared, inst.writeShared, inst.writeOwned}
	if inst.OwnRows {
		writes = []func(*rand.Rand){inst.writeOwnItem, inst.writeOwnItem, inst.writeOwnItem}
	}
	for _, write := range writes {
		start(func(random *rand.Rand) { inst.runWriter(random, 60*time.Millisecond, write) })
	}
	inst.publishStats(cache)
	workers.Wait()
	exitOnError(cache.Close())
}

// afterStatement runs in the driver, once the database has answered and before
// the plugin knows.
func (inst *instance) afterStatement(_ context.Context, s testenv.Statement) error {
	switch {
	case s.IsCommit() && inst.state.blockNextCommit.Swap(false):
		for inst.state.isCommitBlocked.Store(true); inst.state.isCommitBlocked.Load(); {
			time.Sleep(time.Millisecond)
		}
	case s.IsQuery() && rand.Int32N(100) < inst.shared.slowLoadPercent.Load():
		// A row that is delayed here can be overwritten before it is stored.
		time.Sleep(rand.N(40 * time.Millisecond))
	}
	return nil
}

// publishStats copies the cache's statistics to shared memory until the supervisor sets stop.
func (inst *instance) publishStats(cache *gormcache.Cache) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var since time.Duration // when the previous statistics were read; 0 unless Redis was up
	for ; !inst.state.stop.Load(); time.Sleep(25 * time.Millisecond) {
		now, stats := history.Now(), cache.Stats()
		var hits, misses, audits, mismatches uint64
		for _, table := range stats.Tables {
			hits += table.MemoryHits + table.RedisHits + table.NullHits + table.BloomRejections
			misses += table.Misses
			for _, bypasses := range table.Bypasses {
				misses += bypasses
			}
			audits += table.Audits
			mismatches += table.AuditMismatches
		}
		if stats.Redis.State != "up" {
			now, since = 0, 0
		}
		if inst.state.hits.Swap(hits) < hits && since != 0 {
			inst.state.hitSince.Store(int64(since))
		}
		since = now
		inst.state.misses.Store(misses)
		inst.state.audits.Store(audits)
		inst.state.mismatches.Store(mismatches)
		metrics.Read(heap)
		inst.state.heap.Store(heap[0].Value.Uint64())
		inst.state.goroutines.Store(uint64(runtime.NumGoroutine()))
	}
}

func (inst *instance) appendRecords(records ...history.Record) []history.Record {
	stored, err := inst.state.journal.Append(records...)
	exitOnError(err)
	return stored
}

func (inst *instance) classifyOutcome(call time.Duration, err error, onSuccess, onFailure history.Outcome) history.Outcome {
	if err == nil {
		return onSuccess
	}
	inst.countError(call, err)
	return onFailure
}

// countError counts err unless the database caused it. Two table-wide updates may deadlock at any time.
func (inst *instance) countError(call time.Duration, err error) {
	if int64(call) < inst.shared.errorsExpectedUntil.Load() || strings.Contains(strings.ToLower(err.Error()), "deadlock") {
		return
	}
	if inst.state.errors.Add(1) <= 10 {
		slog.Error("a call failed", "began", formatTime(call), "error", err)
	}
}

func formatTime(at time.Duration) string { return fmt.Sprintf("%.4f", at.Seconds()) }
