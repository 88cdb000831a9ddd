package keying

import (
	"iter"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// dependencyEdge leads from a table that is written to a record that this may change.
type dependencyEdge struct {
	source sqltext.Name
	record *record
	// cause is nil if the table is the record's own.
	cause *Cause
}

// listDependencyEdges yields the dependency edges of every table that name may mean.
func (r *Registry) listDependencyEdges(name sqltext.Name) iter.Seq[dependencyEdge] {
	return func(yield func(dependencyEdge) bool) {
		for _, edges := range r.findDependencyEdges(name, 0) {
			for _, dependencyEdge := range edges {
				if !yield(dependencyEdge) {
					return
				}
			}
		}
	}
}

// findDependencyEdges returns the dependency edges from every table that name may mean, to the records
// from position first on.
func (r *Registry) findDependencyEdges(name sqltext.Name, first int) [3][]dependencyEdge {
	table := strings.ToLower(name.Table)
	if name.Schema == "" {
		return [3][]dependencyEdge{r.getDependencyEdges(edgeKey{table: table, allSchemas: true}, first), r.findWildcardEdges(name, first)}
	}
	return [3][]dependencyEdge{
		r.getDependencyEdges(edgeKey{table: table, schema: strings.ToLower(name.Schema)}, first),
		r.getDependencyEdges(edgeKey{table: table}, first),
		r.findWildcardEdges(name, first),
	}
}

// findWildcardEdges returns the dependency edges from AnyTable that apply to name, to the
// records from position first on.
func (r *Registry) findWildcardEdges(name sqltext.Name, first int) (edges []dependencyEdge) {
	table := strings.ToLower(name.Table)
	for _, dependencyEdge := range r.getDependencyEdges(edgeKey{table: AnyTable, allSchemas: true}, first) {
		if dependencyEdge.cause == nil || name.Schema != "" && dependencyEdge.source.Schema != "" && !strings.EqualFold(name.Schema, dependencyEdge.source.Schema) {
			continue
		}
		if _, isExempt := slices.BinarySearch(dependencyEdge.cause.Except, table); !isExempt {
			edges = append(edges, dependencyEdge)
		}
	}
	return edges
}

// getEffect returns what w, a write to the table that the edge starts from, may do to the
// rows of its record.
func (r dependencyEdge) getEffect(d sqltext.Dialect, w *sqltext.Write) sqltext.Op {
	if r.cause == nil {
		return w.Op
	}
	matchingOps := w.Op & r.cause.On
	if matchingOps == sqltext.Update && len(r.cause.Columns) > 0 && w.Set != nil {
		assignsCauseColumn := func(a sqltext.Assignment) bool {
			// Only foreign keys narrow a cause in MySQL, and they fire only if the value changes.
			if d == sqltext.MySQL && isUnchanged(a.Value) {
				return false
			}
			return isRowID(d, a.Column) || slices.ContainsFunc(r.cause.Columns, func(column string) bool {
				return sqltext.MySQL.IsSameColumn(a.Column, column) // the catalog may have lower-cased it
			})
		}
		if !slices.ContainsFunc(w.Set, assignsCauseColumn) {
			return 0
		}
	}
	if matchingOps == 0 {
		return 0
	}
	return r.cause.Effect
}
