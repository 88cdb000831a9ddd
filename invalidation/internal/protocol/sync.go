package protocol

import (
	"iter"
	"slices"
	"strings"
	"time"
)

const (
	// A request takes no further write once it has so many keys and scopes, or bytes.
	// With the bounds of a change, that bounds how long it blocks Redis.
	maxRequestItems, maxRequestBytes = 2_000, 256 << 10
	// maxImmediateAckChecks is how often a waiting write syncs again without a delay. A
	// woken instance needs two round trips to acknowledge a fence.
	maxImmediateAckChecks = 12
)

// syncState is the state of the sync loop.
type syncState struct {
	// inFlight is the request between SyncDue and SyncFinished.
	inFlight       *Request
	sequenceNumber int64
	ackCheckCount  int
}

// A Request is one call of Script, on behalf of every write that was queued.
type Request struct {
	Arguments
	// DeleteKeys lists the entries to delete before Records are appended.
	DeleteKeys []string
	// Timeout is how long the driver may wait. See GetTimeoutAfter.
	Timeout time.Duration

	parts []requestPart
	// dependentReleases are the indexes in Records of the releases that need DeleteKeys deleted.
	dependentReleases    []int
	itemCount, byteCount int
	// isTruncated is set if fences or releases were left for the next request.
	isTruncated bool
}

// A requestPart is one write's share of a Request.
type requestPart struct {
	write *Write
	// isQueued is false if the write's fence is only being restored.
	isQueued bool
	// recordIndex is that of its fence or registration, and releaseIndex that of its release.
	recordIndex, releaseIndex int
}

// noIndex stands for a record that a requestPart does not have.
const noIndex = -1

// GetTimeoutAfter returns the timeout of the script, if deleting the keys took elapsed.
func (r *Request) GetTimeoutAfter(elapsed time.Duration) time.Duration {
	return max(r.Timeout-elapsed, slowSyncThreshold)
}

// DropDependentReleases is for a driver that failed to delete DeleteKeys. The fences
// stay, which is as safe, until repairFences releases them.
func (r *Request) DropDependentReleases() {
	for _, index := range r.dependentReleases {
		r.Records[index] = newRelease(strings.Repeat("-", recordNameLength)) // no fence has this ID
	}
	for i := range r.parts {
		if _, isDropped := slices.BinarySearch(r.dependentReleases, r.parts[i].releaseIndex); isDropped {
			r.parts[i].releaseIndex = noIndex
		}
	}
}

func (r *Request) isFull() bool {
	return r.itemCount >= maxRequestItems || r.byteCount >= maxRequestBytes
}

// truncateIfFull reports whether further work must wait for the next request.
func (r *Request) truncateIfFull() bool {
	r.isTruncated = r.isFull()
	return r.isTruncated
}

func (r *Request) addRecord(record Record) (index int) {
	r.itemCount += 1 + strings.Count(string(record), " ") // scopes are separated by spaces
	r.byteCount += len(record)
	r.Records = append(r.Records, record)
	return len(r.Records) - 1
}

// addFence sets isLogged at once, so that a fence which grows or fails meanwhile is sent again.
func (r *Request) addFence(w *Write) (index int) {
	w.isLogged = true
	return r.addRecord(w.buildFence())
}

// addRelease deletes a fence's keys and then releases it. In the other order a reader
// could see the release and still find the old entry.
func (r *Request) addRelease(fenceID string, keys iter.Seq2[string, bool]) (index int) {
	index, previousCount := r.addRecord(newRelease(fenceID)), len(r.DeleteKeys)
	for key := range keys {
		r.DeleteKeys = append(r.DeleteKeys, key)
		r.itemCount, r.byteCount = r.itemCount+1, r.byteCount+len(key)
	}
	if len(r.DeleteKeys) > previousCount {
		r.dependentReleases = append(r.dependentReleases, index)
	}
	return index
}

