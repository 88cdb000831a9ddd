package differential

import (
	"slices"
	"strings"

	"github.com/gormcache/gormcache/test/testenv"
)

// column is a column of a key or a unique index, with the few values it takes.
type column struct {
	name   string
	values func(c *call) []any
}

func newFixedColumn(name string, values ...any) column {
	return column{name, func(*call) []any { return values }}
}

// newSerialColumn returns an integer key column. Its values are 1 to 6 and those around the last generated
// key, so that a key is often read just before it is inserted.
func newSerialColumn(table string) column {
	return column{"id", func(c *call) []any {
		last := c.lastKeys[table]
		return []any{uint(1), uint(2), uint(3), uint(4), uint(5), uint(6), last, last + 1, last + 2}
	}}
}

// pickValue returns one of the column's values, in the type of the model's field.
func (col column) pickValue(c *call) any {
	v := pick(c, col.values(c)...)
	if s, ok := v.(string); ok && c.oneIn(8) {
		return pickCollationVariant(c, s)
	}
	return v
}

type index []column

func (x index) pickKey(c *call) []any {
	values := make([]any, len(x))
	for i, col := range x {
		values[i] = col.pickValue(c)
	}
	return values
}

// pickKeyVariant is pickKey, sometimes with other Go types or formats.
func (x index) pickKeyVariant(c *call) []any {
	values := x.pickKey(c)
	for i, v := range values {
		values[i] = pickVariant(c, v)
	}
	return values
}

// listKeys returns every combination of the columns' values.
func (x index) listKeys(c *call) [][]any {
	keys := [][]any{nil}
	for _, col := range x {
		var longer [][]any
		for _, key := range keys {
			for _, v := range col.values(c) {
				longer = append(longer, append(slices.Clone(key), v))
			}
		}
		keys = longer
	}
	return keys
}

// join writes each column's name into format, in place of #.
func (x index) join(format, separator string) string {
	parts := make([]string, len(x))
	for i, col := range x {
		parts[i] = strings.ReplaceAll(format, "#", col.name)
	}
	return strings.Join(parts, separator)
}

func (x index) buildEquals() string { return x.join("# = ?", " AND ") }
func (x index) joinNames() string   { return x.join("#", ", ") }

func (x index) asMap(values []any) map[string]any {
	m := make(map[string]any, len(x))
	for i, col := range x {
		m[col.name] = values[i]
	}
	return m
}

// buildIn returns the condition and the argument that select any of keys.
func (x index) buildIn(keys [][]any) (string, any) {
	if len(x) > 1 {
		return "(" + x.joinNames() + ") IN ?", keys
	}
	return x.joinNames() + " IN ?", slices.Concat(keys...)
}

// pickKeys returns up to four keys, repeats included.
func (x index) pickKeys(c *call) [][]any {
	keys := make([][]any, 1+c.IntN(4))
	for i := range keys {
		keys[i] = x.pickKey(c)
	}
	return keys
}

// table describes a model to the call templates.
type table[T any] struct {
	name        string
	key, unique index
	newWithKey  func(key []any) T // a struct with only its key set
	fill        func(c *call, row *T)
}

// newRow returns a full row with one of the table's keys.
func (t table[T]) newRow(c *call) T { return t.newRowWithKey(c, t.key.pickKey(c)) }

func (t table[T]) newRowWithKey(c *call, key []any) T {
	row := t.newWithKey(key)
	t.fill(c, &row)
	return row
}

// newRowWithoutKey returns a full row whose key is zero.
func (t table[T]) newRowWithoutKey(c *call) T {
	var row T
	t.fill(c, &row)
	return row
}

func (t table[T]) generatesKeys() bool { return slices.Contains(serialTables, t.name) }

var (
	// Some of these produce the same key if their parts are joined without escaping.
	words   = []any{"abc", "Abd", "a b", "a:b", "a,b", "{s}", "é", "0", "10", "a%3Ab", "s", "b"}
	name    = newFixedColumn("name", words...)
	slug    = newFixedColumn("slug", words...)
	email   = newFixedColumn("email", "a@s.example", "B@s.example", "c@s.example", "d", "e", "f", "g", "h", "i", "j")
	sector  = newFixedColumn("sector", "a", "a b", "a,b")
	ticket  = newFixedColumn("ticket", "c", "b c", "b,c")
	serials = newFixedColumn("serial", uint(0), uint(1), uint(2), uint(3), uint(4), uint(5), uint(6), uint(7))
)

