package protocol

import (
	"time"

	"github.com/gormcache/gormcache/keying"
)

// closedErrorThreshold is how many consecutive syncs must fail with a closed client before
// that is reported. A failover gives the same error for each connection that it closes.
const closedErrorThreshold = 5

// health is what decides between the state Down and the others.
type health struct {
	// accumulatedDelay is the time lost to the present run of failed or slow syncs.
	accumulatedDelay time.Duration
	// failureCount counts the failed or slow syncs since the state became Down.
	failureCount     int
	closedErrorCount int
	cause            error
	outageCount      uint64
	// lastActiveAt is the last time at which the process was seen running.
	lastActiveAt time.Duration
	// unpublishedReturnAt is when unpublished writes may return; see unpublishedWriteDelay.
	unpublishedReturnAt time.Duration
	areEntriesReachable bool
	reportedState       State
}

func (m *Machine) recordFailure(elapsed time.Duration, err error, isClientClosed bool) {
	h := &m.health
	if h.closedErrorCount++; !isClientClosed {
		h.closedErrorCount = 0
	}
	if m.state == Down {
		h.failureCount++
		h.cause = err
		m.detectProcessPause()
	} else if h.accumulatedDelay += elapsed + retryInterval; h.accumulatedDelay >= outageTimeout || h.closedErrorCount >= closedErrorThreshold {
		m.enterDown(err)
	}
}

// recordSuccess reports whether the reply ended an outage. A slow one does not.
func (m *Machine) recordSuccess(elapsed time.Duration) (hasLeftDown bool) {
	h := &m.health
	h.closedErrorCount, h.lastActiveAt = 0, m.now
	switch isSlow := elapsed >= slowSyncThreshold; {
	case isSlow && m.state == Down:
		h.failureCount++
	case isSlow:
		h.accumulatedDelay += elapsed - slowSyncThreshold
	case m.state == Down:
		m.state, h.accumulatedDelay, h.cause, m.recovery.nextRepairAt = Recovering, 0, nil, 0
		return true
	default:
		h.accumulatedDelay = 0
	}
	return false
}

func (m *Machine) enterDown(cause error) {
	h := &m.health
	m.state, h.cause, h.accumulatedDelay, h.failureCount = Down, cause, 0, 0
	h.outageCount++
	h.lastActiveAt, h.unpublishedReturnAt = m.now, m.now+unpublishedWriteDelay
	m.view.poll.validUntil.Store(0)
	m.emit(SuspendEntries{})
	m.failQueuedWrites()
}

func (m *Machine) failQueuedWrites() {
	queue := m.writes.queue
	m.writes.queue = nil
	for _, w := range queue {
		m.continueUnpublished(w)
	}
}

// continueUnpublished lets w go on without Redis, and remembers what a finished write changed.
func (m *Machine) continueUnpublished(w *Write) {
	m.detectProcessPause()
	w.err, w.isLogged = ErrUnpublished, false
	if w.isReleasing() {
		if m.recovery.unpublished == nil {
			m.recovery.unpublished = new(keying.Change)
		}
		m.recovery.unpublished.Merge(w.change)
	}
	if w.isReleasing() && w != m.recovery.replay && !w.change.IsEmpty() {
		// staleIfError goes on answering from memory, but not with rows that this instance
		// has replaced. The fence in Redis, if there is one, is left to repairFences.
		local := Write{change: w.change, fenceID: m.newNonce()}
		m.view.applyUnlogged(local.buildFence(), newRelease(local.fenceID))
	}
	m.handleRecordSent(w)
}

// detectProcessPause restarts unpublishedWriteDelay if the process was frozen during an
// outage, which may have ended long ago.
func (m *Machine) detectProcessPause() {
	h := &m.health
	if m.lifecycle != lifecycleStopped && m.now-h.lastActiveAt > processPauseThreshold {
		h.unpublishedReturnAt = max(h.unpublishedReturnAt, m.now+unpublishedWriteDelay)
		m.emit(SyncNow{})
	}
	h.lastActiveAt = m.now
}

// getReportedState says Closed for a closed Redis client, though syncs go on in case that is wrong.
func (m *Machine) getReportedState(areEntriesReachable bool) State {
	switch {
	case m.isClosed() || m.health.closedErrorCount >= closedErrorThreshold:
		return Closed
	case m.state == Up && !areEntriesReachable:
		return Degraded
	}
	return m.state
}

func (m *Machine) reportState() {
	state := m.getReportedState(m.health.areEntriesReachable)
	if state != m.health.reportedState && !m.isClosed() && !m.IsInShortBarrier(m.now) {
		m.health.reportedState = state
		m.emit(LogState{state, m.health.cause})
	}
}
