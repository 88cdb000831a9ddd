package keying

import (
	"sort"
	"strings"
	"sync"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// recordIndex is the append-only storage of successive registries. Every list is
// ordered by record position, so a registry sees a prefix of each, and a list that
// was fetched under mu can be read without it.
type recordIndex struct {
	mu      sync.RWMutex
	records []*record
	// positions is by record.fingerprint.
	positions map[string]int
	edges     map[edgeKey][]dependencyEdge
	// routines is by the lower-case name of a function.
	routines map[string][]*record
}

// edgeKey selects dependency edges by the lower-case name that they start from. With
// allSchemas it selects those of every schema, the empty one included.
type edgeKey struct {
	table, schema string
	allSchemas    bool
}

func newRecordIndex() *recordIndex {
	return &recordIndex{positions: map[string]int{}, edges: map[edgeKey][]dependencyEdge{}, routines: map[string][]*record{}}
}

// append adds rec, and returns false if rec.position is already taken.
func (index *recordIndex) append(rec *record) bool {
	index.mu.Lock()
	defer index.mu.Unlock()
	if rec.position != len(index.records) {
		return false
	}
	index.records, index.positions[rec.fingerprint] = append(index.records, rec), rec.position
	index.addRouteLocked(dependencyEdge{source: sqltext.Name{Schema: rec.Schema, Table: rec.Name}, record: rec})
	for i, c := range rec.Causes {
		index.addRouteLocked(dependencyEdge{source: sqltext.Name{Schema: c.Schema, Table: c.Table}, record: rec, cause: &rec.Causes[i]})
	}
	for _, name := range rec.Routines {
		name = strings.ToLower(name)
		index.routines[name] = append(index.routines[name], rec)
	}
	return true
}

func (index *recordIndex) addRouteLocked(dependencyEdge dependencyEdge) {
	table := strings.ToLower(dependencyEdge.source.Table)
	for _, key := range []edgeKey{{table: table, schema: strings.ToLower(dependencyEdge.source.Schema)}, {table: table, allSchemas: true}} {
		index.edges[key] = append(index.edges[key], dependencyEdge)
	}
}

// contains reports whether r holds a record equal to rec.
func (r *Registry) contains(rec *record) bool {
	if r.count == 0 {
		return false
	}
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	position, found := r.index.positions[rec.fingerprint]
	return found && position < r.count
}

// getRecords returns r's records from position first on.
func (r *Registry) getRecords(first int) []*record {
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	return r.index.records[min(first, r.count):r.count]
}

// getDependencyEdges returns the dependency edges under key to r's records from position first on.
func (r *Registry) getDependencyEdges(key edgeKey, first int) []dependencyEdge {
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	return sliceByPosition(r.index.edges[key], first, r.count, func(dependencyEdge dependencyEdge) int { return dependencyEdge.record.position })
}

// getRoutineTargets returns r's records, from position first on, that the function may write.
func (r *Registry) getRoutineTargets(name string, first int) []*record {
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	return sliceByPosition(r.index.routines[name], first, r.count, func(rec *record) int { return rec.position })
}

// sliceByPosition returns the elements of a sorted list whose position is in [first, end).
func sliceByPosition[T any](list []T, first, end int, getPosition func(T) int) []T {
	search := func(position int) int {
		return sort.Search(len(list), func(i int) bool { return getPosition(list[i]) >= position })
	}
	return list[search(min(first, end)):search(end)]
}
