package planner

import (
	"bytes"
	"sort"
	"strings"

	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// filter is a condition that is evaluated on a row.
type filter struct {
	positions     []int
	allowedTuples [][]byte // sorted tuples, encoded as in keys; none for IS NULL
}

// addFilters makes a filter of each condition that the key does not imply.
func (l *Lookup) addFilters() bypass.Reason {
	planner := l.planner
	for i := range l.conditions {
		c := &l.conditions[i]
		if c.isImpliedByKey {
			continue
		}
		positions := l.positions[c.firstColumn : c.firstColumn+c.columnCount]
		// With sql_auto_is_null, MySQL's IS NULL finds the row last inserted.
		if c.tupleCount == 0 && planner.columns[positions[0]].AutoIncrement {
			return bypass.OtherCondition
		}
		first, values := len(l.allowedTuples), l.values[c.firstValue:]
		for range c.tupleCount {
			start := len(l.buffer)
			for j, position := range positions {
				column := &planner.columns[position]
				text, ok := column.AppendArgument(l.buffer, values[j], planner.dialect)
				if !ok && column.Kind.IsComparable() {
					return bypass.UnkeyableValue
				} else if !ok {
					return bypass.OtherCondition
				}
				l.buffer = append(text, ',')
			}
			l.allowedTuples, values = append(l.allowedTuples, l.buffer[start:]), values[c.columnCount:]
		}
		l.filters = append(l.filters, filter{positions, sortAndDeduplicate(l.allowedTuples[first:])})
	}
	return ""
}

// HasFilters reports whether there are conditions for EvaluateFilters to check.
func (l *Lookup) HasFilters() bool { return len(l.filters) > 0 }

// EvaluateFilters reports whether a row meets the conditions besides the primary key.
// If decided is false, only the database can evaluate them.
func (l *Lookup) EvaluateFilters(r row.Row, nulls row.NullMask) (accepted, decided bool) {
	decided = true
	for i := range l.filters {
		f := &l.filters[i]
		if len(f.allowedTuples) == 0 && nulls.Has(f.positions[0]) {
			continue
		}
		matches, isDecided := f.evaluate(l.planner, r)
		if isDecided && !matches {
			return false, true
		}
		decided = decided && isDecided
	}
	return decided, decided
}

func (f *filter) evaluate(planner *Planner, r row.Row) (matches, isDecided bool) {
	if len(f.allowedTuples) == 0 {
		return planner.evaluateIsNull(r, f.positions[0])
	}
	var buf [128]byte
	tuple := buf[:0]
	for _, position := range f.positions {
		field := r.Field(position)
		if field.IsNull() {
			return false, true
		}
		if tuple, isDecided = planner.columns[position].AppendField(tuple, field, planner.dialect); !isDecided {
			return false, false
		}
		tuple = append(tuple, ',')
	}
	// Unlike slices.BinarySearchFunc, this keeps buf on the stack.
	_, matches = sort.Find(len(f.allowedTuples), func(i int) int { return bytes.Compare(tuple, f.allowedTuples[i]) })
	return matches, true
}

// evaluateIsNull evaluates IS NULL, which also holds for some values that are not NULL:
// MySQL's zero date in a NOT NULL column, and PostgreSQL's record of NULLs.
func (p *Planner) evaluateIsNull(r row.Row, position int) (matches, isDecided bool) {
	field := r.Field(position)
	if field.IsNull() || p.columns[position].Kind.IsComparable() {
		return field.IsNull(), true
	}
	text, _ := field.Text()
	switch p.dialect {
	case sqltext.MySQL:
		t, isTime := field.Time()
		return false, (!isTime || !t.IsZero()) && !strings.HasPrefix(text, "0000-00-00")
	case sqltext.Postgres:
		return false, !strings.HasPrefix(text, "(")
	default:
		return false, true
	}
}
