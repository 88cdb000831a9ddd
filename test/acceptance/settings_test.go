package acceptance

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// zonedRow has values that depend on the session's time zone.
type zonedRow struct {
	ID   int64 `cache:"queries"`
	Name string
	At   driverValue
}

func createZonedRows(t *testing.T, f *fixture) {
	testenv.Execute(t, f.plain, "CREATE TABLE zoned_rows (id bigint PRIMARY KEY, name varchar(10), at "+selectByDialect(f, "text", "timestamptz[]", "timestamp")+")",
		"INSERT INTO zoned_rows VALUES (1, 'Name', '"+selectByDialect(f, "", "{2020-01-15 20:00:00}", "2020-01-15 20:00:00")+"')")
}

var zonedReads = []read{readFirst[zonedRow](1), readAll[zonedRow]("name LIKE ?", "name")}

// getSettingStatements returns statements that change and restore the result of one of zonedReads.
func getSettingStatements(f *fixture) (change, restore string) {
	return selectByDialect(f, "PRAGMA case_sensitive_like = 1", "SET TIME ZONE 'Asia/Tokyo'", "SET time_zone = '+09:00'"),
		selectByDialect(f, "PRAGMA case_sensitive_like = 0", "RESET TIME ZONE", "SET time_zone = DEFAULT")
}

// newSingleConnectionFixture returns f with an oracle that has one connection.
func newSingleConnectionFixture(t *testing.T, f *fixture) *fixture {
	single := newFixture(t, f.Database, f.redis)
	single.caches = f.caches
	testenv.GetPool(t, single.plain).SetMaxOpenConns(1)
	return single
}

// startSingleConnection starts an instance that has one connection, as its oracle does.
func startSingleConnection(t *testing.T, f *fixture, beforeUse ...string) *instance {
	single := newSingleConnectionFixture(t, f)
	db, counter := single.Open(t)
	testenv.GetPool(t, db).SetMaxOpenConns(1)
	testenv.Execute(t, db, beforeUse...)
	testenv.Execute(t, single.plain, beforeUse...)
	return single.attachCache(t, db, counter, gormcache.Config{})
}

func (inst *instance) executeWithOracle(t *testing.T, statements ...string) {
	testenv.Execute(t, inst.DB, statements...)
	testenv.Execute(t, inst.fixture.plain, statements...)
}

// replaceConnections closes the idle connections of the instance and its oracle.
func (inst *instance) replaceConnections(t *testing.T) {
	for _, db := range []*gorm.DB{inst.DB, inst.fixture.plain} {
		testenv.GetPool(t, db).SetMaxIdleConns(0)
		testenv.GetPool(t, db).SetMaxIdleConns(16)
	}
}

// requireHitWithoutConnection checks that a hit does not wait for a free connection.
func (inst *instance) requireHitWithoutConnection(t *testing.T, r read) {
	t.Helper()
	inst.requireCached(t, r)
	expected := r(inst.DB)
	inst.limitPool(t, 1)
	conn, err := testenv.GetPool(t, inst.DB).Conn(t.Context())
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	require.Equal(t, expected, runAsync(t, func() readResult { return r(inst.DB) })())
}

func TestSettingTheCurrentValueKeepsCaching(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createZonedRows(t, f)
		for _, statement := range selectByDialect(f,
			[]string{"PRAGMA case_sensitive_like = 0", "ATTACH ':memory:' AS scratch"},
			[]string{"SET TIME ZONE 'UTC'", "SET NAMES 'UTF8'", `SET search_path TO "$user", public`, "SET ROLE postgres", "RESET ALL"},
			[]string{"SET time_zone = 'SYSTEM'", "SET NAMES utf8mb4 COLLATE utf8mb4_general_ci", "USE " + f.plain.Migrator().CurrentDatabase()},
		) {
			inst := f.startInstance(t)
			inst.requireCached(t, zonedReads...)
			testenv.Execute(t, inst.DB, statement)
			inst.requireQueryCount(t, 0, zonedReads...)
			inst.requireHitWithoutConnection(t, zonedReads[0])
		}
	})
}

