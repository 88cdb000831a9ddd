package acceptance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

// buildWriterFunctionDDL returns DDL for a function that takes and returns a bigint, and changes item 1.
func buildWriterFunctionDDL(f *fixture, name string) string {
	const update = "UPDATE items SET stock = stock + 1 WHERE id = 1"
	return selectByDialect(f, "", "CREATE FUNCTION "+name+"(x bigint) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN "+update+"; RETURN x; END'",
		"CREATE FUNCTION `"+name+"`(x bigint) RETURNS bigint BEGIN "+update+"; RETURN x; END")
}

const (
	insertEvent     = "INSERT INTO events (id) VALUES (2)"
	defineImmutable = "CREATE FUNCTION wrap(x bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN bump(x); END'"
)

// writingCode lists definitions on top of the function bump, each with a statement that then calls it.
var writingCode = map[string]struct {
	kinds       []string
	definitions []string
	statement   string
}{
	"default":           {onlyPostgres, []string{"ALTER TABLE events ALTER n SET DEFAULT bump(1)"}, insertEvent},
	"new table":         {onlyPostgres, []string{"CREATE TABLE copies (id int, n bigint DEFAULT 1 + bump(1))"}, "INSERT INTO copies (id) VALUES (1)"},
	"check":             {onlyPostgres, []string{"ALTER TABLE events ADD CHECK (bump(id) > 0)"}, insertEvent},
	"index":             {onlyPostgres, []string{defineImmutable, "CREATE INDEX ON events (wrap(id))"}, insertEvent},
	"generated":         {onlyPostgres, []string{defineImmutable, "ALTER TABLE events ADD g bigint GENERATED ALWAYS AS (wrap(id)) STORED"}, insertEvent},
	"domain check":      {onlyPostgres, []string{"CREATE DOMAIN d AS bigint CHECK (bump(VALUE) > 0)", "ALTER TABLE events ADD v d"}, "UPDATE events SET v = 1"},
	"domain cast":       {onlyPostgres, []string{"CREATE DOMAIN d AS bigint CHECK (bump(VALUE) > 0)", "CREATE DOMAIN e AS d"}, "SELECT 1::e"},
	"domain array":      {onlyPostgres, []string{"CREATE DOMAIN d AS bigint CHECK (bump(VALUE) > 0)", "ALTER TABLE events ADD v d[]"}, "UPDATE events SET v = '{1}'"},
	"falsely immutable": {onlyPostgres, []string{defineImmutable}, "SELECT wrap(id) FROM events"},
	"copied default": {onlyPostgres, []string{"ALTER TABLE events ALTER n SET DEFAULT bump(1)", "CREATE TABLE copies (LIKE events INCLUDING ALL)"},
		"INSERT INTO copies (id) VALUES (1)"},
	"domain default": {onlyPostgres, []string{"CREATE DOMAIN d AS bigint DEFAULT bump(1)", "ALTER TABLE events ADD v d"}, insertEvent},
	"argument default": {onlyPostgres, []string{"CREATE FUNCTION lower(x bigint DEFAULT bump(1)) RETURNS bigint LANGUAGE sql AS 'SELECT x'"},
		"SELECT lower()"},
	"falsely stable, dynamic": {onlyPostgres, []string{
		"CREATE FUNCTION wrap() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'SELECT bu' || 'mp(1)'; RETURN 1; END $$"}, "SELECT wrap()"},
	"operator": {onlyPostgres, []string{"CREATE OPERATOR ! (RIGHTARG = bigint, FUNCTION = bump)"}, "SELECT !id FROM events"},
	"operator in a default": {onlyPostgres, []string{"CREATE OPERATOR ! (RIGHTARG = bigint, FUNCTION = bump)",
		"ALTER TABLE events ALTER n SET DEFAULT !1"}, insertEvent},
	"cast": {onlyPostgres, []string{"CREATE FUNCTION to_bool(bigint) RETURNS bool LANGUAGE sql AS 'SELECT bump($1) > 0'",
		"CREATE CAST (bigint AS bool) WITH FUNCTION to_bool(bigint)"}, "SELECT id::boolean FROM events"},
	"aggregate": {onlyPostgres, []string{"CREATE FUNCTION fold(bigint, bool) RETURNS bigint LANGUAGE sql AS 'SELECT bump(1)'",
		"CREATE AGGREGATE sum(bool) (SFUNC = fold, STYPE = bigint)"}, "SELECT sum(id > 0) FROM events"},
	"functional notation": {onlyPostgres, []string{"CREATE FUNCTION touch(events) RETURNS bigint LANGUAGE sql AS 'SELECT bump(1)'"},
		"SELECT e.touch FROM events e"},
	"trigger condition": {onlyPostgres, []string{
		"CREATE TRIGGER g BEFORE UPDATE ON events FOR EACH ROW WHEN (bump(NEW.id) > 0) EXECUTE FUNCTION suppress_redundant_updates_trigger()"},
		"UPDATE events SET n = 5"},
	"policy": {onlyPostgres, []string{"GRANT ALL ON items, events TO pg_monitor", "ALTER TABLE events ENABLE ROW LEVEL SECURITY",
		"CREATE POLICY p ON events USING (bump(id) > 0)", "CREATE VIEW guarded AS SELECT * FROM events", "ALTER VIEW guarded OWNER TO pg_monitor"},
		"SELECT * FROM guarded"},
	"view": {serverKinds, []string{"CREATE VIEW inner_view AS SELECT bump(id) AS n FROM events", "CREATE VIEW outer_view AS SELECT n FROM inner_view"},
		"SELECT n FROM outer_view"},
	"view within a write": {serverKinds, []string{"CREATE VIEW inner_view AS SELECT bump(1) AS n"}, "INSERT INTO events (id) SELECT n FROM inner_view"},
}

