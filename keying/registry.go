package keying

import (
	"encoding/json"
	"slices"
)

// Registry finds the cached tables that a write can reach. It is immutable, and
// nil is an empty one. It may hold several records of one table, from two builds
// or two servers, and invalidates for all of them.
type Registry struct {
	// The registry is the first count records of index, which it shares with the
	// registries that it was derived from.
	index *recordIndex
	count int
}

// record is a Table with what every write to it would otherwise compute again.
type record struct {
	*Table
	id string
	// position is the record's index in recordIndex.records.
	position int
	// fingerprint is the same for two records only if their JSON is equal.
	fingerprint string
	primary     *Keyer
	uniques     []*Keyer
}

// NewRegistry indexes tables, which must not be changed afterwards.
func NewRegistry(tables []*Table) *Registry {
	r := &Registry{index: newRecordIndex()}
	for _, t := range tables {
		r = r.WithTable(t)
	}
	return r
}

// WithTable returns a registry that also holds t, or r if that holds an equal record. Its
// cost does not depend on the size of r, unless r has been extended before.
func (r *Registry) WithTable(t *Table) *Registry {
	if t == nil {
		return r
	}
	r = r.orEmpty()
	encoded, _ := json.Marshal(t) // plain data cannot fail
	rec := &record{Table: t, id: t.ID(), position: r.count, fingerprint: string(encoded), primary: newWhereKeyer(t, t.Key)}
	if r.contains(rec) {
		return r
	}
	for _, index := range t.Uniques {
		rec.uniques = append(rec.uniques, newWhereKeyer(t, index))
	}
	if r == &emptyRegistry || !r.index.append(rec) {
		return NewRegistry(append(r.ListTables(), t))
	}
	return &Registry{index: r.index, count: r.count + 1}
}

// newWhereKeyer keys values unchanged. That a column may store another value
// than it is given matters to new rows only, and not to a WHERE clause.
func newWhereKeyer(t *Table, index Index) *Keyer {
	index = slices.Clone(index)
	for i := range index {
		index[i].Computed, index[i].AutoIncrement = false, false
	}
	return t.NewKeyer(index)
}

// ListTables returns the distinct records, which the caller must not change.
func (r *Registry) ListTables() (tables []*Table) {
	for _, rec := range r.orEmpty().getRecords(0) {
		tables = append(tables, rec.Table)
	}
	return tables
}

var emptyRegistry = Registry{index: newRecordIndex()}

func (r *Registry) orEmpty() *Registry {
	if r == nil {
		return &emptyRegistry
	}
	return r
}
