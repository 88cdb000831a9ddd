package differential

import (
	"database/sql"
	"fmt"
	"math"
	"strings"
	"time"
	_ "time/tzdata" // the zones below, on any machine

	"github.com/gormcache/gormcache/test/testenv"
)

func pick[T any](c *call, from ...T) T { return from[c.IntN(len(from))] }

func (c *call) oneIn(n int) bool { return c.IntN(n) == 0 }

// pointerOrNil returns a pointer to v, or sometimes nil.
func pointerOrNil[T any](c *call, v T) *T {
	if c.oneIn(4) {
		return nil
	}
	return &v
}

func (c *call) randomNumber() int64 { return c.Int64N(20) }

func (c *call) randomText() string {
	return pick(c, "", "plain", " padded ", "it's", `"quoted"`, "a\nb", "naïve ☃", "?", "12", "WHERE id = 1")
}

func (c *call) randomBytes() []byte {
	return pick(c, nil, []byte{}, []byte{0}, []byte{0xff, 0, 0xfe}, []byte("text"))
}

func (c *call) randomFloat() float64 { return pick(c, 0, 0.1, -1.5, 1.0/3, 1e-30, 3e30, 16777217) }

var zones = func() []*time.Location {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		panic(err)
	}
	return []*time.Location{time.UTC, time.Local, berlin, time.FixedZone("", -(3*3600 + 1800))}
}()

// randomTime returns a time near a change to or from summer time, or a distant one.
func (c *call) randomTime() time.Time {
	seconds := pick[int64](c, 1711846799, 1711846800, 1729990799, 1729990800, 1, -86400*365, 4102444800)
	return time.Unix(seconds, pick[int64](c, 0, 123456000, 999999999)).In(pick(c, zones...))
}

func (c *call) randomCommon() Common { return Common{N: c.randomNumber(), Note: c.randomText()} }

func fillAllTypes(c *call, s *Specimen) {
	*s = Specimen{
		ID: s.ID, Common: c.randomCommon(),
		I8: pick[int8](c, 0, 1, math.MinInt8, math.MaxInt8), I16: pick[int16](c, 0, math.MinInt16, math.MaxInt16),
		I32: pick[int32](c, 0, math.MinInt32, math.MaxInt32), I64: pick[int64](c, 0, 1<<53+1, math.MinInt64, math.MaxInt64),
		U8: pick[uint8](c, 0, math.MaxUint8), U16: pick[uint16](c, 0, math.MaxUint16),
		U32: pick[uint32](c, 0, math.MaxUint32), U64: pick[uint64](c, 0, 1<<53+1, math.MaxInt64),
		F32: float32(c.randomFloat()), F64: c.randomFloat(), Amount: pick(c, "0", "1.5", "-123456789.125"),
		Flag: c.oneIn(2), Grade: pick[grade](c, "", "a", "full"), Secret: c.randomText(),
		Bytes: c.randomBytes(), Moment: c.randomTime(), Day: c.randomTime(),
		IntPtr: pointerOrNil(c, c.IntN(3)), FloatPtr: pointerOrNil(c, c.randomFloat()), FlagPtr: pointerOrNil(c, c.oneIn(2)),
		TextPtr: pointerOrNil(c, c.randomText()), TimePtr: pointerOrNil(c, c.randomTime()),
		NullInt:   sql.NullInt64{Int64: c.randomNumber(), Valid: c.oneIn(2)},
		NullFloat: sql.NullFloat64{Float64: c.randomFloat(), Valid: c.oneIn(2)},
		NullFlag:  sql.NullBool{Bool: c.oneIn(2), Valid: c.oneIn(2)},
		NullText:  sql.NullString{String: c.randomText(), Valid: c.oneIn(2)},
		NullTime:  sql.NullTime{Time: c.randomTime(), Valid: c.oneIn(2)},
		Sealed:    opaqueScanner{data: c.randomBytes()}, SealedPtr: pointerOrNil(c, opaqueScanner{data: c.randomBytes()}),
		Document: pick(c, nil, map[string]int{}, map[string]int{"a": 1, "b": 2}),
		Words:    pick(c, nil, []string{}, []string{c.randomText()}),
		Packed:   address{c.randomText(), c.IntN(3)}, Home: address{c.randomText(), c.IntN(3)}, Work: pointerOrNil(c, address{c.randomText(), c.IntN(3)}),
	}
	if c.kind == "mariadb" && c.oneIn(4) {
		s.U64 = math.MaxUint64
	}
}

// pickUnscannableUpdate returns a column and a value for it that no struct would
// write: NULL under any field, or something that its field cannot scan.
func pickUnscannableUpdate(c *call) (string, any) {
	switch c.IntN(12) {
	case 0:
		return pick(c, "i8", "u8", "u32"), pick(c, 300, -1)
	case 1:
		return "sealed", []byte("broken")
	case 2:
		return "words", "not json"
	case 3:
		return "null_small", 5
	}
	return pick(c, "i8", "i64", "u64", "f32", "f64", "amount", "flag", "grade", "secret", "bytes", "moment", "day",
		"sealed", "document", "words", "packed", "home_city", "work_zip", "updated_at"), nil
}

type namedID uint16

// pickVariant returns v, or sometimes another representation of it. Depending on the database, that
// matches the same row, matches another row, or fails.
func pickVariant(c *call, v any) any {
	if !c.oneIn(4) {
		return v
	}
	if c.oneIn(4) {
		return convertKeyType(c, v)
	}
	switch v := v.(type) {
	case uint:
		return pick[any](c, int(v), int64(v), uint64(v), int32(v), namedID(v), &v, sql.NullInt64{Int64: int64(v), Valid: true},
			fmt.Sprint(v), fmt.Sprint("0", v), fmt.Sprint("+", v), fmt.Sprint(" ", v), fmt.Sprint(v, ".0"), fmt.Sprint(v, "x"),
			float64(v), float64(v)+0.5, -int(v), int64(v)+1<<32, uint64(math.MaxUint64), true, nil, (*uint)(nil))
	case string:
		variant := pick[any](c, &v, grade(v), sql.NullString{String: v, Valid: true}, []byte(v), v+"\x00", 0, nil,
			pickCollationVariant(c, v), pickCollationVariant(c, v), pickCollationVariant(c, v), pickCollationVariant(c, v), v+strings.Repeat(" ", 50))
		_, number := variant.(int)
		c.hasNumericText = c.hasNumericText || number
		return variant
	case testenv.ValuerUUID:
		text := v.String()
		return pick[any](c, &v, text, strings.ToUpper(text), strings.ReplaceAll(text, "-", ""), "{"+text+"}", text+" ", "nonsense", testenv.ValuerUUID{})
	}
	return v
}

// pickCollationVariant returns a string that equals s under some collations.
func pickCollationVariant(c *call, s string) string {
	return pick(c, strings.ToUpper(s), strings.ToLower(s), s+" ", strings.Replace(s, "a", "á", 1), strings.Replace(s, "s", "ß", 1))
}
