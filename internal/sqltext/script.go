// Package sqltext reads SQL text for what it may write, read and call. It over-approximates:
// text that it cannot analyze may write any table. It is not public API.
package sqltext

// SessionEffect says how far a script changes what later statements on its connection
// mean or return.
type SessionEffect uint8

// The changes to a session, from least to most.
const (
	SessionUnchanged SessionEffect = iota
	SessionLocal                   // until the transaction ends
	SessionChanged                 // for as long as the connection lives
)

// Script is what one or more statements may do. It is immutable.
type Script struct {
	Writes []Write
	// Reads names every table or view read, but no common table expression.
	Reads []Name
	// Calls names, in lower case, the functions that are not known built-ins.
	Calls []string
	// Symbols lists every symbol that may resolve to user-defined code, even under a built-in's name.
	Symbols []string
	// Routines names, on MySQL, each procedure that is called and each function that is
	// called with a schema. Their Table is a symbol.
	Routines []Name
	// HasDDL is set for DDL, which may attach that code to a table or a type.
	HasDDL      bool
	Conversions Conversions
	// Volatile is set if the text itself shows that a second run may give another result.
	Volatile bool
	// AssignedColumns names, in lower case, the columns that a routine assigns through
	// NEW; "*" represents any.
	AssignedColumns []string
	// TemporaryTables names the temporary tables that may outlive the transaction,
	// and DroppedTables the tables that DROP TABLE names.
	TemporaryTables, DroppedTables []string
	// ParameterCount is how many arguments the placeholders take. Given another number,
	// the driver does not bind them by position and a Value's Arg means nothing.
	ParameterCount int
	// WritesAnyTable is set when any table may be written.
	WritesAnyTable bool
	// Unparsed is set when WritesAnyTable has another cause than a call of one of Routines.
	Unparsed bool
	// OtherDatabases names the MySQL databases that WritesAnyTable extends to, in the server's
	// letter case. Only the catalog sets it.
	OtherDatabases []string
	// ChangesSchema is set for DDL whose effect reaches past the tables in Writes.
	ChangesSchema bool
	// MayCommit is set when the open transaction may be committed.
	MayCommit bool
	// MayBegin is set when a transaction may be opened.
	MayBegin bool
	// EndsTransaction is set when the last transaction control statement ends the transaction.
	EndsTransaction bool
	Session         SessionEffect
	// UsedDatabases names the databases that MySQL's USE selects.
	UsedDatabases []string
	// Qualifiers names, as written, the possible MySQL databases in a script whose Writes may be
	// incomplete. Unlike OtherDatabases they also apply to a later EXECUTE.
	Qualifiers []string
	// Prepares is set when a later EXECUTE may run text that this script holds.
	Prepares bool
	// Attaches is set for SQLite's ATTACH, and CreatesTemporaryTrigger for a trigger
	// that only its own connection can see.
	Attaches, CreatesTemporaryTrigger bool
	// DirtyRead is set when MySQL's next transaction may read uncommitted rows,
	// which no variable shows.
	DirtyRead bool
	// Deterministic is set for a single SELECT whose result depends only on its
	// arguments and on the tables in Reads, provided that Symbols and Conversions are immutable.
	Deterministic bool
}

// Write is what a statement may do to one table. With only Table and Op set it
// says nothing about which rows. Compare its columns with Dialect.IsSameColumn.
type Write struct {
	Table Name
	Op    Op
	// Where holds for every row updated or deleted; nil may be any row.
	Where *Predicate
	// Set is all that an update or upsert assigns; nil may be any column.
	Set []Assignment
	// Rows are the rows to insert; nil may be any. Their values belong to
	// Columns or, if Positional, to the table's columns in order.
	Rows       [][]Value
	Columns    []string
	Positional bool
	// Ignore is set when a row that collides with another may be skipped.
	Ignore bool
	// Replace is set when the row that is collided with is deleted.
	Replace bool
	// Upsert is set when the row that is collided with gets Set. ConflictColumns names
	// the columns of the collision; nil may be any constraint.
	Upsert          bool
	ConflictColumns []string
}

// Assignment is one item of a SET list.
type Assignment struct {
	Column string
	Value  Value
}

// Predicate is a condition that is true wherever a WHERE clause is. Exactly one of
// All, Any and Columns is set.
type Predicate struct {
	All []*Predicate
	Any []*Predicate
	// Columns equal one of the tuples concatenated in Values.
	Columns []string
	Values  []Value
}

// ValueKind says where a value comes from.
type ValueKind uint8

// The kinds of value.
const (
	Expression ValueKind = iota // only the database can evaluate it
	Literal                     // in Value.Literal
	Argument                    // the argument at index Value.Arg
	Default                     // the column's default
	Unchanged                   // the column's own value, as in SET a = a
	Proposed                    // what an upsert tried to insert in this column
)

// Value is an expression, as far as it is understood.
type Value struct {
	Kind ValueKind
	Arg  int32
	// Literal is nil, a bool, an int64, a uint64 or a string.
	Literal any
}
