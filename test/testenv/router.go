package testenv

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"gorm.io/gorm"
)

// OpenConnector is Open on connections from connector.
func (d *Database) OpenConnector(t testing.TB, connector driver.Connector, config ...*gorm.Config) (*gorm.DB, *Counter) {
	t.Helper()
	counter := new(Counter)
	pool := sql.OpenDB(countingConnector{connector, counter})
	t.Cleanup(func() { _ = pool.Close() })
	db, err := d.OpenOn(pool, config...)
	Check(t, err)
	counter.Reset()
	return db, counter
}

// A Route reports whether a statement goes to the replica.
type Route func(statement string, inTransaction bool) bool

// NewRouter returns a connector that splits statements between two servers within
// each connection, as ProxySQL and MaxScale do.
func NewRouter(t testing.TB, primary, replica *Database, toReplica Route) driver.Connector {
	t.Helper()
	toPrimary, err := newConnector(primary.Kind, primary.DSN)
	Check(t, err)
	other, err := newConnector(replica.Kind, replica.DSN)
	Check(t, err)
	return routingConnector{toPrimary, other, toReplica}
}

type routingConnector struct {
	driver.Connector
	replica   driver.Connector
	toReplica Route
}

func (c routingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	primary, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	replica, err := c.replica.Connect(ctx)
	if err != nil {
		return nil, errors.Join(err, primary.Close())
	}
	return &routingConn{contextConn: primary.(contextConn), replica: replica.(contextConn), toReplica: c.toReplica}, nil
}

type routingConn struct {
	contextConn
	replica       contextConn
	toReplica     Route
	inTransaction bool
}

func (c *routingConn) selectServer(query string) contextConn {
	if c.toReplica(query, c.inTransaction) {
		return c.replica
	}
	return c.contextConn
}

func (c *routingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.selectServer(query).QueryContext(ctx, query, args)
}

func (c *routingConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	return c.selectServer(query).PrepareContext(ctx, query)
}

func (c *routingConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	inner, err := c.contextConn.BeginTx(ctx, options)
	c.inTransaction = err == nil
	return routingTx{inner, c}, err
}

func (c *routingConn) Close() error { return errors.Join(c.contextConn.Close(), c.replica.Close()) }

type routingTx struct {
	driver.Tx
	conn *routingConn
}

func (t routingTx) Commit() error {
	t.conn.inTransaction = false
	return t.Tx.Commit()
}

func (t routingTx) Rollback() error {
	t.conn.inTransaction = false
	return t.Tx.Rollback()
}
