package keying

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/internal/row"
)

type (
	plainID       int32
	stringerID    int64
	stringerEnum  int
	plainName     string
	maskedName    string
	valuerFunc    func() (driver.Value, error)
	sqlValuer     int
	sqlExpression int
)

func (id stringerID) String() string                              { return strconv.FormatInt(int64(id), 10) }
func (stringerEnum) String() string                               { return "red" }
func (maskedName) String() string                                 { return "***" }
func (f valuerFunc) Value() (driver.Value, error)                 { return f() }
func (sqlValuer) GormValue(context.Context, *gorm.DB) clause.Expr { return gorm.Expr("2") }
func (sqlExpression) Build(b clause.Builder)                      { _, _ = b.WriteString("2") }

const sampleUUID = "0b9f3c1e-7a42-4d6b-9c55-1f2e3d4c5b6a"

func newTestKeyer(columns ...Column) *Keyer {
	t := &Table{Schema: "s", Name: "t", Key: columns}
	return t.NewKeyer(t.Key)
}

func TestKeyFormat(t *testing.T) {
	table := &Table{
		Schema: "public", Name: "users", Columns: []string{"id", "org", "email"},
		Key:     Index{{Name: "id", Kind: Integer}},
		Uniques: []Index{{{Name: "org", Kind: Integer}, {Name: "email", Kind: Text}}},
	}
	stored, _ := row.Encode([]any{int64(9527), []byte("-7"), "a b,{é}=:%@x.y"})
	for expected, index := range map[string]Index{
		"public.users:9527": table.Key,
		"public.users:org,email=-7,a%20b%2C%7B%C3%A9%7D%3D%3A%25@x.y": table.Uniques[0],
	} {
		key, ok := table.NewKeyer(index).AppendRow([]byte("|"), stored)
		require.True(t, ok)
		assert.Equal(t, "|"+expected, string(key))
	}
	assert.Equal(t, "-7,a b", table.NewKeyer(table.Uniques[0]).FormatKey("public.users:org,email=-7,a%20b"))
	assert.Equal(t, "a%2Eb.%7Bc%3A%20%0A%7D", (&Table{Schema: "a.b", Name: "{c: \n}"}).ID())

	_, ok := newTestKeyer(Column{Name: "absent", Kind: Integer}).AppendRow(nil, stored)
	assert.False(t, ok)
	for _, values := range [][]any{{}, {1, 2}} {
		_, ok = table.NewKeyer(table.Key).Append(nil, values...)
		assert.False(t, ok, values)
	}
}

