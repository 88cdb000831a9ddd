package planner

import (
	"maps"
	"slices"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// The names in this file are for test/keying, which is in another module because it needs the servers' drivers.

// MaxLookupKeys is the largest number of keys in a Lookup.
const MaxLookupKeys = maxLookupKeys

// GetColumnNames returns the table's columns in the order of SELECT *.
func (p *Planner) GetColumnNames() []string { return p.table.Columns }

// IsReserved reports whether word needs quotes as a column name in dialect d.
func IsReserved(d sqltext.Dialect, word string) bool { return isReserved(d, word) }

// ListReservedWords returns the words that are reserved in any dialect.
func ListReservedWords() (words []string) {
	for _, set := range reservedWords {
		words = slices.AppendSeq(words, maps.Keys(set))
	}
	return words
}
