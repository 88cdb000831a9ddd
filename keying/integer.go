package keying

import (
	"cmp"
	"math"
	"strconv"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// ParseInteger reads an integer in canonical form, and returns the zero Value for any other
// text, such as "01", "+1" or "-0".
func ParseInteger(text string) Value {
	s := Value{class: intClass}
	if text != "" && text[0] == '-' {
		s.negative, text = true, text[1:]
	}
	if text == "" || text[0] == '0' && (len(text) > 1 || s.negative) {
		return Value{}
	}
	var err error
	if s.magnitude, err = strconv.ParseUint(text, 10, 64); err != nil {
		return Value{}
	}
	return s
}

// CompareIntegers returns -1, 0 or 1 as the integer a is below, equal to or above b.
func CompareIntegers(a, b Value) int {
	switch {
	case a.negative && b.negative:
		return cmp.Compare(b.magnitude, a.magnitude)
	case a.negative:
		return -1
	case b.negative:
		return 1
	default:
		return cmp.Compare(a.magnitude, b.magnitude)
	}
}

func (c *Column) appendInteger(dst []byte, v Value, origin valueOrigin, d sqltext.Dialect) ([]byte, bool) {
	v, ok := c.toInteger(v, d)
	// Writing 0 asks MySQL for the next number.
	if !ok || origin == originWriteArgument && c.AutoIncrement && v.magnitude == 0 {
		return dst, false
	}
	if v.negative {
		dst = append(dst, '-')
	}
	return strconv.AppendUint(dst, v.magnitude, 10), true
}

// toInteger returns v as the column converts it.
func (c *Column) toInteger(v Value, d sqltext.Dialect) (Value, bool) {
	switch {
	case v.class == stringClass:
		v = ParseInteger(v.text)
	case v.class == boolClass && (d == sqltext.MySQL || d == sqltext.SQLite):
		v.class = intClass
	}
	return v, v.class == intClass && c.isInRange(v)
}

// getBounds returns Min and Max, or those of an int64 if neither is set.
func (c *Column) getBounds() (low int64, high uint64) {
	if c.Min == 0 && c.Max == 0 {
		return math.MinInt64, math.MaxInt64
	}
	return c.Min, c.Max
}

// isInRange reports whether an integer is within the column's bounds. Beyond them
// PostgreSQL fails and MySQL may store the nearest bound.
func (c *Column) isInRange(v Value) bool {
	low, high := c.getBounds()
	if v.negative {
		return low < 0 && v.magnitude <= -uint64(low)
	}
	return v.magnitude <= high && (low <= 0 || v.magnitude >= uint64(low))
}

// ToOrdinal returns the distance of v from the minimum of an Integer column, which
// gives signed and unsigned values one sort order. It is false if v has no key.
func (c *Column) ToOrdinal(v Value, d sqltext.Dialect) (uint64, bool) {
	minimum, _ := c.getBounds()
	v, ok := c.toInteger(v, d)
	if !ok || minimum < 0 && !v.negative && v.magnitude > math.MaxInt64 {
		return 0, false
	}
	if v.negative {
		v.magnitude = -v.magnitude
	}
	return v.magnitude - uint64(minimum), true
}

// FromOrdinal is the inverse of ToOrdinal.
func (c *Column) FromOrdinal(ordinal uint64) Value {
	minimum, _ := c.getBounds()
	if minimum < 0 {
		return newSigned(int64(ordinal) + minimum)
	}
	return newUnsigned(ordinal + uint64(minimum))
}
