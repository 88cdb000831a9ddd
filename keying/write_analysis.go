package keying

import (
	"database/sql/driver"
	"reflect"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// writeAnalysis computes what one write does to the entries of the table that it names.
//
// A row's entry is invalidated if the row may be updated or deleted, and a null entry if a
// row may get its key. A pointer entry is checked against its row when it is read, so a
// row's previous unique value needs no invalidation.
type writeAnalysis struct {
	change *Change
	*record
	dialect sqltext.Dialect
	args    []any
	write   *sqltext.Write
	// generated holds the key of each inserted row, or is nil if they are unknown.
	generated []any
}

// inlineColumnCount is how many columns of an index are handled without allocating.
const inlineColumnCount = 4

func (analysis *writeAnalysis) analyze() {
	w := analysis.write
	if len(analysis.Key) == 0 || analysis.usesRowIDAlias() {
		analysis.invalidateScopes(analysis.getAffectedScopes(w.Op))
		return
	}
	if analysis.CachesQueries {
		analysis.invalidateScopes(Queries)
	}
	if w.Op&sqltext.Insert != 0 {
		analysis.analyzeInsert()
	}
	if w.Op&sqltext.Update != 0 && !w.Upsert {
		analysis.analyzeUpdate()
	} else if w.Op&sqltext.Delete != 0 && !w.Replace {
		analysis.invalidateMatchedRows()
	}
}

func (analysis *writeAnalysis) invalidateScopes(scopes Scope) {
	analysis.change.addScopes(analysis.id, scopes)
}

// invalidateKey invalidates the entry for values, or returns false if they have no key.
func (analysis *writeAnalysis) invalidateKey(k *Keyer, values []any, keyScopes Scope) bool {
	var buf [128]byte
	key, ok := k.AppendWritten(buf[:0], values...)
	if ok {
		analysis.change.getTableChange(analysis.id).addKey(k.AppendEntryKey(buf[:0], key), keyScopes)
	}
	return ok
}

// replacesOnConflict reports whether the write deletes the rows that it collides with.
func (analysis *writeAnalysis) replacesOnConflict() bool {
	return analysis.write.Replace || analysis.ReplacesOnConflict
}

// isRowID reports whether column may be an alias of an integer primary key.
func isRowID(d sqltext.Dialect, column string) bool {
	matches := func(name string) bool { return strings.EqualFold(column, name) }
	return d == sqltext.SQLite && (matches("rowid") || matches("oid") || matches("_rowid_")) || d == sqltext.MySQL && matches("_rowid")
}

func (analysis *writeAnalysis) usesRowIDAlias() bool {
	isAlias := func(column string) bool {
		return isRowID(analysis.dialect, column) &&
			!slices.ContainsFunc(analysis.Columns, func(declared string) bool { return analysis.dialect.IsSameColumn(column, declared) })
	}
	return slices.ContainsFunc(analysis.write.Columns, isAlias) ||
		slices.ContainsFunc(analysis.write.Set, func(a sqltext.Assignment) bool { return isAlias(a.Column) })
}

// resolveValue returns the Go value of a literal or an argument.
func (analysis *writeAnalysis) resolveValue(v sqltext.Value) (any, bool) {
	if v.Kind == sqltext.Argument && int(v.Arg) < len(analysis.args) {
		return analysis.args[v.Arg], true
	}
	return v.Literal, v.Kind == sqltext.Literal
}

// sendsNull reports whether every driver sends v as NULL.
func sendsNull(v any) bool {
	if !IsNilPointer(v) {
		return ArgumentValue(v).class == nullClass
	}
	// A Value method with a pointer receiver may give a value for nil.
	_, valuer := v.(driver.Valuer)
	return !valuer || reflect.TypeOf(v).Elem().Implements(reflect.TypeFor[driver.Valuer]())
}

// invalidateMatchedRows invalidates the rows that WHERE may match and returns their keys.
func (analysis *writeAnalysis) invalidateMatchedRows() (keys []any, isBounded bool) {
	keys, isBounded = analysis.findMatchedKeys()
	for key := range slices.Chunk(keys, len(analysis.Key)) {
		if !analysis.invalidateKey(analysis.primary, key, Rows) && !slices.ContainsFunc(key, sendsNull) { // NULL equals nothing
			isBounded = false
			break
		}
	}
	if !isBounded {
		analysis.invalidateScopes(Rows)
	}
	return keys, isBounded
}

func (analysis *writeAnalysis) analyzeUpdate() {
	keys, isBounded := analysis.invalidateMatchedRows()
	if isBounded && len(keys) == 0 {
		return
	}
	if analysis.replacesOnConflict() && analysis.HasOtherConstraints {
		analysis.invalidateScopes(Rows)
	}
	if !isBounded {
		keys = nil
	}
	analysis.forEachIndex(func(index Index, k *Keyer) {
		var buf [inlineColumnCount]sqltext.Value
		assigned, mayChange := analysis.appendAssignedValues(buf[:0], index)
		if !mayChange {
			return
		}
		// Columns that keep their value are known only if they are in the old key.
		if keys == nil || !slices.ContainsFunc(assigned, isUnchanged) {
			analysis.invalidateNewKey(index, k, assigned, analysis.replacesOnConflict(), true)
			return
		}
		values := make([]sqltext.Value, len(index))
		for key := range slices.Chunk(keys, len(analysis.Key)) {
			for i, v := range assigned {
				if position := analysis.findKeyColumn(index[i].Name); isUnchanged(v) && position >= 0 {
					v = sqltext.Value{Kind: sqltext.Literal, Literal: key[position]}
				}
				values[i] = v
			}
			analysis.invalidateNewKey(index, k, values, analysis.replacesOnConflict(), true)
		}
	})
}

func isUnchanged(v sqltext.Value) bool { return v.Kind == sqltext.Unchanged }

func (analysis *writeAnalysis) findKeyColumn(column string) int {
	return slices.IndexFunc(analysis.Key, func(c Column) bool { return c.Name == column })
}

func (analysis *writeAnalysis) forEachIndex(f func(Index, *Keyer)) {
	f(analysis.Key, analysis.primary)
	for i, k := range analysis.uniques {
		f(analysis.Uniques[i], k)
	}
}

// appendAssignedValues appends what SET gives each column of index, and reports whether any
// of them may change.
func (analysis *writeAnalysis) appendAssignedValues(dst []sqltext.Value, index Index) (values []sqltext.Value, mayChange bool) {
	for _, column := range index {
		v := sqltext.Value{Kind: sqltext.Unchanged}
		for _, a := range analysis.write.Set {
			if isUnchanged(a.Value) && analysis.dialect == sqltext.MySQL || !analysis.dialect.IsSameColumn(a.Column, column.Name) {
				continue
			}
			if !isUnchanged(v) { // assigned twice
				v = sqltext.Value{}
				break
			}
			v = a.Value
		}
		if analysis.write.Set == nil || column.Computed {
			v = sqltext.Value{}
		}
		dst, mayChange = append(dst, v), mayChange || !isUnchanged(v)
	}
	return dst, mayChange
}

// invalidateNewKey invalidates the null entry of the key that a row gets when the columns of
// index are set to newValues. If overwritesRow, an existing row with that primary key
// changes too. If coercesNull, MySQL may store the column's zero value for NULL.
func (analysis *writeAnalysis) invalidateNewKey(index Index, k *Keyer, newValues []sqltext.Value, overwritesRow, coercesNull bool) {
	primary := k == analysis.primary
	keyScopes := UniqueNulls
	if primary {
		if keyScopes = PrimaryNulls; overwritesRow {
			keyScopes |= Rows
		}
	}
	var buf [inlineColumnCount]any
	values, isKnown := buf[:0], true
	for i, column := range index {
		v, known := analysis.resolveValue(newValues[i])
		switch isNull := known && sendsNull(v); {
		case column.Computed || !known:
			isKnown = false
		case column.AutoIncrement && (isNull || analysis.dialect == sqltext.MySQL && isZero(v)):
			isKnown = false
		case !isNull:
		case primary || analysis.dialect == sqltext.SQLite && analysis.replacesOnConflict(): // which stores the default instead
			isKnown = false
		case analysis.dialect == sqltext.MySQL && coercesNull:
			v = getZeroValue(column.Kind)
		default:
			return // no lookup finds a NULL
		}
		values = append(values, v)
	}
	if !isKnown || !analysis.invalidateKey(k, values, keyScopes) {
		analysis.invalidateScopes(keyScopes)
	}
}

func isZero(v any) bool {
	s := ArgumentValue(v)
	return s == newUnsigned(0) || s.class == stringClass && ParseInteger(s.text) == newUnsigned(0)
}

// getZeroValue returns what MySQL stores for NULL in a NOT NULL column, under IGNORE or
// outside strict mode.
func getZeroValue(kind Kind) any {
	if kind == Integer {
		return 0
	}
	return ""
}
