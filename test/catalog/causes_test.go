package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
	"github.com/gormcache/gormcache/test/testenv"
)

// createChildTable creates a table (id, n) whose n refers to a parent.
func (f *fixture) createChildTable(name, references string) {
	f.Helper()
	f.exec("CREATE TABLE " + name + " (id int PRIMARY KEY, n int UNIQUE, FOREIGN KEY (n) REFERENCES " + references + ")")
}

func TestForeignKeys(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.createTables("a")
		f.createChildTable("b", f.byDialect("a", "a (id)", "A")+" ON DELETE CASCADE ON UPDATE CASCADE")
		f.createChildTable("c", "b (id) ON DELETE SET NULL ON UPDATE CASCADE")
		f.createChildTable("d", "c (id) ON DELETE CASCADE")
		f.createChildTable("e", "b (n) ON UPDATE CASCADE")
		f.createChildTable("strict_child", "a (id)")
		f.createChildTable("tree", "tree (id) ON DELETE CASCADE")
		f.requireCauses("a")
		f.requireCauses("b", "a D>D", "a U(id)>U")
		f.requireCauses("c", "a D>U", "b D>U", "b U(id)>U")
		f.requireCauses("d", "c D>D")
		f.requireCauses("e", "a U(id)>U", "b U(n)>U")
		f.requireCauses("strict_child")
		f.requireCauses("tree", "tree D>D")
	})
}

func TestCascadeIsNotNarrowedToAComputedColumn(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.exec("CREATE TABLE gen (id int, g int GENERATED ALWAYS AS (id + 1) STORED UNIQUE)", "CREATE TABLE moved (id int PRIMARY KEY, n int UNIQUE)")
		f.createChildTable("a", "gen (g) ON UPDATE CASCADE")
		f.createChildTable("b", "moved (n) ON UPDATE CASCADE")
		f.createTrigger("bump", f.byDialect("BEFORE", "BEFORE", "AFTER")+" UPDATE ON moved",
			f.byDialect("NEW.n := NEW.n + 1", "SET NEW.n = NEW.n + 1", "UPDATE moved SET n = n + 1 WHERE id = NEW.id"))
		f.requireCauses("a", "gen U>U")
		f.requireCauses("b", "moved U>U")
	})
}

func TestCommonTriggersAddNoCauses(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.exec("CREATE TABLE t (id int PRIMARY KEY, updated_at timestamp NULL)", "CREATE TABLE audit (id int, at timestamp NULL)")
		f.createChildTable("other", "t (id) ON UPDATE CASCADE")
		f.createTrigger("touch", f.byDialect("BEFORE", "BEFORE", "AFTER")+" UPDATE ON t",
			f.byDialect("NEW.updated_at = now()", "SET NEW.updated_at = NOW()", "UPDATE t SET updated_at = CURRENT_TIMESTAMP WHERE id = NEW.id"))
		f.createTrigger("log", "AFTER DELETE ON t", "INSERT INTO audit VALUES (OLD.id, CURRENT_TIMESTAMP)")
		f.requireCauses("t")
		f.requireCauses("other", "t U(id)>U")
		f.requireCauses("audit", "t D>I")
		require.Equal(f, "updated_at", f.listComputedColumns("t"))
	})
}

