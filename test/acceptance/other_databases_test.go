package acceptance

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

func getDatabaseName(t *testing.T, f *fixture) (name string) {
	requireNoError(t, f.plain.Raw(selectByDialect(f, "SELECT file FROM pragma_database_list WHERE name = 'main'", "", "SELECT DATABASE()")).Scan(&name))
	return name
}

func skipUnlessMariaDB(t *testing.T, f *fixture) {
	var version string
	requireNoError(t, f.plain.Raw("SELECT @@version").Scan(&version))
	if !strings.Contains(version, "MariaDB") {
		t.Skip("MySQL lacks this statement")
	}
}

func TestCrossDatabaseStatementsInvalidate(t *testing.T) {
	for _, write := range []string{
		"TRUNCATE shop.items", "DELETE i FROM shop.items i JOIN copies c ON c.id = i.id", "UPDATE copies c, `shop` . items SET items.stock = 1 WHERE c.id = 1",
		"RENAME TABLE shop.items TO old, copies TO shop.items", "DROP DATABASE shop",
		"ALTER TABLE shop.items DROP name", "EXECUTE IMMEDIATE 'UPDATE shop.items SET stock = 1'", "PREPARE p FROM 'UPDATE shop.items SET stock = 1' ;; EXECUTE p",
		"REPLACE shop.items SELECT * FROM copies", "/*!50000 UPDATE shop.items SET stock = 1 */", "BEGIN NOT ATOMIC UPDATE shop.items SET stock = 1; END",
		"CREATE VIEW v AS SELECT * FROM shop.items ;; UPDATE v SET stock = 1",
		"CREATE TRIGGER g AFTER DELETE ON copies FOR EACH ROW UPDATE shop.items SET stock = 1 ;; DELETE FROM copies",
	} {
		t.Run(write, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				other := newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis)
				createItems(t, f, 2)
				testenv.Execute(t, other.plain, "CREATE TABLE copies (id bigint PRIMARY KEY, name text, stock bigint)", "INSERT INTO copies VALUES (1, 'c', 7)")
				reader, writer, name := f.startInstance(t), other.startInstance(t), getDatabaseName(t, f)
				writer.limitPool(t, 1)
				reader.requireCached(t, readFirst[item](1))
				for _, statement := range splitStatements(strings.ReplaceAll(write, "shop", name)) {
					reader.requireConsistent(t, readFirst[item](1), readFirst[item](1))
					if strings.Contains(statement, "IMMEDIATE") || strings.Contains(statement, "NOT ATOMIC") {
						skipUnlessMariaDB(t, f)
					}
					testenv.Execute(t, writer.DB, statement)
				}
				if strings.HasPrefix(write, "DROP DATABASE") { // the error depends on the connection's history
					require.Error(t, reader.First(&item{}, 1).Error)
					return
				}
				reader.requireConsistent(t, readFirst[item](1))
			}, onlyMariaDB...)
		})
	}
}

func TestWriteToAnAttachedDatabase(t *testing.T) {
	for _, attach := range []string{"ATTACH ? AS shop", "ATTACH ? AS shop; BEGIN; UPDATE shop.items SET stock = 2 WHERE id = 2; COMMIT"} {
		t.Run(attach, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createItems(t, f, 2)
				reader, writer := f.startInstance(t), newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis).startInstance(t)
				writer.limitPool(t, 1)
				reader.requireCached(t, readFirst[item](2))
				requireNoError(t, writer.Exec(attach, getDatabaseName(t, f)))
				reader.requireCached(t, readFirst[item](2), readFirst[item](1))
				testenv.Execute(t, writer.DB, "UPDATE shop.items SET stock = 1 WHERE id = 1")
				reader.requireConsistent(t, readFirst[item](1))
			}, onlySQLite...)
		})
	}
}

// While ATTACH runs, another connection becomes the pool's next one.
func TestAttachedDatabaseIsResolvedOnItsOwnConnection(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		reader, writer := f.startInstance(t), newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis).startInstance(t)
		pool := testenv.GetPool(t, writer.DB)
		other, err := pool.Conn(t.Context())
		require.NoError(t, err)
		pool.SetMaxIdleConns(0)
		pool.SetMaxIdleConns(16)
		writer.limitPool(t, 2)
		hold := writer.counter.HoldAfter(t, func(s testenv.Statement) bool { return strings.HasPrefix(string(s), "ATTACH") })
		name := getDatabaseName(t, f)
		waitForAttach := runAsync(t, func() error { return writer.Exec("ATTACH ? AS shop", name).Error })
		hold.Wait()
		waitForAttached := runAsync(t, func() *sql.Conn {
			attached, _ := pool.Conn(t.Context()) // nil fails below
			return attached
		})
		require.Eventually(t, func() bool { return pool.Stats().WaitCount > 0 }, testenv.WaitTimeout, time.Millisecond)
		hold.Release()
		attached := waitForAttached()
		require.NoError(t, other.Close())
		require.NoError(t, waitForAttach())
		require.NoError(t, attached.Close())

		reader.requireCached(t, readFirst[item](1))
		testenv.Execute(t, writer.DB, "UPDATE shop.items SET stock = 1 WHERE id = 1")
		reader.requireConsistent(t, readFirst[item](1))
	}, onlySQLite...)
}

func TestCommitReopensTheIdleClientOfAnotherDatabase(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		reader, writer := f.startInstance(t), newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis).startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		tx := beginTransaction(t, writer.DB)
		testenv.Execute(t, tx, "UPDATE "+getDatabaseName(t, f)+".items SET stock = 1 WHERE id = 1")
		require.Eventually(t, func() bool { return reader.cache.Stats().Redis.Instances == 2 }, testenv.WaitTimeout, 10*time.Millisecond)
		require.Eventually(t, func() bool { return reader.cache.Stats().Redis.Instances == 1 }, testenv.WaitTimeout, 100*time.Millisecond)

		writer.counter.After(func(_ context.Context, statement testenv.Statement) error {
			if statement.IsCommit() {
				return io.ErrUnexpectedEOF
			}
			return nil
		})
		require.Error(t, tx.Commit().Error)
		requireHitsResume(t, recoveryTimeout, []*instance{reader}, readFirst[item](1))
	}, onlyMariaDB...)
}

func TestClientsOfOtherDatabasesCloseWhenIdle(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		inst, client := f.startInstance(t), f.redis.Client(t)
		for i := range 5 {
			require.Error(t, inst.Exec(fmt.Sprintf("UPDATE tenant%d.items SET stock = 1", i)).Error)
		}
		countChannels := func() int { return len(client.PubSubChannels(t.Context(), "gormcache:*").Val()) }
		require.Greater(t, countChannels(), 1)
		require.Eventually(t, func() bool { return countChannels() == 1 }, testenv.WaitTimeout, 100*time.Millisecond)
	}, onlyMariaDB...)
}
