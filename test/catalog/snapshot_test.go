package catalog_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/test/testenv"
)

func (f *fixture) describeWith(c *Catalog, table string, generation uint64) *Description {
	f.Helper()
	d, err := c.Describe(f.Context(), f.db, Request{Name: sqltext.Name{Table: table}, Generation: generation})
	require.NoError(f, err)
	return d
}

// Each row that a query returns is allocated, so allocations also bound the rows read.
func TestDescriptionCostIsIndependentOfTheTableCount(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		tableCount := 0
		measure := func(total int) (allocations float64) {
			for ; tableCount < total; tableCount++ {
				f.createTables(fmt.Sprint("parent", tableCount))
				f.exec(fmt.Sprintf("CREATE TABLE child%[1]d (id int PRIMARY KEY, n int, FOREIGN KEY (n) REFERENCES parent%[1]d (id) ON DELETE CASCADE)", tableCount))
				f.createTrigger(fmt.Sprint("count", tableCount), fmt.Sprint("AFTER INSERT ON child", tableCount), fmt.Sprintf("UPDATE parent%d SET n = n + 1", tableCount))
			}
			c, next := New(f.dialect, Declared{}), 0
			allocations = testing.AllocsPerRun(4, func() { // after one unmeasured run
				require.NotEmpty(f, f.describeWith(c, fmt.Sprint("child", next), 1).Table.Causes)
				next++
			})
			require.EqualValues(f, 1, c.GetLoadCount(), "snapshots read")
			return allocations
		}
		small, large := measure(5), measure(40)
		require.InEpsilon(f, small, large, 0.1)
	})
}

func TestSnapshotIsReadAgainWhenDefinitionsChange(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.createTables("a", "b", "target")
		c := New(f.dialect, Declared{})
		require.Empty(f, f.describeWith(c, "target", 1).Table.Causes)
		requireCurrent := func(statements ...string) {
			f.Helper()
			before := f.describeWith(c, "target", 1)
			f.exec(statements...)
			require.NotEqual(f, before, f.describe("target"), statements)
			require.Equal(f, f.describe("target"), f.describeWith(c, "target", 1), statements)
		}
		f.createTrigger("bump", "AFTER INSERT ON a", "UPDATE target SET n = 1")
		require.NotEmpty(f, f.describeWith(c, "target", 1).Table.Causes)
		requireCurrent("ALTER TABLE a RENAME TO renamed")
		requireCurrent("CREATE TABLE z (id int PRIMARY KEY)", "DROP TABLE target",
			"CREATE TABLE target (id int PRIMARY KEY, n int, FOREIGN KEY (n) REFERENCES z (id) ON DELETE CASCADE)")
		if f.dialect == sqltext.Postgres {
			requireCurrent("ALTER TABLE renamed DISABLE TRIGGER bump")
			requireCurrent("ALTER TABLE renamed ENABLE TRIGGER bump")
			requireCurrent("CREATE OR REPLACE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN DELETE FROM target; RETURN NEW; END $$")
			requireCurrent("CREATE TABLE heir () INHERITS (target)")
		}

		loadCount := c.GetLoadCount()
		f.describeWith(c, "target", 2)
		require.Equal(f, loadCount+1, c.GetLoadCount(), "a new generation reads a snapshot")
	})
}

func TestFailedSnapshotIsNotKept(t *testing.T) {
	f := openFixture(t, testenv.SQLite)
	f.createTables("a")
	c := New(f.dialect, Declared{})
	remove := f.counter.Before(func(_ context.Context, s testenv.Statement) error {
		if strings.Contains(string(s), "pragma_foreign_key_list") {
			return context.DeadlineExceeded
		}
		return nil
	})
	_, err := c.Describe(t.Context(), f.db, Request{Name: sqltext.Name{Table: "a"}})
	require.ErrorIs(t, err, context.DeadlineExceeded)
	remove()
	require.Equal(t, f.describe("a"), f.describeWith(c, "a", 0))
}

