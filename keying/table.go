// Package keying holds the cache's pure functions: the key of a row or a query, and
// the entries that a statement may invalidate. It does no I/O and does not import
// GORM. It is not public API.
package keying

import "github.com/gormcache/gormcache/internal/sqltext"

// Kind says how the database compares a column's values, which decides whether
// equal values have a canonical form.
type Kind string

// The kinds of column. A kind that this version does not know counts as Opaque.
const (
	Opaque     Kind = ""       // equality cannot be decided outside the database
	Integer    Kind = "int"    // compared as a number
	Bool       Kind = "bool"   // PostgreSQL's boolean; elsewhere booleans are integers
	UUID       Kind = "uuid"   // a native UUID type
	Bytes      Kind = "bytes"  // a binary string, compared byte by byte
	Text       Kind = "text"   // compared byte by byte
	PaddedText Kind = "padded" // as Text, but trailing spaces may be ignored
	FoldedText Kind = "folded" // as PaddedText, and letter case and accents may be ignored
)

// Column is the catalog's description of one column.
type Column struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind,omitempty"`
	// Min and Max bound an Integer.
	Min int64  `json:"min,omitempty"`
	Max uint64 `json:"max,omitempty"`
	// Length is the maximum number of characters (bytes for Bytes) that it stores; 0 is no limit.
	Length int `json:"length,omitempty"`
	// ASCII is set when the column's character set cannot hold all of Unicode.
	ASCII bool `json:"ascii,omitempty"`
	// AutoIncrement is set when the database numbers the rows that give no value.
	AutoIncrement bool `json:"auto,omitempty"`
	// Computed is set when the stored value may differ from the one in the
	// statement: a generated column, ON UPDATE, or one that a trigger assigns.
	Computed bool `json:"computed,omitempty"`
	// TypeOID is the decimal OID of the base type on PostgreSQL. Only readers need it.
	TypeOID string `json:"-"`
}

// ListTypeOIDs returns each column's TypeOID, or nil if the database has none.
func ListTypeOIDs(columns []Column) (oids []string) {
	for _, c := range columns {
		if c.TypeOID == "" {
			return nil
		}
		oids = append(oids, c.TypeOID)
	}
	return oids
}

// Index is the columns of a primary key or a unique index, in order.
type Index []Column

// AnyTable as a Cause's Table represents every table of its schema. No real table has this name.
const AnyTable = "\x00*"

// Cause is a write to one table that may change any row of another, or of the
// same: through a foreign key, a trigger, a rule, a view or a partition.
type Cause struct {
	Schema string     `json:"schema"`
	Table  string     `json:"table"`
	On     sqltext.Op `json:"on"`
	// Columns narrows an update to those that set one of them.
	Columns []string `json:"columns,omitempty"`
	// Except lists, sorted and in lower case, the tables that AnyTable does not represent.
	Except []string `json:"except,omitempty"`
	// Effect is what then happens to the rows of the table that lists this cause.
	Effect sqltext.Op `json:"does"`
}

// Table is all that a writer needs to know of a cached table. Readers record it
// in Redis as JSON, so a process that never saw the model invalidates it too.
type Table struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
	// Key is empty when no row is cached by key, as for a view.
	Key Index `json:"key,omitempty"`
	// Uniques are the unique indexes that rows can be looked up by.
	Uniques []Index `json:"uniques,omitempty"`
	// HasOtherConstraints is set when anything besides Key can make an insert or update
	// collide with another row, so that an upsert may hit a row it does not name.
	HasOtherConstraints bool `json:"conflicts,omitempty"`
	// ReplacesOnConflict is set when such a collision deletes the other row even for a
	// plain statement (SQLite's ON CONFLICT REPLACE constraints).
	ReplacesOnConflict bool `json:"replaces,omitempty"`
	// RewritesOnUpdate is set when even an update that sets nothing new may change the row.
	RewritesOnUpdate bool `json:"rewrites,omitempty"`
	// Columns names the columns of SELECT *, in order.
	Columns []string `json:"columns"`
	Causes  []Cause  `json:"causes,omitempty"`
	// Routines lists the symbols of user-defined code that may write this table when
	// a statement uses them: see sqltext.Script.Symbols.
	Routines []string `json:"routines,omitempty"`
	// CachesQueries is set when whole query results are cached, which any write invalidates.
	CachesQueries bool `json:"queries,omitempty"`
	// HasBloomFilter is set when a Bloom filter must be given every new key.
	HasBloomFilter bool `json:"bloom,omitempty"`
}

// IsComparable reports whether values of the kind can be compared outside the database.
func (k Kind) IsComparable() bool {
	switch k {
	case Integer, Bool, UUID, Bytes, Text, PaddedText, FoldedText:
		return true
	default:
		return false
	}
}

func (k Kind) isString() bool { return k == Bytes || k == Text || k == PaddedText || k == FoldedText }
