package connpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"runtime"
	"weak"
)

// prepareForwarded prepares a write for code that will run it without an interceptingPool: GORM's
// PreparedStmtDB when it is called directly, or the user. A *sql.Stmt has no
// hook, so they get one of a forwarder, which sends each run to the pool.
func (p *wrappedPool) prepareForwarded(ctx context.Context, query string) (*sql.Stmt, error) {
	validationStmt, err := p.inner.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	_ = validationStmt.Close() //nolint:sqlclosecheck // it only had to show that the text is valid
	db := sql.OpenDB(forwarder{pool: p, query: query})
	stmt, err := db.PrepareContext(ctx, query)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	forwarded, key := &p.interceptor.forwardedStatements, weak.Make(stmt)
	forwarded.Store(key, query)
	runtime.AddCleanup(stmt, func(key weak.Pointer[sql.Stmt]) {
		forwarded.Delete(key)
		_ = db.Close()
	}, key)
	return stmt, nil
}

// A forwarder is the driver, the connection and the statement of prepareForwarded.
type forwarder struct {
	pool  *wrappedPool
	query string
}

var errNotForwarded = errors.New("gormcache: a forwarded statement can only be run")

func (f forwarder) Connect(context.Context) (driver.Conn, error) { return f, nil }
func (f forwarder) Driver() driver.Driver                        { return f.pool.Driver() }
func (f forwarder) Prepare(string) (driver.Stmt, error)          { return f, nil }
func (forwarder) Close() error                                   { return nil }
func (forwarder) NumInput() int                                  { return -1 }
func (forwarder) CheckNamedValue(*driver.NamedValue) error       { return nil }
func (forwarder) Begin() (driver.Tx, error)                      { return nil, errNotForwarded }
func (forwarder) Exec([]driver.Value) (driver.Result, error)     { return nil, errNotForwarded }
func (forwarder) Query([]driver.Value) (driver.Rows, error)      { return nil, errNotForwarded }

func (f forwarder) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return f.pool.ExecContext(ctx, f.query, convertArguments(args)...)
}

func (f forwarder) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return forwardRows(f.pool.QueryContext(ctx, f.query, convertArguments(args)...))
}

func forwardRows(rows *sql.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return nil, err
	}
	return &forwardedRows{rows: rows}, nil
}

func convertArguments(named []driver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		if args[i] = arg.Value; arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return args
}