func TestSQLiteTriggersOnTheirOwnTable(t *testing.T) {
	f := openFixture(t, testenv.SQLite)
	i := 0
	for body, hasNoCauses := range map[string]bool{
		"UPDATE %s SET n = 1 WHERE rowid = new.rowid":                      true,
		`UPDATE "%s" SET n = (1), m = 2 WHERE OLD.id = [id] AND n <> 1`:    true,
		"UPDATE %[1]s SET n = 1 WHERE %[1]s.ID = NEW.id -- ; END\n":        true,
		"UPDATE %s SET n = 1 WHERE id = NEW.id AND n = 1 OR n = 2":         false,
		"UPDATE %s SET n = 1 WHERE n BETWEEN 0 AND id = NEW.id":            false,
		"UPDATE %s SET n = 1 WHERE id = NEW.id + 1":                        false,
		"UPDATE %s SET n = 1 WHERE id = NEW.n":                             false,
		"UPDATE %s SET n = 1 WHERE NEW.id = NEW.id":                        false,
		"UPDATE %s SET n = 1 WHERE m = NEW.m":                              false,
		"UPDATE %s SET id = 1 WHERE id = NEW.id":                           false,
		"UPDATE %s SET rowid = 1 WHERE id = NEW.id":                        false,
		"UPDATE OR REPLACE %s SET n = 1 WHERE id = NEW.id":                 false,
		"UPDATE %[1]s SET n = 1 WHERE id = NEW.id; UPDATE %[1]s SET m = 1": false,
	} {
		i++
		name := fmt.Sprint("t", i)
		f.exec("CREATE TABLE " + name + " (id integer PRIMARY KEY, n int, m int, begin int)")
		f.createTrigger(name+"t", "AFTER UPDATE OF begin ON "+name, fmt.Sprintf(body, name))
		require.Equal(t, hasNoCauses, f.describe(name).Table.Causes == nil, body)
	}
}

func TestSQLiteReplace(t *testing.T) {
	f := openFixture(t, testenv.SQLite)
	f.exec("CREATE TABLE p (id int PRIMARY KEY, n int UNIQUE ON /**/ CONFLICT REPLACE)", "CREATE TABLE q (s text DEFAULT 'on conflict replace')")
	f.createChildTable("c", "p ON DELETE CASCADE")
	require.True(t, f.describe("p").Table.ReplacesOnConflict)
	require.False(t, f.describe("q").Table.ReplacesOnConflict)
	f.requireCauses("p")
	f.requireCauses("c", "p IUD>D")
}

func TestTriggersAndFunctions(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.createTables("orders", "stock", "totals", "idle")
		f.createChildTable("holds", "stock (id) ON DELETE CASCADE")
		write := "DELETE FROM totals"
		if f.dialect != sqltext.SQLite {
			function := func(name, body string) {
				f.exec("CREATE FUNCTION " + name + "() RETURNS int " +
					f.byDialect("LANGUAGE plpgsql AS $$", "", "") + " BEGIN " + body + "; END " + f.byDialect("$$", "", ""))
			}
			function("Wipe", write+"; RETURN 1")
			function("via", "RETURN wipe()")
			function("harmless", "RETURN (SELECT count(*) FROM totals)")
			write = f.byDialect("PERFORM via()", "SET @x = via()", "")
			require.Equal(f, []string{"via", "wipe"}, f.describe("totals").Table.Routines)
			require.Empty(f, f.describe("idle").Table.Routines)
		}
		f.createTrigger("sell", "AFTER DELETE ON orders", "DELETE FROM stock WHERE id = OLD.n")
		f.createTrigger("recount", "AFTER DELETE ON stock", write)
		f.requireCauses("totals", "orders D>D", "stock D>D")
		f.requireCauses("holds", "orders D>D", "stock D>D")
		f.requireCauses("idle")
	})
}

func TestUnreadableTrigger(t *testing.T) {
	for _, kind := range []string{testenv.Postgres, testenv.MariaDB} {
		t.Run(kind, func(t *testing.T) {
			f := openFixture(t, kind)
			f.createTables("dynamic_sql", "named", "idle")
			f.createTrigger("dynamic", "AFTER INSERT ON dynamic_sql", f.byDialect("EXECUTE 'DELETE FROM ' || NEW.n", "SET @x = out_of_sight()", ""))
			f.requireCauses("idle", "dynamic_sql I>IUD")
			f.declared.Triggers = map[string][]string{" " + f.identify().Schema + " . DYNAMIC_SQL ": {" Named"}}
			f.requireCauses("idle")
			f.requireCauses("named", "dynamic_sql I>IUD")
			f.declared.Triggers = map[string][]string{"dynamic_sql": nil}
			f.requireCauses("named")
			f.declared.Triggers = map[string][]string{"elsewhere.dynamic_sql": nil}
			f.requireCauses("named", "dynamic_sql I>IUD")
		})
	}
}