func (m *Machine) beginSync(areEntriesReachable bool) {
	m.syncs.sequenceNumber++
	r := &Request{Timeout: outageTimeout - m.health.accumulatedDelay + slowSyncThreshold, Arguments: Arguments{
		InstanceID: m.id, Mode: m.selectMode(), Delta: m.config.Delta, Members: m.members,
		PausedUntil: m.recovery.pausedUntil, SequenceNumber: m.syncs.sequenceNumber, Nonce: m.newNonce(),
	}}
	r.Epoch, r.Cursor = m.view.GetPosition()
	r.OldestWriteCursor = m.getOldestWriteCursor(r.Epoch, r.Cursor)
	if len(m.writes.unacknowledged) > 0 {
		r.Report = reportAwaitingAcks
	}
	if m.inDoubt.overflow != nil {
		m.restoreFence(r, m.inDoubt.overflow)
	}
	sentCount := 0
	for ; sentCount < len(m.writes.queue) && !r.truncateIfFull(); sentCount++ {
		r.parts = append(r.parts, m.addQueuedWrite(r, m.writes.queue[sentCount]))
	}
	if m.state == Recovering || m.state == Up && m.now >= m.recovery.nextRepairAt {
		m.repairFences(r, areEntriesReachable)
	}
	// A report says that the log has all that this instance wrote or is writing.
	if m.recovery.barrier != "" && m.state != Down && m.recovery.unpublished == nil && !r.isTruncated {
		r.Report = m.recovery.barrier
	}
	m.writes.queue, m.syncs.inFlight = slices.Delete(m.writes.queue, 0, sentCount), r
	m.emit(SendSync{r})
}

func (m *Machine) selectMode() Mode {
	switch {
	case m.state == Down:
		return ModeDown
	case m.isDrained() && len(m.writes.queue) == 0:
		return ModeLeave
	case m.view.poll.isRequested.Load() && !m.isClosed():
		return ModePoll
	}
	return ModeHeartbeat
}

func (m *Machine) addQueuedWrite(r *Request, w *Write) requestPart {
	part := requestPart{write: w, isQueued: true, recordIndex: noIndex, releaseIndex: noIndex}
	if w.registration != "" {
		part.recordIndex = r.addRecord(w.registration)
		return part
	}
	needsFence := m.needsFence(w)
	// A valid poll saves a round trip for the next write to an uncached table, and for
	// the release of the only member.
	if r.Mode == ModeHeartbeat && !m.isClosed() && (w.change.IsEmpty() || m.getMemberCount() == 1) {
		r.Mode = ModePoll
	}
	if needsFence {
		part.recordIndex = r.addFence(w)
	}
	if w.isReleasing() && !w.change.IsEmpty() {
		part.releaseIndex = r.addRelease(w.fenceID, w.listKeys)
	}
	return part
}

// needsFence reports whether Redis lacks a fence for all of w's change.
func (m *Machine) needsFence(w *Write) bool {
	hasGrown := m.extendChangeToRegistry(w.change)
	return !w.change.IsEmpty() && (hasGrown || !w.isLogged || !m.view.hasFence(w.fenceID))
}

func (m *Machine) finishSync(outcome SyncFinished) {
	r, elapsed := m.syncs.inFlight, m.now-outcome.StartedAt
	m.syncs.inFlight, m.health.areEntriesReachable = nil, outcome.AreEntriesReachable
	hasMoreWork := false
	if outcome.Err != nil {
		m.requeueParts(r)
		m.recordFailure(elapsed, outcome.Err, outcome.IsClientClosed)
	} else {
		hasMoreWork = m.handleReply(r, outcome.Reply, outcome.SentAt, elapsed)
	}
	m.reportState()

	if m.isDrained() && (r.Mode == ModeLeave || m.state == Down && m.recovery.replay == nil || outcome.Err != nil) {
		m.lifecycle = lifecycleStopped
		m.failQueuedWrites()
		m.emit(StopSyncing{})
		return
	}
	isWaiting := len(m.writes.unacknowledged) > 0
	if m.syncs.ackCheckCount++; !isWaiting || len(r.parts) > 0 {
		m.syncs.ackCheckCount = 0
	}
	if outcome.Err == nil && (hasMoreWork || isWaiting && m.syncs.ackCheckCount < maxImmediateAckChecks) {
		m.emit(ScheduleSync{})
	} else {
		m.emit(ScheduleSync{Delay: m.getSyncDelay(outcome.Err), IsBackoff: outcome.Err != nil})
	}
}