func TestSettingOfTheOnlyConnection(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createZonedRows(t, f)
		change, restore := getSettingStatements(f)
		other := f.startInstance(t)
		for name, undo := range map[string]func(*instance){
			"reset":    func(inst *instance) { inst.executeWithOracle(t, restore) },
			"replaced": func(inst *instance) { inst.replaceConnections(t) },
		} {
			for _, beforeUse := range []bool{false, true} {
				t.Log(name, "before db.Use:", beforeUse)
				var inst *instance
				if beforeUse {
					inst = startSingleConnection(t, f, change)
				} else {
					inst = startSingleConnection(t, f)
					inst.requireCached(t, zonedReads...)
					inst.executeWithOracle(t, change)
				}
				require.NotEqual(t, []readResult{zonedReads[0](f.plain), zonedReads[1](f.plain)}, []readResult{zonedReads[0](inst.DB), zonedReads[1](inst.DB)})
				inst.requireCached(t, zonedReads...)
				other.requireCached(t, zonedReads...)
				inst.requireCached(t, zonedReads...)
				undo(inst)
				inst.requireCached(t, zonedReads...)
			}
		}
	})
}

func TestSettingEndsWithAConnectionThatTheServerCloses(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createZonedRows(t, f)
		change, _ := getSettingStatements(f)
		inst := startSingleConnection(t, f, change)
		inst.requireCached(t, zonedReads[0])
		var id int
		requireNoError(t, inst.Raw(selectByDialect(f, "", "SELECT pg_backend_pid()", "SELECT CONNECTION_ID()")).Scan(&id))
		testenv.Execute(t, f.plain, fmt.Sprintf(selectByDialect(f, "", "SELECT pg_terminate_backend(%d)", "KILL %d"), id))
		inst.fixture = f
		expected := zonedReads[0](f.plain)
		require.Eventually(t, func() bool { return zonedReads[0](inst.DB) == expected }, testenv.WaitTimeout, time.Millisecond)
		inst.requireCached(t, zonedReads[0])
	}, serverKinds...)
}

func TestSettingOfAPinnedConnection(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createZonedRows(t, f)
		change, restore := getSettingStatements(f)
		inst := startSingleConnection(t, f)
		inst.requireCached(t, zonedReads...)
		runPinned := func(statements ...string) {
			require.NoError(t, inst.Connection(func(conn *gorm.DB) error {
				testenv.Execute(t, conn.Session(&gorm.Session{NewDB: true}), statements...)
				return nil
			}))
			testenv.Execute(t, inst.fixture.plain, statements...)
		}
		runPinned(change, restore)
		inst.requireQueryCount(t, 0, zonedReads...)
		runPinned(change)
		inst.requireCached(t, zonedReads...)
		require.NoError(t, inst.Transaction(func(tx *gorm.DB) error { return tx.Exec(restore).Error }))
		testenv.Execute(t, inst.fixture.plain, restore)
		inst.requireCached(t, zonedReads...)
	})
}

func TestPoolWithMixedSettingsStoresNothingWrong(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createZonedRows(t, f)
		change, _ := getSettingStatements(f)
		inst := f.startInstance(t)
		inst.requireCached(t, readFirst[zonedRow](2), readAll[zonedRow]("id > 5"))
		// The SET bypasses GORM, so only a load can detect it.
		inst.limitPool(t, 1)
		_, err := testenv.GetPool(t, inst.DB).ExecContext(t.Context(), change)
		require.NoError(t, err)
		if f.Kind == testenv.SQLite {
			testenv.Execute(t, inst.DB, "PRAGMA read_uncommitted = 0") // SQLite's loads verify nothing until then
		}
		changed := newSingleConnectionFixture(t, f)
		testenv.Execute(t, changed.plain, change)
		inst.fixture = changed
		inst.requireCached(t, zonedReads...)
		f.startInstance(t).requireCached(t, zonedReads...)
	})
}

func TestSearchPathOfTheOnlyConnection(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		schemas := createTenantSchemas(t, f)
		inst, other := startSingleConnection(t, f), f.startInstance(t)
		inst.requireCached(t, readFirst[item](1))
		inst.executeWithOracle(t, "SET search_path TO public, "+schemas[0])
		inst.requireCached(t, readFirst[item](1))

		inst.executeWithOracle(t, "SET search_path TO "+schemas[1])
		inst.requireCached(t, readFirst[item](1))
		require.NoError(t, addStock(other.Table(schemas[1]+".items"), 1))
		inst.requireCached(t, readFirst[item](1))
		require.NoError(t, addStock(inst.DB, 1))
		inst.requireCached(t, readFirst[item](1))
		other.requireCached(t, readFirst[item](1))

		inst.replaceConnections(t)
		inst.requireQueryCount(t, 0, readFirst[item](1))
	}, onlyPostgres...)
}

