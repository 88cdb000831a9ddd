package connpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"runtime"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// isCalledByConnection reports whether gorm.DB.Connection is the nearest caller
// outside GORM's accessors of the pool. GORM has no other hook for that method.
func isCalledByConnection() bool {
	var callers [6]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		switch frame, _ := frames.Next(); frame.Function {
		case "gorm.io/gorm.(*DB).DB", "gorm.io/gorm.(*PreparedStmtDB).GetDBConn", "gorm.io/gorm.(*PreparedStmtTX).GetDBConn":
		case "gorm.io/gorm.(*DB).Connection":
			return true
		default:
			return false
		}
	}
}

// A connectionDriver backs the *sql.Conn that gorm.DB.Connection hands out. A
// *sql.Conn has no hooks, so this driver forwards each call through an interceptingPool to a
// connection of the real pool.
type connectionDriver struct {
	pool         *wrappedPool
	db           *sql.DB
	hasConnected atomic.Bool
}

// openForwardingDB returns a pool that closes with its first connection.
func (p *wrappedPool) openForwardingDB() *sql.DB {
	d := &connectionDriver{pool: p}
	d.db = sql.OpenDB(d)
	d.db.SetMaxIdleConns(0)
	return d.db
}

func (d *connectionDriver) Driver() driver.Driver { return d }

func (d *connectionDriver) Open(string) (driver.Conn, error) { return d.Connect(context.Background()) }

func (d *connectionDriver) Connect(ctx context.Context) (driver.Conn, error) {
	d.pool.interceptor.loadPoolMetadata(ctx, d.pool.DB)
	conn, err := d.pool.Conn(ctx)
	c := &forwardedConn{driver: d, pinned: pinnedConn{Conn: conn, pool: d.pool.DB}, ownsDB: !d.hasConnected.Swap(true)}
	if err != nil {
		c.closeDB()
		return nil, err
	}
	return c, nil
}

// forwardedCallKey is the context key of the *gorm.DB whose statement is forwarded.
type forwardedCallKey struct{}

// A pinnedConn is a connection whose pool is known.
type pinnedConn struct {
	*sql.Conn
	pool *sql.DB
}

type forwardedConn struct {
	driver *connectionDriver
	pinned pinnedConn
	ownsDB bool
	tx     *transaction // nil outside BeginTx
}

// isForwarded reports whether the statements of a connection or transaction reach a
// connectionDriver, which reports them.
func isForwarded(target Target) (forwarded bool) {
	if target.unwrappedTx != nil {
		_, forwarded = getTransactionPool(target.unwrappedTx).Driver().(*connectionDriver)
	} else if target.Conn != nil && target.connPool == nil {
		_ = target.Conn.Raw(func(conn any) error { // the statement reports a closed connection
			_, forwarded = conn.(*forwardedConn)
			return nil
		})
	}
	return forwarded
}

// Raw calls f with the real driver's connection. Writes made on it are not seen.
func (c *forwardedConn) Raw(f func(driverConn any) error) error { return c.pinned.Raw(f) }

func (c *forwardedConn) getTarget() gorm.ConnPool {
	if c.tx != nil {
		return c.tx
	}
	return c.driver.pool.interceptor.newInterceptingPool(c.pinned)
}

func (c *forwardedConn) closeDB() {
	if c.ownsDB {
		go c.driver.db.Close() // it waits for locks that the caller holds
	}
}

func (c *forwardedConn) Close() error {
	defer c.closeDB()
	c.driver.pool.interceptor.manual.releaseConnection(c.pinned)
	return c.pinned.Close()
}

// ResetSession and IsValid keep database/sql from discarding the connection after a
// cancelled transaction; the real pool makes that decision.
func (*forwardedConn) ResetSession(context.Context) error { return nil }
func (*forwardedConn) IsValid() bool                      { return true }

func (*forwardedConn) CheckNamedValue(*driver.NamedValue) error { return nil }
func (c *forwardedConn) Ping(ctx context.Context) error         { return c.pinned.PingContext(ctx) }
func (*forwardedConn) Begin() (driver.Tx, error)                { return nil, errNotForwarded }
func (*forwardedConn) Prepare(string) (driver.Stmt, error)      { return nil, errNotForwarded }

func (c *forwardedConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.pinned.BeginTx(ctx, &sql.TxOptions{Isolation: sql.IsolationLevel(options.Isolation), ReadOnly: options.ReadOnly})
	if err != nil {
		return nil, err
	}
	c.tx = c.driver.pool.interceptor.newTransaction(ctx, tx, c.pinned.pool)
	return c, nil
}

func (c *forwardedConn) Commit() error {
	defer func() { c.tx = nil }()
	return c.tx.Commit()
}

func (c *forwardedConn) Rollback() error {
	defer func() { c.tx = nil }()
	return c.tx.Rollback()
}

func (c *forwardedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.getTarget().ExecContext(ctx, query, convertArguments(args)...)
}

func (c *forwardedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	// Closing the rows ends the statement, so the fence needs no probe of the database.
	call := c.driver.pool.interceptor.newInterceptingPool(c.pinned)
	if c.tx != nil {
		call = c.driver.pool.interceptor.newInterceptingPool(c.tx)
	}
	call.closesRows = true
	call.db, _ = ctx.Value(forwardedCallKey{}).(*gorm.DB)
	rows, err := call.QueryContext(ctx, query, convertArguments(args)...) //nolint:rowserrcheck // NextRow does
	if err != nil {
		return nil, err
	}
	return &interceptedRows{forwardedRows: forwardedRows{rows: rows}, call: call}, nil
}

// interceptedRows finishes its interceptingPool's write when it is closed.
type interceptedRows struct {
	forwardedRows
	call *interceptingPool
}

func (r *interceptedRows) Close() error {
	err := r.rows.Close()
	if err != nil {
		r.call.finishPending(err)
	} else {
		r.call.finishPending(r.rows.Err())
	}
	return err
}

func (c *forwardedConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	var preparer gorm.ConnPool = c.pinned
	if c.tx != nil {
		preparer = c.tx.inner
	}
	stmt, err := preparer.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	script := c.driver.pool.interceptor.scripts.Parse(query)
	if script.Session == sqltext.SessionUnchanged && !c.driver.pool.interceptor.mayWrite(Unwrap(c.pinned), script) {
		return preparedRead{stmt: stmt}, nil
	}
	write := preparedWrite{conn: c, query: query, argumentCount: -1}
	if c.driver.pool.interceptor.dialect != sqltext.SQLite && len(script.Writes) > 0 && !script.WritesAnyTable && !script.HasDDL {
		write.argumentCount = script.ParameterCount
	}
	return write, stmt.Close() // it only had to show that the text is valid
}

// preparedRead stays prepared, since MySQL's binary protocol gives other Go types.
type preparedRead struct {
	forwarder
	stmt *sql.Stmt
}

func (s preparedRead) Close() error { return s.stmt.Close() }

func (s preparedRead) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.stmt.ExecContext(ctx, convertArguments(args)...)
}

func (s preparedRead) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return forwardRows(s.stmt.QueryContext(ctx, convertArguments(args)...))
}

type preparedWrite struct {
	forwarder
	conn  *forwardedConn
	query string
	// argumentCount is what the real driver would report, or -1.
	argumentCount int
}

func (s preparedWrite) NumInput() int { return s.argumentCount }

func (s preparedWrite) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s preparedWrite) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}