func (m *Machine) getSyncDelay(err error) time.Duration {
	isInBarrier := m.recovery.barrier != "" && m.recovery.pausedUntil == 0
	switch {
	case m.state == Down && m.health.failureCount > 1:
		return heartbeatInterval / 2
	case err != nil || m.state == Down || isInBarrier || !m.health.areEntriesReachable:
		return retryInterval
	case len(m.writes.unacknowledged) > 0:
		return ackCheckInterval
	}
	return heartbeatInterval
}

func (m *Machine) requeueParts(r *Request) {
	for _, part := range r.parts {
		if part.recordIndex != noIndex {
			part.write.isLogged = false
		}
		if part.isQueued {
			m.writes.queue = append(m.writes.queue, part.write)
		}
	}
}

// handleReply reports whether the next sync should follow at once.
func (m *Machine) handleReply(r *Request, reply *Reply, sentAt, elapsed time.Duration) (hasMoreWork bool) {
	hadValidPoll, registry := m.view.poll.Covers(m.now), m.view.GetRegistry()
	m.view.applyReply(reply, sentAt)
	m.members = reply.Members
	if reply.IsSnapshot && reply.PreviousEpochPollWait > 0 {
		m.writes.previousEpochPollExpiry = max(m.writes.previousEpochPollExpiry, m.now+reply.PreviousEpochPollWait)
	}
	// A schema change empties the registry, so later writes add no fence. Another member
	// may not have applied it yet, and still serve those tables under its last poll.
	if slices.ContainsFunc(reply.Records, Record.changesSchema) {
		m.writes.previousEpochPollExpiry = max(m.writes.previousEpochPollExpiry, m.now+m.getMaxOtherDelta())
	}
	hasMoreWork = m.updateBarrier(r, reply)
	hasMoreWork = m.recordSuccess(elapsed) || hasMoreWork
	if m.view.GetRegistry() != registry && len(m.writes.byFenceID) > 0 {
		m.recovery.nextRepairAt, hasMoreWork = 0, true // a write in progress may affect the new table
	}
	for _, part := range r.parts {
		m.handlePartReply(part, reply)
	}
	m.resumeAcknowledgedWrites(reply)
	m.enqueueReplay()
	m.updateRecoveryState()

	if !m.CanPoll() {
		m.view.poll.validUntil.Store(0)
	} else if r.Mode == ModePoll {
		m.view.poll.renew(sentAt + m.config.Delta)
	}
	if r.Mode == ModeLeave {
		// The remaining fences are now the other members' to release, not a later run's.
		m.id, m.inDoubt.overflow = m.newInstanceID(), nil
		for fenceID, w := range m.writes.byFenceID {
			if w.state == writeInDoubt {
				delete(m.writes.byFenceID, fenceID)
			}
		}
	}
	// Other writers wait until this instance's next cursor shows that it has their records.
	needsAck := (hadValidPoll || r.Mode == ModePoll) && slices.ContainsFunc(reply.Records, m.isAwaitedByOthers)
	return hasMoreWork || r.isTruncated || needsAck || len(m.writes.queue) > 0 || m.isDrained()
}

func (m *Machine) isAwaitedByOthers(record Record) bool {
	kind := record.getKind()
	return kind == kindRegistration || kind == kindFence && record.getName()[:instanceIDLength] != m.id
}

func (m *Machine) handlePartReply(part requestPart, reply *Reply) {
	w := part.write
	if part.recordIndex != noIndex {
		w.ack = pendingAck{logPosition{reply.Epoch, reply.RecordNumbers[part.recordIndex]}, m.now + reply.AckWait}
	}
	if !part.isQueued {
		return
	}
	if w.registration == "" {
		wasFenced := m.view.hasFence(w.fenceID) || part.releaseIndex != noIndex && reply.RecordNumbers[part.releaseIndex] > 0
		// A table was registered meanwhile, or Redis lost the fence.
		if m.extendChangeToRegistry(w.change) || !wasFenced && !w.change.IsEmpty() {
			w.isLogged, m.writes.queue = false, append(m.writes.queue, w)
			return
		}
	} else if w.ack.number == 0 {
		w.err = ErrRegistryFull
	}
	if w.ack.isAcknowledged(reply, m.now) {
		w.ack.deadline = 0
	}
	m.handleRecordSent(w)
}
