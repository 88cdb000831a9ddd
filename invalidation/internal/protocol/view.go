package protocol

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache/keying"
)

// A View is an instance's copy of the control state. It is current only as far as its PollWindow
// says. Only the Machine changes it; its exported methods are safe for concurrent use.
type View struct {
	poll        PollWindow
	schemaStamp atomic.Uint64
	registry    atomic.Pointer[keying.Registry]
	// lastSyncSentAt is when the last applied reply was requested.
	lastSyncSentAt atomic.Int64
	// publishedRevision is revision as of the last completed update.
	publishedRevision atomic.Uint64

	evict  func(key string)
	random *rand.Rand

	mu          sync.RWMutex
	epoch       string
	cursor      int64
	salt        uint64
	generations map[string]int64 // by scope
	registered  map[string]bool  // by the name of the record
	tables      map[string]*Table
	fenceState
}

func newView(evict func(key string), random *rand.Rand) *View {
	v := &View{evict: evict, random: random, tables: map[string]*Table{}}
	v.ownWrites = map[string]bool{}
	v.applyReply(&Reply{IsSnapshot: true}, 0)
	return v
}

// GetPoll returns the View's PollWindow.
func (v *View) GetPoll() *PollWindow { return &v.poll }

// GetSchemaStamp returns a value that changes whenever tables must be described and
// registered again. It is 0 while their definitions are being changed.
func (v *View) GetSchemaStamp() uint64 { return v.schemaStamp.Load() }

// GetRegistry returns the tables that any instance caches.
func (v *View) GetRegistry() *keying.Registry { return v.registry.Load() }

// GetLastSyncTime returns a time at which the registry was complete.
func (v *View) GetLastSyncTime() time.Duration { return time.Duration(v.lastSyncSentAt.Load()) }

// GetPosition returns the epoch and the number of the last record applied.
func (v *View) GetPosition() (epoch string, cursor int64) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.epoch, v.cursor
}

// endUpdate unlocks the View. A reader that took the new revision any earlier could still
// find in memory an entry that this update evicts.
func (v *View) endUpdate() {
	v.publishedRevision.Store(uint64(v.revision))
	v.mu.Unlock()
}

func (v *View) applyReply(reply *Reply, sentAt time.Duration) {
	v.mu.Lock()
	defer v.endUpdate()
	v.epoch, v.cursor = reply.Epoch, reply.Cursor
	if reply.IsSnapshot {
		v.applySnapshotLocked(reply.Records)
	} else {
		for i, record := range reply.Records {
			v.applyRecordLocked(record, reply.Cursor-int64(len(reply.Records)-1-i))
		}
	}
	v.lastSyncSentAt.Store(int64(sentAt))
}

// applyUnlogged applies records that are not in the log, because there is none or it is
// unreachable. Their generations are this instance's own.
func (v *View) applyUnlogged(records ...Record) {
	v.mu.Lock()
	defer v.endUpdate()
	for _, record := range records {
		v.applyRecordLocked(record, -1-v.random.Int64())
	}
}

// applySnapshotLocked replaces the state. Records were missed, so a new salt invalidates
// everything in memory.
func (v *View) applySnapshotLocked(records []Record) {
	v.resetFencesLocked()
	v.salt, v.generations, v.registered = v.random.Uint64(), map[string]int64{}, map[string]bool{}
	registry := keying.NewRegistry(nil)
	for _, record := range records {
		switch record.getKind() {
		case kindGeneration:
			for scope := range record.listScopes() {
				v.generations[scope] = record.getGeneration()
			}
		case kindRegistration:
			registry = v.addRegistrationLocked(registry, record)
		case kindFence:
			v.addFenceLocked(record)
		default:
		}
	}
	v.replaceRegistryLocked(registry)
	v.updateStampsLocked(schemaScope)
}

func (v *View) applyRecordLocked(record Record, number int64) {
	v.revision++
	var released Record
	switch record.getKind() {
	case kindFence:
		released = v.releaseFenceLocked(record.getName()) // a fence that is sent again replaces itself
		v.addFenceLocked(record)
	case kindRelease:
		released = v.releaseFenceLocked(record.getName())
	case kindRegistration:
		v.registry.Store(v.addRegistrationLocked(v.GetRegistry(), record))
	default:
		return
	}
	for scope := range record.listScopes() {
		if scope == schemaScope {
			clear(v.generations)
			clear(v.registered)
			v.replaceRegistryLocked(keying.NewRegistry(nil))
		}
		v.generations[scope] = number
		v.updateStampsLocked(scope)
	}
	if released != "" {
		for scope := range released.listScopes() {
			v.updateStampsLocked(scope)
		}
	}
}

// replaceRegistryLocked keeps readers from seeing the new registry with the old schema stamp.
func (v *View) replaceRegistryLocked(registry *keying.Registry) {
	v.schemaStamp.Store(0)
	v.registry.Store(registry)
}

func (v *View) addRegistrationLocked(registry *keying.Registry, record Record) *keying.Registry {
	table, err := record.decodeTable()
	if err != nil {
		return registry
	}
	v.registered[record.getName()] = true
	return registry.WithTable(table)
}

func (v *View) isRegistered(name string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.registered[name]
}
