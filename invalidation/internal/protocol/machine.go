// Package protocol is the invalidation protocol: the state machine of one instance, its
// View of the control state, and the script that maintains that state in Redis.
//
// It has no clock, I/O or goroutine. A driver passes each [Event] to [Machine.Step] with
// the time, and performs the [Action] values that Step returns. The same seed and events
// always give the same actions. docs/architecture.md has the states and invariants.
package protocol

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/gormcache/gormcache/keying"
)

// Config configures a Machine.
type Config struct {
	// IsLocal is set for a single process, which has no Redis and applies its own records.
	IsLocal bool
	// DeletesInSync is set if the sync script can delete entries. On a cluster they are
	// in other slots, so the driver deletes them first, which may fail on its own.
	DeletesInSync bool
	// Delta is how long one poll lets the instance use its View.
	Delta time.Duration
	// Seed determines instance IDs, nonces and salts.
	Seed uint64
	// Evict removes a key's entry from the in-process tier.
	Evict func(key string)
}

// State is how far an instance can rely on Redis.
type State string

// A Machine is in one of the first four states. GetStatus also reports the last two.
const (
	// Local is the only state of a single process.
	Local State = "none"
	// Up means that a poll makes the View current.
	Up State = "up"
	// Down means that syncs fail or are slow. Writes go on, and are published later.
	Down State = "down"
	// Recovering means that Redis answers, but the log may lack some instance's writes.
	Recovering State = "recovering"

	// Degraded is Up while some entries in Redis are unreachable.
	Degraded State = "degraded"
	// Closed means that the cache or its Redis client is closed.
	Closed State = "closed"
)

// lifecycle says whether the driver must run.
type lifecycle uint8

const (
	lifecycleOpen     lifecycle = iota
	lifecycleDraining           // closed, but a write is in progress or no ModeLeave sync has succeeded
	lifecycleStopped            // closed and idle; another write makes it lifecycleDraining again
)

// instanceIDLength is the length of an instance's ID, which prefixes its fence IDs.
const instanceIDLength = 8

// A Machine is one instance's part in the protocol. Its methods must not be called concurrently.
type Machine struct {
	config Config
	view   *View
	random *rand.Rand

	state     State
	lifecycle lifecycle
	id        string
	// members lists the instances as of the last reply, as "id:delta " each.
	members      string
	fenceIDCount uint32

	writes   writeSet
	inDoubt  inDoubtSet
	health   health
	recovery recovery
	syncs    syncState

	// now and actions belong to the Step in progress.
	now     time.Duration
	actions []Action
}

// New returns a Machine that waits for the event Open.
func New(config Config) *Machine {
	m := &Machine{config: config, random: rand.New(rand.NewPCG(config.Seed, 0)), state: Up}
	m.view = newView(config.Evict, m.random)
	m.id, m.health.reportedState = m.newInstanceID(), Up
	m.writes = writeSet{active: map[*Write]logPosition{}, byFenceID: map[string]*Write{}}
	m.inDoubt.releaseTimes = map[*Write]time.Duration{}
	if config.IsLocal {
		m.state = Local
		m.view.poll.validUntil.Store(math.MaxInt64)
	}
	return m
}

// Step applies an event that happened at now, and returns what the driver must do. The
// result is valid until the next call.
func (m *Machine) Step(event Event, now time.Duration) []Action {
	clear(m.actions)
	m.now, m.actions = now, m.actions[:0]
	event.applyTo(m)
	return m.actions
}

func (m *Machine) emit(action Action) { m.actions = append(m.actions, action) }

func (m *Machine) open(checkErr error) {
	if m.state == Local {
		return
	}
	if checkErr != nil {
		m.enterDown(checkErr)
		m.reportState()
	}
	m.emit(StartSyncing{})
}

func (m *Machine) close() {
	if m.isClosed() {
		return
	}
	m.lifecycle = lifecycleDraining
	m.view.poll.validUntil.Store(0)
	m.abandonInDoubtWrites()
	if m.state == Local {
		m.lifecycle = lifecycleStopped
	} else if m.isDrained() {
		m.emit(SyncNow{})
	}
}

func (m *Machine) isClosed() bool { return m.lifecycle != lifecycleOpen }

func (m *Machine) isDrained() bool { return m.isClosed() && len(m.writes.active) == 0 }

func (m *Machine) newNonce() string { return fmt.Sprintf("%016x", m.random.Uint64()) }

func (m *Machine) newInstanceID() string { return m.newNonce()[:instanceIDLength] }

func (m *Machine) newFenceID() string {
	m.fenceIDCount++
	return fmt.Sprintf("%s%08x", m.id, m.fenceIDCount)
}

func (m *Machine) getMemberCount() int { return strings.Count(m.members, " ") }

// getMaxOtherDelta returns the longest time for which another member's poll is valid.
func (m *Machine) getMaxOtherDelta() (delta time.Duration) {
	for member := range strings.FieldsSeq(m.members) {
		if id, text, _ := strings.Cut(member, ":"); id != m.id {
			microseconds, _ := strconv.ParseInt(text, 10, 64)
			delta = max(delta, time.Duration(microseconds)*time.Microsecond)
		}
	}
	return min(delta, MaxDelta)
}

// GetView returns the View, which readers may use concurrently with Step.
func (m *Machine) GetView() *View { return m.view }

// Status is a snapshot of a Machine.
type Status struct {
	State         State
	Epoch         string
	InstanceCount int
	OutageCount   uint64
	// Cause is the last error of the present outage.
	Cause error
	// IsPaused is set while a version with an older Redis format keeps the barrier open.
	IsPaused bool
}

// GetStatus returns the status, given whether entries in Redis are reachable.
func (m *Machine) GetStatus(areEntriesReachable bool) Status {
	epoch, _ := m.view.GetPosition()
	return Status{
		State: m.getReportedState(areEntriesReachable), Epoch: epoch, InstanceCount: max(1, m.getMemberCount()),
		OutageCount: m.health.outageCount, Cause: m.health.cause, IsPaused: m.recovery.pausedUntil != 0 && m.state != Down,
	}
}

// CanPoll reports whether a poll would make the View current.
func (m *Machine) CanPoll() bool { return m.state == Local || m.state == Up && !m.isClosed() }

// IsInShortBarrier reports whether readers should wait for an open recovery barrier,
// because all members were healthy when it opened.
func (m *Machine) IsInShortBarrier(now time.Duration) bool {
	r := &m.recovery
	return m.lifecycle != lifecycleStopped && m.state == Recovering && r.barrier != "" && r.pausedUntil == 0 && now < r.shortBarrierEnd
}

// HasActiveWrites reports whether a caller is between Prepare and the end of its write.
func (m *Machine) HasActiveWrites() bool { return len(m.writes.active) > 0 }

// IsIdle reports whether Close would abandon no fence and no unpublished change.
func (m *Machine) IsIdle() bool {
	return !m.HasActiveWrites() && len(m.writes.byFenceID) == 0 && m.recovery.unpublished == nil
}

// IsStopped reports whether the machine is closed and needs no further sync.
func (m *Machine) IsStopped() bool { return m.lifecycle == lifecycleStopped }

// extendChangeToRegistry adds the effects on tables registered since change was last extended,
// and reports whether it grew.
func (m *Machine) extendChangeToRegistry(change *keying.Change) bool {
	return change.ExtendToRegistry(m.view.GetRegistry())
}

// GetInstanceID returns the ID under which the instance is a member.
func (m *Machine) GetInstanceID() string { return m.id }
