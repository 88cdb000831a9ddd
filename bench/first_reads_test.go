package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// maxCostRatio is how much the cost per table may differ between the two table counts.
const (
	smallTableCount = 500
	largeTableCount = 5000
	maxCostRatio    = 1.5
	// The two databases are read in alternating rounds, so that machine load affects both alike.
	roundCount = 50
	// batchSize is how many tenants share a parent table, and are created by one script.
	batchSize = 50

	concurrentReadCount = 64
	maxReadWait         = time.Second
)

type tenantRow struct {
	ID   int64 `cache:"ttl:1h"` // outlasts a slow run
	Name string
}

// A tenantLayout says how one tenant's table is named and created.
type tenantLayout struct {
	name, kind string
	// table and each of statements have %[1]d for the tenant's number, and
	// statements %[2]d for that of its batch, whose tenants share a parent table.
	table      string
	statements []string
	// hasWriter adds a connection that commits continually, as on a production server.
	hasWriter bool
}

const tenantColumns = ` (id bigint PRIMARY KEY, name varchar(20), owner_id bigint,
	FOREIGN KEY (owner_id) REFERENCES owners_%[2]d (id) ON DELETE CASCADE)`

var tenantLayouts = []tenantLayout{
	{name: "postgres", kind: testenv.Postgres, table: "rows_%[1]d", statements: []string{"CREATE TABLE rows_%[1]d" + tenantColumns}},
	{name: "postgres_schemas_triggers_writer", kind: testenv.Postgres, table: "tenant_%[1]d.items", hasWriter: true, statements: []string{
		"CREATE SCHEMA tenant_%[1]d", "CREATE TABLE tenant_%[1]d.items" + tenantColumns,
		"CREATE TRIGGER normalize BEFORE UPDATE ON tenant_%[1]d.items FOR EACH ROW EXECUTE FUNCTION normalize_name()",
	}},
	{name: "mariadb", kind: testenv.MariaDB, table: "rows_%[1]d", statements: []string{"CREATE TABLE rows_%[1]d" + tenantColumns}},
	{name: "sqlite", kind: testenv.SQLite, table: "rows_%[1]d", statements: []string{"CREATE TABLE rows_%[1]d" + tenantColumns}},
}

// BenchmarkFirstReads reads each table of a small and of a large database once, and
// fails if time or allocation per table differ by more than maxCostRatio, or if a read
// after an ALTER TABLE or a FLUSHALL stalls:
//
//	go test -run '^$' -bench FirstReads -benchtime 1x -timeout 30m
func BenchmarkFirstReads(b *testing.B) {
	for _, layout := range tenantLayouts {
		b.Run(layout.name, func(b *testing.B) {
			start := time.Now()
			small, large := layout.createDatabase(b, smallTableCount), layout.createDatabase(b, largeTableCount)
			b.Logf("set-up took %s", time.Since(start).Round(time.Second))
			var smallCost, largeCost readCost
			for b.Loop() {
				smallReader, largeReader := layout.startReader(b, small), layout.startReader(b, large)
				for range roundCount {
					smallReader.measureReads(smallTableCount/roundCount, &smallCost)
					largeReader.measureReads(largeTableCount/roundCount, &largeCost)
				}
				smallReader.verifyHits()
				smallReader.close()
				largeReader.verifyHits()
				largeReader.measureStalls(large)
				largeReader.close()
			}
			b.ReportMetric(0, "ns/op")
			for unit, totals := range map[string][2]float64{
				"ms":  {smallCost.duration.Seconds() * 1000, largeCost.duration.Seconds() * 1000},
				"KiB": {float64(smallCost.allocatedBytes) / 1024, float64(largeCost.allocatedBytes) / 1024},
			} {
				perSmall, perLarge := totals[0]/float64(smallCost.readCount), totals[1]/float64(largeCost.readCount)
				b.ReportMetric(perSmall, fmt.Sprintf("%s/table@%d", unit, smallTableCount))
				b.ReportMetric(perLarge, fmt.Sprintf("%s/table@%d", unit, largeTableCount))
				b.Logf("%s per table: %.1f with %d tables, %.1f with %d", unit, perSmall, smallTableCount, perLarge, largeTableCount)
				if max(perSmall, perLarge) > maxCostRatio*min(perSmall, perLarge) {
					b.Errorf("%s per table differ by more than %.1fx", unit, maxCostRatio)
				}
			}
		})
	}
}

type readCost struct {
	readCount      int
	duration       time.Duration
	allocatedBytes uint64
}

func (l tenantLayout) createDatabase(b *testing.B, tableCount int) *testenv.Database {
	database := testenv.NewDatabase(b, l.kind)
	scripted := *database
	if l.kind == testenv.MariaDB {
		scripted.DSN += "&multiStatements=true"
	}
	db, _ := scripted.Open(b)
	defer closePool(db)
	if l.kind == testenv.Postgres {
		require.NoError(b, db.Exec(`CREATE FUNCTION normalize_name() RETURNS trigger LANGUAGE plpgsql
			AS $$ BEGIN NEW.name := lower(NEW.name); RETURN NEW; END $$`).Error)
	}
	for batch := range tableCount / batchSize {
		script := []string{fmt.Sprintf("CREATE TABLE owners_%d (id bigint PRIMARY KEY)", batch)}
		for tenant := batch * batchSize; tenant < (batch+1)*batchSize; tenant++ {
			for _, statement := range append(l.statements, "INSERT INTO "+l.table+" (id, name) VALUES (1, 'tenant %[1]d')") {
				script = append(script, fmt.Sprintf(statement, tenant, batch))
			}
		}
		require.NoError(b, db.Transaction(func(tx *gorm.DB) error { return tx.Exec(strings.Join(script, ";")).Error }))
	}
	return database
}

