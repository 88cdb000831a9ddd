package connpool

import (
	"context"
	"database/sql"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// Install puts a wrappedPool in the handle that db.Use was called on. It goes
// beneath PreparedStmtDB, whose type GORM and its migrators look for.
func (i *Interceptor) Install(db *gorm.DB) {
	i.storedCode.loadDefaultIndex()
	sqlDB, err := db.DB()
	if _, isTx := db.ConnPool.(gorm.TxCommitter); err != nil || isTx {
		return // its statements are still seen by the callbacks
	}
	original := db.ConnPool
	var statementPool gorm.ConnPool
	if prepared, ok := original.(*gorm.PreparedStmtDB); ok {
		if _, isTx := prepared.ConnPool.(gorm.TxCommitter); isTx {
			return
		}
		prepared.ConnPool = &wrappedPool{DB: sqlDB, interceptor: i, inner: prepared.ConnPool}
		statementPool = &preparedPool{PreparedStmtDB: prepared, interceptor: i}
	} else {
		db.ConnPool = &wrappedPool{DB: sqlDB, interceptor: i, inner: original}
		statementPool = db.ConnPool
	}
	if db.Statement.ConnPool == original {
		db.Statement.ConnPool = statementPool
	}
}

// WrapResolvedPool returns the wrapper for a pool that dbresolver has chosen.
func (i *Interceptor) WrapResolvedPool(pool gorm.ConnPool) gorm.ConnPool {
	switch p := pool.(type) {
	case *sql.DB:
		return &wrappedPool{DB: p, interceptor: i, inner: p, isFromResolver: true}
	case *gorm.PreparedStmtDB:
		if _, isDirect := p.ConnPool.(*sql.DB); isDirect {
			p = new(*p)
			p.ConnPool = i.WrapResolvedPool(p.ConnPool)
		}
		return &preparedPool{PreparedStmtDB: p, interceptor: i}
	}
	return pool
}

// A wrappedPool sees transactions begin, and the statements of code that calls
// the pool itself. It embeds the *sql.DB for those who set the pool's limits.
type wrappedPool struct {
	*sql.DB
	interceptor    *Interceptor
	inner          gorm.ConnPool
	isFromResolver bool
}

func (p *wrappedPool) GetDBConn() (*sql.DB, error) {
	if isCalledByConnection() {
		return p.openForwardingDB(), nil
	}
	return p.DB, nil
}

func (p *wrappedPool) BeginTx(ctx context.Context, options *sql.TxOptions) (gorm.ConnPool, error) {
	p.interceptor.loadPoolMetadata(ctx, p.DB)
	if tx := p.beginPinned(ctx, options); tx != nil {
		return tx, nil
	}
	var started gorm.ConnPool
	var err error
	switch inner := p.inner.(type) {
	case gorm.TxBeginner:
		started, err = inner.BeginTx(ctx, options)
	case gorm.ConnPoolBeginner:
		started, err = inner.BeginTx(ctx, options)
	default:
		return nil, gorm.ErrInvalidTransaction
	}
	if tx, ok := started.(gorm.Tx); ok && err == nil {
		return p.interceptor.newTransaction(ctx, tx, p.DB), nil
	}
	return started, err
}

// beginPinned begins a cancellable MySQL transaction on a session whose ID is known,
// since MySQL does not list open transactions to ordinary users. It returns nil if
// the pool should begin the transaction, which also retries a bad connection.
func (p *wrappedPool) beginPinned(ctx context.Context, options *sql.TxOptions) *transaction {
	if p.interceptor.dialect != sqltext.MySQL || ctx.Done() == nil || p.inner != gorm.ConnPool(p.DB) {
		return nil
	}
	pinned := p.interceptor.sessions.pin(ctx, p.DB)
	if pinned.conn == nil {
		return nil
	}
	started, err := pinned.conn.BeginTx(ctx, options)
	if err != nil {
		pinned.release()
		return nil
	}
	tx := p.interceptor.newTransaction(ctx, started, p.DB)
	tx.pinned, tx.cancelConnectionRelease = pinned, context.AfterFunc(ctx, pinned.release)
	return tx
}

func (p *wrappedPool) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	script := p.interceptor.scripts.Parse(query)
	if ctx.Value(recordedKey{}) == nil && p.interceptor.mayWrite(Unwrap(p), script) {
		return p.prepareForwarded(ctx, query)
	}
	return p.inner.PrepareContext(ctx, query)
}

func (p *wrappedPool) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return p.interceptor.newInterceptingPool(p).ExecContext(ctx, query, args...)
}

func (p *wrappedPool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return p.interceptor.newInterceptingPool(p).QueryContext(ctx, query, args...)
}

func (p *wrappedPool) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return p.interceptor.newInterceptingPool(p).QueryRowContext(ctx, query, args...)
}

// A preparedPool sees direct calls under PrepareStmt, which run statements that
// the wrappedPool beneath only prepared.
type preparedPool struct {
	*gorm.PreparedStmtDB
	interceptor *Interceptor
}

func (p *preparedPool) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return p.interceptor.newInterceptingPool(p).ExecContext(ctx, query, args...)
}

func (p *preparedPool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return p.interceptor.newInterceptingPool(p).QueryContext(ctx, query, args...)
}

func (p *preparedPool) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return p.interceptor.newInterceptingPool(p).QueryRowContext(ctx, query, args...)
}
