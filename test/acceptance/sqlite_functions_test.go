package acceptance

import (
	"database/sql/driver"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	gosqlite "github.com/glebarez/go-sqlite"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

var applicationValue atomic.Int64

// runWithSQLiteFunctions runs f in a child process, since the driver registers
// functions for all later connections of a process. zeroblob overrides a built-in.
func runWithSQLiteFunctions(t *testing.T, test func(t *testing.T, f *fixture)) {
	const childVariable = "GORMCACHE_TEST_SQLITE_FUNCTIONS"
	t.Parallel()
	if os.Getenv(childVariable) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), childVariable+"=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	getValue := func(*gosqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		return applicationValue.Load(), nil
	}
	gosqlite.MustRegisterScalarFunction("zeroblob", 1, getValue)
	gosqlite.MustRegisterScalarFunction("application_value", 0, getValue)
	runSeriallyOnDatabases(t, test, onlySQLite...)
}

func TestSQLiteFunctionThatOverridesABuiltInIsNotCached(t *testing.T) {
	runWithSQLiteFunctions(t, func(t *testing.T, f *fixture) {
		createMemos(t, f)
		testenv.Execute(t, f.plain, "CREATE VIEW memo_views AS SELECT id FROM memos WHERE score > zeroblob(1)")
		inst := f.startInstanceWith(t, memoViewOptions)
		inst.requireCached(t, ordinaryQueries...)
		for value := range int64(3) {
			applicationValue.Store(value)
			inst.requireBypass(t, readMemoCount("score > zeroblob(1)"), readAll[memoView]())
		}
	})
}

// The function's code cannot be read, so each call counts as a write. The plain handle makes that write.
func TestSQLiteApplicationFunctionMayWrite(t *testing.T) {
	runWithSQLiteFunctions(t, func(t *testing.T, f *fixture) {
		createEvents(t, f)
		writer, reader := f.startInstance(t), f.startInstance(t)
		for definition, call := range map[string]string{
			"SELECT 1": "SELECT application_value()",
			"SELECT 2": "SELECT zeroblob(1)",
			"CREATE VIEW called AS SELECT application_value() AS n":            "SELECT n FROM called",
			"CREATE TABLE defaulted (id int, n DEFAULT (application_value()))": "INSERT INTO defaulted (id) VALUES (1)",
		} {
			reader.requireCached(t, readFirst[item](1))
			testenv.Execute(t, writer.DB, definition)
			requireItemInvalidated(t, reader, func() {
				testenv.Execute(t, f.plain, "UPDATE items SET stock = stock + 1")
				testenv.Execute(t, writer.DB, call)
			})
		}
	})
}

// The reader's only connection is opened before the function is registered.
func TestSQLiteFunctionThatOnlyTheWriterHas(t *testing.T) {
	runWithSQLiteFunctions(t, func(t *testing.T, f *fixture) {
		createEvents(t, f)
		reader := f.startInstance(t)
		reader.limitPool(t, 1)
		for _, name := range []string{"writer_value", "unicode"} {
			gosqlite.MustRegisterScalarFunction(name, 1, func(*gosqlite.FunctionContext, []driver.Value) (driver.Value, error) { return int64(1), nil })
		}
		writer := f.startInstance(t)
		testenv.Execute(t, writer.DB, "CREATE VIEW called AS SELECT writer_value(1) AS n", "CREATE TABLE defaulted (id int, n DEFAULT (writer_value(1)))",
			"CREATE TRIGGER logged AFTER INSERT ON events BEGIN INSERT INTO defaulted (id) VALUES (1); END")
		for _, call := range []string{"SELECT writer_value(1)", "SELECT unicode(1)", "SELECT n FROM called", insertEvent} {
			requireItemInvalidated(t, reader, func() {
				testenv.Execute(t, f.plain, "UPDATE items SET stock = stock + 1")
				testenv.Execute(t, writer.DB, call)
			})
		}
		reader.requireCached(t, readFirst[item](1))
		testenv.Execute(t, writer.DB, "SELECT count(*) FROM events", "DELETE FROM defaulted")
		reader.requireQueryCount(t, 0, readFirst[item](1))
	})
}