func TestLockedTableDoesNotBlockTheSnapshot(t *testing.T) {
	f := openFixture(t, testenv.Postgres)
	f.createTables("ruled", "logged", "idle")
	f.exec("CREATE RULE r AS ON UPDATE TO ruled DO ALSO INSERT INTO logged VALUES (NEW.id)",
		"CREATE FUNCTION clear() RETURNS void BEGIN ATOMIC DELETE FROM ruled; END")
	expected := f.describe("idle")
	tx, err := connect(t, f.database).db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "LOCK TABLE ruled, logged IN ACCESS EXCLUSIVE MODE")
	require.NoError(t, err)
	require.Equal(t, expected, f.connectWithOptions("lock_timeout=1000").describe("idle"))
}

// measureDescriptions returns the allocations of one description, after one that is not measured.
func (f *fixture) measureDescriptions(nameFormat string) float64 {
	c, next := New(f.dialect, f.declared), 0
	return testing.AllocsPerRun(4, func() {
		_, err := c.Describe(f.Context(), f.db, Request{Name: sqltext.SplitName(fmt.Sprintf(nameFormat, next)), Generation: 1})
		require.NoError(f, err)
		next++
	})
}

func TestDescriptionCostOfADeclaredView(t *testing.T) {
	forEachDialect(t, func(f *fixture) {
		f.declared.Views = map[string][]string{}
		measure := func(total int) float64 {
			for i := len(f.declared.Views); i < total; i++ {
				f.createTables(fmt.Sprint("t", i))
				f.exec(fmt.Sprintf("CREATE VIEW v%[1]d AS SELECT id FROM t%[1]d", i))
				f.declared.Views[fmt.Sprint("v", i)] = []string{fmt.Sprint("t", i)}
			}
			return f.measureDescriptions("v%d")
		}
		require.InEpsilon(f, measure(5), measure(60), 0.1)
	})
}

func TestDescriptionCostWithTenantTriggers(t *testing.T) {
	for name, body := range map[string]string{
		"unqualified": "INSERT INTO audit VALUES (NEW.id)", "dynamic": "EXECUTE format('INSERT INTO %I.audit VALUES (1)', TG_TABLE_SCHEMA)",
	} {
		t.Run(name, func(t *testing.T) {
			f := openFixture(t, testenv.Postgres)
			f.createTables("owners")
			f.exec("CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + body + "; RETURN NEW; END $$")
			tenantCount := 0
			measure := func(total int) float64 {
				for ; tenantCount < total; tenantCount++ {
					f.exec(fmt.Sprintf(`CREATE SCHEMA s%[1]d; CREATE TABLE s%[1]d.audit (id int);
						CREATE TABLE s%[1]d.items (id int REFERENCES owners ON UPDATE CASCADE);
						CREATE TRIGGER g AFTER UPDATE ON s%[1]d.items FOR EACH ROW EXECUTE FUNCTION log_row()`, tenantCount))
				}
				return f.measureDescriptions("s%d.audit")
			}
			require.InEpsilon(f, measure(40), measure(120), 0.1)

			f.exec("CREATE FUNCTION renumber() RETURNS void LANGUAGE sql AS 'UPDATE s7.items SET id = id'")
			c := New(f.dialect, Declared{})
			describe := func() *Description {
				d, err := c.Describe(f.Context(), f.db, Request{Name: sqltext.SplitName("s1.audit"), Generation: 1})
				require.NoError(f, err)
				return d
			}
			d := describe()
			require.True(f, hasCause(d, "items", sqltext.Update, sqltext.Insert))
			require.True(f, hasCause(d, "owners", sqltext.Update, sqltext.Insert))
			require.Equal(f, []string{"renumber"}, d.Table.Routines)
			require.Equal(f, d, describe())
			f.exec("CREATE TABLE late (id int PRIMARY KEY)", "ALTER TABLE s9.items ADD FOREIGN KEY (id) REFERENCES late ON DELETE SET NULL")
			require.True(f, hasCause(describe(), "late", sqltext.Delete, sqltext.Insert))
		})
	}
}
