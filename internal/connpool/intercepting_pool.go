package connpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/sqltext"
)

type (
	// recordedKey marks the context of a prepared statement that has been recorded already.
	recordedKey struct{}
	// outerWriteKey holds the *write of a statement that went to another plugin's pool.
	outerWriteKey struct{}
)

// An interceptingPool stands in for a pool during one call. It sees the final SQL, which alone says
// which rows a write changes.
type interceptingPool struct {
	interceptor *Interceptor
	inner       gorm.ConnPool
	target      Target
	// db is set while a callback runs that closes its rows before it returns.
	db *gorm.DB
	// closesRows is set if the caller calls finishPending once it has closed its rows.
	closesRows bool
	pending    *write
	// unfenced is the last statement, if it ran without a fence: see implicit_writes.go.
	unfenced *sqltext.Script
}

func (i *Interceptor) newInterceptingPool(pool gorm.ConnPool) *interceptingPool {
	p := &interceptingPool{interceptor: i, inner: pool, target: Unwrap(pool)}
	// Skip this package's wrapper, which would record the statement again.
	switch wrapper := pool.(type) {
	case *wrappedPool:
		p.inner = wrapper.inner
	case *preparedPool:
		p.inner = wrapper.PreparedStmtDB
	case *transaction:
		p.inner = wrapper.inner
	}
	return p
}

// RunCallback runs one of GORM's callbacks with its statements intercepted. closesRows is
// false for the callback that returns open rows to the caller.
func (i *Interceptor) RunCallback(db *gorm.DB, callback func(*gorm.DB), closesRows bool) {
	stmt, pool := db.Statement, db.Statement.ConnPool
	p := i.newInterceptingPool(pool)
	if closesRows {
		p.db, p.closesRows = db, true
	}
	stmt.ConnPool = p
	outcome := errInterrupted
	defer func() {
		stmt.ConnPool = pool
		p.finishPending(outcome)
	}()
	callback(db)
	outcome = db.Error
}

func (p *interceptingPool) finishPending(outcome error) {
	p.checkUnfenced()
	if pending := p.pending; pending != nil {
		p.pending = nil
		if err := pending.finish(outcome); outcome == nil && err != nil {
			_ = p.db.AddError(err)
		}
	}
}

// An outgoingStatement is a statement that has been recorded and is ready to be sent.
type outgoingStatement struct {
	ctx    context.Context
	pool   gorm.ConnPool
	query  string
	script *sqltext.Script
	write  *write // nil if there is nothing to do afterwards
}

// beginStatement fails only if canReadKeys is set.
func (p *interceptingPool) beginStatement(ctx context.Context, query string, args []any, canReadKeys bool) (statement outgoingStatement, err error) {
	p.finishPending(nil)
	i := p.interceptor
	statement = outgoingStatement{ctx: ctx, pool: p.inner, query: query}
	if isForwarded(p.target) {
		if statement.script = new(sqltext.Script); p.db != nil {
			statement.ctx = context.WithValue(ctx, forwardedCallKey{}, p.db)
		}
		return statement, nil
	}
	statement.script = i.scripts.Parse(query)
	i.observeStatement(p.target, statement.script)
	i.pools.TrackTemporaryTables(statement.script)
	i.clients.trackPrepared(statement.script)
	script := i.storedCode.expandScript(ctx, p.target, statement.script)
	needsTracking := i.mayWrite(p.target, script)
	if !needsTracking {
		p.trackUnfenced(script)
	}
	if p.target.IsPrepared && (p.target.tx != nil || needsTracking) {
		statement.ctx = context.WithValue(ctx, recordedKey{}, true)
	}
	if !needsTracking || ctx.Err() != nil {
		return statement, nil
	}
	if p.target.IsPrepared {
		// GORM keeps prepared statements by their text. This one must not be given to a
		// caller that has no interceptingPool, nor such a caller's to this one.
		statement.query += " "
	}
	statement.write, err = i.beginWrite(ctx, p.target, script, args, canReadKeys && !script.Attaches)
	if w := statement.write; w != nil && w.insert != nil && w.insert.ownsTransaction {
		statement.pool = w.insert.tx.inner
	} else if w != nil {
		statement.pool = w.pinConnection(ctx, statement.pool, !canReadKeys && !p.closesRows)
	}
	if outer, ok := ctx.Value(outerWriteKey{}).(*write); ok && !p.target.isOtherPluginTx {
		outer.isTrackedByInnerPool.Store(true)
	} else if statement.write != nil && p.target.isOtherPluginTx {
		statement.ctx = context.WithValue(statement.ctx, outerWriteKey{}, statement.write)
	}
	return statement, err
}

