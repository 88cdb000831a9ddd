package connpool

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/invalidation"
)

const (
	probeInterval = 250 * time.Millisecond
	probeTimeout  = 5 * time.Second
	// brokenConnectionTransitTime is how long after the database first answers a probe a statement
	// from a broken connection with no known session ID may still arrive.
	brokenConnectionTransitTime = 2 * time.Second
	// maxInDoubtWrites bounds the writes that are resolved individually.
	maxInDoubtWrites = 1024
)

// An inDoubtWrite is a write that the server may commit after its call has returned.
type inDoubtWrite struct {
	fences fenceSet
	pool   *sql.DB
	// sessionID is the server's ID of the closed connection, or 0. The session outlives
	// every statement that is still in flight to it.
	sessionID int64
	// maxTransitTime is how long the statement may be in flight if sessionID does not disappear.
	maxTransitTime time.Duration
	// isTransactionVisible is set if the server already lists the write's transaction.
	isTransactionVisible bool
	// tables names the tables written, in lower case; nil stands for any table.
	tables []string

	firstProbe time.Time
	// candidateTransactionIDs holds the transactions that were running once the statement had arrived.
	candidateTransactionIDs []string
	hasReachedServer        bool
}

// An inDoubtResolver keeps fences until the database shows that their writes have
// ended. It runs one goroutine, and only while it has work.
type inDoubtResolver struct {
	dialect sqltext.Dialect
	manual  *manualTransactions

	mu        sync.Mutex
	writes    []*inDoubtWrite
	isRunning bool
	isClosed  bool
	cancel    context.CancelFunc
}

// add takes over the fences of w, which are marked as in doubt.
func (r *inDoubtResolver) add(w *inDoubtWrite) {
	w.tables = w.fences.listTableNames()
	r.mu.Lock()
	isAccepted := w.pool != nil && r.dialect != sqltext.SQLite && !r.isClosed && len(r.writes) < maxInDoubtWrites
	if isAccepted {
		r.writes = append(r.writes, w)
	}
	r.mu.Unlock()
	if isAccepted {
		r.start()
	} else {
		w.fences.scheduleRelease(invalidation.MaxInDoubtTime)
	}
}

func (r *inDoubtResolver) start() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isRunning && !r.isClosed {
		ctx, cancel := context.WithCancel(context.Background())
		r.isRunning, r.cancel = true, cancel
		go r.run(ctx)
	}
}

func (r *inDoubtResolver) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(probeInterval):
		}
		r.mu.Lock()
		writes := slices.Clone(r.writes)
		r.mu.Unlock()
		manualSessions := r.manual.listSessions()

		// Each pool is probed once per round, after the work above was listed.
		probed := map[*sql.DB]catalog.Activity{}
		probe := func(pool *sql.DB) catalog.Activity {
			if _, done := probed[pool]; !done {
				ctx, cancel := context.WithTimeout(ctx, probeTimeout)
				defer cancel()
				probed[pool], _ = catalog.ReadActivity(ctx, r.dialect, pool) // nil keeps every fence until the next round
			}
			return probed[pool]
		}
		ended := map[*inDoubtWrite]bool{}
		for _, w := range writes {
			if activity := probe(w.pool); activity != nil && w.hasEnded(activity, time.Now()) {
				ended[w] = true
				w.fences.scheduleRelease(0)
			}
		}
		for _, s := range manualSessions {
			if time.Since(s.lastUsed) < manualIdleTime {
				continue
			}
			if activity := probe(s.pool); activity != nil && !activity.MayBeInTransaction(s.id) {
				r.manual.removeSession(s.pool, s.id, s.lastUsed)
			}
		}

		r.mu.Lock()
		r.writes = slices.DeleteFunc(r.writes, func(w *inDoubtWrite) bool { return ended[w] })
		isIdle := len(r.writes) == 0 && len(r.manual.listSessions()) == 0
		if isIdle {
			r.isRunning = false
			r.cancel()
		}
		r.mu.Unlock()
		if isIdle {
			return
		}
	}
}

// hasEnded advances w by one probe and reports whether it can no longer commit.
func (w *inDoubtWrite) hasEnded(activity catalog.Activity, now time.Time) bool {
	if w.firstProbe.IsZero() {
		w.firstProbe = now
	}
	_, isConnected := activity[w.sessionID]
	running := activity.GetWriters(w.tables, w.sessionID != 0 && !isConnected)
	if !w.hasReachedServer {
		if now.Sub(w.firstProbe) < w.maxTransitTime && (w.sessionID == 0 || isConnected) {
			return false
		}
		// Behind a pooling proxy another session may have run the statement.
		w.hasReachedServer, w.candidateTransactionIDs = true, running
	}
	w.candidateTransactionIDs = slices.DeleteFunc(w.candidateTransactionIDs, func(id string) bool { return !slices.Contains(running, id) })
	return len(w.candidateTransactionIDs) == 0
}

func (r *inDoubtResolver) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isClosed, r.writes = true, nil; r.cancel != nil {
		r.cancel()
	}
}

// finishOrResolve finishes the fences of w once their statement or COMMIT has returned
// outcome, unless the server may still commit it.
func (r *inDoubtResolver) finishOrResolve(w inDoubtWrite, outcome error, session serverSession) {
	if r.dialect == sqltext.SQLite || len(w.fences) == 0 || !mayStillCommit(outcome) || !session.closeIfInDoubt() {
		w.fences.finish()
		return
	}
	timeout, isTimeout := errors.AsType[net.Error](outcome)
	switch w.sessionID = session.id; {
	case w.isTransactionVisible:
	case w.sessionID != 0 || errors.Is(outcome, context.Canceled) || isTimeout && timeout.Timeout():
		// A client that timed out knows nothing of the network, unlike one whose peer disconnected.
		w.maxTransitTime = invalidation.MaxInDoubtTime
	default:
		w.maxTransitTime = brokenConnectionTransitTime
	}
	w.fences.markInDoubt()
	r.add(new(w))
}
