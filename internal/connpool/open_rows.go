package connpool

import (
	"github.com/gormcache/gormcache/internal/sqltext"
)

// prepareOpenRows is for a write that returns open rows, and commits when the caller closes
// them. Its connection is pinned, since only releasing that shows when they are closed.
func (statement *outgoingStatement) prepareOpenRows() {
	w := statement.write
	if w.target.DB == nil || w.pinned.conn != nil || len(w.fences) == 0 {
		return
	}
	if conn, err := w.target.DB.Conn(statement.ctx); err == nil { // on failure the statement reports the cause
		if w.pinned.conn, statement.pool = conn, conn; w.target.IsPrepared {
			statement.pool = preparingConn{conn, w, true}
		}
	}
}

// finishOpenRows follows prepareOpenRows, with the outcome of sending the statement. The
// write stays in doubt until its rows are closed.
func (statement *outgoingStatement) finishOpenRows(outcome error) {
	w, ctx, i := statement.write, statement.ctx, statement.write.interceptor
	if outcome != nil {
		_ = w.finish(outcome)
		return
	}
	i.manual.recordOutcome(w.target, w.statement.Script, nil, w.pinned)
	w.fences.markInDoubt()
	inDoubt := &inDoubtWrite{fences: w.fences, pool: w.target.getPool()}
	if w.pinned.conn == nil || w.pinned.isBorrowed {
		if len(w.fences) > 0 {
			i.inDoubt.add(inDoubt)
		}
		return
	}
	go func() {
		if w.rowsClosed != nil {
			<-w.rowsClosed
		}
		w.pinned.release() // waits for the rows
		if ctx.Err() != nil && i.dialect != sqltext.SQLite {
			i.inDoubt.add(inDoubt)
		} else {
			w.fences.scheduleRelease(0)
		}
	}()
}