func (p *interceptingPool) ExecContext(ctx context.Context, query string, args ...any) (result sql.Result, err error) {
	statement, err := p.beginStatement(ctx, query, args, true)
	if err != nil {
		return nil, err
	}
	defer p.interceptor.observeStatement(p.target, statement.script)
	// Only the connection that runs ATTACH can list what it attached.
	if statement.script.Attaches && p.target.DB != nil && (statement.write == nil || statement.write.pinned.conn == nil) {
		if conn, err := p.target.DB.Conn(ctx); err == nil { // on failure the statement reports the cause
			defer conn.Close()
			statement.pool = conn
		}
	}
	if statement.write == nil {
		defer p.checkUnfencedIfRowsStayOpen()
		result, err = statement.pool.ExecContext(statement.ctx, statement.query, args...)
	} else {
		err = errNotSent
		defer func() {
			if err = statement.write.finish(err); err != nil {
				result = nil
			}
		}()
		result, err = statement.write.exec(statement.ctx, statement.pool, statement.query, args)
		if p.unpinBadConnection(&statement, err) {
			result, err = statement.write.exec(statement.ctx, statement.pool, statement.query, args)
		}
	}
	if statement.script.Attaches {
		p.interceptor.finishAttach(ctx, statement, args)
	}
	return result, err
}

// unpinBadConnection reports whether d should be retried on its pool, as database/sql
// would have done had the connection not been pinned.
func (p *interceptingPool) unpinBadConnection(statement *outgoingStatement, err error) bool {
	pinned := statement.write.pinned
	if pinned.conn == nil || pinned.isBorrowed || !errors.Is(err, driver.ErrBadConn) {
		return false
	}
	pinned.release()
	statement.write.pinned, statement.pool = serverSession{}, p.inner
	return true
}

func (p *interceptingPool) QueryContext(ctx context.Context, query string, args ...any) (rows *sql.Rows, err error) {
	statement, err := p.beginStatement(ctx, query, args, p.db != nil)
	if err != nil {
		return nil, err
	}
	defer p.interceptor.observeStatement(p.target, statement.script)
	if statement.write == nil {
		defer p.checkUnfencedIfRowsStayOpen()
		return statement.pool.QueryContext(statement.ctx, statement.query, args...)
	}
	if !p.closesRows {
		statement.prepareOpenRows()
	}
	err = errNotSent
	defer func() {
		switch {
		case !p.closesRows:
			statement.finishOpenRows(err)
		case err != nil:
			_ = statement.write.finish(err) // it returns err
		default:
			p.pending = statement.write
		}
	}()
	rows, err = statement.pool.QueryContext(statement.ctx, statement.query, args...)
	if p.unpinBadConnection(&statement, err) {
		rows, err = statement.pool.QueryContext(statement.ctx, statement.query, args...)
	}
	if err != nil {
		return nil, err
	}
	return statement.write.recordKeys(p.db, rows), nil
}

func (p *interceptingPool) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	statement, _ := p.beginStatement(ctx, query, args, false)
	defer p.interceptor.observeStatement(p.target, statement.script)
	if statement.write == nil {
		defer p.checkUnfencedIfRowsStayOpen()
		return statement.pool.QueryRowContext(statement.ctx, statement.query, args...)
	}
	statement.prepareOpenRows()
	err := errNotSent
	defer func() { statement.finishOpenRows(err) }()
	row := statement.pool.QueryRowContext(statement.ctx, statement.query, args...)
	if p.unpinBadConnection(&statement, row.Err()) {
		row = statement.pool.QueryRowContext(statement.ctx, statement.query, args...)
	}
	err = row.Err()
	return row
}

func (p *interceptingPool) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return p.inner.PrepareContext(ctx, query)
}
