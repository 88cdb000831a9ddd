package testenv

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
)

// The wrappers here and in driver_rows.go pass on every optional interface of
// database/sql/driver, and where the driver lacks one they do what database/sql
// would, so that counting changes no behaviour.

type countingConnector struct {
	driver.Connector
	counter *Counter
}

// OpenCountedPool opens a counted pool on connector. The caller closes it.
func OpenCountedPool(connector driver.Connector) (*sql.DB, *Counter) {
	counter := &Counter{}
	pool := sql.OpenDB(countingConnector{connector, counter})
	pool.SetMaxIdleConns(16) // PostgreSQL forks for each new connection
	return pool, counter
}

// contextConn is what all three drivers implement.
type contextConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
}

type contextStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

func (c countingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	full, ok := inner.(contextConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("%T takes no contexts", inner), inner.Close())
	}
	wrapped := &conn{contextConn: full, counter: c.counter}
	// After a cancelled transaction, database/sql keeps a connection only if it
	// has both of these interfaces, so the wrapper must not add either.
	resetter, resets := inner.(driver.SessionResetter)
	validator, validates := inner.(driver.Validator)
	switch {
	case resets && validates:
		return &struct {
			*conn
			driver.SessionResetter
			driver.Validator
		}{wrapped, resetter, validator}, nil
	case resets:
		return &struct {
			*conn
			driver.SessionResetter
		}{wrapped, resetter}, nil
	case validates:
		return &struct {
			*conn
			driver.Validator
		}{wrapped, validator}, nil
	}
	return wrapped, nil
}

type conn struct {
	contextConn
	counter *Counter
	// gotErrSkip is set when the driver answered a counted statement with ErrSkip.
	// database/sql prepares it next, and that must not count again.
	gotErrSkip bool
}

func (c *conn) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := c.contextConn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.counter.beforeStatement(ctx, Statement(query)); err != nil {
		return nil, err
	}
	result, err := c.contextConn.ExecContext(ctx, query, args)
	if c.gotErrSkip = errors.Is(err, driver.ErrSkip); err != nil {
		return nil, err
	}
	return result, c.counter.afterStatement(ctx, Statement(query))
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.counter.beforeStatement(ctx, Statement(query)); err != nil {
		return nil, err
	}
	inner, err := c.contextConn.QueryContext(ctx, query, args)
	if c.gotErrSkip = errors.Is(err, driver.ErrSkip); err != nil {
		return nil, err
	}
	return c.counter.wrapRows(ctx, Statement(query), inner), nil
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	counted := c.gotErrSkip
	c.gotErrSkip = false
	inner, err := c.contextConn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	full, ok := inner.(contextStmt)
	if !ok {
		return nil, errors.Join(fmt.Errorf("%T takes no contexts", inner), inner.Close())
	}
	return &stmt{contextStmt: full, conn: c, text: Statement(query), counted: counted}, nil
}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	inner, err := c.contextConn.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	return &tx{inner, ctx, c.counter}, nil
}

type stmt struct {
	contextStmt
	conn    *conn
	text    Statement
	counted bool // its next execution has been counted already
}

func (s *stmt) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := s.contextStmt.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return s.conn.CheckNamedValue(v)
}

func (s *stmt) beforeStatement(ctx context.Context) error {
	if s.counted {
		s.counted = false
		return nil
	}
	return s.conn.counter.beforeStatement(ctx, s.text)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	if err := s.beforeStatement(ctx); err != nil {
		return nil, err
	}
	result, err := s.contextStmt.ExecContext(ctx, args)
	if err != nil {
		return nil, err
	}
	return result, s.conn.counter.afterStatement(ctx, s.text)
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if err := s.beforeStatement(ctx); err != nil {
		return nil, err
	}
	inner, err := s.contextStmt.QueryContext(ctx, args)
	if err != nil {
		return nil, err
	}
	return s.conn.counter.wrapRows(ctx, s.text, inner), nil
}

type tx struct {
	driver.Tx
	ctx     context.Context
	counter *Counter
}

func (t *tx) Commit() error {
	if err := t.counter.beforeStatement(t.ctx, Commit); err != nil {
		_ = t.Rollback() // the hook's error is the one to report
		return err
	}
	if err := t.Tx.Commit(); err != nil {
		return err
	}
	return t.counter.afterStatement(t.ctx, Commit)
}
