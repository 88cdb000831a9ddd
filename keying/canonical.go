package keying

import (
	"encoding/hex"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// valueOrigin says where a value comes from, which decides the forms that are safe.
type valueOrigin uint8

const (
	originReadArgument valueOrigin = iota
	originLoadedRow
	originWriteArgument
)

// AppendArgument appends the canonical form of a read's argument, or returns false if it has none.
func (c *Column) AppendArgument(dst []byte, v Value, d sqltext.Dialect) ([]byte, bool) {
	return c.appendPart(dst, v, originReadArgument, d)
}

// AppendField appends the canonical form of a loaded value, or returns false if it has none.
func (c *Column) AppendField(dst []byte, field row.Field, d sqltext.Dialect) ([]byte, bool) {
	return c.appendPart(dst, convertField(field), originLoadedRow, d)
}

// appendPart appends the canonical form of v, shared by all values that the column compares
// equal to it. The dialect may be zero, for any.
func (c *Column) appendPart(dst []byte, v Value, origin valueOrigin, d sqltext.Dialect) ([]byte, bool) {
	if origin == originWriteArgument && c.Computed {
		return dst, false
	}
	// MySQL returns text as bytes. In SQLite such bytes are a blob, which equals no text.
	if origin == originLoadedRow && v.class == bytesClass && c.Kind != Bytes && d != sqltext.SQLite {
		v.class = stringClass
	}
	// Under tinyInt1IsBool the MySQL driver returns true for every number but 0.
	if origin == originLoadedRow && c.Kind == Integer && v == BoolValue(true) || v.encoding == ByteArrayUUID && c.Kind != UUID {
		return dst, false
	}
	switch c.Kind {
	case Integer:
		return c.appendInteger(dst, v, origin, d)
	case Bool:
		return strconv.AppendBool(dst, v.magnitude == 1), v.class == boolClass
	case UUID:
		return appendUUID(dst, v)
	case Bytes:
		// BINARY(n) pads what is shorter, and any type may truncate what is longer.
		resized := origin == originWriteArgument && c.Length > 0 && len(v.text) != c.Length
		if v.class != bytesClass || v.text == "" || len(v.text) > maxKeyBytes || resized {
			return dst, false
		}
		return hex.AppendEncode(dst, []byte(v.text)), true
	case Text, PaddedText, FoldedText:
		return c.appendText(dst, v, origin, d)
	default:
		return dst, false
	}
}

func (c *Column) appendText(dst []byte, v Value, origin valueOrigin, d sqltext.Dialect) ([]byte, bool) {
	text := v.text
	if v.class != stringClass || origin == originWriteArgument && c.Length > 0 && utf8.RuneCountInString(text) > c.Length {
		return dst, false
	}
	if c.Kind != Text {
		text = strings.TrimRight(text, " ")
	}
	// Trailing spaces count under a NO PAD collation, so a row that has them is
	// served for the trimmed key only where they are certainly padding.
	padding := d == 0 || d == sqltext.Postgres && c.Kind == PaddedText
	if len(text) != len(v.text) && (origin == originReadArgument || origin == originLoadedRow && !padding) {
		return dst, false
	}
	if len(text) > maxKeyBytes || !c.canCompareText(text) {
		return dst, false
	}
	return appendEscaped(dst, text, c.Kind == FoldedText), true
}

// canCompareText reports whether the column certainly accepts text and compares it as its kind says.
func (c *Column) canCompareText(text string) bool {
	for _, r := range text {
		switch {
		case ' ' <= r && r <= '~':
		case r == 0, r >= utf8.RuneSelf && c.ASCII:
			return false
		case c.Kind == FoldedText && (r < 0x4E00 || r > 0x9FA5):
			// Only these ideographs equal nothing but themselves in every collation.
			return false
		}
	}
	return utf8.ValidString(text)
}

// lowerHex holds each hexadecimal digit in lower case, and 0 for other bytes.
// Comparing ranges instead is a branch that random digits always mispredict.
var lowerHex = func() (table [256]byte) {
	for _, digit := range "0123456789abcdef" {
		table[digit], table[unicode.ToUpper(digit)] = byte(digit), byte(digit)
	}
	return table
}()

// appendUUID takes the forms that PostgreSQL and MariaDB both do: either letter
// case, with all four dashes or none.
func appendUUID(dst []byte, v Value) ([]byte, bool) {
	text := v.text
	dashed := len(text) == 36
	if v.class != stringClass || !dashed && len(text) != 32 {
		return dst, false
	}
	for group, digits := range [...]int{8, 4, 4, 4, 12} {
		if group > 0 {
			if dashed {
				if text[0] != '-' {
					return dst, false
				}
				text = text[1:]
			}
			dst = append(dst, '-')
		}
		for i := range digits {
			b := lowerHex[text[i]]
			if b == 0 {
				return dst, false
			}
			dst = append(dst, b)
		}
		text = text[digits:]
	}
	return dst, true
}
