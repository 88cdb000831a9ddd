package testenv

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/glebarez/sqlite"
	gomysql "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// Database is one database on a server. To connect in another way, copy it and
// add to the DSN: " key=value" for PostgreSQL, "&key=value" for the others.
type Database struct{ Kind, DSN string }

var sharedServers struct {
	sync.Mutex
	servers map[string]*Server
	errs    map[string]error
}

// getSharedServer starts the test binary's server of a kind on first use.
func getSharedServer(kind string) (*Server, error) {
	sharedServers.Lock()
	defer sharedServers.Unlock()
	if sharedServers.servers == nil {
		sharedServers.servers, sharedServers.errs = map[string]*Server{}, map[string]error{}
	}
	if _, tried := sharedServers.servers[kind]; !tried {
		sharedServers.servers[kind], sharedServers.errs[kind] = StartServer(kind)
	}
	return sharedServers.servers[kind], sharedServers.errs[kind]
}

func stopSharedServers() {
	sharedServers.Lock()
	defer sharedServers.Unlock()
	for _, s := range sharedServers.servers {
		if s == nil {
			continue
		}
		if err := s.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "testenv:", err)
		}
	}
}

// EachDatabase runs f as a subtest for each kind, on a new empty database.
func EachDatabase(t *testing.T, f func(t *testing.T, d *Database)) {
	t.Helper()
	for _, kind := range Kinds {
		RunWithPauseRetry(t, kind, func(t *testing.T) { f(t, NewDatabase(t, kind)) })
	}
}

// NewDatabase creates an empty database on a server that the test binary
// shares, and that [Main] stops.
func NewDatabase(t testing.TB, kind string) *Database {
	t.Helper()
	s, err := getSharedServer(kind)
	Check(t, err)
	d, err := s.CreateDatabase()
	Check(t, err)
	return d
}

// Open is Connect with a pool that is closed when the test ends.
func (d *Database) Open(t testing.TB, config ...*gorm.Config) (*gorm.DB, *Counter) {
	t.Helper()
	pool, counter, err := d.Pool()
	Check(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	db, err := d.OpenOn(pool, config...)
	Check(t, err)
	counter.Reset()
	return db, counter
}

// Connect opens GORM on a new counted pool, which the caller closes through db.DB.
func (d *Database) Connect(config ...*gorm.Config) (*gorm.DB, *Counter, error) {
	pool, counter, err := d.Pool()
	if err != nil {
		return nil, nil, err
	}
	db, err := d.OpenOn(pool, config...)
	if err != nil {
		_ = pool.Close()
		return nil, nil, err
	}
	counter.Reset()
	return db, counter, nil
}

// Pool opens a new counted pool, which the caller closes.
func (d *Database) Pool() (*sql.DB, *Counter, error) {
	c, err := newConnector(d.Kind, d.DSN)
	if err != nil {
		return nil, nil, err
	}
	pool, counter := OpenCountedPool(c)
	return pool, counter, nil
}

// OpenOn opens GORM on a pool or a transaction. It works on a copy of config,
// and logs nothing unless that has a logger.
func (d *Database) OpenOn(pool gorm.ConnPool, config ...*gorm.Config) (*gorm.DB, error) {
	var c gorm.Config
	if len(config) > 0 && config[0] != nil {
		c = *config[0]
	}
	if c.Logger == nil {
		c.Logger = logger.Discard
	}
	return gorm.Open(d.Dialector(pool), &c)
}

// Dialector returns GORM's dialector for this kind of database over pool.
func (d *Database) Dialector(pool gorm.ConnPool) gorm.Dialector {
	switch d.Kind {
	case Postgres:
		return postgres.New(postgres.Config{DSN: d.DSN, Conn: pool})
	case MariaDB:
		parsed, _ := gomysql.ParseDSN(d.DSN) // opening the pool reports a bad one
		return mysql.New(mysql.Config{DSN: d.DSN, DSNConfig: parsed, Conn: pool})
	default:
		return &sqlite.Dialector{DSN: d.DSN, Conn: pool}
	}
}

func newConnector(kind, dsn string) (driver.Connector, error) {
	switch kind {
	case SQLite:
		return sqliteConnector(dsn), nil
	case Postgres:
		config, err := pgx.ParseConfig(dsn)
		if err != nil {
			return nil, err
		}
		return stdlib.GetConnector(*config), nil
	case MariaDB:
		return gomysql.MySQLDriver{}.OpenConnector(dsn)
	}
	return nil, newUnknownKindError(kind)
}

type sqliteConnector string

// getSQLiteDriver returns the registered driver, which alone has the application-defined functions.
var getSQLiteDriver = sync.OnceValue(func() driver.Driver {
	pool, err := sql.Open(sqlite.DriverName, "")
	if err != nil {
		panic(err) // the import registers it
	}
	defer func() { _ = pool.Close() }()
	return pool.Driver()
})

func (sqliteConnector) Driver() driver.Driver { return getSQLiteDriver() }

func (c sqliteConnector) Connect(context.Context) (driver.Conn, error) {
	return c.Driver().Open(string(c))
}
