package acceptance

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

type invoice struct {
	ID       int64 `cache:"queries"`
	TenantID int64
	Total    int64
}

type tenantKey struct{}

func withTenant(tenant int64) func(*gorm.DB) *gorm.DB {
	return withContext(context.WithValue(context.Background(), tenantKey{}, tenant))
}

func createInvoices(t *testing.T, f *fixture) {
	createTable(t, f, invoice{TenantID: 1, Total: 10}, invoice{TenantID: 2, Total: 20})
}

// listTenantReads returns reads of both invoices by each of tenants 1 and 2.
func listTenantReads(newScope func(tenant int64) func(*gorm.DB) *gorm.DB) (reads []read) {
	for _, r := range []read{readFirst[invoice](1), readFirst[invoice](2), readAll[invoice](makeIDRange(1, 2)), readCount[invoice]("total > 5")} {
		reads = append(reads, r.withScope(newScope(1)), r.withScope(newScope(2)))
	}
	return reads
}

func TestTenantScope(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createInvoices(t, f)
		reads := listTenantReads(func(tenant int64) func(*gorm.DB) *gorm.DB {
			return func(db *gorm.DB) *gorm.DB { return db.Scopes(withWhere("tenant_id = ?", tenant)) }
		})
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{newSQLStep("UPDATE invoices SET tenant_id = 2 WHERE id = 1")}, f.startInstance(t).requireCached, reads...)
	})
}

func TestTenantCallback(t *testing.T) {
	restrict := func(t *testing.T, db *gorm.DB) {
		require.NoError(t, db.Callback().Query().Before("gorm:query").Register("tenant", func(db *gorm.DB) {
			db.Where("tenant_id = ?", db.Statement.Context.Value(tenantKey{}))
		}))
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createInvoices(t, f)
		restrict(t, f.plain)
		db, counter := f.Open(t)
		restrict(t, db)
		f.attachCache(t, db, counter, gormcache.Config{}).requireCached(t, listTenantReads(withTenant)...)

		later := f.startInstance(t)
		restrict(t, later.DB)
		later.requireCached(t, listTenantReads(withTenant)...)
	})
}

// createTenantSchemas gives each of two tenants a schema with its own item 1.
func createTenantSchemas(t *testing.T, f *fixture) (names []string) {
	createItems(t, f, 1)
	for i := range 2 {
		name := fmt.Sprintf("%s_tenant%d", f.plain.Migrator().CurrentDatabase(), i)
		testenv.Execute(t, f.plain, "CREATE SCHEMA "+name, "CREATE TABLE "+name+".items (id bigint PRIMARY KEY, name text, stock bigint)",
			fmt.Sprintf("INSERT INTO %s.items VALUES (1, 'tenant', %d)", name, i))
		names = append(names, name)
	}
	return names
}

func TestSchemaPerTenantNamedInTheStatement(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		schemas := createTenantSchemas(t, f)
		in := func(schema string) read {
			return readFirst[item](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Table(schema + ".items") })
		}
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireConsistent(t, readFirst[item](1), in(schemas[0]), in(schemas[1]))
		require.NoError(t, addStock(writer.Table(schemas[0]+".items"), 1))
		reader.requireConsistent(t, in(schemas[0]), in(schemas[1]))
		reader.requireQueryCount(t, 0, readFirst[item](1))
	}, serverKinds...)
}

func TestSchemaPerTenantNamedInTheDSN(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		schemas := createTenantSchemas(t, f)
		one, two := f.withDSNOption(t, "search_path="+schemas[0]).startInstance(t), f.withDSNOption(t, "search_path="+schemas[1]).startInstance(t)
		one.requireCached(t, readFirst[item](1))
		two.requireCached(t, readFirst[item](1))
		require.NoError(t, addStock(one.DB, 1))
		one.requireQueryCount(t, 1, readFirst[item](1))
		two.requireQueryCount(t, 0, readFirst[item](1))

		require.NoError(t, addStock(f.startInstance(t).Table(schemas[1]+".items"), 1))
		two.requireQueryCount(t, 1, readFirst[item](1))
	}, onlyPostgres...)
}

func TestSchemaSwitchedOnThePool(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		schemas := createTenantSchemas(t, f)
		inst := f.startInstance(t)
		inst.limitPool(t, 1)
		inst.requireCached(t, readFirst[item](1))
		for i, schema := range schemas {
			testenv.Execute(t, inst.DB, selectByDialect(f, "", "SET search_path TO ", "USE ")+schema)
			require.EqualValues(t, i, getStock(t, inst.DB, 1))
		}
		f.startInstance(t).requireCached(t, readFirst[item](1))
	}, serverKinds...)
}

func TestSchemaSwitchedInATransaction(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		schemas := createTenantSchemas(t, f)
		writer, tenant := f.startInstance(t), f.withDSNOption(t, "search_path="+schemas[1]).startInstance(t)
		tenant.requireCached(t, readFirst[item](1))
		tx := beginTransaction(t, writer.DB)
		testenv.Execute(t, tx, "SET LOCAL search_path TO "+schemas[1])
		require.NoError(t, addStock(tx, 1))
		requireNoError(t, tx.Commit())
		tenant.requireQueryCount(t, 1, readFirst[item](1))
		writer.requireCached(t, readFirst[item](1))
	}, onlyPostgres...)
}

// tenantPool sends each statement to the pool of its context's tenant.
type tenantPool struct {
	gorm.ConnPool
	others map[any]gorm.ConnPool
}

func (p *tenantPool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if other, found := p.others[ctx.Value(tenantKey{})]; found {
		return other.QueryContext(ctx, query, args...)
	}
	return p.ConnPool.QueryContext(ctx, query, args...)
}

func TestDatabasePerTenantSelectedByPoolOrCallback(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		other := newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis)
		createTable(t, f, item{Stock: 1})
		createTable(t, other, item{Stock: 2})

		poolRouted, err := f.OpenOn(&tenantPool{f.plain.ConnPool, map[any]gorm.ConnPool{int64(2): other.plain.ConnPool}})
		require.NoError(t, err)
		require.NoError(t, poolRouted.Use(f.newCache(t, gormcache.Config{})))

		callbackRouted := f.startInstance(t)
		require.NoError(t, callbackRouted.Callback().Query().Before("*").Register("tenant", func(db *gorm.DB) {
			if db.Statement.Context.Value(tenantKey{}) == int64(2) {
				db.Statement.ConnPool = other.plain.ConnPool
			}
		}))
		for _, db := range []*gorm.DB{poolRouted, callbackRouted.DB} {
			for _, tenant := range []int64{2, 1, 2, 1} {
				require.Equal(t, tenant, getStock(t, withTenant(tenant)(db), 1))
			}
		}
	})
}
