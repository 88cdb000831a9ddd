package scan

import (
	"database/sql"
	goflag "flag"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"uuid"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/schema"
	"pgregory.net/rapid"

	"github.com/gormcache/gormcache/internal/row"
)

var (
	sampleTime = time.Date(2024, 7, 1, 2, 3, 4, 5, time.FixedZone("", 7200))

	sampleUUID = uuid.MustParse("6ba7b810-9dad-11d1-80b4-00c04fd430c8")

	anyValues = []any{
		nil, true, false, int64(0), int64(1), int64(2), int64(-1), int64(127), int64(128), int64(-129), int64(256),
		int64(65536), int64(1<<24 + 1), int64(1 << 31), int64(1 << 32), int64(math.MinInt64), int64(math.MaxInt64),
		uint64(1), uint64(300), uint64(math.MaxUint64), 0.1, 3.0, 1e300, 1e-60, math.Copysign(0, -1), math.Inf(1),
		math.NaN(), 1.00000005960464477539, float32(0.1), float32(7), float32(math.NaN()),
		"", "1", "-7", "+7", " 7", "0x10", "1_0", "300", "1.5", "true", "bad", "[1,2]", "2024-01-02", strings.Repeat("é", 99),
		[]byte(nil), []byte{}, []byte("1"), []byte("-0.25"), []byte("[3]"), []byte{0xff},
		sampleTime, sampleTime.UTC(), sampleTime.Local(), time.Time{},
		sampleUUID.String(), []byte("urn:uuid:" + sampleUUID.String()), sampleUUID[:], "0123456789abcdef", "0123456789ABCDEF0123456789abcdef",
	}
	compatibleValues = map[schema.DataType][]any{
		schema.Int:    {int64(5), int64(-100), uint64(9), []byte("42")},
		schema.Uint:   {int64(5), uint64(200), []byte("42")},
		schema.Float:  {0.1, float32(0.1), int64(3), "12.50"},
		schema.Bool:   {true, false},
		schema.String: {"[1]", []byte("[2,3]")},
		schema.Time:   {sampleTime, sampleTime.UTC(), sampleTime.Local()},
	}

	destinations = []func() any{
		newDestination[allTypes], newDestination[*allTypes], newDestination[[]allTypes], newDestination[[]*allTypes], newDestination[[2]allTypes],
		newDestination[summary], newDestination[[]summary], newDestination[map[string]any], newDestination[[]map[string]any],
		func() any { return map[string]any{"kept": 1} },
		func() any { return &[]allTypes{{Int: 1}, {Int: 2}, {Int: 3}} },
		func() any { return &[]*allTypes{{Int: 1}} },
	}
	singleDestinations = []func() any{
		newDestination[int64], newDestination[uint8], newDestination[float32], newDestination[bool], newDestination[string], newDestination[time.Time], newDestination[level], newDestination[recordingScanner],
		newDestination[sql.NullString], newDestination[sql.NullInt16], newDestination[sql.NullTime], newDestination[*int64], newDestination[[]byte],
		newDestination[[]int32], newDestination[[]string], newDestination[[]*string], newDestination[[]status], newDestination[[]float64], newDestination[[]time.Time], newDestination[[][]byte],
		newDestination[[]sql.NullString], newDestination[[]sql.NullBool], newDestination[[]recordingScanner], newDestination[[]stringScanner], newDestination[[]any], newDestination[[]uuid.UUID], newDestination[[]*uuid.UUID],
	}
)

func newDestination[T any]() any { return new(T) }

// setRapidDefaults fixes rapid's seed and number of checks, unless flags set them.
func setRapidDefaults(t *testing.T, checks string) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks} {
		if f := goflag.Lookup(name); f.Value.String() == f.DefValue {
			require.NoError(t, f.Value.Set(value))
		}
	}
}

// scanCase is one query's result and what it is scanned into.
type scanCase struct {
	model       any
	columns     []string
	rows        []row.Row
	projection  []int
	dest        func() any
	isPrefilled bool
	requiresRow bool
}

