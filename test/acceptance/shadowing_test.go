package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// Prepared statements would stay bound to the shadowed table, with or without the plugin.
const tenantFirstDSN = "search_path=tenant,public default_query_exec_mode=exec"

const shadowingRow = "1::bigint AS id, 'shadow'::text AS name, 77::bigint AS stock"

func TestRelationThatShadowsACachedTable(t *testing.T) {
	const createSchema, createShadowTable = "CREATE SCHEMA tenant", "CREATE TABLE tenant.items AS SELECT " + shadowingRow
	for name, c := range map[string]struct{ before, statements []string }{
		"new schema":             {nil, []string{createSchema, createShadowTable}},
		"new schema, one script": {nil, []string{"DO $$ BEGIN " + createSchema + "; " + createShadowTable + "; END $$"}},
		"new schema, if not exists": {nil, []string{
			"CREATE SCHEMA IF NOT EXISTS tenant", "CREATE TABLE IF NOT EXISTS items AS SELECT " + shadowingRow,
		}},
		"renamed schema": {nil, []string{"CREATE SCHEMA next", "CREATE TABLE next.items AS SELECT " + shadowingRow, "ALTER SCHEMA next RENAME TO tenant"}},
		"renamed table":  {[]string{createSchema, "CREATE TABLE tenant.next AS SELECT " + shadowingRow}, []string{"ALTER TABLE tenant.next RENAME TO items"}},
		"set schema": {
			[]string{createSchema, "CREATE SCHEMA next", "CREATE TABLE next.items AS SELECT " + shadowingRow},
			[]string{"ALTER TABLE next.items SET SCHEMA tenant"},
		},
		"view":                    {[]string{createSchema}, []string{"CREATE VIEW tenant.items AS SELECT " + shadowingRow}},
		"sequence":                {[]string{createSchema}, []string{"CREATE SEQUENCE tenant.items"}},
		"select into":             {[]string{createSchema}, []string{"SELECT " + shadowingRow + " INTO tenant.items"}},
		"unqualified select into": {[]string{createSchema}, []string{"SELECT " + shadowingRow + " INTO UNLOGGED TABLE items"}},
		"block":                   {[]string{createSchema}, []string{"DO $$ BEGIN " + createShadowTable + "; END $$"}},
		"dynamic SQL":             {[]string{createSchema}, []string{"DO $$ BEGIN EXECUTE $sql$" + createShadowTable + "$sql$; END $$"}},
		"function": {
			[]string{createSchema, "CREATE FUNCTION provision() RETURNS void LANGUAGE plpgsql AS $$ BEGIN " + createShadowTable + "; END $$"},
			[]string{"SELECT provision()"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createItems(t, f, 1)
				testenv.Execute(t, f.plain, c.before...)
				f = f.withDSNOption(t, tenantFirstDSN)
				writer, reader := f.startInstance(t), f.startInstance(t)
				reader.requireCached(t, readFirst[item](1))
				shadowed := readFirst[item](1)(f.plain)
				testenv.Execute(t, writer.DB, c.statements...)
				require.NotEqual(t, shadowed, readFirst[item](1)(f.plain))
				reader.requireConsistent(t, readFirst[item](1))
			}, onlyPostgres...)
		})
	}
}

func TestGrantThatAddsASchemaToTheSearchPath(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		user := f.plain.Migrator().CurrentDatabase() + "_tenant"
		testenv.Execute(t, f.plain, "CREATE SCHEMA tenant", "CREATE TABLE tenant.items AS SELECT "+shadowingRow,
			"CREATE USER "+user, "GRANT SELECT ON public.items, tenant.items TO "+user)
		admin, reader := f.startInstance(t), f.withDSNOption(t, tenantFirstDSN+" user="+user).startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		testenv.Execute(t, admin.DB, "GRANT USAGE ON SCHEMA tenant TO "+user)
		require.EqualValues(t, 77, getStock(t, reader.DB, 1))
	}, onlyPostgres...)
}

func TestRelationThatShadowsNothingKeepsTheCache(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		for _, ddl := range []string{
			"CREATE TABLE IF NOT EXISTS items (id bigint)", "CREATE SCHEMA tenant", "CREATE TABLE tenant.items (id bigint)",
			"GRANT USAGE ON SCHEMA tenant TO PUBLIC", "CREATE TEMPORARY TABLE scratch (id bigint)",
			"CREATE TABLE notes (id bigint)", "ALTER TABLE notes ADD COLUMN body text",
		} {
			t.Run(ddl, func(t *testing.T) {
				testenv.Execute(t, writer.DB, ddl)
				reader.requireQueryCount(t, 0, readFirst[item](1))
			})
		}
	}, onlyPostgres...)
}

func TestUnqualifiedWriteReachesASchemaCreatedAfterStartup(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		f = f.withDSNOption(t, tenantFirstDSN)
		writer, reader := f.startInstance(t), f.startInstance(t)
		testenv.Execute(t, writer.DB, "CREATE SCHEMA tenant", "CREATE TABLE tenant.items (LIKE public.items INCLUDING ALL)", "INSERT INTO tenant.items SELECT "+shadowingRow)
		fromPublic := readFirst[item](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Table("public.items") })
		reader.requireCached(t, readFirst[item](1), fromPublic)
		require.NoError(t, addStock(writer.DB, 1))
		reader.requireConsistent(t, readFirst[item](1), fromPublic)
	}, onlyPostgres...)
}

