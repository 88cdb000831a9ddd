package catalog_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestStandbyIsUnsafe(t *testing.T) {
	server, err := testenv.StartServer(testenv.Postgres)
	testenv.Check(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	d, err := server.CreateDatabase()
	require.NoError(t, err)
	f := connect(t, *d)
	f.createTables("t")
	f.exec("CHECKPOINT")
	require.Empty(t, f.describe("t").UncacheableReason)
	dir, err := queryOne(t.Context(), f.db, "SELECT current_setting('data_directory')")
	require.NoError(t, err)

	server.Stop()
	signal := filepath.Join(dir[0], "standby.signal")
	require.NoError(t, os.WriteFile(signal, nil, 0o600))
	require.NoError(t, os.Chmod(signal, 0o666)) // the server may run as another user
	require.NoError(t, server.Start())
	require.Equal(t, reasonReplica, connect(t, *d).describe("t").UncacheableReason)
}

func TestSubscribedTableIsUnsafe(t *testing.T) {
	f := openFixture(t, testenv.Postgres)
	f.createTables("own")
	f.exec("CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id)", "CREATE TABLE part PARTITION OF t DEFAULT",
		"INSERT INTO pg_subscription_rel VALUES (0, 'part'::regclass, 'r', NULL)") // as CREATE SUBSCRIPTION does
	require.Contains(t, f.describe("part").UncacheableReason, "replica")
	require.Contains(t, f.describe("t").UncacheableReason, "replica")
	require.Empty(t, f.describe("own").UncacheableReason)
}

func TestReadOnlyMySQLIsUnsafe(t *testing.T) {
	f := openFixture(t, testenv.MariaDB)
	f.createTables("t")
	root := f.connectAsRoot()
	root.exec("SET GLOBAL read_only = ON")
	defer root.exec("SET GLOBAL read_only = OFF")
	require.Equal(t, reasonReplica, f.describe("t").UncacheableReason)
	require.True(t, f.describe("t").Untrusted)
}

func TestConnectionThatMissesTheLastCommitIsUnsafe(t *testing.T) {
	f := openFixture(t, testenv.MariaDB)
	f.createTables("t")
	options := map[string]string{"autocommit=0": "autocommit", "sql_select_limit=1000": "sql_select_limit", "sql_select_limit=0": "sql_select_limit"}
	if f.isMariaDB() {
		options["tx_isolation='READ-UNCOMMITTED'"], options["system_versioning_asof='2020-01-01'"] = reasonDirtyReads, "system_versioning_asof"
	} else {
		options["transaction_isolation='READ-UNCOMMITTED'"] = reasonDirtyReads
	}
	for option, reason := range options {
		require.Contains(t, f.connectWithOptions(option).describe("t").UncacheableReason, reason, option)
	}

	f = openFixture(t, testenv.SQLite)
	f.createTables("t")
	require.Equal(t, reasonDirtyReads, f.connectWithOptions("_pragma=read_uncommitted(1)").describe("t").UncacheableReason)
}

func TestVirtualColumnThatFollowsTheClockIsUnsafe(t *testing.T) {
	f := openFixture(t, testenv.MariaDB)
	if !f.isMariaDB() {
		t.Skip("MySQL refuses such a column")
	}
	f.exec("CREATE TABLE t (id int PRIMARY KEY, born date, age int AS (timestampdiff(YEAR, born, curdate())) VIRTUAL)",
		"CREATE TABLE fixed (id int PRIMARY KEY, doc json, name text AS (json_value(doc, '$.name')) VIRTUAL)")
	require.Contains(t, f.describe("t").UncacheableReason, `"age"`)
	require.Empty(t, f.describe("fixed").UncacheableReason)
}

func TestInterpolationIsDetected(t *testing.T) {
	f := openFixture(t, testenv.MariaDB)
	require.False(t, f.identify().Interpolates)
	require.True(t, f.connectWithOptions("interpolateParams=true").identify().Interpolates)
}

func TestOnlyWhatAssignsOnUpdateRewrites(t *testing.T) {
	f := openFixture(t, testenv.MariaDB)
	f.createTables("assigned", "audited", "inserted", "log")
	f.createTrigger("a", "BEFORE UPDATE ON assigned", "SET NEW.n = 1")
	f.createTrigger("b", "BEFORE UPDATE ON audited", "DELETE FROM log")
	f.createTrigger("c", "BEFORE INSERT ON inserted", "SET NEW.n = 1")
	expected := map[string]bool{"assigned": true, "audited": false, "inserted": false}
	if f.isMariaDB() {
		f.exec("CREATE TABLE versioned (id int PRIMARY KEY) WITH SYSTEM VERSIONING")
		expected["versioned"] = true
	}
	for table, rewrites := range expected {
		require.Equal(t, rewrites, f.describe(table).Table.RewritesOnUpdate, table)
	}
}
