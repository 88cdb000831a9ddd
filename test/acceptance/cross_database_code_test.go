package acceptance

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// twoDatabases is a shop with the table items, and another database on its MySQL server.
type twoDatabases struct {
	shop, other *fixture
	names       *strings.Replacer
}

func createTwoDatabases(t *testing.T, shop *fixture) twoDatabases {
	other := newFixture(t, testenv.NewDatabase(t, shop.Kind), shop.redis)
	other.caches = shop.caches
	createEvents(t, shop)
	createEvents(t, other)
	return twoDatabases{shop, other, strings.NewReplacer(
		"SHOP", shop.plain.Migrator().CurrentDatabase(), "OTHER", other.plain.Migrator().CurrentDatabase())}
}

func (d twoDatabases) execute(t *testing.T, db *gorm.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		testenv.Execute(t, db, d.names.Replace(statement))
	}
}

const (
	updateShop      = "UPDATE SHOP.items SET stock = stock + 1 WHERE id = 1"
	createProcedure = "CREATE PROCEDURE restock() " + updateShop
	createFunction  = "CREATE FUNCTION bump(x bigint) RETURNS bigint BEGIN " + updateShop + "; RETURN x; END"
	grantAll        = "GRANT ALL ON {db}.* TO {user}"
)

func TestCodeOfAnotherDatabaseInvalidates(t *testing.T) {
	for name, c := range map[string]struct {
		definitions []string
		statement   string
	}{
		"procedure":           {[]string{createProcedure}, "CALL restock"},
		"nested procedure":    {[]string{createProcedure, "CREATE PROCEDURE wrap() BEGIN CALL restock(); END"}, "CALL OTHER.wrap()"},
		"function":            {[]string{createFunction}, "SELECT bump(1)"},
		"function in a write": {[]string{createFunction}, "UPDATE events SET n = bump(n)"},
		"view":                {[]string{createFunction, "CREATE VIEW bumps AS SELECT bump(1) AS n"}, "SELECT n FROM bumps"},
		"updatable view":      {[]string{"CREATE VIEW stocks AS SELECT id, stock FROM SHOP.items"}, "UPDATE stocks SET stock = stock + 1"},
		"trigger":             {[]string{"CREATE TRIGGER sell AFTER INSERT ON events FOR EACH ROW " + updateShop}, insertEvent},
		"function of the shop": {[]string{"CREATE FUNCTION SHOP.bump() RETURNS int BEGIN UPDATE items SET stock = stock + 1; RETURN 1; END"},
			"SELECT SHOP.bump()"},
	} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				d := createTwoDatabases(t, f)
				d.execute(t, d.other.plain, c.definitions...)
				reader, writer := connectWithGrants(t, f, grantAll).startInstance(t), d.other.startInstance(t)
				writer.limitPool(t, 1)
				requireItemInvalidated(t, reader, func() { d.execute(t, writer.DB, c.statement) })
				requireItemInvalidated(t, reader, func() {
					require.NoError(t, writer.Transaction(func(tx *gorm.DB) error { return tx.Exec(d.names.Replace(c.statement)).Error }))
				})
			}, onlyMariaDB...)
		})
	}
}

func TestUnreadableProcedureInvalidatesVisibleDatabases(t *testing.T) {
	for name, definition := range map[string]string{
		"hidden":  createProcedure,
		"dynamic": "CREATE DEFINER = OTHER_user PROCEDURE restock() BEGIN SET @q = '" + updateShop + "'; PREPARE s FROM @q; EXECUTE s; END",
	} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				d := createTwoDatabases(t, f)
				restricted := connectWithGrants(t, d.other, grantAll, d.names.Replace("GRANT SELECT, UPDATE ON SHOP.* TO {user}"))
				d.execute(t, d.other.plain, definition)
				reader, writer := connectWithGrants(t, f, grantAll).startInstance(t), restricted.startInstance(t)
				requireItemInvalidated(t, reader, func() { testenv.Execute(t, writer.DB, "CALL restock()") })
			}, onlyMariaDB...)
		})
	}
}

func TestProcedureCreatedDuringTheCallersTransaction(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		d := createTwoDatabases(t, f)
		reader, writer := connectWithGrants(t, f, grantAll).startInstance(t), d.other.startInstance(t)
		writer.limitPool(t, 1)
		tx := beginTransaction(t, writer.DB)
		d.execute(t, d.other.startInstance(t).DB, createProcedure)
		requireItemInvalidated(t, reader, func() {
			testenv.Execute(t, tx, "CALL restock()")
			requireNoError(t, tx.Commit())
		})
	}, onlyMariaDB...)
}

