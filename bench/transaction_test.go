package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

type account struct {
	ID      int64 `cache:"on"`
	Balance int64
}

// BenchmarkLargeTransaction updates 10,000 rows by key in each of 100 tables, in
// one transaction, while another instance reads a table that it does not write.
func BenchmarkLargeTransaction(b *testing.B) {
	const tableCount, rowCount = 100, 10_000
	database, server := testenv.NewDatabase(b, testenv.Postgres), testenv.NewRealRedis(b, "--slowlog-log-slower-than", "500", "--slowlog-max-len", "10000")
	startInstance := func() (*gorm.DB, *testenv.Counter) {
		db, counter := database.Open(b)
		testenv.UseCache(b, db, gormcache.Config{Redis: server.Client(b)})
		return db, counter
	}
	plain, _ := database.Open(b)
	writer, _ := startInstance()
	reader, readerCounter := startInstance()
	getTable := func(index int) string { return fmt.Sprint("accounts", index) }
	readAccount := func(table int) (found account) {
		assert.NoError(b, reader.Table(getTable(table)).Take(&found, 1).Error)
		return found
	}
	for table := range tableCount + 1 {
		require.NoError(b, plain.Exec(fmt.Sprintf(
			"CREATE TABLE %[1]s AS SELECT id::bigint, 0::bigint balance FROM generate_series(1, %d) id; ALTER TABLE %[1]s ADD PRIMARY KEY (id)",
			getTable(table), rowCount)).Error)
	}
	for table := range tableCount + 1 {
		readAccount(table)
	}
	ids := make([]int, rowCount)
	for i := range ids {
		ids[i] = i + 1
	}

	admin := server.Client(b)
	require.NoError(b, admin.SlowLogReset(b.Context()).Err())
	var slowestCommit, slowestCommand time.Duration
	var readCount, missCount int
	for round := int64(1); b.Loop(); round++ {
		var committed atomic.Bool
		var reading sync.WaitGroup
		readerCounter.Reset()
		reading.Go(func() {
			for ; !committed.Load(); readCount++ {
				readAccount(tableCount)
				time.Sleep(time.Millisecond)
			}
		})
		tx := writer.Begin()
		for table := range tableCount {
			require.NoError(b, tx.Table(getTable(table)).Where("id IN ?", ids).Update("balance", round).Error)
		}
		commitStart := time.Now()
		require.NoError(b, tx.Commit().Error)
		slowestCommit = max(slowestCommit, time.Since(commitStart))
		time.Sleep(time.Second) // reads just after the commit count too
		committed.Store(true)
		reading.Wait()
		missCount += readerCounter.Queries()
		for table := range tableCount {
			require.Equal(b, round, readAccount(table).Balance)
		}
	}
	slowCommands, err := admin.SlowLogGet(b.Context(), 10_000).Result()
	require.NoError(b, err)
	for _, command := range slowCommands {
		slowestCommand = max(slowestCommand, command.Duration)
	}
	b.ReportMetric(slowestCommit.Seconds()*1000, "slowest-commit-ms")
	b.ReportMetric(slowestCommand.Seconds()*1000, "slowest-redis-command-ms")
	b.ReportMetric(float64(readCount), "other-table-reads")
	b.ReportMetric(float64(missCount), "other-table-misses")
}
