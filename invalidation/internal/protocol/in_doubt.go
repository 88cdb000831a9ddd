package protocol

import (
	"time"

	"github.com/gormcache/gormcache/keying"
)

// maxScheduledReleases bounds the in-doubt writes that have a timer each. Further ones
// share a fence on their whole tables.
const maxScheduledReleases = 1024

// inDoubtSet has the in-doubt writes whose release is scheduled.
type inDoubtSet struct {
	releaseTimes map[*Write]time.Duration
	// overflow is the shared write, or nil.
	overflow *Write
}

// resume gives an in-doubt write a caller again, which Complete must answer.
func (m *Machine) resume(w *Write) *Write {
	if w.state == writeInDoubt {
		m.activate(w)
	}
	return w
}

func (m *Machine) markInDoubt(w *Write) {
	if w.state == writeUnfenced {
		m.submit(w, writeFencingInDoubt) // its tables may be registered before it commits
		return
	}
	m.view.endOwnWrite(w.fenceID, w.listKeys, true)
	m.propagate(w, writePropagatingInDoubt)
}

func (m *Machine) scheduleRelease(w *Write, delay time.Duration) {
	if w.state != writeInDoubt || m.isClosed() {
		return
	}
	_, isScheduled := m.inDoubt.releaseTimes[w]
	if !isScheduled && delay > 0 && len(m.inDoubt.releaseTimes) >= maxScheduledReleases {
		m.mergeIntoOverflow(w.change.Clone())
		delay = 0
	}
	m.inDoubt.releaseTimes[w] = m.now + delay
	m.releaseIfDue(w)
}

// mergeIntoOverflow extends the shared fence, which beginSync sends before any release.
func (m *Machine) mergeIntoOverflow(change *keying.Change) {
	shared := m.inDoubt.overflow
	if shared == nil {
		shared = &Write{state: writeInDoubt, change: new(keying.Change), fenceID: m.newFenceID()}
		m.inDoubt.overflow, m.writes.byFenceID[shared.fenceID] = shared, shared
	}
	change.ReplaceKeysWithScopes()
	shared.isLogged = shared.isLogged && (shared.change.ChangesSchema || !change.ChangesSchema)
	for id, table := range change.Tables {
		fenced := shared.change.Tables[id]
		shared.isLogged = shared.isLogged && fenced != nil && table.Scopes&^fenced.Scopes == 0
	}
	if shared.change.Merge(change); m.state == Local {
		m.addFenceLocally(shared)
	}
	m.inDoubt.releaseTimes[shared] = m.now + MaxInDoubtTime
	m.releaseIfDue(shared)
}

func (m *Machine) releaseIfDue(w *Write) {
	releaseTime, isScheduled := m.inDoubt.releaseTimes[w]
	if !isScheduled {
		return
	}
	if m.now < releaseTime {
		m.emit(SetTimer{w, releaseTime})
		return
	}
	m.emit(CancelTimer{w})
	if delete(m.inDoubt.releaseTimes, w); m.inDoubt.overflow == w {
		m.inDoubt.overflow = nil
	}
	m.finish(w)
}

// abandonInDoubtWrites leaves their fences in Redis. The other members release them
// orphanTimeout after this one has left.
func (m *Machine) abandonInDoubtWrites() {
	for _, w := range m.listFencedWrites() {
		if _, isScheduled := m.inDoubt.releaseTimes[w]; isScheduled {
			m.emit(CancelTimer{w})
		}
	}
	clear(m.inDoubt.releaseTimes) // overflow stays, since a queued release may depend on its fence
}
