//go:build unix

package simulation

import (
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	gosqlite "github.com/glebarez/go-sqlite"
	"github.com/glebarez/sqlite"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/internal/embeddedredis"
	"github.com/gormcache/gormcache/test/faults/history"
)

const (
	namespace = "simulation"
	delta     = 20 * time.Millisecond
	// items is how many rows there are at first, each at version 0.
	items = 8
)

func init() { logging.Disable() }

// A simulation is a database, a Redis and the instances that use them.
type simulation struct {
	t         *testing.T
	random    *lockedRand
	database  *database
	redis     *miniredis.Miniredis
	instances []*instance

	// clock orders the history, since many things happen at one simulated time.
	clock    atomic.Int64
	versions atomic.Int32
	mu       sync.Mutex
	journal  []history.Record
}

// An instance is one process of the application.
type instance struct {
	*connector
	simulation *simulation
	link       *link
	cache      *gormcache.Cache
	db         *gorm.DB
}

// runSimulation runs a scenario, and then checks every read that it made.
func runSimulation(t *testing.T, seed uint64, scenario func(*simulation)) {
	// go-redis keeps timers in a sync.Pool, and they must not pass between bubbles.
	runtime.GC()
	runtime.GC()
	path := filepath.Join(t.TempDir(), "items.db")
	synctest.Test(t, func(t *testing.T) {
		conn, err := new(gosqlite.Driver).Open(path + "?_pragma=synchronous(off)&_pragma=journal_mode(memory)&_pragma=locking_mode(exclusive)")
		require.NoError(t, err)
		server, err := embeddedredis.NewInMemory()
		require.NoError(t, err)
		w := &simulation{t: t, random: newLockedRand(seed), database: &database{conn: conn}, redis: server}
		t.Cleanup(func() {
			w.redis.Close()
			time.Sleep(time.Minute) // for calls blocked in the clients
			require.NoError(t, conn.Close())
		})
		w.exec("CREATE TABLE items (id INTEGER PRIMARY KEY, code TEXT NOT NULL UNIQUE, version INTEGER NOT NULL)")
		for id := 1; id <= items; id++ {
			w.exec(fmt.Sprintf("INSERT INTO items VALUES (%d, '%s', 0)", id, code(id)))
		}
		scenario(w)
		w.check()
	})
}

// exec writes without the plugin.
func (w *simulation) exec(sql string) { require.NoError(w.t, w.database.apply(statement{sql: sql})) }

func (w *simulation) newLink() *link {
	return &link{server: w.redis, random: w.random.fork(), open: map[net.Conn]bool{}}
}

func (w *simulation) start() *instance { return w.startOn(w.newLink()) }

func (w *simulation) startOn(l *link) *instance {
	in := &instance{connector: &connector{database: w.database, random: w.random.fork()}, simulation: w, link: l}
	pool, client := sql.OpenDB(in.connector), l.client()
	// A result locks its connection, on which the next user could be asleep.
	pool.SetMaxIdleConns(0)
	in.cache = gormcache.New(gormcache.Config{
		Redis: client, Namespace: namespace, Delta: delta, MemoryBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler),
	})
	w.t.Cleanup(func() { _, _, _ = in.cache.Close(), client.Close(), pool.Close() })
	var err error
	in.db, err = gorm.Open(&sqlite.Dialector{Conn: pool}, &gorm.Config{Logger: logger.Discard})
	require.NoError(w.t, err)
	require.NoError(w.t, in.db.Use(in.cache))
	w.instances = append(w.instances, in)
	return in
}

// kill disconnects the instance permanently. Its goroutines continue without effect.
func (in *instance) kill() {
	in.dead.Store(true)
	in.link.set(linkFaults{refusing: true})
}

func (in *instance) getRedisStats() gormcache.RedisStats { return in.cache.Stats().Redis }

func (w *simulation) listLiveInstances() (all []*instance) {
	for _, in := range w.instances {
		if !in.dead.Load() {
			all = append(all, in)
		}
	}
	return all
}

// setAllLinkFaults sets the faults between Redis and every live instance.
func (w *simulation) setAllLinkFaults(now linkFaults) {
	for _, in := range w.listLiveInstances() {
		in.link.set(now)
	}
}

// waitForRecovery requires the caches to resume within 5 s of Redis's return.
func (w *simulation) waitForRecovery() {
	w.t.Helper()
	deadline := time.Now().Add(5 * time.Second)
	for _, in := range w.listLiveInstances() {
		for in.getRedisStats().State != "up" {
			require.True(w.t, time.Now().Before(deadline), "an instance is still %s", in.getRedisStats().State)
			time.Sleep(10 * time.Millisecond)
		}
	}
}

func (w *simulation) nextSequence() time.Duration { return time.Duration(w.clock.Add(1)) }

func (w *simulation) record(r history.Record) {
	r.Return = w.nextSequence()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.journal = append(w.journal, r)
}

func (w *simulation) check() {
	initial := func(key history.Key) history.Value { return history.Value{Absent: key.ID > items} }
	for _, v := range history.Check(initial, w.journal) {
		w.t.Errorf("stale read: item %d, read %s at step %d, had %v; the write of %v had returned at step %d",
			v.Read.Key.ID, readVariants[v.Read.Method].name, v.Read.Call, v.Read.Value(), v.Missed.Value(), v.Missed.Return)
	}
}

func (w *simulation) countFences() (n int) {
	fields, err := w.redis.HKeys("gormcache:{" + namespace + "}:control")
	require.NoError(w.t, err)
	for _, field := range fields {
		if strings.HasPrefix(field, "f:") {
			n++
		}
	}
	return n
}
