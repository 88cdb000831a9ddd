package connpool

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

const (
	// maxCommitTime is how long a COMMIT that has begun is assumed to last at most.
	maxCommitTime = 30 * time.Second
	// unwrappedCheckInterval is how often open unwrapped transactions are checked for their end.
	unwrappedCheckInterval = 100 * time.Millisecond
)

// unwrappedTransactions tracks each *sql.Tx that was begun on a pool that is not wrapped. It has
// no commit hook, so its rows are fenced as they are written, and stay in doubt until it has
// certainly ended. Each holds a connection, which bounds their number.
type unwrappedTransactions struct {
	dialect sqltext.Dialect
	clients *clientSet
	inDoubt *inDoubtResolver

	mu       sync.Mutex
	open     map[*sql.Tx]*unwrappedTransaction
	timer    *time.Timer
	isClosed bool
}

type unwrappedTransaction struct {
	mu     sync.Mutex
	fences map[*invalidation.Client]*invalidation.Write
	// probe is prepared in the transaction, so database/sql closes it once COMMIT or
	// ROLLBACK has returned. PostgreSQL needs none: it lists open transactions.
	probe *sql.Stmt
	// doneAt is when Commit or Rollback was first seen to have been called.
	doneAt time.Time
}

func (b *unwrappedTransactions) recordStatement(w *write, changes changeSet) changeSet {
	b.addFence(w.client, w.target.unwrappedTx, changes.poolDatabase)
	for database, change := range changes.otherDatabases {
		b.addFence(b.clients.getByName(database), w.target.unwrappedTx, change)
	}
	return changeSet{}
}

func (b *unwrappedTransactions) addFence(client *invalidation.Client, tx *sql.Tx, change *keying.Change) {
	if !change.HasWrites() || isTxDone(tx) {
		return
	}
	t := b.lockTransaction(tx)
	defer t.mu.Unlock()
	if !t.doneAt.IsZero() {
		return // it ended meanwhile, so the statement will fail
	}
	if t.probe == nil && b.dialect != sqltext.Postgres {
		t.probe, _ = tx.PrepareContext(context.Background(), "SELECT 1") //nolint:sqlclosecheck // without one, maxCommitTime applies
	}
	if fence := t.fences[client]; fence != nil {
		fence.Extend(change)
	} else {
		t.fences[client] = client.Prepare(change)
	}
	t.fences[client].MarkInDoubt()
}

// lockTransaction returns the record of tx, locked.
func (b *unwrappedTransactions) lockTransaction(tx *sql.Tx) *unwrappedTransaction {
	b.mu.Lock()
	t := b.open[tx]
	if t != nil {
		b.mu.Unlock()
		t.mu.Lock()
		return t
	}
	defer b.mu.Unlock()
	t = &unwrappedTransaction{fences: map[*invalidation.Client]*invalidation.Write{}}
	t.mu.Lock()
	if b.isClosed {
		return t
	}
	if len(b.open) == 0 {
		b.open = map[*sql.Tx]*unwrappedTransaction{}
		b.timer = time.AfterFunc(unwrappedCheckInterval, b.releaseEnded)
	}
	b.open[tx] = t
	return t
}

func (b *unwrappedTransactions) releaseEnded() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for tx, t := range b.open {
		if !isTxDone(tx) || !t.mu.TryLock() {
			continue
		}
		if t.doneAt.IsZero() {
			t.doneAt = time.Now()
		}
		t.mu.Unlock()
		if b.dialect != sqltext.Postgres && !t.hasReturned() && time.Since(t.doneAt) < maxCommitTime {
			continue
		}
		delete(b.open, tx)
		w := &inDoubtWrite{fences: slices.Collect(maps.Values(t.fences)), pool: getTransactionPool(tx)}
		if b.dialect == sqltext.SQLite {
			w.fences.scheduleRelease(0)
			continue
		}
		if b.dialect == sqltext.MySQL {
			w.maxTransitTime = brokenConnectionTransitTime // COMMIT may have returned because its connection broke
		}
		b.inDoubt.add(w)
	}
	if len(b.open) > 0 {
		b.timer.Reset(unwrappedCheckInterval)
	}
}

// hasReturned reports whether the Commit or Rollback that was called has returned.
func (t *unwrappedTransaction) hasReturned() bool {
	if t.probe == nil {
		return false
	}
	_, err := t.probe.ExecContext(context.Background()) // it cannot reach the connection
	return !errors.Is(err, sql.ErrTxDone)
}

// isTxDone reports whether Commit or Rollback has been called, without using the
// connection: StmtContext returns ErrTxDone before it rejects a statement of another pool.
func isTxDone(tx *sql.Tx) bool {
	return errors.Is(tx.StmtContext(context.Background(), new(sql.Stmt)).Close(), sql.ErrTxDone)
}

func (b *unwrappedTransactions) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open, b.isClosed = nil, true; b.timer != nil {
		b.timer.Stop()
	}
}
