package catalog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/keying"
)

var (
	mysqlIntegerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
	// mysqlComputed matches the EXTRA of a column that the server sets, but not DEFAULT_GENERATED.
	mysqlComputed = regexp.MustCompile(`(?i)\bGENERATED\b|\bon update\b|\bROW (START|END)\b`)
	// mysqlFolded matches the collations under which printable ASCII and the CJK
	// ideographs U+4E00..9FA5 are equal exactly when equal in lower case.
	mysqlFolded = regexp.MustCompile(`^(utf8(mb[34])?_(general|unicode|unicode_520|0900_ai|0900_as|uca1400_ai|uca1400_as)|latin1_(swedish|general)|ascii_general)_ci$`)
	mysqlBinary = regexp.MustCompile(`^(utf8(mb[34])?|latin1|ascii)_(nopad_|0900_)?bin$`)
)

// parseMySQLColumn reads a row of (name, data type, column type, collation, length,
// extra) for a session that uses these character sets.
func parseMySQLColumn(row textRow, charsets []string) keying.Column {
	typ, full, extra := strings.ToLower(row[1]), strings.ToLower(row[2]), strings.ToLower(row[5])
	c := keying.Column{Name: row[0], AutoIncrement: strings.Contains(extra, "auto_increment"), Computed: mysqlComputed.MatchString(extra)}
	switch typ {
	case "uuid":
		c.Kind = keying.UUID
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		c.Kind, c.Length = keying.Bytes, row.getInt(4)
	case "char", "varchar", "text", "mediumtext", "longtext": // tinytext truncates at a count of bytes that a key can reach
		if c.Kind = getCollationKind(row[3]); c.Kind != keying.Opaque {
			charset, _, _ := strings.Cut(row[3], "_")
			c.Length = row.getInt(4)
			c.ASCII = slices.ContainsFunc(append([]string{charset}, charsets...), func(s string) bool { return !canEncodeKeys(s, c.Kind) })
		}
	default:
		// ZEROFILL pads the digits under one protocol and not under the other.
		if bits, ok := mysqlIntegerBits[typ]; ok && !strings.Contains(full, "zerofill") {
			setIntegerRange(&c, bits, strings.Contains(full, "unsigned"))
		}
	}
	return c
}

func getCollationKind(collation string) keying.Kind {
	switch {
	case mysqlBinary.MatchString(collation):
		return keying.PaddedText
	case mysqlFolded.MatchString(collation):
		return keying.FoldedText
	}
	return keying.Opaque
}

// canEncodeKeys reports whether a character set can carry all text that may be a
// key of this kind. Folded keys never leave the plane that utf8mb3 covers.
func canEncodeKeys(charset string, kind keying.Kind) bool {
	return charset == "utf8mb4" || kind == keying.FoldedText && strings.HasPrefix(charset, "utf8")
}