func createEvents(t *testing.T, f *fixture) {
	createItems(t, f, 2)
	createTable(t, f, brand{Name: "Acme"})
	testenv.Execute(t, f.plain, "CREATE TABLE events (id bigint, n bigint)", "INSERT INTO events VALUES (1, 1)")
}

// requireItemInvalidated checks that write changes item 1, and that reader sees it at once.
func requireItemInvalidated(t *testing.T, reader *instance, write func()) {
	t.Helper()
	// No call synchronizes the writer, which learns of the reader's record by its heartbeats alone.
	for deadline := time.Now().Add(testenv.WaitTimeout); reader.requireSameResult(t, readFirst[item](1)) > 0; {
		require.True(t, time.Now().Before(deadline), "item 1 is never cached")
	}
	before := getStock(t, reader.fixture.plain, 1)
	write()
	require.NotEqual(t, before, getStock(t, reader.fixture.plain, 1))
	reader.requireConsistent(t, readFirst[item](1))
}

func TestUserDefinedCodeThatWritesInvalidates(t *testing.T) {
	for name, c := range writingCode {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createEvents(t, f)
				testenv.Execute(t, f.plain, buildWriterFunctionDDL(f, "bump"))
				writer, reader := f.startInstance(t), f.startInstance(t)
				for _, definition := range c.definitions {
					reader.requireCached(t, readFirst[item](1))
					testenv.Execute(t, writer.DB, definition)
				}
				requireItemInvalidated(t, reader, func() { testenv.Execute(t, writer.DB, c.statement) })
			}, c.kinds...)
		})
	}
}

func TestWritingFunctionNamedLikeABuiltIn(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createEvents(t, f)
		writer, reader := f.startInstance(t), f.startInstance(t)
		prepared := f.startInstanceWith(t, instanceOptions{gorm: gorm.Config{PrepareStmt: true}})
		reader.requireCached(t, readFirst[item](1), readFirst[brand](1))
		testenv.Execute(t, f.startInstance(t).DB, buildWriterFunctionDDL(f, selectByDialect(f, "", "reverse", "trim")))
		call := selectByDialect(f, "", "SELECT reverse(id) FROM events", "SELECT trim (id) FROM events")
		var n int64
		for _, db := range []*gorm.DB{writer.DB, prepared.DB} {
			requireItemInvalidated(t, reader, func() { requireNoError(t, db.Raw(call).Scan(&n)) })
			requireItemInvalidated(t, reader, func() { requireNoError(t, db.Raw(call).Find(&n)) })
			requireItemInvalidated(t, reader, func() {
				require.NoError(t, db.Transaction(func(tx *gorm.DB) error { return tx.Exec(call).Error }))
			})
		}
		reader.requireCached(t, readFirst[item](1), readFirst[brand](1))
		waits := writer.cache.Stats().WriteWaits
		testenv.Execute(t, writer.DB, "SELECT count(*), lower('A') FROM events WHERE id = 1")
		require.Equal(t, waits, writer.cache.Stats().WriteWaits, "a SELECT of built-ins took a fence")
		reader.requireQueryCount(t, 0, readFirst[item](1))
		testenv.Execute(t, writer.DB, call)
		reader.requireQueryCount(t, 0, readFirst[brand](1))
	}, serverKinds...)
}

func TestWritingSelectThatPrecedesTheFirstReadOfItsTable(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createEvents(t, f)
		testenv.Execute(t, f.plain, buildWriterFunctionDDL(f, "reverse"))
		tx := beginTransaction(t, f.startInstance(t).DB)
		testenv.Execute(t, tx, "SELECT reverse(id) FROM events")
		requireItemInvalidated(t, f.startInstance(t), func() { requireNoError(t, tx.Commit()) })
	}, testenv.Postgres)
}