var specimens = table[Specimen]{
	name: "specimens", key: index{newSerialColumn("specimens")},
	newWithKey: func(key []any) Specimen { return Specimen{ID: key[0].(uint)} },
	fill:       fillAllTypes,
}

var brands = table[Brand]{
	name: "brands", key: index{newSerialColumn("brands")}, unique: index{name},
	newWithKey: func(key []any) Brand { return Brand{ID: key[0].(uint)} },
	fill:       func(c *call, b *Brand) { b.Common, b.Name = c.randomCommon(), name.pickValue(c).(string) },
}

var products = table[Product]{
	name: "products", key: index{newSerialColumn("products")}, unique: index{slug},
	newWithKey: func(key []any) (p Product) { p.ID = key[0].(uint); return p },
	fill: func(c *call, p *Product) {
		p.Common, p.Slug, p.BrandID = c.randomCommon(), slug.pickValue(c).(string), pointerOrNil(c, 1+c.UintN(4))
	},
}

var reviews = table[Review]{
	name: "reviews", key: index{newSerialColumn("reviews")},
	newWithKey: func(key []any) Review { return Review{ID: key[0].(uint)} },
	fill:       func(c *call, r *Review) { r.Common, r.ProductID = c.randomCommon(), pointerOrNil(c, 1+c.UintN(4)) },
}

var labels = table[Label]{
	name: "labels", key: index{newSerialColumn("labels")},
	newWithKey: func(key []any) Label { return Label{ID: key[0].(uint)} },
	fill:       func(c *call, l *Label) { l.Common = c.randomCommon() },
}

var accounts = table[Account]{
	name: "accounts", key: index{newFixedColumn("login", words[:8]...)}, unique: index{email},
	newWithKey: func(key []any) Account { return Account{Login: key[0].(string)} },
	fill: func(c *call, a *Account) {
		a.Common, a.Email = c.randomCommon(), pointerOrNil(c, email.pickValue(c).(string))
	},
}

var coupons = table[Coupon]{
	name: "coupons", key: index{newFixedColumn("code", words[:10]...)},
	newWithKey: func(key []any) Coupon { return Coupon{Code: key[0].(string)} },
	fill:       func(c *call, p *Coupon) { p.Common = c.randomCommon() },
}

var devices = table[Device]{
	name: "devices", unique: index{serials},
	key: index{newFixedColumn("id",
		parseUUID("0a1b2c3d-0000-4000-8000-00000000000a"), parseUUID("0a1b2c3d-0000-4000-8000-00000000000b"),
		parseUUID("ffffffff-ffff-4fff-bfff-000000000001"), parseUUID("12345678-1234-1234-9234-123456789012"),
		parseUUID("018f0000-aaaa-7bbb-8ccc-dddddddddddd"), parseUUID("00000000-0000-4000-8000-000000000000"))},
	newWithKey: func(key []any) Device { return Device{ID: key[0].(testenv.ValuerUUID)} },
	fill:       func(c *call, d *Device) { d.Common, d.Serial = c.randomCommon(), pointerOrNil(c, c.Int64N(8)) },
}

var seats = table[Seat]{
	name: "seats", key: index{newFixedColumn("hall", uint(1), uint(11)), newFixedColumn("place", "a", "1a", "1,a", "S")}, unique: index{sector, ticket},
	newWithKey: func(key []any) Seat { return Seat{Hall: key[0].(uint), Place: key[1].(string)} },
	fill: func(c *call, s *Seat) {
		s.Common, s.Sector, s.Ticket = c.randomCommon(), sector.pickValue(c).(string), pointerOrNil(c, ticket.pickValue(c).(string))
	},
}

var slots = table[Slot]{
	name: "slots", key: index{newFixedColumn("id", uint(1), uint(2), uint(3), uint(5), uint(6), uint(7))},
	newWithKey: func(key []any) Slot { return Slot{ID: key[0].(uint)} },
	fill:       func(c *call, s *Slot) { s.Common = c.randomCommon() },
}
