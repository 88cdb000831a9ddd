package acceptance

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// createTrigger creates a row trigger through db. An example of event is "AFTER INSERT ON sales".
func createTrigger(t *testing.T, f *fixture, db *gorm.DB, name, event, body string) {
	t.Helper()
	action := "BEGIN " + body + "; END"
	if f.isOneOf(onlyPostgres) {
		testenv.Execute(t, db, fmt.Sprintf("CREATE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN %s; RETURN NEW; END $$", name, body))
		action = "EXECUTE FUNCTION " + name + "()"
	}
	testenv.Execute(t, db, fmt.Sprintf("CREATE TRIGGER %s %s FOR EACH ROW %s", name, event, action))
}

func createSales(t *testing.T, f *fixture) {
	createItems(t, f, 2)
	createTable(t, f, brand{Name: "Acme"})
	testenv.Execute(t, f.plain, "CREATE TABLE sales (item_id bigint)", "CREATE TABLE orders (item_id bigint)")
}

const sellOne = "UPDATE items SET stock = stock - 1 WHERE id = NEW.item_id"

func TestTriggerThatWritesACachedTable(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createSales(t, f)
		createTrigger(t, f, f.plain, "sell", "AFTER INSERT ON sales", sellOne)
		createTrigger(t, f, f.plain, "place", "AFTER INSERT ON orders", "INSERT INTO sales VALUES (NEW.item_id)")
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[brand](1))
		verifyAfterEachWrite(t, writer, []writeStep{newSQLStep("INSERT INTO sales VALUES (1)"), newSQLStep("INSERT INTO orders VALUES (1)")}, reader.requireCached, readFirst[item](1))
		testenv.Execute(t, writer.DB, "UPDATE sales SET item_id = 2")
		reader.requireQueryCount(t, 0, readFirst[brand](1), readFirst[item](1))
	})
}

func TestTriggerAddedWhileRunning(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createSales(t, f)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		createTrigger(t, f, writer.DB, "sell", "AFTER INSERT ON sales", sellOne)
		verifyAfterEachWrite(t, writer, []writeStep{newSQLStep("INSERT INTO sales VALUES (1)")}, reader.requireCached, readFirst[item](1))
	})
}

func TestCommonTriggersInvalidateOnlyTheWrittenRow(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createSales(t, f)
		createTrigger(t, f, f.plain, "audit", "AFTER UPDATE ON items", "INSERT INTO sales VALUES (NEW.id)")
		createTrigger(t, f, f.plain, "touch", selectByDialect(f, "AFTER UPDATE OF stock ON items", "BEFORE UPDATE ON items", "BEFORE UPDATE ON items"),
			selectByDialect(f, "UPDATE items SET name = CURRENT_TIMESTAMP WHERE id = NEW.id", "NEW.name := now()", "SET NEW.name = now()"))
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[item](1), readFirst[item](2), readFirst[brand](1))
		require.NoError(t, addStock(writer.DB, 1))
		reader.requireQueryCount(t, 1, readFirst[item](1))
		reader.requireQueryCount(t, 0, readFirst[item](2), readFirst[brand](1))
	})
}

func TestTriggerThatAssignsTheKeys(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMembers(t, f)
		createTrigger(t, f, f.plain, "choose", "BEFORE INSERT ON members",
			selectByDialect(f, "", "NEW.id := NEW.id + 10; NEW.email := 'chosen'", "SET NEW.id = NEW.id + 10, NEW.email = 'chosen'"))
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{newSQLStep("INSERT INTO members (id, email) VALUES (5, 'given')")}, f.startInstance(t).requireCached, readFirst[member](15), readByEmail("chosen"))
	}, serverKinds...)
}

func TestTriggerThatCannotBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		declared     map[string][]string
		brandQueries int
	}{
		"undeclared": {nil, 1},
		"declared":   {map[string][]string{"sales": {"items"}}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createSales(t, f)
				createTrigger(t, f, f.plain, "sell", "AFTER INSERT ON sales", "EXECUTE 'UPDATE it' || 'ems SET stock = 0'")
				options := instanceOptions{cache: gormcache.Config{Triggers: c.declared}}
				writer, reader := f.startInstanceWith(t, options), f.startInstanceWith(t, options)
				reader.requireCached(t, readFirst[item](1), readFirst[brand](1))
				testenv.Execute(t, writer.DB, "INSERT INTO sales VALUES (1)")
				reader.requireQueryCount(t, 1, readFirst[item](1))
				reader.requireQueryCount(t, c.brandQueries, readFirst[brand](1))
			}, onlyPostgres...)
		})
	}
}
