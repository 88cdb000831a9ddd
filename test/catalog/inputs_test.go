package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestViews(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.createTables("parent", "extra")
		f.createChildTable("base", "parent (id) ON DELETE CASCADE")
		f.exec("CREATE VIEW inner_view AS SELECT id, n FROM extra",
			"CREATE VIEW v AS SELECT b.id, count(*) AS total FROM base b JOIN inner_view i ON i.id = b.n GROUP BY b.id",
			"CREATE VIEW random_view AS SELECT id, "+f.byDialect("random", "rand", "random")+"() AS r FROM parent", "CREATE VIEW over_random AS SELECT * FROM random_view")
		for _, views := range []map[string][]string{nil, {"v": nil}, {"elsewhere.v": {"base"}}} {
			f.declared.Views = views
			_, err := f.tryDescribe("v")
			require.ErrorIs(f, err, ErrUndeclaredView)
		}
		f.declared.Views = map[string][]string{" V ": {f.identify().Schema + ". BASE"}, "random_view": {"parent"}, "over_random": {"parent"}}
		d := f.describe("v")
		require.Empty(f, d.UncacheableReason)
		require.True(f, d.View)
		require.Empty(f, d.Table.Key)
		require.Equal(f, []string{"id", "total"}, d.Table.Columns)
		for _, op := range rowOps {
			require.True(f, hasCause(d, "base", op, op) && hasCause(d, "extra", op, op))
			require.Equal(f, op == sqltext.Delete, hasCause(d, "parent", op, op) && !hasCause(d, "parent", sqltext.Insert, op))
		}
		require.Contains(f, f.describe("random_view").UncacheableReason, "not deterministic")
		require.Contains(f, f.describe("over_random").UncacheableReason, "not deterministic")
		if f.dialect != sqltext.MySQL {
			f.declared.Views["v"] = []string{"bsae"}
			_, err := f.tryDescribe("v")
			require.ErrorIs(f, err, ErrUndeclaredView)
			require.ErrorContains(f, err, "bsae")
		}
	})
}

func TestWritesThroughAView(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.createTables("t", "idle")
		f.exec("CREATE VIEW v AS SELECT * FROM t", "CREATE VIEW w AS SELECT * FROM v")
		f.requireCauses("idle")
		if f.dialect == sqltext.SQLite {
			f.createTrigger("g", "INSTEAD OF DELETE ON V", "DELETE FROM T")
			f.requireCauses("t", "v D>D")
			return
		}
		f.requireCauses("t", "v I>I", "v U>U", "v D>D", "w I>I", "w U>U", "w D>D")
		if f.dialect == sqltext.MySQL { // the definitions are hidden from this user
			u := f.connectAsNewUser("SELECT, UPDATE, TRIGGER ON *")
			u.requireCauses("idle", "v IUD>IUD", "w IUD>IUD")
			u.declared.Views = map[string][]string{"v": {"t"}, "w": {"t"}}
			u.requireCauses("idle", "v IUD>IUD", "w IUD>IUD") // they may call functions
			require.Contains(f, u.describe("t").HiddenDefinitions[0], "GRANT SHOW VIEW")
			u.declared.Triggers = map[string][]string{"v": nil, "w": nil}
			u.requireCauses("idle")
			require.True(f, hasCause(u.describe("t"), "w", sqltext.Update, sqltext.Update))
			require.Contains(f, u.describe("v").UncacheableReason, "GRANT SHOW VIEW")
		}
	})
}

func TestPostgresViews(t *testing.T) {
	f := openFixture(t, testenv.Postgres)
	f.createTables("t")
	f.exec("CREATE MATERIALIZED VIEW m AS SELECT * FROM t", "CREATE UNIQUE INDEX ON m (id)", "CREATE VIEW peek AS SELECT relname FROM pg_class, t")
	f.declared.Views = map[string][]string{"m": {"t"}, "peek": {"t"}}
	require.True(t, f.describe("m").View)
	require.True(t, hasCause(f.describe("m"), "t", sqltext.Insert, sqltext.Insert))
	require.Contains(t, f.describe("peek").UncacheableReason, "system table")
}

func TestRowSecurity(t *testing.T) {
	f := openFixture(t, testenv.Postgres)
	f.createTables("docs", "members", "roles", "plain")
	f.exec("ALTER TABLE docs ENABLE ROW LEVEL SECURITY", "CREATE VIEW v AS SELECT count(*) FROM docs",
		"CREATE FUNCTION my_role() RETURNS int STABLE LANGUAGE sql AS 'SELECT max(n) FROM Roles'",
		"CREATE FUNCTION fresh() RETURNS bool STABLE LANGUAGE plpgsql AS $$BEGIN RETURN now() > '2020-01-01'; END$$",
		"CREATE FUNCTION dynamic_sql() RETURNS bool LANGUAGE plpgsql AS $$BEGIN EXECUTE 'SELECT 1'; RETURN true; END$$",
		"CREATE POLICY a ON docs USING (n = current_setting('app.tenant')::int AND id IN (SELECT id FROM members) OR n = my_role())",
		"CREATE POLICY w ON docs FOR DELETE USING (fresh())")
	f.declared.Views = map[string][]string{"v": {"docs"}}
	require.False(t, f.describe("plain").RowSecurity)
	for _, name := range []string{"docs", "v"} {
		d := f.describe(name)
		require.Empty(t, d.UncacheableReason)
		require.True(t, d.RowSecurity)
		require.True(t, hasCause(d, "members", sqltext.Insert, sqltext.Insert) && hasCause(d, "roles", sqltext.Update, sqltext.Delete))
	}
	for condition, reason := range map[string]string{"CURRENT_DATE > '2020-01-01'": "clock", "fresh()": "clock", "dynamic_sql()": "cannot be read"} {
		f.exec("CREATE POLICY b ON docs USING (" + condition + ")")
		require.Contains(t, f.describe("docs").UncacheableReason, reason)
		require.Contains(t, f.describe("v").UncacheableReason, reason)
		f.exec("DROP POLICY b ON docs")
	}
}
