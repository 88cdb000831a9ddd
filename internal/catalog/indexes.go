package catalog

import (
	"slices"
	"strings"

	"github.com/gormcache/gormcache/keying"
)

// index is a primary key, a unique index or another constraint on which two rows can collide.
type index struct {
	columns   []string
	isPrimary bool
	// isExact is set when rows collide precisely if the columns compare equal.
	isExact bool
}

// setKeys sorts the indexes into Key, Uniques and HasOtherConstraints.
func setKeys(t *keying.Table, columns []keying.Column, indexes []index) {
	for _, ix := range indexes {
		key := ix.toKeyIndex(columns)
		if ix.isPrimary && key != nil {
			t.Key = key
			continue
		}
		t.HasOtherConstraints = true
		if key != nil {
			t.Uniques = append(t.Uniques, key)
		}
	}
	// A unique key's entry points at a primary key, so it requires one.
	t.Uniques = slices.DeleteFunc(t.Uniques, func(update keying.Index) bool { return t.Key == nil || slices.Equal(update, t.Key) })
	if len(t.Uniques) == 0 {
		t.Uniques = nil
	}
	slices.SortFunc(t.Uniques, func(a, b keying.Index) int {
		return slices.CompareFunc(a, b, func(a, b keying.Column) int { return strings.Compare(a.Name, b.Name) })
	})
	t.Uniques = slices.CompactFunc(t.Uniques, slices.Equal)
}

// toKeyIndex returns nil unless rows can be looked up by the index.
func (ix index) toKeyIndex(columns []keying.Column) keying.Index {
	if !ix.isExact {
		return nil
	}
	var key keying.Index
	for _, name := range ix.columns {
		i := slices.IndexFunc(columns, func(c keying.Column) bool { return c.Name == name })
		if i < 0 || columns[i].Kind == keying.Opaque || slices.Contains(key, columns[i]) {
			return nil
		}
		key = append(key, columns[i])
	}
	return key
}

// groupIndexes gathers rows of (index, column, primary, exact), which come in
// the order of each index's columns.
func groupIndexes(rows []textRow) []index {
	var indexes []index
	for i, r := range rows {
		if i == 0 || r[0] != rows[i-1][0] {
			indexes = append(indexes, index{isPrimary: r.getBool(2), isExact: true})
		}
		ix := &indexes[len(indexes)-1]
		ix.columns = append(ix.columns, r[1])
		ix.isExact = ix.isExact && r.getBool(3)
	}
	return indexes
}
