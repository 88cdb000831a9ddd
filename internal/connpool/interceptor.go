// Package connpool sees every statement and transaction that passes through GORM's pools,
// and fences what they write. It is not public API.
//
// An interceptingPool stands in for the pool during one call. It parses the SQL, and beginWrite
// (write.go) hands the changes to the transactionTracker of the statement's Target, which
// returns what must be fenced now. A transaction fences the rest around its COMMIT.
package connpool

import (
	"context"
	"database/sql"
	"sync"

	"github.com/gormcache/gormcache/internal/metadata"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/invalidation"
)

// Options configures an Interceptor.
type Options struct {
	Pools   *metadata.Pools
	Scripts *sqltext.ParseCache
	// OpenClient opens the client of another database. It is nil if all databases share Pools.Client.
	OpenClient func(database string) (*invalidation.Client, error)
	// StartWorker is guards.Cache.StartWorker.
	StartWorker func(work func(context.Context)) bool
}

// An Interceptor is the write path of one gorm.DB.
type Interceptor struct {
	dialect sqltext.Dialect
	pools   *metadata.Pools
	scripts *sqltext.ParseCache

	clients    *clientSet
	storedCode *storedCode
	sessions   *serverSessions
	inDoubt    *inDoubtResolver
	manual     *manualTransactions
	unwrapped  *unwrappedTransactions

	// forwardedStatements maps a weak.Pointer[sql.Stmt] of prepareForwarded to its text.
	forwardedStatements sync.Map
	// rowsDB wraps the rows whose generated keys are recorded.
	rowsDB *sql.DB
}

// New returns an Interceptor that is not installed yet.
func New(options Options) *Interceptor {
	dialect := options.Pools.Dialect
	i := &Interceptor{dialect: dialect, pools: options.Pools, scripts: options.Scripts, rowsDB: sql.OpenDB(rowsConnector{})}
	i.clients = &clientSet{pools: options.Pools, openClient: options.OpenClient, byName: map[string]*secondaryClient{}}
	i.sessions = &serverSessions{dialect: dialect}
	i.manual = &manualTransactions{dialect: dialect, sessions: i.sessions}
	i.inDoubt = &inDoubtResolver{dialect: dialect, manual: i.manual}
	i.manual.startResolver = i.inDoubt.start
	i.unwrapped = &unwrappedTransactions{dialect: dialect, clients: i.clients, inDoubt: i.inDoubt}
	i.storedCode = &storedCode{pools: options.Pools, clients: i.clients, manual: i.manual, startWorker: options.StartWorker}
	return i
}

// Close ends the background work. Writes are still fenced afterwards.
func (i *Interceptor) Close() {
	i.unwrapped.close()
	i.inDoubt.close()
	i.sessions.clear()
	_ = i.rowsDB.Close() // its driver holds nothing
	i.clients.close()
}

// IsInTransaction reports whether a statement at target may run inside a transaction.
func (i *Interceptor) IsInTransaction(target Target) bool {
	return target.tx != nil || target.unwrappedTx != nil || i.manual.isOpen(target)
}

// loadPoolMetadata makes the queries that must precede a write through pool, and returns its
// client. The caller must hold none of the pool's connections.
func (i *Interceptor) loadPoolMetadata(ctx context.Context, pool *sql.DB) *invalidation.Client {
	i.pools.VerifySearchPath(ctx, pool)
	i.storedCode.refreshIndex(ctx, pool)
	return i.clients.identifyPool(ctx, pool)
}

func (i *Interceptor) observeStatement(target Target, script *sqltext.Script) {
	pool := target.DB
	if target.tx != nil {
		pool = target.tx.pool
	}
	i.pools.ObserveStatement(pool, target.Conn, script)
}