func TestPostgresCode(t *testing.T) {
	f := openFixture(t, testenv.Postgres)
	f.createTables("ruled", "a", "b", "counters", "emptied")
	f.exec("CREATE EXTENSION moddatetime", `CREATE EXTENSION "uuid-ossp"`,
		"CREATE FUNCTION next_number() RETURNS int LANGUAGE sql AS 'UPDATE counters SET n = n + 1 RETURNING n'",
		"CREATE FUNCTION steady() RETURNS int STABLE LANGUAGE sql AS 'SELECT next_number()'",
		"CREATE TABLE t (id uuid DEFAULT uuid_generate_v4(), at timestamp, v tsvector, s text, n int DEFAULT next_number())",
		"CREATE TRIGGER m BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION moddatetime(at)",
		"CREATE TRIGGER v BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(v, 'pg_catalog.simple', s)",
		"CREATE RULE r AS ON UPDATE TO ruled WHERE NEW.n > 0 DO ALSO (DELETE FROM a; INSERT INTO b VALUES (NEW.id))",
		"CREATE RULE s AS ON DELETE TO ruled DO INSTEAD UPDATE ruled SET n = 0",
		"CREATE RULE q AS ON INSERT TO ruled DO INSTEAD NOTHING",
		"CREATE FUNCTION clear() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN TRUNCATE emptied; RETURN NULL; END'",
		"CREATE TRIGGER c AFTER TRUNCATE ON t EXECUTE FUNCTION clear()")
	f.requireCauses("t")
	require.Equal(t, "at,v", f.listComputedColumns("t"))
	require.Empty(t, f.describe("t").Table.Routines)
	f.requireCauses("counters", "t IU>U")
	f.requireCauses("a", "ruled UD>D")
	f.requireCauses("b", "ruled UD>I")
	f.requireCauses("ruled", "ruled D>U")
	require.Equal(t, "t", f.describe("emptied").Table.Causes[0].Table)
	require.Equal(t, []string{"next_number", "steady", "template t"}, f.describe("counters").Table.Routines)

	if _, err := f.db.Exec("CREATE FUNCTION atomic_body() RETURNS void BEGIN ATOMIC DELETE FROM a; END"); err == nil { // PostgreSQL 14 and later
		f.exec("CREATE FUNCTION short_body() RETURNS int RETURN steady()")
		require.Equal(t, []string{"atomic_body"}, f.describe("a").Table.Routines)
		require.Contains(t, f.describe("counters").Table.Routines, "short_body")
	}
}

func TestPartitionsAndInheritance(t *testing.T) {
	f := openFixture(t, testenv.Postgres)
	f.exec("CREATE TABLE whole (id int PRIMARY KEY, n int) PARTITION BY LIST (id)",
		"CREATE TABLE one PARTITION OF whole FOR VALUES IN (1)", "CREATE TABLE two PARTITION OF whole FOR VALUES IN (2)",
		"CREATE TABLE ma (a int)", "CREATE TABLE pa (b int)", "CREATE TABLE kid () INHERITS (ma, pa)")
	f.createTrigger("stamp", "BEFORE INSERT ON one", "NEW.n := 1")
	f.requireCauses("whole", "one I>I", "one U>U", "one D>D", "two I>I", "two U>U", "two D>D")
	f.requireCauses("one", "whole I>I", "whole U>IUD", "whole D>D")
	f.requireCauses("kid", "ma U>U", "ma D>D", "pa U>U", "pa D>D")
	f.requireCauses("ma", "kid I>I", "kid U>U", "kid D>D", "pa U>U", "pa D>D")
	require.Equal(t, "n", f.listComputedColumns("whole"))
	require.Empty(t, f.listComputedColumns("two"))
}

