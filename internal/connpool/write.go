package connpool

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/sqldriver"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

var (
	// errInterrupted is the outcome of a call that panicked after its statement was sent.
	errInterrupted = errors.New("interrupted")
	// errNotSent is the outcome of a panic inside database/sql, where the application's
	// code runs only to convert arguments, before the statement is sent.
	errNotSent = errors.New("argument conversion panicked")
)

// mayStillCommit reports whether the client abandoned a statement that the server may yet finish.
func mayStillCommit(err error) bool {
	return errors.Is(err, errInterrupted) || sqldriver.IsOutcomeUnknown(err)
}

// A transactionTracker knows when the statements at one kind of Target commit. There is one
// for wrapped transactions (transaction), for those begun on an unwrapped pool
// (unwrappedTransactions), and for autocommit and a BEGIN sent as SQL (manualTransactions).
type transactionTracker interface {
	// recordStatement takes the changes of a statement that is about to be sent, and
	// returns those that must be fenced around the statement itself.
	recordStatement(w *write, changes changeSet) changeSet
}

func (i *Interceptor) getTracker(target Target) transactionTracker {
	switch {
	case target.tx != nil:
		return target.tx
	case target.unwrappedTx != nil:
		return i.unwrapped
	}
	return i.manual
}

// A write is one statement that may change rows, from just before it is sent until it has finished.
type write struct {
	interceptor *Interceptor
	client      *invalidation.Client
	target      Target
	statement   keying.Statement
	fences      fenceSet // empty unless the statement may commit
	// insert is set in place of fences if the database chooses the keys.
	insert *generatedInsert

	// pinned is the connection that runs the statement, if that was chosen here.
	pinned serverSession
	// rowsClosed, if set, is closed with the caller's rows, which use pinned.stmt.
	rowsClosed chan struct{}
	// wasCancelledBeforeConnect is set if its context ended before it had a connection.
	wasCancelledBeforeConnect bool
	// hasUntrackedCommit is set if it goes to another plugin's pool that may commit it later.
	// isTrackedByInnerPool is set if that pool forwards it to a wrapped one, which sees the commit.
	hasUntrackedCommit   bool
	isTrackedByInnerPool atomic.Bool
}

// isReadOnly reports whether a script neither writes nor controls a transaction, by its text.
func isReadOnly(s *sqltext.Script) bool {
	return len(s.Writes) == 0 && len(s.Calls) == 0 && !s.WritesAnyTable && !s.ChangesSchema && !s.MayCommit && !s.MayBegin && !s.EndsTransaction
}

// beginWrite records or fences a statement. It returns nil if there is nothing to do once
// the statement has run. canReadKeys says that the caller can get an insert's generated keys.
func (i *Interceptor) beginWrite(ctx context.Context, target Target, script *sqltext.Script, args []any, canReadKeys bool) (*write, error) {
	w, pool := &write{interceptor: i, target: target}, target.DB
	switch {
	case target.tx != nil:
		w.client, pool = target.tx.client, target.tx.pool
	case target.DB != nil:
		w.client = i.loadPoolMetadata(ctx, target.DB)
	default:
		w.client, _ = i.clients.findByPool(target.getPool())
	}
	w.statement = i.pools.BuildStatement(pool, script, args)
	changes := changeSet{otherDatabases: i.clients.getOtherDatabaseChanges(w.client, script, args)}
	if canReadKeys && changes.otherDatabases == nil {
		if err := w.beginGeneratedInsert(ctx); w.insert != nil || err != nil {
			return w, err
		}
	}
	changes.getOrCreatePoolChange().Add(w.client.GetRegistry(), w.statement)

	toFence := i.getTracker(target).recordStatement(w, changes)
	w.hasUntrackedCommit = target.isOtherPluginTx && (len(toFence.otherDatabases) > 0 || toFence.poolDatabase != nil && !toFence.poolDatabase.IsEmpty())
	if w.fences = i.clients.prepareFences(w.client, toFence); len(w.fences) == 0 && !script.EndsTransaction && !script.MayBegin {
		return nil, nil
	}
	return w, nil
}

// pinConnection chooses the connection of a statement outside a transaction, if its session
// may have to be looked up later: it can be cancelled, or it controls a transaction. It
// returns where to send the statement. leavesRowsOpen says that the caller gets its rows.
func (w *write) pinConnection(ctx context.Context, pool gorm.ConnPool, leavesRowsOpen bool) gorm.ConnPool {
	sessions, script := w.interceptor.sessions, w.statement.Script
	isCancellable := ctx.Done() != nil && w.interceptor.dialect != sqltext.SQLite && len(w.fences) > 0
	if !isCancellable && !script.MayBegin && !script.EndsTransaction {
		return pool
	}
	defer func() { w.wasCancelledBeforeConnect = w.pinned.conn == nil && ctx.Err() != nil }()
	if db, isDirect := pool.(*sql.DB); isDirect {
		if w.pinned = sessions.pin(ctx, db); w.pinned.conn != nil {
			return w.pinned.conn
		}
	} else if w.target.IsPrepared && w.target.DB != nil {
		if w.pinned = sessions.pin(ctx, w.target.DB); w.pinned.conn != nil {
			return preparingConn{w.pinned.conn, w, leavesRowsOpen}
		}
	} else if w.target.connPool != nil && isCancellable {
		id, _ := sessions.getID(ctx, w.target.connPool, w.target.Conn) // 0 is unknown
		w.pinned = serverSession{conn: w.target.Conn, id: id, isBorrowed: true}
	}
	return pool
}

// finish ends the write, given its outcome, and returns the outcome.
func (w *write) finish(outcome error) error {
	if w.insert != nil {
		return w.finishGeneratedInsert(outcome)
	}
	if errors.Is(outcome, errNotSent) || errors.Is(outcome, errInterrupted) {
		go w.pinned.release() // a panic may leave the connection locked by open rows
		w.pinned.conn, w.pinned.isBorrowed = nil, false
	}
	w.interceptor.manual.recordOutcome(w.target, w.statement.Script, outcome, w.pinned)
	if !mayStillCommit(outcome) {
		w.pinned.release() // before the wait for other instances
	}
	defer w.pinned.release()
	switch {
	case w.wasCancelledBeforeConnect && outcome != nil:
		w.fences.finish()
	case w.hasUntrackedCommit && !w.isTrackedByInnerPool.Load():
		w.fences.markInDoubt()
		w.fences.scheduleRelease(invalidation.MaxInDoubtTime)
	default:
		inDoubt := inDoubtWrite{fences: w.fences, pool: w.target.getPool(), isTransactionVisible: errors.Is(outcome, errInterrupted)}
		w.interceptor.inDoubt.finishOrResolve(inDoubt, outcome, w.pinned)
	}
	return outcome
}
