package sqltext

import "strings"

// Name is a table's name, unquoted and as written. Compare it case-insensitively.
type Name struct{ Schema, Table string }

// SplitName splits text as GORM does: at the first dot, even within quotes. The
// parts keep their quotes and spaces.
func SplitName(text string) Name {
	if schema, table, isQualified := strings.Cut(text, "."); isQualified {
		return Name{Schema: schema, Table: table}
	}
	return Name{Table: text}
}

// ParseName splits text as SQL does, at the last dot outside quotes, and trims the parts.
func ParseName(text string) Name {
	dot, isQuoted := -1, false
	for i, c := range text {
		if c == '"' || c == '`' {
			isQuoted = !isQuoted
		} else if c == '.' && !isQuoted {
			dot = i
		}
	}
	trim := func(part string) string { return strings.Trim(strings.TrimSpace(part), "\"`") }
	return Name{Schema: trim(text[:max(dot, 0)]), Table: trim(text[dot+1:])}
}

// ParseInvalidationTarget reads the table name given to Cache.Invalidate or to the command.
// It follows SplitName, so that "schema.table" may also be quoted as a whole.
func ParseInvalidationTarget(text string) Name {
	const padding = " \t\r\n\"`"
	name := SplitName(text)
	return Name{Schema: strings.Trim(name.Schema, padding), Table: strings.Trim(name.Table, padding)}
}
