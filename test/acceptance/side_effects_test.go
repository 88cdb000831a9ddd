package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestDoNothingOnMySQLFiresUpdateTriggers(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMembers(t, f)
		createTrigger(t, f, f.plain, "mark", "BEFORE UPDATE ON members", "SET NEW.name = concat(OLD.name, '!')")
		collide := func(name string, m member) writeStep {
			return writeStep{name, func(db *gorm.DB) error { return db.Clauses(clause.OnConflict{DoNothing: true}).Create(&m).Error }}
		}
		steps := []writeStep{collide("unique key", member{Email: "b"}), collide("primary key", member{ID: 2, Email: "new"})}
		verifyAfterEachWrite(t, f.startInstance(t), steps, f.startInstance(t).requireCached, readFirst[member](2))
	}, onlyMariaDB...)
}

func TestSchemaSwitchedByAFunction(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		schemas := createTenantSchemas(t, f)
		testenv.Execute(t, f.plain, "CREATE FUNCTION enter(name text) RETURNS text LANGUAGE sql AS $$ SELECT set_config('search_path', name, true) $$")
		writer, tenant := f.startInstance(t), f.withDSNOption(t, "search_path="+schemas[1]).startInstance(t)
		writer.requireCached(t, readFirst[item](1))
		tenant.requireCached(t, readFirst[item](1))
		tx := beginTransaction(t, writer.DB)
		requireNoError(t, tx.Exec("SELECT enter(?)", schemas[1]))
		require.NoError(t, addStock(tx, 1))
		requireNoError(t, tx.Commit())
		tenant.requireCached(t, readFirst[item](1))
	}, onlyPostgres...)
}

func TestNewTableEarlierOnTheSearchPath(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		testenv.Execute(t, f.plain, "CREATE SCHEMA tenant")
		tenant := f.withDSNOption(t, "search_path=tenant,public default_query_exec_mode=exec").startInstance(t)
		tenant.requireCached(t, readFirst[item](1))
		require.NoError(t, tenant.AutoMigrate(&item{}))
		require.ErrorIs(t, tenant.First(&item{}, 1).Error, gorm.ErrRecordNotFound)
	}, onlyPostgres...)
}

func TestNewTableOnTheSearchPathHoweverItIsCreated(t *testing.T) {
	for _, name := range []string{"tenant.items", "IF NOT EXISTS tenant.items", "IF NOT EXISTS items"} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createItems(t, f, 1)
				testenv.Execute(t, f.plain, "CREATE SCHEMA tenant")
				tenant := f.withDSNOption(t, "search_path=tenant,public default_query_exec_mode=exec").startInstance(t)
				tenant.requireCached(t, readFirst[item](1))
				requireNoError(t, tenant.Exec("CREATE TABLE "+name+" (LIKE public.items)"))
				require.ErrorIs(t, tenant.First(&item{}, 1).Error, gorm.ErrRecordNotFound)
			}, onlyPostgres...)
		})
	}
}

// The fence of an untracked commit stays active, so the reader cannot describe the table again.
func TestNewTableEarlierOnTheSearchPathWhileFenceIsActive(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		testenv.Execute(t, f.plain, "CREATE SCHEMA tenant")
		writer, tenant := f.startInstance(t), f.withDSNOption(t, "search_path=tenant,public default_query_exec_mode=exec").startInstance(t)
		tenant.requireCached(t, readFirst[item](1))
		require.NoError(t, writer.Connection(func(conn *gorm.DB) error {
			return conn.Transaction(func(tx *gorm.DB) error { return tx.Exec("CREATE TABLE tenant.items (LIKE items)").Error })
		}))
		require.ErrorIs(t, tenant.First(&item{}, 1).Error, gorm.ErrRecordNotFound)
	}, onlyPostgres...)
}

func TestRevokedTableIsNoLongerServed(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		user := f.plain.Migrator().CurrentDatabase() + "_guest"
		testenv.Execute(t, f.plain, "CREATE USER "+user, "GRANT SELECT ON items TO "+user)
		admin, guest := f.startInstance(t), f.withDSNOption(t, "user="+user).startInstance(t)
		guest.requireCached(t, readFirst[item](1))
		testenv.Execute(t, admin.DB, "REVOKE SELECT ON items FROM "+user)
		require.ErrorContains(t, guest.First(&item{}, 1).Error, "permission denied")
	}, onlyPostgres...)
}

func TestUncommittedRowIsNeverCached(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		dirty, other := f.startInstance(t), f.startInstance(t)
		dirty.limitPool(t, 1)
		dirty.requireCached(t, readFirst[item](2))
		testenv.Execute(t, dirty.DB, "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
		tx := beginTransaction(t, other.DB)
		requireNoError(t, tx.Exec("UPDATE items SET stock = 0 WHERE id = 1"))
		require.Zero(t, getStock(t, dirty.DB, 1))
		requireNoError(t, tx.Rollback())
		other.requireConsistent(t, readFirst[item](1))
	}, onlyMariaDB...)
}
