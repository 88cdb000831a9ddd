package protocol

import (
	"errors"
	"slices"
	"time"

	"github.com/gormcache/gormcache/internal/failpoint"
	"github.com/gormcache/gormcache/keying"
)

var (
	// ErrUnpublished means that Redis was unreachable. The change is published on recovery.
	ErrUnpublished = errors.New("redis is unreachable; the invalidation takes effect when it recovers")
	// ErrRegistryFull means that the control state has no capacity for another table.
	ErrRegistryFull = errors.New("the registry of cached tables is full")
)

// writeState is the progress of a Write:
//
//	Prepare      new -> unfenced, or new -> fencing -> fenced
//	Extend       unfenced | fenced | inDoubt -> fencing -> fenced
//	Finish       unfenced | fenced -> releasing -> propagating -> done
//	             fenced -> releaseDeferred -> done
//	MarkInDoubt  unfenced -> fencingInDoubt -> propagatingInDoubt -> inDoubt
//	             fenced -> propagatingInDoubt -> inDoubt
//	TimerFired   inDoubt -> as for Finish
//	Register     new -> registering -> propagating -> done
type writeState uint8

const (
	writeNew                writeState = iota
	writeUnfenced                      // it affects no registered table
	writeFencing                       // its fence is queued or being sent
	writeFenced                        // the commit may proceed
	writeReleasing                     // its release is queued or being sent
	writeReleaseDeferred               // the same, but its caller has returned
	writePropagating                   // it waits until no valid poll can have missed its record
	writeFencingInDoubt                // writeFencing, on the way to writeInDoubt
	writePropagatingInDoubt            // writePropagating, on the way to writeInDoubt
	writeInDoubt                       // its fence stays until its release time
	writeRegistering                   // its registration is queued or being sent
	writeDone
)

// A Write is a change or a registration on its way to every instance. The driver
// allocates a zero value, and uses it only as an identity.
type Write struct {
	state        writeState
	change       *keying.Change
	registration Record // set in place of change
	// fenceID names its fence. It is "" until the first record is queued.
	fenceID   string
	startedAt time.Duration
	// isLogged is set while the log has, or is being sent, a fence for all of change.
	isLogged bool
	isSignal bool
	// err is the outcome of its last record.
	err error
	ack pendingAck
}

// A pendingAck is a record that other instances must apply before a write returns.
type pendingAck struct {
	logPosition
	// deadline is when the last poll that could have missed it expires; 0 once none can have.
	deadline time.Duration
}

type logPosition struct {
	epoch  string
	number int64
}

// writeSet indexes the writes that are not done.
type writeSet struct {
	// active has the writes with a caller in progress, and the log position at their start.
	active map[*Write]logPosition
	// byFenceID has the writes whose fences should be in Redis.
	byFenceID map[string]*Write
	// queue has the writes whose records go with the next sync.
	queue []*Write
	// unacknowledged has the propagating writes whose wait a reply may end.
	unacknowledged []*Write
	// previousEpochPollExpiry is when the last poll of a lost control state or registry expires. Its
	// instance may cache tables that the new state does not list, so every write waits.
	previousEpochPollExpiry time.Duration
}

func (w *Write) isReleasing() bool {
	return w.state == writeReleasing || w.state == writeReleaseDeferred
}

func (m *Machine) prepare(w *Write, change *keying.Change) {
	w.change, w.state = change, writeUnfenced
	m.activate(w)
	m.extendChangeToRegistry(change)
	// Before the first reply the registry is unknown, so any change may need a fence.
	isRegistryKnown := m.state == Local || m.writes.active[w].epoch != ""
	if change.IsEmpty() && isRegistryKnown || failpoint.Disabled == failpoint.FenceBeforeCommit {
		m.complete(w)
		return
	}
	m.submit(w, writeFencing)
}

// maxExtendedKeys keeps an extended fence small, because each Extend sends all of it.
const maxExtendedKeys = 1000

func (m *Machine) extend(w *Write, change *keying.Change) {
	w.change.Merge(change)
	keyCount := 0
	for _, table := range w.change.Tables {
		keyCount += len(table.Keys)
	}
	if keyCount > maxExtendedKeys {
		w.change.ReplaceKeysWithScopes()
	}
	w.isLogged = false
	m.submit(w, writeFencing)
}