func TestMySQLPrivileges(t *testing.T) {
	f := openFixture(t, testenv.MariaDB)
	f.createTables("top", "dynamic_sql", "idle")
	f.createChildTable("middle", "top (id) ON DELETE CASCADE")
	f.createChildTable("bottom", "middle (id) ON DELETE CASCADE")
	f.createTrigger("hidden", "AFTER INSERT ON dynamic_sql", "DELETE FROM bottom")
	f.exec("CREATE FUNCTION secret() RETURNS int RETURN 1")
	require.Empty(t, f.describe("bottom").HiddenDefinitions)

	u := f.connectAsNewUser("SELECT, INSERT, UPDATE, DELETE, EXECUTE ON *")
	require.Contains(t, u.describe("idle").HiddenDefinitions[0], "TRIGGER privilege")
	require.Equal(t, []string{"secret"}, u.describe("idle").Table.Routines)
	if f.isMariaDB() {
		u.requireCauses("idle", "dynamic_sql I>IUD")
	}
	u.declared.Triggers = map[string][]string{"dynamic_sql": {"idle"}}
	require.Equal(t, "dynamic_sql", u.describe("idle").Table.Causes[0].Table)
	if f.isMariaDB() {
		u.requireCauses("top")
	} else { // any other table may have a hidden trigger, idle included
		u.requireCauses("top", "dynamic_sql IUD>IUD", keying.AnyTable+" IUD>IUD")
	}

	// Whatever is hidden, a delete from top must still reach bottom.
	for _, grants := range [][]string{{"SELECT ON *"}, {"SELECT, DELETE ON top", "SELECT, DELETE ON bottom"}} {
		d := f.connectAsNewUser(grants...).describe("bottom")
		require.NotEmpty(t, d.HiddenDefinitions)
		require.True(t, hasCause(d, "top", sqltext.Delete, sqltext.Delete), "%v: %v", grants, d.Table.Causes)
	}
}

func TestMySQLBodiesWithEscapes(t *testing.T) {
	f := openFixture(t, testenv.MariaDB)
	f.createTables("a", "b", "idle")
	const body = `SET @x = 'it''s'; DELETE FROM b; SET @y = 'it\'s'`
	f.createTrigger("g", "AFTER DELETE ON a", body)
	f.exec("CREATE FUNCTION quoted() RETURNS int BEGIN " + body + "; RETURN 1; END")
	f.requireCauses("b", "a D>D")
	f.requireCauses("idle")
	require.Equal(t, []string{"quoted"}, f.describe("b").Table.Routines)
}

func hasCause(d *Description, table string, on, effect sqltext.Op) bool {
	return slices.ContainsFunc(d.Table.Causes, func(c keying.Cause) bool { return c.Table == table && c.On&on != 0 && c.Effect&effect != 0 })
}

// The database is the oracle: whatever a write really changes in another table has a cause.
func TestCausesCoverWhatRandomSchemasDo(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		const tables = 12
		random := rand.New(rand.NewPCG(1, 2))
		writes := map[sqltext.Op]string{
			sqltext.Insert: "INSERT INTO t%[1]d (id) SELECT max(id) + 100 FROM t%[1]d",
			sqltext.Update: "UPDATE t%d SET id = id + 1000 WHERE id = 1",
			sqltext.Delete: "DELETE FROM t%d WHERE id = 2",
		}
		actions := []string{"CASCADE", "SET NULL"}
		f.createTables("t0")
		f.exec("INSERT INTO t0 VALUES (1, 1), (2, 2), (3, 3)")
		for i := 1; i < tables; i++ {
			f.createChildTable(fmt.Sprint("t", i), fmt.Sprintf("t%d (id) ON DELETE %s ON UPDATE %s", random.IntN(i), actions[random.IntN(2)], actions[random.IntN(2)]))
			f.exec(fmt.Sprintf("INSERT INTO t%d VALUES (1, 1), (2, 2), (3, 3)", i))
		}
		for i := range tables - 1 {
			f.createTrigger(fmt.Sprint("g", i), fmt.Sprintf("AFTER %s ON t%d", []string{"INSERT", "UPDATE", "DELETE"}[random.IntN(3)], i),
				fmt.Sprintf(writes[rowOps[random.IntN(3)]], i+1+random.IntN(tables-i-1)))
		}
		contents := func(q Queryer, i int) map[string]string {
			rows, err := query(f.Context(), q, fmt.Sprint("SELECT id, n FROM t", i))
			require.NoError(f, err)
			m := map[string]string{}
			for _, r := range rows {
				m[r[0]] = "=" + r[1]
			}
			return m
		}
		before, described, changes := make([]map[string]string, tables), make([]*Description, tables), 0
		for i := range tables {
			before[i], described[i] = contents(f.db, i), f.describe(fmt.Sprint("t", i))
			require.Equal(f, described[i], f.describe(fmt.Sprint("t", i)))
		}
		for i := range tables {
			for _, op := range rowOps {
				tx, err := f.db.BeginTx(f.Context(), nil)
				require.NoError(f, err)
				_, err = tx.ExecContext(f.Context(), fmt.Sprintf(writes[op], i))
				require.NoError(f, err)
				for j := i + 1; j < tables; j++ {
					after := contents(tx, j)
					check := func(a, b map[string]string, effect sqltext.Op) {
						for id, n := range a {
							if b[id] != n {
								changes++
								require.True(f, hasCause(described[j], fmt.Sprint("t", i), op, effect), "%s on t%d changed t%d", formatOp(op), i, j)
							}
						}
					}
					check(before[j], after, sqltext.Update|sqltext.Delete)
					check(after, before[j], sqltext.Update|sqltext.Insert)
				}
				require.NoError(f, tx.Rollback())
			}
		}
		require.Greater(f, changes, 50)
	})
}