// formatOutcome describes everything that a caller can see afterwards.
func (c scanCase) formatOutcome(db *gorm.DB, scanInto func(*gorm.DB)) string {
	dest := c.dest()
	value := reflect.Indirect(reflect.ValueOf(dest))
	if c.isPrefilled {
		prefill(value)
	}
	// A shallow copy shows writes to what the destination used to point at.
	before := reflect.New(value.Type()).Elem()
	before.Set(value)

	result := gorm.WithResult()
	tx := db.Table("t").Model(c.model).Clauses(result).Set("into", scanInto)
	tx.Statement.RaiseErrorOnNotFound = c.requiresRow
	var out strings.Builder
	func() {
		defer func() { fmt.Fprintln(&out, "panic:", recover()) }()
		tx = tx.Find(dest)
	}()
	fmt.Fprintln(&out, tx.RowsAffected, result.RowsAffected, tx.Error, result.Error)
	formatValue(&out, value)
	formatValue(&out, before)
	if value.Kind() == reflect.Slice && len(c.rows) <= before.Cap() {
		fmt.Fprintln(&out, "capacity", value.Cap())
	}
	return out.String()
}

// prefill makes everything in v other than zero.
func prefill(v reflect.Value) {
	switch {
	case v.Type() == timeType:
		v.Set(reflect.ValueOf(time.Unix(99, 0)))
	case v.Type() == uuidType:
		v.Set(reflect.ValueOf(uuid.Max()))
	case v.CanInt():
		v.SetInt(99)
	case v.CanUint():
		v.SetUint(99)
	case v.CanFloat():
		v.SetFloat(99)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString("old")
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		prefill(v.Elem())
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			prefill(field)
		}
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		prefill(v.Index(0))
		prefill(v.Index(1))
	}
}

// formatValue prints v through its pointers. Unlike DeepEqual it finds NaN equal
// to NaN, and 0 different from -0.
func formatValue(out *strings.Builder, v reflect.Value) {
	switch kind := v.Kind(); {
	case (kind == reflect.Pointer || kind == reflect.Interface) && !v.IsNil():
		fmt.Fprintf(out, "%v: ", v.Elem().Type())
		formatValue(out, v.Elem())
	case kind == reflect.Struct && v.Type() != timeType:
		for field, value := range v.Fields() {
			if !value.IsZero() || value.CanFloat() {
				out.WriteString(field.Name + " ")
				formatValue(out, value)
			}
		}
		out.WriteString("end\n")
	case (kind == reflect.Slice || kind == reflect.Array) && v.Len() > 0:
		for _, element := range v.Seq2() {
			formatValue(out, element)
		}
	case kind == reflect.Map && v.Len() > 0:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			out.WriteString(key.String() + " ")
			formatValue(out, v.MapIndex(key))
		}
	default:
		fmt.Fprintf(out, "%#v\n", v.Interface())
	}
}

// comparison runs calls through both paths, and counts those that a plan took.
type comparison struct {
	db           *gorm.DB
	scanner      *Scanner
	model        *schema.Schema
	plannedCount int
}

func newComparison(t *testing.T) *comparison {
	model, err := schema.Parse(&allTypes{}, &sync.Map{}, schema.NamingStrategy{})
	require.NoError(t, err)
	return &comparison{scanner: New(), model: model, db: openWithQueryCallback(t, func(db *gorm.DB) {
		scanInto, _ := db.Get("into")
		if scanInto, ok := scanInto.(func(*gorm.DB)); ok && db.Error == nil {
			scanInto(db)
		}
	})}
}

func (x *comparison) requireSameOutcome(t require.TestingT, c scanCase) {
	l := x.scanner.GetLayout(c.columns, nil)
	// After a failed Scan GORM sets the remaining fields from pooled holders,
	// which have whatever an earlier row left there.
	reference := func(db *gorm.DB) {
		withFreshHolders(db, func() { l.scanByReplay(db, nil, c.rows, c.projection) })
	}
	expected := c.formatOutcome(x.db, reference)
	actual := c.formatOutcome(x.db, func(db *gorm.DB) {
		if l.scanByPlan(db, c.rows, c.projection) {
			x.plannedCount++
		} else {
			reference(db)
		}
	})
	require.Equal(t, expected, actual, "%q of %q into %T", c.rows, c.columns, c.dest())
}

