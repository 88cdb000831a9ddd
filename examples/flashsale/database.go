package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	sqlitedriver "github.com/glebarez/go-sqlite"
	"github.com/glebarez/sqlite"
	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
)

// database says how to reach the shop's tables.
type database struct {
	name        string
	connector   driver.Connector
	dialector   func(*sql.DB) gorm.Dialector
	tablePrefix string
	dir         string // of embedded SQLite
}

func newDatabase(o options, shopID string) (*database, error) {
	postgresDSN, mysqlDSN := strings.TrimSpace(o.postgres), strings.TrimSpace(o.mysql)
	d := &database{tablePrefix: shopID + "_"}
	switch {
	case postgresDSN != "" && mysqlDSN != "":
		return nil, errors.New("give -postgres or -mysql, not both")
	case postgresDSN != "":
		config, err := pgx.ParseConfig(postgresDSN)
		if err != nil {
			return nil, fmt.Errorf("-postgres: %w", err)
		}
		d.name, d.connector = "PostgreSQL", stdlib.GetConnector(*config)
		d.dialector = func(pool *sql.DB) gorm.Dialector { return postgres.New(postgres.Config{Conn: pool}) }
	case mysqlDSN != "":
		config, err := mysqldriver.ParseDSN(mysqlDSN)
		if err == nil {
			d.connector, err = mysqldriver.NewConnector(config)
		}
		if err != nil {
			return nil, fmt.Errorf("-mysql: %w", err)
		}
		d.name = "MySQL"
		d.dialector = func(pool *sql.DB) gorm.Dialector { return mysql.New(mysql.Config{Conn: pool}) }
	default:
		dir, err := os.MkdirTemp("", "flashsale")
		if err != nil {
			return nil, err
		}
		d.name, d.dir, d.tablePrefix = "embedded SQLite", dir, ""
		d.connector = sqliteFile(filepath.Join(dir, "shop.db"))
		d.dialector = func(pool *sql.DB) gorm.Dialector { return &sqlite.Dialector{Conn: pool} }
	}
	return d, nil
}

func (d *database) close() error {
	if d.dir == "" {
		return nil
	}
	return os.RemoveAll(d.dir)
}

// sqliteFile is the connector that the SQLite driver lacks.
type sqliteFile string

func (sqliteFile) Driver() driver.Driver { return &sqlitedriver.Driver{} }

func (f sqliteFile) Connect(context.Context) (driver.Conn, error) {
	return f.Driver().Open(string(f) + "?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)&_txlock=immediate")
}