func TestCanonicalKeyValues(t *testing.T) {
	var (
		signed8    = Column{Kind: Integer, Min: -128, Max: 127}
		unsigned64 = Column{Kind: Integer, Max: math.MaxUint64}
		text       = Column{Kind: Text, Length: 3}
		folded     = Column{Kind: FoldedText}
		uid        = Column{Kind: UUID}
	)
	const noKey = "\x00"
	forAllOrigins := func(part string) [3]string { return [3]string{part, part, part} }
	for i, c := range []struct {
		column   Column
		value    any
		expected [3]string // read, stored, written
	}{
		{signed8, -128, forAllOrigins("-128")}, {signed8, uint8(127), forAllOrigins("127")}, {signed8, "-5", forAllOrigins("-5")},
		{signed8, 128, forAllOrigins(noKey)}, {signed8, -129, forAllOrigins(noKey)}, {signed8, "128", forAllOrigins(noKey)}, {unsigned64, -1, forAllOrigins(noKey)},
		{unsigned64, uint64(math.MaxUint64), forAllOrigins("18446744073709551615")}, {Column{Kind: Integer}, uint64(1 << 63), forAllOrigins(noKey)},
		{Column{Kind: Integer}, int64(math.MinInt64), forAllOrigins("-9223372036854775808")},
		{signed8, "01", forAllOrigins(noKey)}, {signed8, "+1", forAllOrigins(noKey)}, {signed8, " 1", forAllOrigins(noKey)}, {signed8, "-0", forAllOrigins(noKey)}, {signed8, "", forAllOrigins(noKey)},
		{signed8, 1.0, forAllOrigins(noKey)}, {signed8, true, forAllOrigins(noKey)}, {signed8, nil, forAllOrigins(noKey)}, {signed8, (*int)(nil), forAllOrigins(noKey)},
		{signed8, []byte("12"), [3]string{noKey, "12", noKey}},
		{signed8, new(5), forAllOrigins("5")}, {signed8, plainID(5), forAllOrigins("5")}, {signed8, stringerID(5), forAllOrigins("5")},
		{signed8, stringerEnum(5), forAllOrigins("5")}, {signed8, new(stringerEnum(5)), forAllOrigins("5")}, {signed8, new(new(5)), forAllOrigins("5")}, {signed8, time.Duration(5), forAllOrigins(noKey)},
		{signed8, sqlValuer(5), forAllOrigins(noKey)}, {signed8, sqlExpression(5), forAllOrigins(noKey)},
		{signed8, sql.NullInt64{Int64: 5, Valid: true}, forAllOrigins("5")}, {signed8, sql.NullInt64{}, forAllOrigins(noKey)},
		{signed8, valuerFunc(func() (driver.Value, error) { return 5, nil }), forAllOrigins(noKey)},
		{signed8, valuerFunc(func() (driver.Value, error) { return int64(5), errors.New("no") }), forAllOrigins(noKey)},
		{signed8, valuerFunc(func() (driver.Value, error) { panic("no") }), forAllOrigins(noKey)},
		{Column{Kind: Integer, AutoIncrement: true}, 0, [3]string{"0", "0", noKey}},
		{Column{Kind: Integer, Computed: true}, 1, [3]string{"1", "1", noKey}},
		{Column{Kind: Bool}, true, forAllOrigins("true")}, {Column{Kind: Bool}, 1, forAllOrigins(noKey)},
		{text, "éA ", forAllOrigins("%C3%A9A%20")}, {text, "", forAllOrigins("")}, {text, plainName("a"), forAllOrigins("a")}, {text, maskedName("a"), forAllOrigins("a")},
		{text, "abcd", [3]string{"abcd", "abcd", noKey}}, {text, []byte("a"), [3]string{noKey, "a", noKey}},
		{text, 0, forAllOrigins(noKey)}, {text, "a\x00", forAllOrigins(noKey)}, {text, "\xff", forAllOrigins(noKey)}, {Column{Kind: Text, ASCII: true}, "é", forAllOrigins(noKey)},
		{Column{Kind: Text}, strings.Repeat("a", 596), forAllOrigins(strings.Repeat("a", 596))}, {Column{Kind: Text}, strings.Repeat("a", 597), forAllOrigins(noKey)},
		{Column{Kind: PaddedText}, "A  ", [3]string{noKey, "A", "A"}},
		{folded, "Ab一", forAllOrigins("ab%E4%B8%80")}, {folded, "á", forAllOrigins(noKey)}, {folded, "a\t", forAllOrigins(noKey)}, {folded, "\u9fa6", forAllOrigins(noKey)},
		{uid, uuid.MustParse(sampleUUID), forAllOrigins(sampleUUID)}, {uid, strings.ToUpper(sampleUUID), forAllOrigins(sampleUUID)},
		{uid, strings.ReplaceAll(sampleUUID, "-", ""), forAllOrigins(sampleUUID)}, {uid, "{" + sampleUUID + "}", forAllOrigins(noKey)},
		{uid, strings.ReplaceAll(sampleUUID, "-", "0"), forAllOrigins(noKey)}, {uid, "g" + sampleUUID[1:], forAllOrigins(noKey)},
		{Column{Kind: Bytes}, []byte{0, 255}, forAllOrigins("00ff")}, {Column{Kind: Bytes}, "a", forAllOrigins(noKey)}, {Column{Kind: Bytes}, []byte{}, forAllOrigins(noKey)},
		{Column{Kind: Bytes, Length: 2}, []byte{1}, [3]string{"01", "01", noKey}},
		{Column{}, 1, forAllOrigins(noKey)}, {Column{Kind: "later"}, 1, forAllOrigins(noKey)},
	} {
		k := newTestKeyer(c.column)
		for j, method := range []func([]byte, ...any) ([]byte, bool){k.Append, k.AppendStored, k.AppendWritten} {
			expected := "|s.t:" + c.expected[j]
			if c.expected[j] == noKey {
				expected = "|"
			}
			key, ok := method([]byte("|"), c.value)
			assert.Equal(t, expected, string(key), "case %d, method %d", i, j)
			assert.Equal(t, c.expected[j] != noKey, ok, "case %d, method %d", i, j)
		}
	}
}

