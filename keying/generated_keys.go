package keying

import (
	"slices"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// MatchGeneratedInsert reports whether s is one INSERT of at most rowCount rows into one cached
// table, whose single-column key every row leaves to the database.
func (r *Registry) MatchGeneratedInsert(s Statement) (table *Table, rowCount int, ok bool) {
	if s.Script.WritesAnyTable || len(s.Script.Writes) != 1 {
		return nil, 0, false
	}
	w := &s.Script.Writes[0]
	if w.Op&^sqltext.Update != sqltext.Insert || w.Op != sqltext.Insert && !w.Upsert || len(w.Rows) == 0 {
		return nil, 0, false
	}
	r = r.orEmpty()
	s = s.clearOutdatedSearchPath(r)
	for name := range r.listCandidates(s, w.Table) {
		for dependencyEdge := range r.listDependencyEdges(name) {
			if dependencyEdge.cause != nil {
				continue
			}
			analysis := writeAnalysis{record: dependencyEdge.record, dialect: s.Dialect, args: s.getPositionalArgs(), write: w}
			if !analysis.generatesAllKeys() || table != nil && (table.ID() != dependencyEdge.record.id || table.Key[0].Name != dependencyEdge.record.Key[0].Name) {
				return nil, 0, false
			}
			table = dependencyEdge.record.Table
		}
	}
	if table == nil {
		return nil, 0, false
	}
	return table, len(w.Rows), true
}

// AddGenerated is Add given the keys that the database generated for a statement that
// MatchGeneratedInsert accepts, so that the table's other null entries stay valid. isComplete
// says that keys covers every inserted row even if conflicts have left it shorter than the
// statement's rows. Without it, too few keys are ignored.
func (c *Change) AddGenerated(r *Registry, s Statement, keys []any, isComplete bool) {
	if _, rowCount, ok := r.MatchGeneratedInsert(s); !ok || len(keys) > rowCount || len(keys) < rowCount && !isComplete {
		keys = nil
	} else if keys == nil {
		keys = []any{}
	}
	c.addStatement(r.orEmpty(), s, keys)
}

// isKeyGenerated reports whether a row with these key values has the database choose
// its key. A zero may be stored as it is, under NO_AUTO_VALUE_ON_ZERO.
func (analysis *writeAnalysis) isKeyGenerated(values []sqltext.Value) bool {
	if len(analysis.Key) != 1 || analysis.Key[0].Computed {
		return false
	}
	v, known := analysis.resolveValue(values[0])
	return values[0].Kind == sqltext.Default || known && analysis.Key[0].AutoIncrement && analysis.dialect != sqltext.Postgres && sendsNull(v)
}

// generatesAllKeys reports whether the database chooses every row's key, in a way that
// lets it report them.
func (analysis *writeAnalysis) generatesAllKeys() bool {
	if len(analysis.Key) != 1 || analysis.ReplacesOnConflict || analysis.usesRowIDAlias() || analysis.dialect == sqltext.MySQL && !analysis.Key[0].AutoIncrement {
		return false
	}
	// An upsert may give an existing row another key, or report that row's in place of a new one.
	if _, changesKey := analysis.appendAssignedValues(nil, analysis.Key); analysis.write.Upsert && changesKey {
		return false
	}
	position := analysis.findInsertedColumn(analysis.Key[0].Name)
	return !slices.ContainsFunc(analysis.write.Rows, func(row []sqltext.Value) bool {
		return !analysis.isKeyGenerated([]sqltext.Value{getRowValue(row, position)})
	})
}