func TestCatalogQueryCountIsBounded(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.createTables("t")
		const writers = MySQLByNameLimit + 8
		for i := range writers {
			f.createTables(fmt.Sprint("p", i))
			f.createChildTable(fmt.Sprint("w", i), fmt.Sprintf("p%d (id) ON DELETE CASCADE", i))
			f.createTrigger(fmt.Sprint("g", i), fmt.Sprint("AFTER DELETE ON w", i), "DELETE FROM t")
		}
		f.counter.Reset()
		require.Len(f, f.describe("t").Table.Causes, 2*writers)
		require.LessOrEqual(f, f.counter.CatalogQueries(), 22) // MySQL needs the most
		require.Empty(f, f.counter.Statements(), "every query has the marker")
	})
}

func TestAFailedQueryFailsTheDescription(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.createTables("t")
		f.exec("CREATE VIEW v AS SELECT * FROM t")
		f.declared.Views = map[string][]string{"v": {"t"}}
		f.counter.Reset()
		f.describe("v")
		injectedErr := errors.New("broken")
		for n := range f.counter.CatalogQueries() {
			remove := f.counter.Before(func(context.Context, testenv.Statement) error {
				if n--; n == -1 {
					return injectedErr
				}
				return nil
			})
			_, err := f.tryDescribe("v")
			require.ErrorIs(f, err, injectedErr)
			remove()
		}
	})
}

func TestDSNOptionsDoNotMatter(t *testing.T) {
	options := map[sqltext.Dialect][]string{
		sqltext.Postgres: {"default_query_exec_mode=simple_protocol", "default_query_exec_mode=exec", "default_transaction_read_only=on", "quote_all_identifiers=on"},
		sqltext.MySQL:    {"interpolateParams=true", "columnsWithAlias=true", "sql_select_limit=10000", "sql_mode='ANSI,NO_BACKSLASH_ESCAPES'", "collation=utf8mb4_bin"},
		sqltext.SQLite:   {"_pragma=query_only(1)", "_pragma=case_sensitive_like(1)", "_pragma=reverse_unordered_selects(1)", "_pragma=trusted_schema(0)"},
	}
	forEachDialect(t, func(f *fixture) {
		f.createTables("a", "b")
		f.createChildTable("t", "a (id) ON DELETE CASCADE ON UPDATE CASCADE")
		f.createTrigger("g", "AFTER DELETE ON b", "DELETE FROM a")
		expected := f.describe("t")
		require.Len(f, expected.Table.Causes, 3)
		for _, o := range options[f.dialect] {
			require.Equal(f, expected, f.connectWithOptions(o).describe("t"), o)
			require.Equal(f, f.identify().Server, f.connectWithOptions(o).identify().Server, o)
		}
		if f.dialect == sqltext.Postgres {
			require.Equal(f, expected, f.connectAsNewUser("SELECT ON t").describe("t"))
		}
	})
}
