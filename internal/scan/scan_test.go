package scan

import (
	"database/sql"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/row"
)

func TestPanickingScannerLeaksNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	s := New()
	l := s.GetLayout([]string{"id", "tagged"}, nil)
	for _, scanInto := range []func(*gorm.DB, *sql.DB, []row.Row, []int) bool{l.Scan, l.scanByReplay} {
		var actual allTypes
		tx := captureStatement(t, nil, &actual)
		require.PanicsWithValue(t, "scanner", func() { scanInto(tx, nil, []row.Row{encode(t, int64(1), "panic")}, nil) })
		require.Zero(t, actual)

		s.Close() // a read may overlap it
		scanInto(tx, nil, []row.Row{encode(t, int64(2), "fine")}, nil)
		require.NoError(t, tx.Error)
		require.Equal(t, "string fine", actual.Tagged.Text)
	}
}

func TestSerializerRunsOnceWhenALaterColumnNeedsReplay(t *testing.T) {
	x := newComparison(t)
	x.requireSameOutcome(t, scanCase{
		columns: []string{"appended", "int"}, rows: []row.Row{encode(t, "a", 3.0)}, dest: newDestination[allTypes], isPrefilled: true,
	})
	require.Zero(t, x.plannedCount)
}

func TestColumnMappingDoesNotChangeTheLayout(t *testing.T) {
	l := New().GetLayout([]string{"id", "name"}, nil)
	rows := []row.Row{encode(t, int64(1), "Kettle")}
	db := openWithQueryCallback(t, func(db *gorm.DB) { l.Scan(db, nil, rows, nil) })
	var mapped, plain product
	require.NoError(t, db.MapColumns(map[string]string{"name": "summary"}).Take(&mapped).Error)
	require.NoError(t, db.Take(&plain).Error)
	require.Equal(t, product{ID: 1, Summary: "Kettle"}, mapped)
	require.Equal(t, product{ID: 1, Name: "Kettle"}, plain)
}

func TestRepeatedColumnsFillFieldsInOrder(t *testing.T) {
	var actual struct {
		Buyer  owner `gorm:"embedded"`
		Seller owner `gorm:"embedded"`
	}
	New().GetLayout([]string{"name", "name"}, nil).Scan(captureStatement(t, nil, &actual), nil, []row.Row{encode(t, "a", "b")}, nil)
	require.Equal(t, []string{"a", "b"}, []string{actual.Buyer.Name, actual.Seller.Name})
}

func TestCountsAndNotFound(t *testing.T) {
	l, rows := New().GetLayout(productColumns, nil), newProductRows(t, 3)
	db := openWithQueryCallback(t, func(db *gorm.DB) { l.Scan(db, nil, rows, nil) })
	result := gorm.WithResult()
	require.EqualValues(t, 3, db.Clauses(result).Find(&[]product{}).RowsAffected)
	require.EqualValues(t, 3, result.RowsAffected)

	rows = nil
	require.ErrorIs(t, db.Clauses(result).First(&product{}).Error, gorm.ErrRecordNotFound)
	require.ErrorIs(t, result.Error, gorm.ErrRecordNotFound)
	require.Zero(t, result.RowsAffected)
}

func TestConcurrentCallersShareNothing(t *testing.T) {
	s := New()
	rows := []row.Row{encode(t, []byte("abc"), []byte("abc"))}
	db := openWithQueryCallback(t, func(db *gorm.DB) { s.GetLayout([]string{"bytes", "tagged"}, nil).Scan(db, nil, rows, nil) })
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 50 {
				var planned allTypes
				var replayed [1]allTypes
				assert.NoError(t, db.Find(&planned).Error)
				assert.NoError(t, db.Find(&replayed).Error)
				for _, actual := range []allTypes{planned, replayed[0]} {
					assert.Equal(t, "abc []uint8 [97 98 99]", string(actual.Bytes)+" "+actual.Tagged.Text)
					clear(actual.Bytes)
				}
			}
		})
	}
	wg.Wait()
}

func TestLongLists(t *testing.T) {
	x := newComparison(t)
	for _, n := range []int{initialCapacity, initialCapacity + 1, blockRows, 2*blockRows + 1} {
		for _, dest := range []func() any{newDestination[[]product], newDestination[[]*product]} {
			x.requireSameOutcome(t, scanCase{columns: productColumns, rows: newProductRows(t, n), dest: dest})
		}
	}
	require.Equal(t, 8, x.plannedCount)
}

func TestLayoutsAndPlansAreBounded(t *testing.T) {
	s := New()
	l := s.GetLayout([]string{"id"}, nil)
	require.Same(t, l, s.GetLayout([]string{"id"}, nil))
	for i := range 2 * maxLayouts {
		s.GetLayout([]string{strconv.Itoa(i)}, nil)
	}
	require.LessOrEqual(t, len(s.layouts), maxLayouts)

	tx := captureStatement(t, nil, &product{})
	for i := range 2 * maxPlans {
		l.Scan(tx, nil, nil, make([]int, i+1))
	}
	require.LessOrEqual(t, len(*l.plans.Load()), maxPlans)
}

type workload struct {
	dest           any
	reset          func()
	rowCount       int
	projection     []int
	maxAllocations float64
}

func listWorkloads() []workload {
	var (
		list     []product
		pointers []*product
		names    []string
	)
	return []workload{
		{new(product), func() {}, 1, nil, 0},
		{&list, func() { list = nil }, 100, nil, 1},
		{&pointers, func() { pointers = nil }, 100, nil, 3},
		{&names, func() { names = nil }, 100, []int{2}, 1},
		{new(int64), func() {}, 1, []int{0}, 0},
		{map[string]any{}, func() {}, 1, nil, 22},
	}
}

func (w workload) prepare(t testing.TB) func() {
	l, tx, rows := New().GetLayout(productColumns, nil), captureStatement(t, &product{}, w.dest), newProductRows(t, w.rowCount)
	t.Cleanup(func() { assert.Equal(t, int64(w.rowCount), tx.RowsAffected) })
	return func() {
		w.reset()
		l.Scan(tx, nil, rows, w.projection)
	}
}

func TestAllocations(t *testing.T) {
	for _, w := range listWorkloads() {
		require.LessOrEqual(t, testing.AllocsPerRun(20, w.prepare(t)), w.maxAllocations, "%T", w.dest)
	}
}

func BenchmarkScan(b *testing.B) {
	for _, w := range listWorkloads() {
		b.Run(fmt.Sprintf("%T", w.dest), func(b *testing.B) {
			scanInto := w.prepare(b)
			b.ReportAllocs()
			for b.Loop() {
				scanInto()
			}
		})
	}
}
