package scan_test

import (
	"database/sql"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/utils/tests"

	"github.com/gormcache/gormcache/internal/row"
	. "github.com/gormcache/gormcache/internal/scan"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var sampleTime = time.Date(2024, 7, 1, 2, 3, 4, 5, time.FixedZone("", 7200))

type status string

func newDestination[T any]() any { return new(T) }

// captureStatement returns the statement of a Find into dest, as the gorm:query callback receives it.
func captureStatement(t testing.TB, model, dest any) (tx *gorm.DB) {
	db, err := gorm.Open(tests.DummyDialector{})
	require.NoError(t, err)
	require.NoError(t, db.Callback().Query().Replace("gorm:query", func(db *gorm.DB) { tx = db }))
	require.NoError(t, db.Model(model).Find(dest).Error)
	return tx
}

type sample struct {
	gorm.Model
	Small   int8
	Big     uint64
	Single  float32 `gorm:"type:float4"`
	Widened float64 `gorm:"type:float4"`
	Decimal float64 `gorm:"type:decimal(10,2)"`
	Flag    bool
	Status  status
	Note    *string
	Blob    []byte
	Day     *time.Time `gorm:"type:date"`
	Naive   *time.Time `gorm:"type:timestamp null"`
	Maybe   sql.NullInt32
	Label   string `gorm:"serializer:json"`
}

func TestScanMatchesRealDrivers(t *testing.T) {
	zoned := map[string]string{testenv.Postgres: " TimeZone=America/New_York", testenv.MariaDB: "&loc=America%2FNew_York"}
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		db, _ := d.Open(t)
		require.NoError(t, db.AutoMigrate(&sample{}))
		require.NoError(t, db.Create([]sample{{}, {Blob: []byte{}}, {
			Small: -128, Big: 1<<63 - 1, Single: 0.1, Widened: 0.1, Decimal: 12.5, Flag: true, Status: "é", Note: new(""),
			Blob: []byte{0, 255}, Day: &sampleTime, Naive: &sampleTime, Maybe: sql.NullInt32{Int32: 7, Valid: true}, Label: "a",
		}}).Error)
		inZone, _ := (&testenv.Database{Kind: d.Kind, DSN: d.DSN + zoned[d.Kind]}).Open(t)

		for _, db := range []*gorm.DB{db, inZone} {
			all := db.Unscoped().Model(&sample{}).Order("id").Session(&gorm.Session{})
			// MySQL answers in its binary protocol only if there are arguments.
			for _, query := range []*gorm.DB{all, all.Where("id > ?", 0).Session(&gorm.Session{})} {
				requireSameAsDriver(t, query)
			}
		}
	})
}

func requireSameAsDriver(t *testing.T, query *gorm.DB) {
	result, err := query.Rows()
	require.NoError(t, err)
	columns, rows, err := row.Read(result)
	require.NoError(t, err)
	require.Len(t, rows, 3)

	result, err = query.Rows()
	require.NoError(t, err)
	defer func() { require.NoError(t, result.Close()) }()
	for _, r := range rows {
		require.True(t, r.IsValid(len(columns)))
		values := make([]any, len(columns))
		pointers := make([]any, len(columns))
		for i := range pointers {
			pointers[i] = &values[i]
		}
		require.True(t, result.Next())
		require.NoError(t, result.Scan(pointers...))
		for i, expected := range values {
			require.True(t, reflect.DeepEqual(expected, r.Value(i)), "%s: %#v became %#v", columns[i], expected, r.Value(i))
		}
	}
	require.NoError(t, result.Err())

	l := New().GetLayout(columns, nil)
	for _, dest := range []func() any{newDestination[sample], newDestination[[]sample], newDestination[[]*sample], newDestination[[]map[string]any]} {
		expected, planned, replayed := dest(), dest(), dest()
		require.NoError(t, query.Find(expected).Error)
		require.True(t, l.FillByPlan(captureStatement(t, &sample{}, planned), rows), "%T has no plan", expected)
		l.FillByReplay(captureStatement(t, &sample{}, replayed), rows)
		require.Equal(t, expected, planned)
		require.Equal(t, expected, replayed)
	}
}