func TestWriteFollowsASearchPathSetBeforeUse(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		schemas := createTenantSchemas(t, f)
		reader, tenant := f.startInstance(t), f.withDSNOption(t, "search_path="+schemas[1]).startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		tenant.requireCached(t, readFirst[item](1))
		writer := startSingleConnection(t, f, "SET search_path TO "+schemas[1])
		for range 2 {
			require.NoError(t, addStock(writer.DB, 1))
			reader.requireCached(t, readFirst[item](1))
			tenant.requireCached(t, readFirst[item](1))
			writer.replaceConnections(t)
		}
	}, onlyPostgres...)
}

func TestRoleOfTheOnlyConnection(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		database := f.plain.Migrator().CurrentDatabase()
		allowed, denied := database+"_allowed", database+"_denied"
		testenv.Execute(t, f.plain, "CREATE ROLE "+allowed, "CREATE ROLE "+denied, "GRANT SELECT ON items TO "+allowed)
		if f.Kind == testenv.MariaDB {
			user := database + "_user"
			testenv.Execute(t, f.plain, "CREATE USER "+user, "GRANT INSERT, TRIGGER ON "+database+".* TO "+user, "GRANT "+allowed+" TO "+user, "GRANT "+denied+" TO "+user)
			f = newFixture(t, &testenv.Database{Kind: f.Kind, DSN: user + f.DSN[len("root"):]}, f.redis)
		}
		inst := startSingleConnection(t, f)
		for range 2 {
			inst.executeWithOracle(t, "SET ROLE "+allowed)
			inst.requireCached(t, readFirst[item](1))
			inst.executeWithOracle(t, "SET ROLE "+denied)
			require.Contains(t, readFirst[item](1)(inst.DB).Error, "denied")
		}
	}, serverKinds...)
}

func TestProcedureThatChangesASetting(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createZonedRows(t, f)
		change, _ := getSettingStatements(f)
		testenv.Execute(t, f.plain, "CREATE PROCEDURE change_zone() "+selectByDialect(f, "", "LANGUAGE plpgsql AS $$ BEGIN "+change+"; END $$", change))
		inst, other := startSingleConnection(t, f), f.startInstance(t)
		inst.requireCached(t, zonedReads...)
		inst.executeWithOracle(t, "CALL change_zone()")
		other.requireCached(t, zonedReads...)
		inst.requireCached(t, zonedReads...)
	}, serverKinds...)
}

func TestFunctionOrTriggerThatChangesASetting(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createZonedRows(t, f)
		change, _ := getSettingStatements(f)
		testenv.Execute(t, f.plain, "CREATE TABLE visits (id bigint)",
			"CREATE FUNCTION change_zone() RETURNS int "+selectByDialect(f, "", "LANGUAGE plpgsql AS $$ BEGIN "+change+"; RETURN 1; END $$", "NO SQL BEGIN "+change+"; RETURN 1; END"),
			"CREATE FUNCTION log_in() RETURNS int "+selectByDialect(f, "", "LANGUAGE sql AS 'SELECT change_zone()'", "NO SQL RETURN change_zone()"))
		if f.Kind == testenv.Postgres {
			testenv.Execute(t, f.plain, "CREATE FUNCTION on_visit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM change_zone(); RETURN NEW; END $$")
		}
		testenv.Execute(t, f.plain, "CREATE TRIGGER on_visit BEFORE INSERT ON visits FOR EACH ROW "+selectByDialect(f, "", "EXECUTE FUNCTION on_visit()", change))
		for _, statement := range []string{"SELECT log_in()", "INSERT INTO visits VALUES (1)"} {
			inst := startSingleConnection(t, f)
			inst.requireCached(t, zonedReads...)
			inst.executeWithOracle(t, statement)
			inst.requireCached(t, zonedReads...)
		}
	}, serverKinds...)
}

func TestNextTransactionDirtyReadIsNotStored(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		inst := startSingleConnection(t, f)
		inst.requireCached(t, readFirst[item](2))
		tx := beginTransaction(t, f.plain)
		require.NoError(t, addStock(tx, 1))
		testenv.Execute(t, inst.DB, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
		getStock(t, inst.DB, 1)
		requireNoError(t, tx.Rollback())
		inst.requireCached(t, readFirst[item](1))
	}, onlyMariaDB...)
}

// hookedFixture opens PostgreSQL pools whose driver switches the search path.
type hookedFixture struct {
	*fixture
	schemas []string
	// current is the tenant of a hook that ignores its context.
	current atomic.Int64
}

func (f *hookedFixture) selectSchema(tenant any) string {
	if number, _ := tenant.(int64); number > 0 {
		return f.schemas[number-1]
	}
	return "public"
}

func (f *hookedFixture) switchByContext(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, "SET search_path TO "+f.selectSchema(ctx.Value(tenantKey{})))
	return err
}

