package keying

import (
	"encoding/hex"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// maxKeyBytes bounds a row's key, its table's name included.
const maxKeyBytes = 600

// ID names the table in keys: "schema.name", escaped so that it is unambiguous
// and free of colons, braces, spaces and control bytes.
func (t *Table) ID() string {
	return escapeName(t.Schema) + "." + escapeName(t.Name)
}

// Keyer turns the values of one index into a row's literal key, from which
// [Keyer.AppendEntryKey] makes the key of its entry. Both are a stored format:
//
//	public.products:9527                   by primary key
//	public.stock:7,red%20hat               by a composite primary key
//	public.users:tenant_id,email=7,a@b.c   by a unique index
//
// Each Append method returns dst unchanged and false when there is no key.
type Keyer struct {
	index      Index
	prefix     string
	positions  []int           // of the index's columns in a whole row; -1 if absent
	dialect    sqltext.Dialect // zero unless NewReadKeyer made the Keyer
	unique     bool            // the index is not the primary key
	hasStrings bool            // some column is text or binary
}

// NewKeyer returns the Keyer of index, which is t.Key or one of t.Uniques.
func (t *Table) NewKeyer(index Index) *Keyer {
	k := &Keyer{index: index, prefix: t.ID() + ":", positions: make([]int, len(index))}
	names := make([]string, len(index))
	for i, c := range index {
		names[i] = escapeName(c.Name)
		k.positions[i] = slices.Index(t.Columns, c.Name)
		k.hasStrings = k.hasStrings || c.Kind.isString()
	}
	if !slices.EqualFunc(index, t.Key, func(a, b Column) bool { return a.Name == b.Name }) {
		k.prefix, k.unique = k.prefix+strings.Join(names, ",")+"=", true
	}
	return k
}

// NewReadKeyer is NewKeyer for reads on dialect d. It returns nil if rows cannot be keyed by index.
func (t *Table) NewReadKeyer(index Index, d sqltext.Dialect) *Keyer {
	k := t.NewKeyer(index)
	k.dialect = d
	if len(index) == 0 || slices.Contains(k.positions, -1) || slices.ContainsFunc(index, func(c Column) bool { return !c.Kind.IsComparable() }) {
		return nil
	}
	return k
}

// Positions returns the position of each of the index's columns in a whole row.
func (k *Keyer) Positions() []int { return k.positions }

// IsSingleInteger reports whether the index is one integer column.
func (k *Keyer) IsSingleInteger() bool { return len(k.index) == 1 && k.index[0].Kind == Integer }

// Index returns the columns that the keys are made of.
func (k *Keyer) Index() Index { return k.index }

// Append appends the key for a read's arguments. There is one only if the
// database certainly accepts them, and finds the same row for all with that key.
func (k *Keyer) Append(dst []byte, values ...any) ([]byte, bool) {
	return k.appendKey(dst, len(values), originReadArgument, func(i int) Value { return ArgumentValue(values[i]) })
}

// AppendFunc is Append with getValue(i) as the value of the index's column i.
func (k *Keyer) AppendFunc(dst []byte, getValue func(i int) Value) ([]byte, bool) {
	return k.appendKey(dst, len(k.index), originReadArgument, getValue)
}

// AppendStored appends the key for the driver's values of a loaded row.
func (k *Keyer) AppendStored(dst []byte, values ...any) ([]byte, bool) {
	return k.appendKey(dst, len(values), originLoadedRow, func(i int) Value { return ArgumentValue(values[i]) })
}

// AppendWritten appends the key for a write's values. There is one only if no
// other key's row can match them or be stored by them.
func (k *Keyer) AppendWritten(dst []byte, values ...any) ([]byte, bool) {
	return k.appendKey(dst, len(values), originWriteArgument, func(i int) Value { return ArgumentValue(values[i]) })
}

func (k *Keyer) appendKey(dst []byte, parts int, origin valueOrigin, part func(i int) Value) ([]byte, bool) {
	if parts == 0 || parts != len(k.index) {
		return dst, false
	}
	key := append(dst, k.prefix...)
	for i := range k.index {
		if i > 0 {
			key = append(key, ',')
		}
		var ok bool
		if key, ok = k.index[i].appendPart(key, part(i), origin, k.dialect); !ok || len(key)-len(dst) > maxKeyBytes {
			return dst, false
		}
	}
	return key, true
}

// ParseKey returns the query arguments that find the key's row, or false if this
// Keyer could not have made the key.
func (k *Keyer) ParseKey(key string) ([]any, bool) {
	rest, ok := strings.CutPrefix(key, k.prefix)
	if !ok || len(key) > maxKeyBytes || strings.Count(rest, ",")+1 != len(k.index) {
		return nil, false
	}
	values := make([]any, len(k.index))
	for i := range values {
		var part string
		part, rest, _ = strings.Cut(rest, ",")
		values[i] = k.index[i].parsePart(unescape(part))
	}
	// Making the key again rejects every non-canonical form.
	var buf [maxKeyBytes]byte
	if rebuilt, ok := k.Append(buf[:0], values...); !ok || string(rebuilt) != key {
		return nil, false
	}
	return values, true
}

// parsePart is the inverse of appendPart for the parts that it makes.
func (c *Column) parsePart(part string) any {
	switch c.Kind {
	case Integer:
		if n, err := strconv.ParseInt(part, 10, 64); err == nil {
			return n
		}
		n, _ := strconv.ParseUint(part, 10, 64)
		return n
	case Bool:
		return part == "true"
	case Bytes:
		b, _ := hex.DecodeString(part)
		return b
	default:
		return part
	}
}

// FormatKey returns the key for display: "9527", "abc", "1,2". Binary parts are in hexadecimal.
func (k *Keyer) FormatKey(key string) string {
	return unescape(strings.TrimPrefix(key, k.prefix))
}

// appendEscaped appends s with %XX for each byte that is not printable ASCII or
// that is a separator in a key or a Redis Cluster hash tag.
func appendEscaped(dst []byte, s string, lower bool) []byte {
	const digits = "0123456789ABCDEF"
	for i := range len(s) {
		switch b := s[i]; {
		case lower && 'A' <= b && b <= 'Z':
			dst = append(dst, b+'a'-'A')
		case b <= ' ', b > '~', b == '%', b == ',', b == ':', b == '=', b == '{', b == '}':
			dst = append(dst, '%', digits[b>>4], digits[b&15])
		default:
			dst = append(dst, b)
		}
	}
	return dst
}

func escapeName(name string) string {
	return strings.ReplaceAll(string(appendEscaped(nil, name, false)), ".", "%2E")
}

// unescape returns s itself if its escapes are invalid.
func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// AppendRow is AppendStored for a whole row, whose columns are the Table's.
func (k *Keyer) AppendRow(dst []byte, r row.Row) ([]byte, bool) {
	if slices.Contains(k.positions, -1) {
		return dst, false
	}
	return k.appendKey(dst, len(k.index), originLoadedRow, func(i int) Value { return convertField(r.Field(k.positions[i])) })
}