func (m *Machine) publish(w *Write, change *keying.Change, isSignal bool) {
	w.change, w.state, w.isSignal = change, writeUnfenced, isSignal
	m.activate(w)
	m.finish(w)
}

func (m *Machine) register(w *Write, registration Record) {
	w.registration = registration
	m.submit(w, writeRegistering)
}

func (m *Machine) finish(w *Write) {
	// A table that was registered during the commit is in any poll that is still valid.
	if w.state == writeUnfenced && m.hasValidPoll() && !m.extendChangeToRegistry(w.change) && w.change.IsEmpty() {
		m.propagate(w, writePropagating)
		return
	}
	m.view.endOwnWrite(w.fenceID, w.listKeys, false)
	if !m.canDeferRelease(w) {
		m.submit(w, writeReleasing)
		return
	}
	m.submit(w, writeReleaseDeferred)
	m.countChange(w)
	m.deactivate(w)
}

// hasValidPoll keeps the poll of a busy writer valid, as readers do for theirs.
func (m *Machine) hasValidPoll() bool {
	isValid, needsSync := m.view.poll.Check(m.now, m.config.Delta)
	if needsSync {
		m.emit(SyncNow{})
	}
	return isValid
}

// canDeferRelease reports whether w may return before its release is sent: this is the
// only member, and a valid poll shows the fence. Had Redis lost the fence since, nobody
// could have stored a row yet, because a new epoch waits for such polls to expire before
// tables are registered again. A read that the fence blocks starts a sync, which releases
// it. A schema change is never deferred, since tables keep their old descriptions until then.
func (m *Machine) canDeferRelease(w *Write) bool {
	isOnlyMember := m.getMemberCount() == 1 && m.view.poll.Covers(m.now) && m.now >= m.writes.previousEpochPollExpiry
	if !isOnlyMember || m.now-w.startedAt >= maxDeferredWriteAge {
		return false
	}
	if m.extendChangeToRegistry(w.change) {
		w.isLogged = false
	}
	return !w.change.ChangesSchema && w.isLogged && w.ack.deadline == 0 && m.view.hasFence(w.fenceID)
}

// submit puts w in a state that has a record to send. handleRecordSent follows, at once
// if there is no Redis or it is down.
func (m *Machine) submit(w *Write, state writeState) {
	if w.fenceID == "" {
		if w.fenceID = m.newFenceID(); state == writeFencing {
			m.view.beginOwnWrite(w.fenceID)
		}
	}
	if w.state, w.err = state, nil; w.change != nil {
		m.writes.byFenceID[w.fenceID] = w
	}
	switch {
	case m.state == Local:
		m.applyLocally(w)
		m.handleRecordSent(w)
	case m.state == Down || m.lifecycle == lifecycleStopped:
		m.continueUnpublished(w)
	default:
		if m.writes.queue = append(m.writes.queue, w); state != writeReleaseDeferred {
			m.emit(SyncNow{})
		}
	}
}

// handleRecordSent advances w once its record is in the log, or has failed with w.err.
func (m *Machine) handleRecordSent(w *Write) {
	if w.isReleasing() {
		delete(m.writes.byFenceID, w.fenceID)
	}
	switch {
	case w == m.recovery.replay:
		m.recovery.replay, w.state = nil, writeDone
	case w.state == writeFencing:
		w.state = writeFenced
		m.complete(w)
	case w.state == writeFencingInDoubt:
		m.markInDoubt(w)
	case w.state == writeReleaseDeferred:
		w.state = writeDone
	default:
		m.propagate(w, writePropagating)
	}
}

// propagate has w wait until every instance has applied its record, or can no longer
// act on a poll that missed it.
func (m *Machine) propagate(w *Write, state writeState) {
	w.state = state
	switch {
	case failpoint.Disabled == failpoint.AckWait:
		w.ack.deadline = 0
	case errors.Is(w.err, ErrUnpublished):
		w.ack.deadline = max(w.ack.deadline, m.health.unpublishedReturnAt)
	case w.ack.deadline > m.now:
		m.writes.unacknowledged = append(m.writes.unacknowledged, w)
		m.emit(SyncNow{})
	}
	m.continuePropagation(w)
}

