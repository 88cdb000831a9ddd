package catalog_test

import (
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var dialects = map[string]sqltext.Dialect{testenv.Postgres: sqltext.Postgres, testenv.MariaDB: sqltext.MySQL, testenv.SQLite: sqltext.SQLite}

// fixture is a pool of one connection to a database.
type fixture struct {
	*testing.T
	database testenv.Database
	dialect  sqltext.Dialect
	db       *sql.DB
	counter  *testenv.Counter
	declared Declared
}

func connect(t *testing.T, d testenv.Database) *fixture {
	db, counter, err := d.Pool()
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return &fixture{T: t, database: d, dialect: dialects[d.Kind], db: db, counter: counter}
}

// openFixture makes an empty database. The MySQL user is confined to it, since
// triggers and functions of every database that it sees would count.
func openFixture(t *testing.T, kind string) *fixture {
	f := connect(t, *testenv.NewDatabase(t, kind))
	if kind == testenv.MariaDB {
		return f.connectAsNewUser("ALL ON *")
	}
	return f
}

func forEachDialect(t *testing.T, test func(f *fixture)) {
	for _, kind := range testenv.Kinds {
		t.Run(kind, func(t *testing.T) { test(openFixture(t, kind)) })
	}
}

var userCount atomic.Int64

// connectAsNewUser connects as a new user with only these grants.
func (f *fixture) connectAsNewUser(grants ...string) *fixture {
	name, d := fmt.Sprint("user", userCount.Add(1)), f.database
	admin := f
	if f.dialect == sqltext.MySQL {
		admin = f.connectAsRoot()
		d.DSN = name + d.DSN[strings.Index(d.DSN, "@"):]
	} else {
		d.DSN += " user=" + name
	}
	admin.exec("CREATE USER " + name)
	for _, g := range grants {
		admin.exec("GRANT " + g + " TO " + name)
	}
	return connect(f.T, d)
}

func (f *fixture) connectAsRoot() *fixture {
	d := f.database
	d.DSN = "root" + d.DSN[strings.Index(d.DSN, "@"):]
	return connect(f.T, d)
}

// connectWithOptions connects again with more DSN options.
func (f *fixture) connectWithOptions(options string) *fixture {
	d := f.database
	d.DSN += f.byDialect(" ", "&", "&") + options
	return connect(f.T, d)
}

func (f *fixture) byDialect(postgres, mysql, sqlite string) string {
	return map[sqltext.Dialect]string{sqltext.Postgres: postgres, sqltext.MySQL: mysql, sqltext.SQLite: sqlite}[f.dialect]
}

func (f *fixture) isMariaDB() bool {
	r, err := queryOne(f.Context(), f.db, "SELECT @@version LIKE '%MariaDB%'")
	require.NoError(f, err)
	return r[0] == "1"
}

func (f *fixture) exec(statements ...string) {
	f.Helper()
	for _, s := range statements {
		if s != "" {
			_, err := f.db.ExecContext(f.Context(), s)
			require.NoError(f, err, s)
		}
	}
}

// createTables creates tables (id, n).
func (f *fixture) createTables(names ...string) {
	for _, name := range names {
		f.exec("CREATE TABLE " + name + " (id int PRIMARY KEY, n int)")
	}
}

// createTrigger runs body, a list of statements, for each row.
func (f *fixture) createTrigger(name, when, body string) {
	f.Helper()
	head := "CREATE TRIGGER " + name + " " + when + " FOR EACH ROW "
	if f.dialect == sqltext.Postgres {
		f.exec("CREATE FUNCTION "+name+"() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "+body+"; RETURN NEW; END $$", head+"EXECUTE FUNCTION "+name+"()")
	} else {
		f.exec(head + "BEGIN " + body + "; END")
	}
}

func (f *fixture) tryDescribe(name string) (*Description, error) {
	return Describe(f.Context(), f.dialect, f.db, sqltext.SplitName(name), f.declared)
}

func (f *fixture) describe(name string) *Description {
	f.Helper()
	d, err := f.tryDescribe(name)
	require.NoError(f, err)
	return d
}

func (f *fixture) identify() Identity {
	f.Helper()
	id, err := Identify(f.Context(), f.dialect, f.db)
	require.NoError(f, err)
	return id
}

func formatOp(op sqltext.Op) (s string) {
	for i, o := range rowOps {
		if op&o != 0 {
			s += "IUD"[i : i+1]
		}
	}
	return s
}

// requireCauses checks a table's causes, each written "table On(columns)>Does".
func (f *fixture) requireCauses(table string, expected ...string) {
	f.Helper()
	d := f.describe(table)
	require.Empty(f, d.UncacheableReason)
	var actual []string
	for _, c := range d.Table.Causes {
		columns := ""
		if c.Columns != nil {
			columns = "(" + strings.TrimSuffix(strings.Join(c.Columns, ","), ",_rowid_,oid,rowid") + ")"
		}
		actual = append(actual, c.Table+" "+formatOp(c.On)+columns+">"+formatOp(c.Effect))
	}
	require.Equal(f, expected, actual, table)
}

func joinColumnNames(columns []keying.Column, keep func(keying.Column) bool) string {
	var list []string
	for _, c := range columns {
		if keep == nil || keep(c) {
			list = append(list, c.Name)
		}
	}
	return strings.Join(list, ",")
}

func (f *fixture) listComputedColumns(table string) string {
	f.Helper()
	return joinColumnNames(f.describe(table).Columns, func(c keying.Column) bool { return c.Computed })
}