// The open transaction keeps the schema fence active, so the reader does not describe the table again.
func TestShadowedTableUnderStaleIfError(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		testenv.Execute(t, f.plain, "CREATE SCHEMA tenant")
		f = f.withDSNOption(t, tenantFirstDSN)
		writer, reader := f.startInstance(t), f.startInstanceWith(t, newModelOptions(gormcache.Tagged(&untaggedItem{}, "staleIfError:1m")))
		reader.requireCached(t, readFirst[untaggedItem](1))
		require.NoError(t, writer.Connection(func(conn *gorm.DB) error {
			return conn.Transaction(func(tx *gorm.DB) error { return tx.Exec("CREATE TABLE tenant.items AS SELECT " + shadowingRow).Error })
		}))
		reader.requireConsistent(t, readFirst[untaggedItem](1), readFirst[untaggedItem](2))
	}, onlyPostgres...)
}

func TestShadowedTableUnderStaleIfErrorWhileRedisIsDown(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f.redis = testenv.NewRealRedis(t)
		createItems(t, f, 2)
		testenv.Execute(t, f.plain, "CREATE SCHEMA tenant")
		f = f.withDSNOption(t, tenantFirstDSN)
		writer, reader := f.startInstance(t), f.startInstanceWith(t, newModelOptions(gormcache.Tagged(&untaggedItem{}, "staleIfError:1m")))
		reader.requireCached(t, readFirst[untaggedItem](1))
		f.redis.Kill()
		testenv.Execute(t, writer.DB, "CREATE TABLE tenant.items AS SELECT "+shadowingRow)
		reader.requireConsistent(t, readFirst[untaggedItem](2))
	}, onlyPostgres...)
}

func TestTemporaryTableThatShadowsACachedTable(t *testing.T) {
	for _, createStatement := range []string{"CREATE TEMPORARY TABLE items", "CREATE TEMPORARY TABLE IF NOT EXISTS items"} {
		t.Run(createStatement, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				f = withoutStatementCache(t, f)
				createItems(t, f, 2)
				owner, other := f.startInstance(t), f.startInstance(t)
				owner.limitPool(t, 1)
				owner.requireCached(t, readFirst[item](1))
				testenv.Execute(t, owner.DB, createStatement+" (id bigint PRIMARY KEY, name text, stock bigint)", "INSERT INTO items VALUES (1, 'temporary', 77), (2, 'temporary', 77)")
				for _, id := range makeIDRange(1, 2) {
					require.EqualValues(t, 77, getStock(t, owner.DB, id))
					other.requireCached(t, readFirst[item](id))
					require.EqualValues(t, 77, getStock(t, owner.DB, id))
				}
				require.EqualValues(t, 4, owner.getTableStats(t).Bypasses["temporary_table"])
				testenv.Execute(t, owner.DB, "DROP TABLE items")
				owner.requireCached(t, readFirst[item](1))
			})
		})
	}
}

func TestClauseBuilderReplacedAtRunTime(t *testing.T) {
	for name, suffix := range map[string]string{"WHERE": " AND stock < 0", "FROM": " CROSS JOIN (SELECT 1 AS n) pair CROSS JOIN missing", "LIMIT": " OFFSET 1"} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createItems(t, f, 1)
				inst := f.startInstance(t)
				for _, db := range []*gorm.DB{inst.DB, f.plain} {
					db.ClauseBuilders["UNUSED"] = func(clause.Clause, clause.Builder) {}
				}
				inst.requireCached(t, readFirst[item](1))
				before := readFirst[item](1)(f.plain)
				// The number of builders stays the same.
				for _, db := range []*gorm.DB{inst.DB, f.plain} {
					if db.ClauseBuilders[name] == nil {
						delete(db.ClauseBuilders, "UNUSED")
					}
					db.ClauseBuilders[name] = func(c clause.Clause, builder clause.Builder) {
						c.Build(builder)
						_, _ = builder.WriteString(suffix)
					}
				}
				require.NotEqual(t, before, readFirst[item](1)(f.plain))
				inst.requireBypass(t, readFirst[item](1))
			})
		})
	}
}

func TestQueryOnATableThatDynamicSQLShadows(t *testing.T) {
	const create = "EXECUTE 'CRE' || 'ATE TABLE tenant.memos (LIKE public.memos INCLUDING ALL)'"
	for name, statement := range map[string]string{"block": "DO $$ BEGIN " + create + "; END $$", "function": "SELECT provision()"} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createMemos(t, f)
				testenv.Execute(t, f.plain, "CREATE SCHEMA tenant", "CREATE FUNCTION provision() RETURNS void LANGUAGE plpgsql AS $$ BEGIN "+create+"; END $$")
				f = f.withDSNOption(t, tenantFirstDSN)
				writer, reader, query := f.startInstance(t), f.startInstance(t), readMemoCount("score > 0")
				reader.requireCached(t, query)
				testenv.Execute(t, writer.DB, statement)
				f.waitForSync(t)
				reader.requireConsistent(t, query)
				testenv.Execute(t, writer.DB, "INSERT INTO tenant.memos (id, score) VALUES (1, 1)")
				reader.requireCached(t, query)
			}, onlyPostgres...)
		})
	}
}