func FuzzKey(f *testing.F) {
	f.Add("1", "a,b", "s.t:1,a")
	f.Add("-9223372036854775808", sampleUUID, "s.t:01,%2c")
	f.Add("18446744073709551615", "Ab 一", "s.t:1,%")
	f.Fuzz(func(t *testing.T, first, second, external string) {
		for _, kind := range []Kind{Integer, Bool, UUID, Bytes, Text, PaddedText, FoldedText} {
			k := newTestKeyer(Column{Kind: Integer, Min: math.MinInt64, Max: math.MaxUint64}, Column{Kind: kind})
			var value any = second
			switch kind {
			case Bytes:
				value = []byte(second)
			case Bool:
				value = second == ""
			}
			if key, ok := k.Append(nil, first, value); ok {
				require.Regexp(t, `^s\.t:[!-z|~]+$`, string(key))
				require.LessOrEqual(t, len(key), maxKeyBytes)
				values, ok := k.ParseKey(string(key))
				require.True(t, ok, "%s", key)
				if kind == Text || kind == Bytes || kind == Bool {
					require.Equal(t, value, values[1])
				}
			}
			if values, ok := k.ParseKey(external); ok {
				key, _ := k.Append(nil, values...)
				require.Equal(t, external, string(key))
			}
		}
	})
}

func TestQueryKey(t *testing.T) {
	key := func(partition, sql string, args ...any) string {
		k, ok := AppendQueryKey([]byte("|"), partition, sql, args)
		require.Equal(t, ok, len(k) == 65, "%v", args)
		return string(k)
	}
	noon := time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
	seen := map[string]bool{"|": true, key("a", "b"): true, key("", "ab"): true, key("ab", ""): true}
	require.Len(t, seen, 4)
	for _, args := range [][]any{
		{}, {nil}, {nil, nil}, {""}, {"a b", "c"}, {"a", "b c"}, {"as\x01b"}, {"a", "b"}, {1}, {-1}, {uint(1)}, {"1"}, {[]byte("1")},
		{[]byte(nil)}, {[]byte{}}, {true}, {false}, {1.0}, {float32(1)}, {stringerEnum(1)}, {plainID(1)}, {time.Duration(1)},
		{noon}, {noon.Add(1)}, {noon.In(time.FixedZone("", 3600))}, {"snow nowhere"},
	} {
		k := key("", "q", args...)
		assert.False(t, seen[k], "%#v", args)
		seen[k] = true
	}
	assert.Equal(t, key("", "q", "a", 1, noon), key("", "q", new("a"), sql.NullInt64{Int64: 1, Valid: true}, &noon))
	assert.Equal(t, key("", "q", nil), key("", "q", (*int)(nil)))
	for i, arg := range []any{
		"now", " NOW ", "[today,)", "tomorrow 10:00", []byte("yesterday"), plainName("now"), sql.NullString{String: "now", Valid: true},
		struct{}{}, []int{1}, map[string]any{}, new(new(1)), sql.Named("a", 1),
		valuerFunc(func() (driver.Value, error) { return nil, errors.New("no") }), valuerFunc(nil),
	} {
		assert.Equal(t, "|", key("", "q", arg), i)
	}
}
