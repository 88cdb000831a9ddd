package sqltext

import "strings"

// Dialect is a database's variety of SQL.
type Dialect uint8

// The dialects that can be read.
const (
	Postgres Dialect = iota + 1
	MySQL
	SQLite
)

// Quote returns identifier in d's quotes. SQLite gets backticks, because it reads an
// unknown name in double quotes as a string.
func (d Dialect) Quote(identifier string) string {
	quote := "`"
	if d == Postgres {
		quote = `"`
	}
	return quote + strings.ReplaceAll(identifier, quote, quote+quote) + quote
}

// QuoteName quotes each part of name, and omits an empty schema.
func (d Dialect) QuoteName(name Name) string {
	if name.Schema == "" {
		return d.Quote(name.Table)
	}
	return d.Quote(name.Schema) + "." + d.Quote(name.Table)
}

// IsSameColumn reports whether a column as a Write spells it is the one that the
// catalog calls declared.
func (d Dialect) IsSameColumn(written, declared string) bool {
	switch {
	case written == declared:
		return true
	case d == Postgres: // the lexer has folded what the database would
		return false
	case d == MySQL:
		return strings.EqualFold(written, declared)
	}
	return strings.EqualFold(written, declared) && LowerASCII(written) == LowerASCII(declared)
}
