package connpool

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// maxManualTransactions bounds the connections remembered as in a transaction, since one
// may be closed without notice.
const maxManualTransactions = 1024

// manualIdleTime is how long after BEGIN a manual transaction is first probed. A probe
// may take the connection that the transaction's next statement expects.
const manualIdleTime = 2 * time.Second

// manualTransactions tracks the statements outside a *sql.Tx: autocommit, and BEGIN and
// COMMIT sent as SQL. The next statement may get another connection, so each write is
// fenced as if it committed, and all of them again around any COMMIT.
type manualTransactions struct {
	dialect       sqltext.Dialect
	sessions      *serverSessions
	startResolver func()
	hasOpen       atomic.Bool // open is not empty

	mu      sync.Mutex
	open    map[manualKey]*manualState
	changes changeSet
}

// manualState is what is known of the transactions open on one pool or connection.
type manualState struct {
	// sessionIDs holds the sessions that ran BEGIN, and when; 0 stands for unknown ones.
	sessionIDs map[int64]time.Time
	// pendingCount is the number of BEGIN statements that have not returned.
	pendingCount int
}

type manualSession struct {
	pool     *sql.DB
	id       int64
	lastUsed time.Time
}

type manualKey struct {
	db   *sql.DB
	conn *sql.Conn
}

func (m *manualTransactions) recordStatement(w *write, changes changeSet) changeSet {
	script := w.statement.Script
	if !script.MayBegin && !m.hasOpen.Load() {
		return changes
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.getStateLocked(manualKey{w.target.DB, w.target.Conn}, script.MayBegin)
	if state == nil {
		return changes
	}
	if script.MayBegin {
		state.pendingCount++
	}
	if m.changes.merge(changes); script.MayCommit || script.EndsTransaction {
		return m.changes.clone()
	}
	return changes
}

func (m *manualTransactions) getStateLocked(key manualKey, mayCreate bool) *manualState {
	if mayCreate && m.open[key] == nil && len(m.open) < maxManualTransactions {
		if m.open == nil {
			m.open = map[manualKey]*manualState{}
		}
		m.open[key] = &manualState{sessionIDs: map[int64]time.Time{}}
		m.hasOpen.Store(true)
	}
	return m.open[key]
}

// update changes the state of key, and deletes it if nothing is open there.
func (m *manualTransactions) update(key manualKey, mayCreate bool, change func(*manualState)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.getStateLocked(key, mayCreate)
	if state == nil {
		return
	}
	if change(state); len(state.sessionIDs) > 0 || state.pendingCount > 0 {
		return
	}
	if delete(m.open, key); len(m.open) == 0 {
		m.hasOpen.Store(false)
		m.changes = changeSet{}
	}
}

func (s *manualState) addSession(id int64) {
	if len(s.sessionIDs) >= maxManualTransactions {
		id = 0
	}
	s.sessionIDs[id] = time.Now()
}

// recordOutcome is called for each statement outside a transaction that has returned.
func (m *manualTransactions) recordOutcome(target Target, script *sqltext.Script, outcome error, session serverSession) {
	if !script.MayBegin && !script.EndsTransaction || target.tx != nil || target.unwrappedTx != nil {
		return
	}
	hasEnded := outcome == nil && script.EndsTransaction
	if outcome != nil && session.conn != nil {
		hasEnded = m.isOutsideTransaction(session.conn)
	}
	if target.DB == nil {
		session.id = 0 // the target is one connection
	}
	m.update(manualKey{target.DB, target.Conn}, false, func(s *manualState) {
		if script.MayBegin {
			s.pendingCount = max(0, s.pendingCount-1)
		}
		switch {
		case errors.Is(outcome, errNotSent):
		case !hasEnded && script.MayBegin:
			s.addSession(session.id)
		case !hasEnded:
		case outcome == nil && !script.MayBegin && s.sessionIDs[session.id].IsZero() && (session.id == 0 || m.dialect == sqltext.SQLite):
			clear(s.sessionIDs) // nothing tells which transaction it ended
		case outcome == nil && !script.MayBegin:
			delete(s.sessionIDs, 0)
			fallthrough
		default:
			delete(s.sessionIDs, session.id)
		}
	})
	if !hasEnded && session.id != 0 && m.dialect != sqltext.SQLite {
		m.startResolver()
	}
}

// isOutsideTransaction reports whether conn certainly holds no transaction that can commit.
func (m *manualTransactions) isOutsideTransaction(conn *sql.Conn) bool {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	return catalog.IsOutsideTransaction(ctx, m.dialect, conn)
}

// releaseConnection is called before conn returns to its pool, which inherits a
// transaction left open on it.
func (m *manualTransactions) releaseConnection(conn pinnedConn) {
	if !m.isOpen(Target{Conn: conn.Conn}) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	// An error means that the connection is broken, or its transaction aborted.
	if id, err := m.sessions.getID(ctx, conn.pool, conn.Conn); err == nil && !m.isOutsideTransaction(conn.Conn) {
		m.update(manualKey{db: conn.pool}, true, func(s *manualState) { s.addSession(id) })
		if m.dialect != sqltext.SQLite {
			m.startResolver()
		}
	}
	m.update(manualKey{conn: conn.Conn}, false, func(s *manualState) { *s = manualState{} })
}

// listSessions returns the known sessions of the pools that may have a transaction open.
func (m *manualTransactions) listSessions() (sessions []manualSession) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, state := range m.open {
		for id, lastUsed := range state.sessionIDs {
			if id != 0 && key.db != nil {
				sessions = append(sessions, manualSession{key.db, id, lastUsed})
			}
		}
	}
	return sessions
}

// removeSession drops a session that was in no transaction at some time after lastUsed.
func (m *manualTransactions) removeSession(pool *sql.DB, id int64, lastUsed time.Time) {
	m.update(manualKey{db: pool}, false, func(s *manualState) {
		if s.sessionIDs[id].Equal(lastUsed) {
			delete(s.sessionIDs, id)
		}
	})
}

// isOpen reports whether a statement at target may run in a transaction.
func (m *manualTransactions) isOpen(target Target) bool {
	if !m.hasOpen.Load() {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.open[manualKey{target.DB, target.Conn}] != nil
}