// A tenantReader is a new cache on an empty Redis.
type tenantReader struct {
	b          *testing.B
	table      string
	db         *gorm.DB
	counter    *testenv.Counter
	cache      *gormcache.Cache
	redis      redis.UniversalClient
	stopWriter func()
	// readCount is how many tables have had their first read.
	readCount int
}

func (l tenantLayout) startReader(b *testing.B, database *testenv.Database) *tenantReader {
	r := &tenantReader{b: b, table: l.table, stopWriter: func() {}}
	r.db, r.counter = database.Open(b)
	r.redis = testenv.NewRealRedis(b).Client(b)
	r.cache = gormcache.New(gormcache.Config{Redis: r.redis})
	require.NoError(b, r.db.Use(r.cache))
	require.NoError(b, r.cache.Ready(b.Context()))
	if l.hasWriter {
		plain, _ := database.Open(b)
		r.stopWriter = startWriter(b, plain)
	}
	return r
}

func (r *tenantReader) readTables(first, count int) {
	for tenant := first; tenant < first+count; tenant++ {
		var row tenantRow
		require.NoError(r.b, r.db.Table(fmt.Sprintf(r.table, tenant)).First(&row, 1).Error)
		require.Equal(r.b, fmt.Sprint("tenant ", tenant), row.Name)
	}
}

// measureReads adds to cost the first reads of the next tableCount tables.
func (r *tenantReader) measureReads(tableCount int, cost *readCost) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	r.readTables(r.readCount, tableCount)
	cost.duration += time.Since(start)
	runtime.ReadMemStats(&after)
	r.readCount += tableCount
	cost.readCount += tableCount
	cost.allocatedBytes += after.TotalAlloc - before.TotalAlloc
}

// verifyHits requires second reads to hit, since a first read that bypassed the
// cache would be cheap for the wrong reason.
func (r *tenantReader) verifyHits() {
	tableCount := r.readCount
	r.stopWriter()
	r.counter.Reset()
	r.readTables(0, tableCount)
	if queryCount := r.counter.Queries(); queryCount > tableCount/100 {
		r.b.Errorf("%d of %d second reads reached the database: %+v", queryCount, tableCount, r.cache.Stats().Redis)
	}
}

// measureStalls times concurrent reads after an ALTER TABLE and after a FLUSHALL. A pool
// without the plugin is the baseline: after DDL, each SQLite connection parses the whole schema.
func (r *tenantReader) measureStalls(database *testenv.Database) {
	alterTable := func() {
		require.NoError(r.b, r.db.Exec(fmt.Sprintf("ALTER TABLE %s ADD COLUMN c%d int", fmt.Sprintf(r.table, 0), time.Now().UnixNano())).Error)
	}
	alterTable()
	afterAlter := r.measureSlowestRead(r.db, 1)
	require.NoError(r.b, r.redis.FlushAll(r.b.Context()).Err())
	afterFlush := r.measureSlowestRead(r.db, 1+concurrentReadCount)
	plain, _ := database.Open(r.b)
	defer closePool(plain)
	alterTable()
	baseline := r.measureSlowestRead(plain, 1)
	r.b.Logf("slowest of %d reads: %s after ALTER, %s after FLUSHALL, %s without the plugin", concurrentReadCount, afterAlter, afterFlush, baseline)
	if max(afterAlter, afterFlush) > 2*baseline+maxReadWait {
		r.b.Errorf("a read took over %s more than twice the baseline", maxReadWait)
	}
}

// measureSlowestRead reads concurrentReadCount tables at once, from first on.
func (r *tenantReader) measureSlowestRead(db *gorm.DB, first int) time.Duration {
	durations := make([]time.Duration, concurrentReadCount)
	var group sync.WaitGroup
	for i := range durations {
		group.Go(func() {
			start := time.Now()
			if err := db.Table(fmt.Sprintf(r.table, first+i)).First(new(tenantRow), 1).Error; err != nil {
				r.b.Error(err)
			}
			durations[i] = time.Since(start)
		})
	}
	group.Wait()
	return slices.Max(durations).Round(time.Millisecond)
}

func (r *tenantReader) close() {
	require.NoError(r.b, r.cache.Close())
	closePool(r.db)
}

// startWriter commits a PostgreSQL transaction every 5 ms until stop is called.
func startWriter(b *testing.B, db *gorm.DB) (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var group sync.WaitGroup
	group.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if err := db.Exec("SELECT txid_current()").Error; err != nil {
				b.Error(err)
				return
			}
		}
	})
	return func() {
		cancel()
		group.Wait()
	}
}
