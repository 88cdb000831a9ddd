package acceptance

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestSettingsThatChangeResults(t *testing.T) {
	for _, c := range []struct {
		name                     string
		kinds                    []string
		setup, change, condition string
	}{
		{"pg_trgm threshold", onlyPostgres, "CREATE EXTENSION pg_trgm", "SET pg_trgm.similarity_threshold = 0.9", "name % 'item'"},
		{"pg_trgm word threshold", onlyPostgres, "CREATE EXTENSION pg_trgm", "SET pg_trgm.word_similarity_threshold = 0.99", "'items' <% name"},
		{"pg_trgm function", onlyPostgres, "CREATE EXTENSION pg_trgm", "SELECT set_limit(0.9)", "name % 'item'"},
		{"text search", onlyPostgres, "", "SET default_text_search_config = simple", "name @@ plainto_tsquery('items')"},
		{"set_config", onlyPostgres, "", "SELECT pg_catalog.set_config('Time' || 'Zone', 'Asia/Tokyo', false)", "to_char(to_timestamp(stock), 'HH24') = '09'"},
		{"pg_settings", onlyPostgres, "", "UPDATE pg_settings SET setting = 'Asia/Tokyo' WHERE name = 'TimeZone'", "to_char(to_timestamp(stock), 'HH24') = '09'"},
		{"do block", onlyPostgres, "", "DO $$ BEGIN SET TIME ZONE 'Asia/Tokyo'; END $$", "to_char(to_timestamp(stock), 'HH24') = '09'"},
		{"regex flags", onlyMariaDB, "", "SET default_regex_flags = 'EXTENDED'", "name REGEXP 'item 1'"},
		{"time zone", onlyMariaDB, "", "SET @a = 1, @@LOCAL.time_zone := '+09:00'", "hour(from_unixtime(stock)) = 9"},
		{"execute immediate", onlyMariaDB, "", `EXECUTE IMMEDIATE 'SET time_zone = "+09:00"'`, "hour(from_unixtime(stock)) = 9"},
		{"like", onlySQLite, "", "PRAGMA main.case_sensitive_like(1)", "name LIKE 'ITEM%'"},
	} {
		t.Run(c.name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createItems(t, f, 2)
				testenv.Execute(t, f.plain, splitStatements(c.setup)...)
				if c.name == "regex flags" || c.name == "execute immediate" {
					skipUnlessMariaDB(t, f)
				}
				inst, query := f.startInstance(t), readCount[queriedItem](c.condition)
				inst.limitPool(t, 1)
				testenv.GetPool(t, f.plain).SetMaxOpenConns(1)
				inst.requireConsistent(t, query, query)
				before := query(f.plain)
				testenv.Execute(t, f.plain, c.change)
				testenv.Execute(t, inst.DB, c.change)
				require.NotEqual(t, before, query(f.plain))
				inst.requireConsistent(t, query)
			}, c.kinds...)
		})
	}
}

func TestExtensionSettingInTheDSN(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		testenv.Execute(t, f.plain, "CREATE EXTENSION pg_trgm")
		query := readCount[queriedItem]("name % 'item'")
		f.startInstance(t).requireConsistent(t, query, query)
		f.withDSNOption(t, "pg_trgm.similarity_threshold=0.9").startInstance(t).requireConsistent(t, query)
	}, onlyPostgres...)
}

func TestChangedSearchPathOfNewConnections(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		testenv.Execute(t, f.plain, "CREATE SCHEMA next", "CREATE TABLE next.items (LIKE items INCLUDING ALL)", "INSERT INTO next.items VALUES (1, 'next', 7)")
		reader, writer := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		testenv.Execute(t, f.startInstance(t).DB, "ALTER DATABASE "+f.plain.Migrator().CurrentDatabase()+" SET search_path = next")
		reader.requireConsistent(t, readFirst[item](1), readFirst[item](1))

		reader.replaceConnections(t)
		reader.requireCached(t, readFirst[item](1))
		writer.replaceConnections(t)
		require.NoError(t, addStock(writer.DB, 1))
		reader.requireConsistent(t, readFirst[item](1))
	}, onlyPostgres...)
}

func TestDefaultsThatCouldNotBeReadAtStartupAreNotTrusted(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		testenv.Execute(t, f.plain, "CREATE SCHEMA next", "CREATE TABLE next.items (LIKE items INCLUDING ALL)", "INSERT INTO next.items VALUES (1, 'next', 7)")
		db, counter := f.Open(t)
		var attemptCount atomic.Int32
		restore := counter.Before(func(_ context.Context, statement testenv.Statement) error {
			if strings.Contains(string(statement), "pg_db_role_setting") {
				attemptCount.Add(1)
				return errors.New("injected failure")
			}
			return nil
		})
		writer := f.attachCache(t, db, counter, gormcache.Config{})
		for range 50 {
			require.NoError(t, addStock(writer.DB, 1))
		}
		require.Less(t, attemptCount.Load(), int32(25), "failed readings are not repeated by every write")
		restore()

		testenv.Execute(t, f.startInstance(t).DB, "ALTER DATABASE "+f.plain.Migrator().CurrentDatabase()+" SET search_path = next")
		writer.replaceConnections(t)
		reader := f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		for counter.Reset(); counter.CatalogQueries() == 0; {
			require.NoError(t, addStock(writer.DB, 1))
			reader.requireConsistent(t, readFirst[item](1))
		}
	}, onlyPostgres...)
}