type unpooled func() any

func (u unpooled) Get() any { return u() }
func (unpooled) Put(any)    {}

func withFreshHolders(db *gorm.DB, f func()) {
	other := gorm.Statement{DB: db}
	_ = other.Parse(db.Statement.Dest) // no schema unless it is a struct
	for _, s := range []*schema.Schema{db.Statement.Schema, other.Schema, parseOwnerSchema(db)} {
		for i := 0; s != nil && i < len(s.Fields); i++ {
			field := s.Fields[i]
			if pool, ok := field.NewValuePool.(*sync.Pool); ok {
				field.NewValuePool = unpooled(pool.New)
				defer func() { field.NewValuePool = pool }()
			}
		}
	}
	f()
}

func parseOwnerSchema(db *gorm.DB) *schema.Schema {
	stmt := gorm.Statement{DB: db}
	_ = stmt.Parse(&owner{})
	return stmt.Schema
}

func TestEveryValueInEveryField(t *testing.T) {
	x := newComparison(t)
	for _, value := range anyValues {
		pair, single := []row.Row{encode(t, value, "x")}, []row.Row{encode(t, value)}
		for _, name := range x.model.DBNames {
			for _, dest := range []func() any{newDestination[allTypes], newDestination[map[string]any]} {
				x.requireSameOutcome(t, scanCase{model: &allTypes{}, columns: []string{name, "extra"}, rows: pair, dest: dest, isPrefilled: true})
			}
		}
		for _, dest := range singleDestinations {
			x.requireSameOutcome(t, scanCase{model: &allTypes{}, columns: []string{"n"}, rows: single, dest: dest, isPrefilled: true})
		}
	}
	require.Greater(t, x.plannedCount, len(anyValues)*len(x.model.DBNames), "under half went through a plan")
}

func TestPlanEqualsReplay(t *testing.T) {
	setRapidDefaults(t, "1500")
	x := newComparison(t)
	names := append(slices.Clone(x.model.DBNames), "extra", "Int8", "Owner__name", "no__relation", "valid")
	checks := 0
	rapid.Check(t, func(t *rapid.T) {
		c := scanCase{
			model:       rapid.SampledFrom([]any{&allTypes{}, &allTypes{}, &allTypes{}, nil}).Draw(t, "model"),
			columns:     rapid.Permutation(names).Draw(t, "columns")[:rapid.IntRange(1, 14).Draw(t, "width")],
			dest:        rapid.SampledFrom(destinations).Draw(t, "dest"),
			isPrefilled: rapid.Bool().Draw(t, "filled"),
			requiresRow: rapid.Bool().Draw(t, "first"),
		}
		position := rapid.IntRange(0, len(c.columns)-1)
		switch rapid.IntRange(0, 3).Draw(t, "projection") {
		case 2:
			c.projection = rapid.SliceOfN(position, 1, 5).Draw(t, "project")
		case 3:
			c.projection = []int{position.Draw(t, "plucked")}
			c.dest = rapid.SampledFrom(singleDestinations).Draw(t, "single")
		}
		mixesTypes := rapid.IntRange(0, 2).Draw(t, "wild") == 2
		for range rapid.SampledFrom([]int{1, 1, 2, 3, 0, 5}).Draw(t, "rows") {
			values := make([]any, len(c.columns))
			for i, name := range c.columns {
				choices := []any{[]byte("abc"), []byte{}, []byte(nil)}
				if field := x.model.LookUpField(name); field != nil && compatibleValues[field.GORMDataType] != nil {
					choices = compatibleValues[field.GORMDataType]
				}
				if mixesTypes && rapid.IntRange(0, 5).Draw(t, "odd") == 5 {
					choices = anyValues
				}
				values[i] = rapid.SampledFrom(append(slices.Clip(choices), nil)).Draw(t, name)
			}
			c.rows = append(c.rows, encode(t, values...))
		}
		checks++
		x.requireSameOutcome(t, c)
	})
	require.Greater(t, x.plannedCount, checks/3, "too few went through a plan")
}