func (m *Machine) continuePropagation(w *Write) {
	if deadline := max(w.ack.deadline, m.writes.previousEpochPollExpiry); m.now < deadline {
		m.emit(SetTimer{w, deadline})
		return
	}
	if w.state == writePropagatingInDoubt {
		w.state = writeInDoubt
	} else {
		w.state = writeDone
		m.countChange(w)
	}
	if w.registration != "" {
		m.complete(w)
	} else {
		m.deactivate(w)
	}
}

func (m *Machine) handleTimer(w *Write) {
	switch w.state {
	case writeInDoubt:
		m.releaseIfDue(w)
	case writePropagating, writePropagatingInDoubt:
		if index := slices.Index(m.writes.unacknowledged, w); index >= 0 && m.now >= w.ack.deadline {
			m.writes.unacknowledged = slices.Delete(m.writes.unacknowledged, index, index+1)
		}
		m.continuePropagation(w)
	default:
	}
}

// isAcknowledged reports whether reply shows that no valid poll has missed the record.
func (a pendingAck) isAcknowledged(reply *Reply, now time.Duration) bool {
	return now >= a.deadline || reply.Epoch == a.epoch && reply.AppliedByAll >= a.number
}

func (m *Machine) resumeAcknowledgedWrites(reply *Reply) {
	m.writes.unacknowledged = slices.DeleteFunc(m.writes.unacknowledged, func(w *Write) bool {
		if !w.ack.isAcknowledged(reply, m.now) {
			return false
		}
		w.ack.deadline = 0
		m.emit(CancelTimer{w})
		m.continuePropagation(w)
		return true
	})
}

// activate records where in the log w starts. A write to a table that nobody caches has no
// fence. If the table is registered during the commit, Finish invalidates it, unless the
// instance dies first:
//
//	the writer sends COMMIT; a reader registers the table and stores the old row;
//	the writer is killed; the commit completes
//
// So each sync reports the oldest start. When Redis removes a timed-out member, it
// invalidates the tables that were registered after that position.
func (m *Machine) activate(w *Write) {
	epoch, cursor := m.view.GetPosition()
	w.startedAt, m.writes.active[w] = m.now, logPosition{epoch, cursor}
	if m.lifecycle == lifecycleStopped && m.state != Local {
		m.lifecycle = lifecycleDraining
		m.emit(StartSyncing{})
	}
}

// getOldestWriteCursor returns the least of cursor and the active writes' starts in epoch.
func (m *Machine) getOldestWriteCursor(epoch string, cursor int64) int64 {
	for _, start := range m.writes.active {
		if start.epoch != epoch {
			return 0
		}
		cursor = min(cursor, start.number)
	}
	return cursor
}

// deactivate lets the caller of w return. A write that a timer finished has none.
func (m *Machine) deactivate(w *Write) {
	if _, isActive := m.writes.active[w]; !isActive {
		return
	}
	delete(m.writes.active, w)
	if m.complete(w); m.isDrained() {
		m.emit(SyncNow{})
	}
}

func (m *Machine) complete(w *Write) {
	m.emit(Complete{Write: w, Err: w.err, HasChange: w.isReportedInStats()})
}

func (w *Write) isReportedInStats() bool {
	return w.change != nil && !w.isSignal && !w.change.IsEmpty()
}

func (m *Machine) countChange(w *Write) {
	if w.isReportedInStats() {
		m.emit(CountChange{w.change})
	}
}

// CloneChange returns a copy of what w invalidates. It must not run concurrently with Step.
func (w *Write) CloneChange() *keying.Change { return w.change.Clone() }

// maxFencedScopes bounds the scopes that a fence names individually.
const maxFencedScopes = 4_000

func (w *Write) buildFence() Record {
	var scopes []string
	for id, table := range w.change.Tables {
		if scopes = appendScopeNames(scopes, id, table.Scopes); len(scopes) > maxFencedScopes {
			scopes = append(scopes[:0], allEntriesScope)
			break
		}
	}
	if w.change.ChangesSchema {
		scopes = append(scopes, schemaScope)
	}
	return newFence(w.fenceID, scopes, w.listKeys)
}

func (w *Write) listKeys(yield func(key string, mayBeCreated bool) bool) {
	for _, table := range w.change.Tables {
		for key, mayBeCreated := range table.Keys {
			if !yield(key, mayBeCreated) {
				return
			}
		}
	}
}
