package connpool

import (
	"context"
	"database/sql"
	"sync"
	"time"
	"weak"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// earlyFenceTimeout bounds an early fence. The statement may wait for a lock, and after a
// panic GORM neither commits nor rolls back.
const earlyFenceTimeout = 250 * time.Millisecond

// A transaction collects what its statements change, and fences that around COMMIT, for
// which GORM has no callback.
type transaction struct {
	inner       gorm.Tx
	interceptor *Interceptor
	pool        *sql.DB
	client      *invalidation.Client
	ctx         context.Context
	// pinned is set if the transaction runs on a connection that it must release.
	pinned                  serverSession
	cancelConnectionRelease func() bool

	mu      sync.Mutex
	changes changeSet
	// mayHaveCommitted is set once a statement may have committed implicitly, after which any statement may.
	mayHaveCommitted bool
	// isSingleStatement is set for GORM's default transaction of one statement, until that
	// runs. earlyFence is then added concurrently with the statement, instead of after it.
	isSingleStatement bool
	earlyFence        *invalidation.Write
	earlyFenceTimer   *time.Timer
}

func (i *Interceptor) newTransaction(ctx context.Context, inner gorm.Tx, pool *sql.DB) *transaction {
	client, _ := i.clients.findByPool(pool)
	return &transaction{inner: inner, interceptor: i, client: client, pool: pool, ctx: ctx}
}

func (t *transaction) recordStatement(w *write, changes changeSet) changeSet {
	t.mu.Lock()
	defer t.mu.Unlock()
	isSingleStatement := t.isSingleStatement
	t.isSingleStatement = false
	if t.changes.poolDatabase == nil && t.changes.otherDatabases == nil && !t.mayHaveCommitted {
		t.changes = changes
	} else {
		t.changes.merge(changes)
	}
	switch {
	case w.statement.Script.MayCommit:
		t.mayHaveCommitted = true
		return t.changes.clone()
	case t.mayHaveCommitted:
		return changes
	case isSingleStatement:
		t.beginEarlyFenceLocked()
	}
	return changeSet{}
}

// beginEarlyFenceLocked overlaps the fence's round trip with the statement. It is skipped during
// other writes: the statement may wait for their locks, and a longer fence costs more misses.
func (t *transaction) beginEarlyFenceLocked() {
	if !t.changes.poolDatabase.IsEmpty() && !t.client.IsLocal() && !t.client.HasConcurrentWrites() {
		t.earlyFence, t.changes.poolDatabase = t.client.BeginPrepare(t.changes.poolDatabase), nil
		t.earlyFenceTimer = time.AfterFunc(earlyFenceTimeout, t.releaseEarlyFence)
	}
}

// releaseEarlyFence leaves the early fence's change for Commit to fence again.
func (t *transaction) releaseEarlyFence() {
	t.mu.Lock()
	early := t.earlyFence
	if t.earlyFence = nil; early != nil {
		t.changes.merge(changeSet{poolDatabase: early.CloneChange()})
	}
	t.mu.Unlock()
	if early != nil {
		early.WaitForFence()
		fenceSet{early}.finish()
	}
}

// updatePendingChange calls update under mu, for a statement that runs without its own fence.
func (t *transaction) updatePendingChange(update func(*keying.Change)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	update(t.changes.getOrCreatePoolChange())
}

func (t *transaction) hasNoImplicitCommit() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.mayHaveCommitted
}

// takeChanges returns what has been recorded, and the early fence if there is one.
func (t *transaction) takeChanges() (changeSet, *invalidation.Write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	changes, early := t.changes, t.earlyFence
	t.changes, t.earlyFence = changeSet{}, nil
	if early != nil {
		t.earlyFenceTimer.Stop()
		early.WaitForFence()
	}
	return changes, early
}

func (t *transaction) Commit() (err error) {
	changes, early := t.takeChanges()
	var fences fenceSet
	if early != nil {
		if changes.writesPoolDatabase() {
			early.Extend(changes.poolDatabase)
		}
		fences, changes.poolDatabase = fenceSet{early}, nil
	} else if changes.poolDatabase != nil && !changes.writesPoolDatabase() {
		defer checkUnfencedCommit(t.client, changes.poolDatabase)
	}
	fences = append(fences, t.interceptor.clients.prepareFences(t.client, changes)...)
	if t.cancelConnectionRelease != nil {
		t.cancelConnectionRelease()
	}
	isCancelled := t.ctx.Err() != nil // database/sql will not send COMMIT
	err = errInterrupted
	defer func() {
		outcome := err
		if isCancelled {
			outcome = nil
		}
		if !mayStillCommit(outcome) {
			t.pinned.release() // before the wait for other instances
		}
		inDoubt := inDoubtWrite{fences: fences, pool: t.pool, isTransactionVisible: t.interceptor.dialect == sqltext.Postgres}
		t.interceptor.inDoubt.finishOrResolve(inDoubt, outcome, t.pinned)
		t.pinned.release()
	}()
	return t.inner.Commit()
}

func (t *transaction) Rollback() error {
	if _, early := t.takeChanges(); early != nil {
		defer fenceSet{early}.finish()
	}
	if t.cancelConnectionRelease != nil && t.cancelConnectionRelease() {
		defer t.pinned.release()
	}
	return t.inner.Rollback()
}

func (t *transaction) GetDBConn() (*sql.DB, error) {
	if t.pool != nil && isCalledByConnection() {
		return (&wrappedPool{DB: t.pool, interceptor: t.interceptor, inner: t.pool}).openForwardingDB(), nil
	}
	return t.pool, nil
}

func (t *transaction) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return t.interceptor.newInterceptingPool(t).ExecContext(ctx, query, args...)
}

func (t *transaction) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return t.interceptor.newInterceptingPool(t).QueryContext(ctx, query, args...)
}

func (t *transaction) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return t.interceptor.newInterceptingPool(t).QueryRowContext(ctx, query, args...)
}

// PrepareContext records a statement that no interceptingPool will see, as if it ran with any arguments.
func (t *transaction) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	t.recordPrepared(ctx, t.interceptor.scripts.Parse(query))
	return t.inner.PrepareContext(ctx, query)
}

// StmtContext records stmt as a write to any table, unless forwardedStatements has its SQL.
func (t *transaction) StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	if ctx.Value(recordedKey{}) == nil {
		if query, ok := t.interceptor.forwardedStatements.Load(weak.Make(stmt)); ok {
			if prepared, err := t.PrepareContext(ctx, query.(string)); err == nil {
				return prepared
			}
		}
	}
	t.recordPrepared(ctx, &sqltext.Script{WritesAnyTable: true})
	return t.inner.StmtContext(ctx, stmt)
}

func (t *transaction) recordPrepared(ctx context.Context, script *sqltext.Script) {
	if ctx.Value(recordedKey{}) != nil {
		return
	}
	i := t.interceptor
	script = i.storedCode.expandScript(ctx, Target{tx: t}, script)
	changes := changeSet{otherDatabases: i.clients.getOtherDatabaseChanges(t.client, script, nil)}
	changes.getOrCreatePoolChange().Add(t.client.GetRegistry(), i.pools.BuildStatement(t.pool, script, nil))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changes.merge(changes)
}