func TestSameNamedRoutineInAnotherDatabaseKeepsTheCache(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		d := createTwoDatabases(t, f)
		for _, db := range []*gorm.DB{f.plain, d.other.plain} {
			testenv.Execute(t, db, buildWriterFunctionDDL(f, "bump"), "CREATE PROCEDURE restock() DO bump(1)",
				"CREATE TRIGGER sell AFTER INSERT ON events FOR EACH ROW SET @n = bump(1)", "CREATE VIEW bumps AS SELECT id, bump(1) AS n FROM events")
		}
		// One user for both, as where each tenant has a database.
		restricted := connectWithGrants(t, f, grantAll, d.names.Replace("GRANT ALL ON OTHER.* TO {user}"))
		reader, writer := restricted.startInstance(t), d.other.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		testenv.Execute(t, writer.DB, "CALL restock()", "SELECT bump(1)", insertEvent)
		reader.requireQueryCount(t, 0, readFirst[item](1))
	}, onlyMariaDB...)
}

func TestFunctionThatIsHiddenFromTheReader(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createEvents(t, f)
		writer := f.startInstance(t)
		testenv.Execute(t, writer.DB, buildWriterFunctionDDL(f, "bump"), buildWriterFunctionDDL(f, "trim"), "CREATE VIEW bumps AS SELECT bump(1) AS n")
		reader := connectWithGrants(t, f, "GRANT SELECT, TRIGGER ON items TO {user}").startInstance(t)
		for _, call := range []string{"SELECT bump(1)", "SELECT trim (id) FROM events", "SELECT n FROM bumps"} {
			t.Run(call, func(t *testing.T) {
				requireItemInvalidated(t, reader, func() { testenv.Execute(t, writer.DB, call) })
			})
		}
	}, onlyMariaDB...)
}

func TestDeclaredSameNamedTableWithAReadableWriteIsAForeignCause(t *testing.T) {
	for name, c := range map[string]struct {
		definition string
		isForeign  bool
	}{
		"trigger":          {"CREATE TRIGGER sell AFTER DELETE ON sales FOR EACH ROW " + updateShop, true},
		"cascade":          {"ALTER TABLE SHOP.items ADD FOREIGN KEY (id) REFERENCES OTHER.sales (id) ON DELETE CASCADE", true},
		"declaration only": {"CREATE VIEW stocks AS SELECT * FROM items", false},
	} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				d := createTwoDatabases(t, f)
				testenv.Execute(t, f.plain, "CREATE TABLE sales (id bigint PRIMARY KEY)")
				d.execute(t, d.other.plain, "CREATE TABLE sales (id bigint PRIMARY KEY)", "INSERT INTO sales VALUES (1), (2)", c.definition)
				defer testenv.Execute(t, f.plain, "DROP TABLE items") // its foreign key would keep the other database from being dropped
				reader := f.startInstanceWith(t, instanceOptions{cache: gormcache.Config{
					Triggers: map[string][]string{"sales": {"items"}}, Views: map[string][]string{"stocks": {"items"}},
				}})
				reader.requireConsistent(t, readFirst[item](1))
				testenv.Execute(t, d.other.startInstance(t).DB, "DELETE FROM sales")
				reader.requireConsistent(t, readFirst[item](1))
				if c.isForeign {
					require.Positive(t, reader.getTableStats(t).Bypasses["foreign_cause"])
				} else {
					reader.requireCached(t, readFirst[item](1))
				}
			}, onlyMariaDB...)
		})
	}
}

// The statement is blocked until the reader has registered its table and cached the row.
func TestDirectPoolCallThatPrecedesTheFirstReadOfItsTable(t *testing.T) {
	const call = "SELECT reverse(id) FROM events"
	for name, run := range map[string]func(context.Context, gorm.ConnPool) error{
		"exec": func(ctx context.Context, pool gorm.ConnPool) error {
			_, err := pool.ExecContext(ctx, call)
			return err
		},
		"query": func(ctx context.Context, pool gorm.ConnPool) error {
			rows, err := pool.QueryContext(ctx, call)
			if err != nil {
				return err
			}
			defer rows.Close()
			return rows.Err()
		},
		"row": func(ctx context.Context, pool gorm.ConnPool) error {
			return pool.QueryRowContext(ctx, call).Scan(new(int64))
		},
	} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createEvents(t, f)
				testenv.Execute(t, f.plain, buildWriterFunctionDDL(f, "reverse"))
				writer, held, released := f.startInstance(t), make(chan struct{}), make(chan struct{})
				release := sync.OnceFunc(func() { close(released) })
				defer release()
				writer.counter.Before(func(_ context.Context, statement testenv.Statement) error {
					if string(statement) == call {
						close(held)
						<-released
					}
					return nil
				})
				wait := runAsync(t, func() error { return run(t.Context(), writer.Statement.ConnPool) })
				<-held
				requireItemInvalidated(t, f.startInstance(t), func() {
					release()
					require.NoError(t, wait())
				})
			}, onlyPostgres...)
		})
	}
}
