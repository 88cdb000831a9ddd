package protocol

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormcache/gormcache/keying"
)

// maxUnreleasedOrphans bounds the fences that wait for an unreachable shard.
const maxUnreleasedOrphans = 512

// recovery is what brings the log and the fences in Redis up to date again.
type recovery struct {
	// unpublished is what was written during an outage, and replay the write that publishes it.
	unpublished *keying.Change
	replay      *Write

	// barrier names the open recovery barrier, or is "". No member uses entries until all
	// have reported to it.
	barrier         string
	shortBarrierEnd time.Duration
	pausedUntil     int64 // see Reply

	nextRepairAt time.Duration
	// orphanedAt says, by fence ID, since when a fence's owner has not been a member.
	orphanedAt     map[string]time.Duration
	nextEpochLogAt time.Duration
}

// updateBarrier reports whether reply opened, replaced or closed the barrier.
func (m *Machine) updateBarrier(request *Request, reply *Reply) (hasChanged bool) {
	r := &m.recovery
	if request.Epoch != "" && request.Epoch != reply.Epoch {
		if m.now >= r.nextEpochLogAt {
			m.emit(LogNewEpoch{})
		}
		r.nextEpochLogAt = m.now + epochLogInterval
	}
	if r.pausedUntil == 0 && reply.PausedUntil != 0 {
		m.emit(LogPause{})
	}
	if r.pausedUntil = reply.PausedUntil; reply.Barrier == r.barrier {
		return false
	}
	if m.CanPoll() && m.health.accumulatedDelay == 0 {
		r.shortBarrierEnd = m.now + shortBarrierWait
	}
	r.barrier = reply.Barrier
	return true
}

// updateRecoveryState makes the transitions between Up and Recovering.
func (m *Machine) updateRecoveryState() {
	switch r := &m.recovery; {
	case m.state == Down:
	case r.barrier != "" || r.unpublished != nil || r.replay != nil:
		m.state = Recovering
	default:
		m.state = Up
	}
}

// enqueueReplay follows any reply, even one too slow to end the outage. The replay is sent
// with the report to the barrier, or before it.
func (m *Machine) enqueueReplay() {
	if r := &m.recovery; r.unpublished != nil && r.replay == nil {
		r.replay, r.unpublished = &Write{state: writeReleasing, change: r.unpublished, fenceID: m.newFenceID()}, nil
		m.writes.byFenceID[r.replay.fenceID], m.writes.queue = r.replay, append(m.writes.queue, r.replay)
	}
}

// listFencedWrites returns the writes of byFenceID in a reproducible order.
func (m *Machine) listFencedWrites() []*Write {
	return slices.SortedFunc(maps.Values(m.writes.byFenceID), func(a, b *Write) int { return strings.Compare(a.fenceID, b.fenceID) })
}

// repairFences adds to r the fences that Redis lacks, and releases those without an owner.
func (m *Machine) repairFences(r *Request, areEntriesReachable bool) {
	m.recovery.nextRepairAt = m.now + repairInterval
	for _, w := range m.listFencedWrites() {
		isQueued := w.isReleasing() || w.state == writeFencing || w.state == writeFencingInDoubt
		if !isQueued && w != m.inDoubt.overflow {
			m.restoreFence(r, w)
		}
	}
	orphans := m.listOrphanedFences()
	for _, fence := range orphans {
		switch {
		case r.isFull():
			return
		case m.config.DeletesInSync || areEntriesReachable:
			r.addRelease(fence.getName(), fence.listKeys())
		case len(orphans) > maxUnreleasedOrphans:
			r.addRecord(replaceKeysWithScopes(fence))
			r.addRecord(newRelease(fence.getName()))
		}
	}
}

func (m *Machine) restoreFence(r *Request, w *Write) {
	if !m.needsFence(w) {
		return
	}
	if !r.truncateIfFull() {
		r.parts = append(r.parts, requestPart{write: w, recordIndex: r.addFence(w), releaseIndex: noIndex})
		return
	}
	// Until this fence is in the log, a poll must not let this instance store rows.
	if w.isLogged, m.recovery.nextRepairAt = false, 0; r.Mode == ModePoll {
		r.Mode = ModeHeartbeat
	}
}

// listOrphanedFences returns this instance's fences whose writes are done, and those of
// instances that have not been members for orphanTimeout.
func (m *Machine) listOrphanedFences() (orphans []Record) {
	orphanedAt := map[string]time.Duration{}
	for _, fence := range m.view.listFences() {
		fenceID := fence.getName()
		if owner := fenceID[:instanceIDLength]; owner == m.id {
			if m.writes.byFenceID[fenceID] == nil {
				orphans = append(orphans, fence)
			}
		} else if !strings.Contains(m.members, owner) {
			since, isKnown := m.recovery.orphanedAt[fenceID]
			if !isKnown {
				since = m.now
			}
			if orphanedAt[fenceID] = since; m.now-since > orphanTimeout {
				orphans = append(orphans, fence)
			}
		}
	}
	m.recovery.orphanedAt = orphanedAt
	slices.Sort(orphans)
	return orphans
}

// replaceKeysWithScopes returns a fence that invalidates fence's keys by generation, so
// that its release needs no deletion.
func replaceKeysWithScopes(fence Record) Record {
	tableIDs := map[string]bool{}
	for key := range fence.listKeys() {
		tableIDs[getTableID(key)] = true
	}
	scopes := slices.Collect(fence.listScopes())
	for id := range tableIDs {
		scopes = appendScopeNames(scopes, id, allScopes)
	}
	return newFence(fence.getName(), scopes, func(func(string, bool) bool) {})
}
