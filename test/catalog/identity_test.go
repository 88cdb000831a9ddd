package catalog_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestTwoServersDiffer(t *testing.T) {
	for _, kind := range []string{testenv.Postgres, testenv.MariaDB} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			first := openFixture(t, kind)
			a := first.identify()
			server, err := testenv.StartServer(kind)
			testenv.Check(t, err)
			t.Cleanup(func() { require.NoError(t, server.Close()) })
			d, err := server.CreateDatabase()
			require.NoError(t, err)
			second := connect(t, *d)
			b := second.identify()
			require.NotEqual(t, a.Server, b.Server)
			require.Equal(t, a.Driver, b.Driver)

			other := first.connectAsNewUser(first.byDialect("USAGE ON SCHEMA public", "SELECT ON *", "")).identify()
			require.NotEqual(t, a.User, other.User)
			other.User = a.User
			require.Equal(t, a, other)

			// PostgreSQL recovers from this crash as a copy does from a backup.
			second.db.SetMaxIdleConns(0)
			require.NoError(t, server.Restart())
			require.Equal(t, kind == testenv.MariaDB, b == second.identify())
		})
	}
}

func TestDriverDigestCoversOptionsThatChangeValues(t *testing.T) {
	for kind, options := range map[string]map[string]bool{
		testenv.Postgres: {"TimeZone=Asia/Tokyo": true, "DateStyle=German": true, "IntervalStyle=iso_8601": true, "application_name=x": false,
			"default_text_search_config=german": true},
		testenv.MariaDB: {"parseTime=false": true, "loc=Asia%2FTokyo": true, "interpolateParams=true": true, "time_zone='%2B09:00'": true,
			"charset=latin1": true, "columnsWithAlias=true": true, "sql_mode='PAD_CHAR_TO_FULL_LENGTH'": true, "timeout=9s": false,
			"group_concat_max_len=4": true},
	} {
		t.Run(kind, func(t *testing.T) {
			f := openFixture(t, kind)
			for option, differs := range options {
				require.Equal(t, differs, f.identify().Driver != f.connectWithOptions(option).identify().Driver, option)
			}
		})
	}
}

func TestSQLiteIdentity(t *testing.T) {
	at := func(dsn string) *fixture { return connect(t, testenv.Database{Kind: testenv.SQLite, DSN: dsn}) }
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	path := filepath.Join(dir, "a.db")
	file := at(path).identify()
	require.Equal(t, path, file.Database)
	require.NoError(t, os.Symlink(path, path+".link"))
	require.Equal(t, file, at(path+".link").identify())
	require.NotEqual(t, file.Server, at(path+"2").identify().Server)
	require.NoError(t, os.Rename(path+"2", path))
	require.NotEqual(t, file.Server, at(path).identify().Server, "another file has taken the path")

	memory := at(":memory:")
	require.Equal(t, memory.identify().Server, memory.identify().Server)
	require.NotEqual(t, memory.identify().Server, at(":memory:").identify().Server)
	const shared = "file:shared?mode=memory&cache=shared"
	require.Equal(t, at(shared).identify().Database, at(shared).identify().Database)
}

func TestUnknownDialect(t *testing.T) {
	_, err := Identify(t.Context(), 0, nil)
	require.ErrorContains(t, err, "dialect")
	_, err = Describe(t.Context(), 0, nil, sqltext.Name{Table: "t"}, Declared{})
	require.ErrorContains(t, err, "dialect")
}