func (f *hookedFixture) startHooked(t *testing.T, config gormcache.Config, option stdlib.OptionOpenDB) *instance {
	parsed, err := pgx.ParseConfig(f.DSN)
	require.NoError(t, err)
	db, counter := f.OpenConnector(t, stdlib.GetConnector(*parsed, option))
	return f.attachCache(t, db, counter, config)
}

func (f *hookedFixture) readStock(t *testing.T, db *gorm.DB, tenant int64) int64 {
	f.current.Store(tenant)
	return getStock(t, withTenant(tenant)(db), 1)
}

func TestSearchPathSwitchedByADriverHook(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, base *fixture) {
		f := &hookedFixture{fixture: base, schemas: createTenantSchemas(t, base)}
		for name, hook := range map[string]struct {
			option  stdlib.OptionOpenDB
			maxIdle int
		}{
			"ResetSession": {stdlib.OptionResetSession(f.switchByContext), 16},
			"ResetSession without the context": {stdlib.OptionResetSession(func(ctx context.Context, conn *pgx.Conn) error {
				return f.switchByContext(context.WithValue(ctx, tenantKey{}, f.current.Load()), conn)
			}), 16},
			"AfterConnect": {stdlib.OptionAfterConnect(f.switchByContext), 0},
			"BeforeConnect": {stdlib.OptionBeforeConnect(func(ctx context.Context, config *pgx.ConnConfig) error {
				config.RuntimeParams = map[string]string{"search_path": f.selectSchema(ctx.Value(tenantKey{}))}
				return nil
			}), 0},
		} {
			t.Run(name, func(t *testing.T) {
				f.current.Store(0)
				inst, tenant := f.startHooked(t, gormcache.Config{}, hook.option), f.withDSNOption(t, "search_path="+f.schemas[1]).startInstance(t)
				testenv.GetPool(t, inst.DB).SetMaxIdleConns(hook.maxIdle)
				inst.requireCached(t, readFirst[item](1))
				tenant.requireCached(t, readFirst[item](1))

				f.current.Store(2)
				require.NoError(t, addStock(withTenant(2)(inst.DB), 1))
				tenant.requireConsistent(t, readFirst[item](1))
				for _, number := range []int64{2, 1, 0, 2, 1} {
					require.Equal(t, getStock(t, f.plain.Table(f.selectSchema(number)+".items"), 1), f.readStock(t, inst.DB, number), "tenant %d", number)
				}
			})
		}
	}, onlyPostgres...)
}

func TestSearchPathOfADriverHookIsCachedByPartition(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, base *fixture) {
		f := &hookedFixture{fixture: base, schemas: createTenantSchemas(t, base)}
		inst := f.startHooked(t, newPartitionOptions().cache, stdlib.OptionResetSession(f.switchByContext))
		for _, tenant := range makeIDRange(1, 2) {
			inst.fixture = f.withDSNOption(t, "search_path="+f.selectSchema(tenant))
			inst.requireCached(t, readFirst[item](1).withScope(withTenant(tenant)))
			require.NoError(t, addStock(withTenant(tenant)(inst.DB), 1))
			inst.requireCached(t, readFirst[item](1).withScope(withTenant(tenant)))
			require.NoError(t, addStock(inst.Table(f.selectSchema(tenant)+".items"), 1))
			inst.requireCached(t, readFirst[item](1).withScope(withTenant(tenant)))
			require.NoError(t, addStock(inst.fixture.startInstance(t).DB, 1))
			inst.requireCached(t, readFirst[item](1).withScope(withTenant(tenant)))
		}
	}, onlyPostgres...)
}

func TestUniformConnectionHookKeepsCaching(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, base *fixture) {
		f := &hookedFixture{fixture: base, schemas: createTenantSchemas(t, base)}
		inst := f.startHooked(t, gormcache.Config{}, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, "SET search_path TO "+f.schemas[1])
			return err
		}))
		inst.fixture = f.withDSNOption(t, "search_path="+f.schemas[1])
		inst.requireHitWithoutConnection(t, readFirst[item](1))
	}, onlyPostgres...)
}

func TestDatabaseSelectedInASingleProcess(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		schemas := createTenantSchemas(t, f)
		inst := newSingleConnectionFixture(t, f).startInstanceWith(t, instanceOptions{cache: gormcache.Config{SingleProcess: true}})
		inst.limitPool(t, 1)
		for _, schema := range schemas {
			inst.executeWithOracle(t, "USE "+schema)
			inst.requireCached(t, readFirst[item](1))
			require.NoError(t, addStock(inst.DB, 1))
			inst.requireCached(t, readFirst[item](1))
		}
	}, onlyMariaDB...)
}
