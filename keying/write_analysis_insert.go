package keying

import (
	"slices"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// Positions in an inserted row that hold no value.
const (
	omittedColumn = -1
	unknownColumn = -2
)

func (analysis *writeAnalysis) analyzeInsert() {
	w := analysis.write
	updates := w.Upsert && !analysis.isNoOpUpsert()
	overwritesRow := updates || analysis.replacesOnConflict()
	// A conflict on anything but the primary key affects a row whose key is unknown.
	conflictsOnKey := !analysis.HasOtherConstraints || !analysis.replacesOnConflict() && analysis.conflictsOnPrimaryKey()
	if overwritesRow && !conflictsOnKey {
		analysis.invalidateScopes(Rows)
	}
	rows := w.Rows
	if rows == nil {
		rows = [][]sqltext.Value{nil}
	}
	analysis.forEachIndex(func(index Index, k *Keyer) {
		var positionsBuf [inlineColumnCount]int
		var valuesBuf, assignedBuf [inlineColumnCount]sqltext.Value
		positions, values := positionsBuf[:0], valuesBuf[:0]
		for _, column := range index {
			positions = append(positions, analysis.findInsertedColumn(column.Name))
		}
		assigned, changes := assignedBuf[:0], false
		if updates {
			assigned, changes = analysis.appendAssignedValues(assigned, index)
		}
		for n, row := range rows {
			values = values[:0]
			for _, position := range positions {
				values = append(values, getRowValue(row, position))
			}
			primary := k == analysis.primary
			if primary && analysis.generated != nil {
				if n == len(analysis.generated) {
					break // the remaining rows were skipped
				}
				values[0] = sqltext.Value{Kind: sqltext.Literal, Literal: analysis.generated[n]}
			}
			// A PostgreSQL sequence may return an existing key; other auto-increment counters never do.
			isUnusedKey := primary && analysis.dialect != sqltext.Postgres && analysis.Key[0].AutoIncrement && analysis.isKeyGenerated(values)
			analysis.invalidateNewKey(index, k, values, overwritesRow && !isUnusedKey, w.Ignore || len(rows) > 1)
			if changes {
				analysis.applyUpsertAssignments(index, values, assigned, conflictsOnKey)
				analysis.invalidateNewKey(index, k, values, analysis.replacesOnConflict(), true)
			}
		}
	})
}

// applyUpsertAssignments turns the values proposed for index into those of the row that an
// upsert updates instead.
func (analysis *writeAnalysis) applyUpsertAssignments(index Index, values, assigned []sqltext.Value, conflictsOnKey bool) {
	for i, v := range assigned {
		if v.Kind != sqltext.Proposed && (!isUnchanged(v) || !conflictsOnKey || analysis.findKeyColumn(index[i].Name) < 0) {
			values[i] = v
		}
	}
}

// isNoOpUpsert reports whether the write is MySQL's idiom for DO NOTHING: id = id.
// Update triggers still run, and may assign to the row.
func (analysis *writeAnalysis) isNoOpUpsert() bool {
	return analysis.dialect == sqltext.MySQL && !analysis.RewritesOnUpdate && analysis.write.Set != nil &&
		!slices.ContainsFunc(analysis.write.Set, func(a sqltext.Assignment) bool { return !isUnchanged(a.Value) })
}

// conflictsOnPrimaryKey reports whether an upsert acts on a collision of primary keys only.
func (analysis *writeAnalysis) conflictsOnPrimaryKey() bool {
	target := analysis.write.ConflictColumns
	return len(target) == len(analysis.Key) && !slices.ContainsFunc(analysis.Key, func(c Column) bool {
		return !slices.ContainsFunc(target, func(name string) bool { return analysis.dialect.IsSameColumn(name, c.Name) })
	})
}

// findInsertedColumn returns the column's index in each inserted row, omittedColumn or unknownColumn.
func (analysis *writeAnalysis) findInsertedColumn(column string) int {
	w := analysis.write
	if w.Rows == nil {
		return unknownColumn
	}
	if w.Positional {
		if position := slices.Index(analysis.Columns, column); position >= 0 && len(w.Rows[0]) == len(analysis.Columns) {
			return position
		}
		return unknownColumn
	}
	found := omittedColumn
	for position, name := range w.Columns {
		if analysis.dialect.IsSameColumn(name, column) {
			if found != omittedColumn {
				return unknownColumn
			}
			found = position
		}
	}
	return found
}

func getRowValue(row []sqltext.Value, position int) sqltext.Value {
	switch position {
	case omittedColumn:
		return sqltext.Value{Kind: sqltext.Default}
	case unknownColumn:
		return sqltext.Value{}
	}
	return row[position]
}
