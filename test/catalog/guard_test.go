package catalog_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/test/testenv"
)

// guardedQueries include those that an optimizer answers without reading a row.
var guardedQueries = []string{
	"SELECT * FROM t WHERE id = ?",
	"SELECT * FROM t WHERE id = ? + 98",
	"SELECT * FROM empty_table WHERE id = ?",
	"SELECT * FROM empty_table",
	"SELECT * FROM t WHERE id = 99 OR n = 99 ORDER BY n LIMIT 1",
	"SELECT count(*) FROM t",
	"SELECT max(id) FROM empty_table",
	"SELECT max(id) FROM t",
	"SELECT n, count(*) FROM t GROUP BY n HAVING count(*) > ?",
	"SELECT * FROM t JOIN empty_table ON empty_table.id = t.id WHERE t.id = ?",
	"SELECT * FROM t LEFT JOIN empty_table ON empty_table.id = t.id ORDER BY t.n DESC",
	"SELECT * FROM (SELECT id FROM empty_table LIMIT 1) derived",
	"SELECT * FROM t WHERE id IN (SELECT id FROM empty_table)",
	"SELECT EXISTS (SELECT 1 FROM empty_table)",
	"WITH c AS (SELECT id FROM empty_table) SELECT * FROM c",
	"SELECT id FROM t WHERE 1 = 0 UNION SELECT id FROM empty_table",
}

func (f *fixture) readGuard() (Guard, Settings) {
	guard, err := ReadGuard(f.Context(), f.dialect, f.db)
	require.NoError(f, err)
	settings, _, err := guard.ReadSettings(f.Context(), f.db)
	require.NoError(f, err)
	return guard, settings
}

// requireMismatch runs each of guardedQueries with condition.
func (f *fixture) requireMismatch(condition string, expected Mismatch) {
	if f.dialect == sqltext.SQLite {
		require.Equal(f, expected, FindMismatch(VerifyConnection(f.Context(), f.db, condition)))
		return
	}
	for _, text := range guardedQueries {
		var args []any
		if strings.Contains(text, "?") {
			text, args = strings.Replace(text, "?", f.byDialect("$1", "?", "?"), 1), []any{1}
		}
		guarded, ok := sqltext.AddConjunct(f.dialect, text, condition)
		require.True(f, ok, text)
		columns, rows, err := queryValues[any](f.Context(), f.db, guarded, args...)
		require.Equal(f, expected, FindMismatch(err), "%s: %v", text, err)
		if expected == NoMismatch {
			require.NoError(f, err, guarded)
			expectedColumns, expectedRows, err := queryValues[any](f.Context(), f.db, text, args...)
			require.NoError(f, err)
			require.Equal(f, expectedColumns, columns, text)
			require.Equal(f, expectedRows, rows, text)
		}
	}
}

func (f *fixture) createGuardedTables() {
	f.createTables("t", "empty_table")
	f.exec("INSERT INTO t VALUES (1, 1), (2, 2)")
}

func TestGuardVerifiesSettingsWhateverTheResult(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.createGuardedTables()
		guard, settings := f.readGuard()
		f.requireMismatch(guard.BuildCondition(settings), NoMismatch)
		f.exec(f.byDialect("SET TIME ZONE 'Asia/Tokyo'", "SET time_zone = '+09:00'", "PRAGMA case_sensitive_like = 1"))
		f.requireMismatch(guard.BuildCondition(settings), SettingsMismatch)
		_, settings = f.readGuard()
		f.requireMismatch(guard.BuildCondition(settings), NoMismatch)
	})
}

func connectToNewDatabase(t *testing.T, server *testenv.Server) *fixture {
	d, err := server.CreateDatabase()
	require.NoError(t, err)
	return connect(t, *d)
}

func TestGuardVerifiesTheServerWhateverTheResult(t *testing.T) {
	for _, kind := range []string{testenv.Postgres, testenv.MariaDB} {
		t.Run(kind, func(t *testing.T) {
			guard, _ := openFixture(t, kind).readGuard()
			other := connectToNewDatabase(t, testenv.NewServer(t, kind))
			other.createGuardedTables()
			other.requireMismatch(guard.BuildCondition(Settings{}), ServerMismatch)
		})
	}
}

func TestColdCopyOnTheSamePortIsAnotherServer(t *testing.T) {
	server := testenv.NewServer(t, testenv.Postgres)
	f := connectToNewDatabase(t, server)
	f.db.SetMaxIdleConns(0)
	backup := filepath.Join(t.TempDir(), "backup")
	require.NoError(t, server.RestartCleanly(func(dataDirectory string) error {
		return exec.Command("cp", "-a", dataDirectory, backup).Run()
	}))
	original := f.identify()
	require.NoError(t, server.RestartCleanly(func(dataDirectory string) error {
		require.NoError(t, os.RemoveAll(dataDirectory))
		return exec.Command("cp", "-a", backup, dataDirectory).Run()
	}))
	require.NotEqual(t, original.Server, f.identify().Server)
}

func TestWritableMySQLReplicaIsUnsafe(t *testing.T) {
	sourceServer, replicaServer := testenv.NewMySQLReplica(t)
	admin := connectToNewDatabase(t, sourceServer)
	unprivileged := admin.connectAsNewUser("ALL ON *")
	admin.createTables("t")
	replicas := []*fixture{
		connect(t, *replicaServer.RouteDatabase(&admin.database, sourceServer)),
		connect(t, *replicaServer.RouteDatabase(&unprivileged.database, sourceServer)),
	}
	require.Eventually(t, func() bool {
		_, err := query(t.Context(), replicas[0].db, "SELECT * FROM t")
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	for _, statement := range []string{"", "STOP REPLICA"} {
		replicas[0].exec(statement)
		for _, replica := range replicas {
			require.Contains(t, replica.describe("t").UncacheableReason, "replica", statement)
		}
	}
	require.Empty(t, admin.describe("t").UncacheableReason)
	require.Empty(t, unprivileged.describe("t").UncacheableReason)

	replicas[0].exec("RESET REPLICA ALL", "INSERT INTO t VALUES (1, 1)") // a promotion
	for _, promoted := range replicas {
		require.Empty(t, promoted.describe("t").UncacheableReason)
	}
}

func TestGaleraNodeNeedsSyncWait(t *testing.T) {
	f := connectToNewDatabase(t, testenv.NewGaleraNode(t))
	f.createGuardedTables()
	require.Equal(t, reasonGaleraNode, f.describe("t").UncacheableReason)
	waiting := f.connectWithOptions("wsrep_sync_wait=1")
	require.Empty(t, waiting.describe("t").UncacheableReason)
	guard, settings := waiting.readGuard()
	waiting.requireMismatch(guard.BuildCondition(settings), NoMismatch)
	f.requireMismatch(guard.BuildCondition(Settings{Format: settings.Format}), SettingsMismatch)
}
