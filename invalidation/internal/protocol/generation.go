package protocol

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/gormcache/gormcache/keying"
)

// A scope is a set of entries that are invalidated together, by ending its generation.
// These two belong to no single table.
const (
	// schemaScope covers every entry and every registration.
	schemaScope = "*"
	// allEntriesScope covers every entry.
	allEntriesScope = "*entries"
)

// scopeSuffixes name a table's scopes, after its ID. No row key has two consecutive colons.
var scopeSuffixes = [...]struct {
	scope  keying.Scope
	suffix string
}{
	{keying.Rows, "::rows"},
	{keying.PrimaryNulls, "::absence"},
	{keying.UniqueNulls, "::unique"},
	{keying.Queries, "::queries"},
}

const allScopes = keying.Rows | keying.PrimaryNulls | keying.UniqueNulls | keying.Queries

func appendScopeNames(names []string, tableID string, scopes keying.Scope) []string {
	for _, s := range scopeSuffixes {
		if scopes&s.scope != 0 {
			names = append(names, tableID+s.suffix)
		}
	}
	return names
}

// getTableID returns the ID of the table that a key or a scope belongs to.
func getTableID(name string) string {
	id, _, _ := strings.Cut(name, ":")
	return id
}

// Stamps are digests of a table's generations and the epoch, equal on every instance. A
// stamp is 0 while its scope is fenced.
type Stamps struct {
	Rows, PrimaryNulls, UniqueNulls, Queries uint64
	// Salt is this instance's own, and changes when it has missed records. Entries in
	// memory must match that too.
	Salt uint64
}

// A Table is a View's state for one table.
type Table struct {
	view     *View
	id       string
	stamps   atomic.Pointer[Stamps]
	watchers []*func(key string) // under View.mu
}

// GetTable returns the table with a keying.Table ID.
func (v *View) GetTable(id string) *Table {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.tables[id] == nil {
		v.tables[id] = &Table{view: v, id: id}
		v.tables[id].updateStampsLocked()
	}
	return v.tables[id]
}

// GetStamps returns the table's current stamps.
func (t *Table) GetStamps() *Stamps { return t.stamps.Load() }

func (v *View) updateStampsLocked(scope string) {
	if scope != schemaScope && scope != allEntriesScope {
		if t := v.tables[getTableID(scope)]; t != nil {
			t.updateStampsLocked()
		}
		return
	}
	v.schemaStamp.Store(v.computeStampLocked(schemaScope))
	for _, t := range v.tables {
		t.updateStampsLocked()
	}
}

func (t *Table) updateStampsLocked() {
	var stamps [len(scopeSuffixes)]uint64
	for i, s := range scopeSuffixes {
		stamps[i] = t.view.computeStampLocked(t.id + s.suffix)
	}
	t.stamps.Store(&Stamps{Rows: stamps[0], PrimaryNulls: stamps[1], UniqueNulls: stamps[2], Queries: stamps[3], Salt: t.view.salt})
}

func (v *View) computeStampLocked(scope string) uint64 {
	parent := allEntriesScope
	if scope == schemaScope {
		parent = scope
	}
	if v.fenceCounts[scope]+v.fenceCounts[parent]+v.fenceCounts[schemaScope] > 0 {
		return 0
	}
	text := append(append(make([]byte, 0, 128), v.epoch...), scope...)
	for _, name := range [...]string{schemaScope, parent, scope} {
		text = binary.BigEndian.AppendUint64(text, uint64(v.generations[name]))
	}
	return xxhash.Sum64(text)
}

// WatchCreatedKeys calls onKey with each primary key that a write may create, from the
// writes in progress until stop is called. None is missed while the PrimaryNulls stamp and the
// Salt stay the same. onKey runs under the View's lock.
func (t *Table) WatchCreatedKeys(onKey func(key string)) (stop func()) {
	v := t.view
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, fence := range v.fences {
		for key, mayBeCreated := range fence.listKeys() {
			if mayBeCreated && getTableID(key) == t.id {
				onKey(key)
			}
		}
	}
	t.watchers = append(t.watchers, &onKey)
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		t.watchers = slices.DeleteFunc(t.watchers, func(watcher *func(string)) bool { return watcher == &onKey })
	}
}

func (v *View) notifyWatchersLocked(key string) {
	if t := v.tables[getTableID(key)]; t != nil {
		for _, onKey := range t.watchers {
			(*onKey)(key)
		}
	}
}
