package row_test

import (
	"encoding/hex"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/internal/row"
)

func loadZone(t testing.TB, name string) *time.Location {
	loc, err := time.LoadLocation(name)
	require.NoError(t, err)
	return loc
}

func encode(t testing.TB, values ...any) row.Row {
	r, ok := row.Encode(values)
	require.True(t, ok, "encoding %#v", values)
	return r
}

type goldenValue struct {
	value any
	hex   string
}

func listGoldenValues(t testing.TB) []goldenValue {
	at := time.Unix(0x60000000, 5)
	const instant = "0000006000000000" + "05000000"
	return []goldenValue{
		{nil, "00"},
		{[]byte(nil), "0100"},
		{false, "20"},
		{true, "2101"},
		{int64(0), "40"},
		{int64(-1), "4101"},
		{int64(300), "425802"},
		{int64(math.MinInt64), "48ffffffffffffffff"},
		{uint64(300), "622c01"},
		{float32(1.5), "840000c03f"},
		{1.5, "88000000000000f83f"},
		{"", "a0"},
		{"hi", "a26869"},
		{strings.Repeat("a", 31), "bf1f" + strings.Repeat("61", 31)},
		{strings.Repeat("a", 200), "bfc801" + strings.Repeat("61", 200)},
		{[]byte{}, "c0"},
		{[]byte{0, 255}, "c200ff"},
		{at.UTC(), "ec" + instant},
		{at, "ed" + instant + "4c"},
		{at.In(time.FixedZone("X", -60)), "f2" + instant + "46c4ffffff58"},
		{at.In(loadZone(t, "Asia/Tokyo")), "fb" + instant + "4e907e0000" + "417369612f546f6b796f"},
	}
}

// A change to these bytes needs a new Version.
func TestStoredFormat(t *testing.T) {
	require.Equal(t, 2, row.Version)
	for _, g := range listGoldenValues(t) {
		require.Equal(t, g.hex, hex.EncodeToString([]byte(encode(t, g.value))), "%#v", g.value)
	}
	set := row.Set{Columns: []string{"id"}, Rows: []row.Row{encode(t, int64(1))}}
	require.Equal(t, "6101a26964606101a24102", hex.EncodeToString([]byte(set.Encode())))
}

func TestValuesRoundTrip(t *testing.T) {
	values := []any{int64(math.MaxInt64), uint64(math.MaxUint64), math.Inf(-1), "\xff\x00", strings.Repeat("x", 1<<20), time.Time{}}
	for _, g := range listGoldenValues(t) {
		values = append(values, g.value)
	}
	for _, loc := range []*time.Location{
		time.UTC, time.Local, loadZone(t, "America/New_York"), loadZone(t, "EST"), loadZone(t, "Etc/UTC"),
		time.FixedZone("", 0), time.FixedZone("", 8*3600), time.FixedZone("UTC", 0), time.FixedZone("EST", 3600),
	} {
		for _, year := range []int{-4713, 0, 1, 1883, 2024, 9999, 294276} {
			values = append(values, time.Date(year, 1, 2, 3, 4, 5, 999999999, loc), time.Date(year, 7, 1, 0, 0, 0, 0, loc))
		}
	}
	r := encode(t, values...)
	require.True(t, r.IsValid(len(values)))
	require.False(t, r.IsValid(len(values)-1))
	require.False(t, r.IsValid(len(values)+1))
	for i, expected := range values {
		require.True(t, reflect.DeepEqual(expected, r.Value(i)), "value %d: %.80v", i, expected)
	}
}

func TestManyZones(t *testing.T) {
	for offset := range 600 {
		expected := time.Unix(1, 0).In(time.FixedZone("", offset))
		require.Equal(t, expected, encode(t, expected).Value(0))
	}
}

func TestBytesAreCopies(t *testing.T) {
	source := []byte("abc")
	r := encode(t, source)
	source[0] = 'x'
	first, ok := r.Value(0).([]byte)
	require.True(t, ok)
	first[1] = 'x'
	require.Equal(t, []byte("abc"), r.Value(0))
}

// newTimeInCustomZone is in a zone of that name with one transition, to an odd offset.
func newTimeInCustomZone(t *testing.T, name string) time.Time {
	rules := "TZif" + strings.Repeat("\x00", 16+12) + "\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x02" +
		"\x00\x00\x00\x00\x00" + "\x00\x00\x00\x3c\x00\x00" + "X\x00"
	loc, err := time.LoadLocationFromTZData(name, []byte(rules))
	require.NoError(t, err)
	return time.Unix(100, 0).In(loc)
}

