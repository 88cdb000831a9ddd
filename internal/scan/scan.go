// Package scan puts stored rows into a statement's destination as GORM would have. It is not
// public API.
//
// There are two paths. A replay sends the rows through database/sql and gorm.Scan, and so is
// correct by construction. A plan, made once for each destination type, assigns fields
// directly, and falls back to a replay at the first value that it cannot convert. Where pgx
// would decode a column itself, as into a slice or a map, the replay calls pgx's own codecs.
package scan

import (
	"context"
	"database/sql"
	"errors"
	"hash/maphash"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqldriver"
)

// A cache that reaches its limit is cleared.
const (
	maxLayouts = 1024
	maxPlans   = 64
)

// ErrUnsupportedDestination is for callers to pass on a false result of [Layout.Scan].
var ErrUnsupportedDestination = errors.New("only the driver can fill the destination")

// Scanner interns layouts. It is safe for concurrent use.
type Scanner struct {
	seed     maphash.Seed
	replays  sync.Pool // of *replay
	typeMaps typeMaps

	mu      sync.RWMutex
	layouts map[uint64]*Layout
}

// New returns an empty Scanner.
func New() *Scanner {
	s := &Scanner{seed: maphash.MakeSeed(), layouts: map[uint64]*Layout{}}
	s.typeMaps.load = catalog.LoadTypeMap
	s.typeMaps.ctx, s.typeMaps.cancel = context.WithCancel(context.Background())
	return s
}

// Close clears the layouts. Those already returned keep working, so a read
// may overlap it.
func (s *Scanner) Close() {
	s.typeMaps.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.layouts)
}

// GetLayout returns the layout of rows with these columns, which it copies.
// types has each column's type on PostgreSQL, as in [row.Set], and is nil elsewhere.
func (s *Scanner) GetLayout(columns, types []string) *Layout {
	var sum uint64
	for _, column := range columns {
		sum = sum*31 + maphash.String(s.seed, column)
	}
	for _, name := range types {
		sum = sum*31 + maphash.String(s.seed, name)
	}
	s.mu.RLock()
	l := s.layouts[sum]
	s.mu.RUnlock()
	if l != nil && slices.Equal(l.columns, columns) && slices.Equal(l.types, types) {
		return l
	}

	l = &Layout{scanner: s}
	for _, column := range columns {
		// A name may be part of a large entry, which must not be kept alive.
		l.columns = append(l.columns, strings.Clone(column))
	}
	for _, name := range types {
		l.types = append(l.types, strings.Clone(name))
	}
	l.plans.Store(new([]cachedPlan))
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.layouts) >= maxLayouts {
		clear(s.layouts)
	}
	s.layouts[sum] = l
	return l
}

// Layout is a list of columns and the plans made for it.
type Layout struct {
	scanner *Scanner
	columns []string
	types   []string
	plans   atomic.Pointer[[]cachedPlan] // replaced, never changed
}

// cachedPlan is all that a plan depends on, and the plan.
type cachedPlan struct {
	model       *schema.Schema
	dest, value reflect.Type
	projection  []int
	plan        plan
}

// Scan leaves db as gorm:query would, had the database returned these rows.
// projection lists the positions to return, in order; nil means all. The rows
// must be valid for the layout, and pool is the one that loads them.
//
// It reports false if only the driver can fill the destination. The caller must
// then run gorm:query.
//
// Without a model, GORM types a map's values by the driver's column types,
// which are not stored: such a map gets the driver's values as they are.
func (l *Layout) Scan(db *gorm.DB, pool *sql.DB, rows []row.Row, projection []int) bool {
	if !l.scanByPlan(db, rows, projection) && !l.scanByReplay(db, pool, rows, projection) {
		return false
	}
	if result := db.Statement.Result; result != nil {
		result.RowsAffected = db.RowsAffected
	}
	return true
}

func (l *Layout) scanByPlan(db *gorm.DB, rows []row.Row, projection []int) bool {
	stmt := db.Statement
	if len(stmt.ColumnMapping) > 0 || !stmt.ReflectValue.IsValid() {
		return false
	}
	p := l.getPlan(db, projection)
	if p.form == unsupportedForm {
		return false
	}
	run := planRun{plan: p, stmt: stmt}
	affected, ok := run.fill(rows)
	if !ok {
		return false
	}
	db.RowsAffected = int64(affected)
	for _, err := range run.errs {
		_ = db.AddError(err)
	}
	if affected == 0 && stmt.RaiseErrorOnNotFound && db.Error == nil {
		_ = db.AddError(gorm.ErrRecordNotFound)
	}
	return true
}

func (l *Layout) getPlan(db *gorm.DB, projection []int) *plan {
	stmt := db.Statement
	dest, value := reflect.TypeOf(stmt.Dest), stmt.ReflectValue.Type()
	known := *l.plans.Load()
	for i := range known {
		t := &known[i]
		if t.model == stmt.Schema && t.dest == dest && t.value == value &&
			(t.projection == nil) == (projection == nil) && slices.Equal(t.projection, projection) {
			return &t.plan
		}
	}
	if len(known) >= maxPlans {
		known = nil
	}
	updated := append(slices.Clip(known), cachedPlan{
		model: stmt.Schema, dest: dest, value: value, projection: slices.Clone(projection),
		plan: newPlan(db, l.projectColumns(projection)),
	})
	l.plans.Store(&updated) // of two racing additions one is lost, and made again later
	return &updated[len(known)].plan
}

// column is a name in the result and where a stored row has its value.
type column struct {
	name     string
	position int
	typeName string // empty except on PostgreSQL
	// decoder is set in a replay where pgx decodes the column.
	decoder *sqldriver.ColumnType
}

func (l *Layout) getColumn(position int) column {
	c := column{name: l.columns[position], position: position}
	if l.types != nil {
		c.typeName = l.types[position]
	}
	return c
}

func (l *Layout) projectColumns(projection []int) []column {
	columns := make([]column, 0, len(l.columns))
	if projection == nil {
		for i := range l.columns {
			columns = append(columns, l.getColumn(i))
		}
	}
	for _, i := range projection {
		columns = append(columns, l.getColumn(i))
	}
	return columns
}

// cursor reads a row's fields, in one pass if they are asked for in order.
type cursor struct {
	fullRow, rest row.Row
	next          int
}

func newCursor(r row.Row) cursor { return cursor{fullRow: r, rest: r} }

func (c *cursor) readField(position int) (f row.Field) {
	if position < c.next {
		c.rest, c.next = c.fullRow, 0
	}
	for ; c.next <= position; c.next++ {
		f, c.rest = c.rest.Next()
	}
	return f
}