func TestEncodeRejectsUnsupportedValues(t *testing.T) {
	for _, value := range []any{
		1, int32(1), time.Second, []string{"a"}, new(string), newTimeInCustomZone(t, "Nowhere/Land"), newTimeInCustomZone(t, "Asia/Tokyo"),
		time.Unix(0, 0).In(time.FixedZone(strings.Repeat("z", 65), 0)),
	} {
		_, ok := row.Encode([]any{"fine", value})
		require.False(t, ok, "%#v", value)
	}
}

func TestIsValidRejectsCorruptRows(t *testing.T) {
	for _, g := range listGoldenValues(t) {
		r := encode(t, g.value)
		for n := range len(r) {
			require.False(t, r[:n].IsValid(1), "%d bytes of %s", n, g.hex)
		}
	}
	tokyo := string(encode(t, time.Unix(0, 0).In(loadZone(t, "Asia/Tokyo"))))
	for name, r := range map[string]string{
		"null with data":   "\x01\x01",
		"bool of 2":        "\x21\x02",
		"9-byte integer":   "\x49123456789",
		"3-byte float":     "\x83123",
		"endless size":     "\xbf" + strings.Repeat("\x80", 20),
		"short time":       "\xe41234",
		"too many ns":      "\xec12345678\xff\xff\xff\xff",
		"unknown zone":     strings.Replace(tokyo, "Tokyo", "Tokyx", 1),
		"other zone rules": strings.Replace(tokyo, "Tokyo", "Dubai", 1),
		"unknown zone tag": strings.Replace(tokyo, "N", "Q", 1),
	} {
		require.False(t, row.Row(r).IsValid(1), name)
	}
}

func TestAccessors(t *testing.T) {
	// Each value, and what the accessors that accept it return.
	for _, c := range []struct {
		value    any
		expected string
	}{
		{nil, "null"},
		{true, "bool true"},
		{false, "bool false"},
		{int64(-3), "int -3"},
		{int64(3), "int 3 uint 3"},
		{uint64(3), "int 3 uint 3"},
		{uint64(1 << 63), "uint 9223372036854775808"},
		{float32(0.5), "float32 0.5"},
		{0.5, "float64 0.5"},
		{"7", "text 7"},
		{[]byte("7"), "text 7"},
		{[]byte(nil), "text"},
		{time.Unix(0, 0).UTC(), "time 1970-01-01 00:00:00 +0000 UTC"},
	} {
		f := encode(t, "before", c.value).Field(1)
		actual := formatIfOK("bool", f.Bool) + formatIfOK("int", f.Int) + formatIfOK("uint", f.Uint) + formatIfOK("float32", f.Float32) +
			formatIfOK("float64", f.Float64) + formatIfOK("text", f.Text) + formatIfOK("time", f.Time)
		if f.IsNull() {
			actual += "null"
		}
		require.Equal(t, c.expected, strings.TrimSpace(actual))
	}
}

func formatIfOK[T any](name string, accessor func() (T, bool)) string {
	if v, ok := accessor(); ok {
		return fmt.Sprintf("%s %v ", name, v)
	}
	return ""
}

func TestReadingAllocatesNothing(t *testing.T) {
	r := encode(t, strings.Repeat("x", 99), time.Unix(0, 0).In(loadZone(t, "Asia/Tokyo")), int64(1<<40))
	require.Zero(t, testing.AllocsPerRun(10, func() {
		_, isText := r.Field(0).Text()
		_, isTime := r.Field(1).Time()
		_, isInt := r.Field(2).Int()
		if !r.IsValid(3) || !isText || !isTime || !isInt {
			t.Error("a field was lost")
		}
	}))
}

func FuzzRow(f *testing.F) {
	for _, g := range listGoldenValues(f) {
		f.Add(string(encode(f, g.value, g.value)), uint8(2))
	}
	f.Fuzz(func(t *testing.T, data string, columns uint8) {
		r := row.Row(data)
		if !r.IsValid(int(columns)) {
			return
		}
		values := make([]any, columns)
		for i := range values {
			values[i] = r.Value(i)
		}
		reencoded := encode(t, values...)
		require.True(t, reencoded.IsValid(len(values)))
		for i, value := range values {
			require.Equal(t, fmt.Sprintf("%T %[1]v", value), fmt.Sprintf("%T %[1]v", reencoded.Value(i)))
		}
	})
}
