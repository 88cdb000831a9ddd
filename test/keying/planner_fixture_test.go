package keying_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/planner"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/test/testenv"
)

// plannerFixture has two handles on one database. Reads through matched pass Match,
// and each Lookup's answer is held against the database's.
type plannerFixture struct {
	plain, planned       *gorm.DB
	plainSQL, plannedSQL *testenv.Counter
	reason               bypass.Reason // of the last read of members or seats
	skipQuery            bool          // as on a hit
	skipOthers           bool          // keeps SQL that is not understood from running
	t                    testing.TB
}

func newPlannerFixture(t testing.TB, d *testenv.Database) *plannerFixture {
	f := &plannerFixture{t: t}
	f.plain, f.plainSQL = d.Open(t, &gorm.Config{DisableForeignKeyConstraintWhenMigrating: true})
	f.planned, f.plannedSQL = d.Open(t)
	require.NoError(t, f.plain.AutoMigrate(&member{}, &seat{}, &ticket{}))
	for _, rows := range []any{
		[]member{
			{ID: 10, Org: 2, Email: "j", Order: 1}, {ID: 2, Org: 1, Email: "b", Order: 2}, {ID: 1, Org: 1, Email: "a", Order: 1, Active: true},
			{ID: -4, Org: 3, Email: "n"}, {ID: 3, Org: 1, Email: "c", Order: 3, DeletedAt: gorm.DeletedAt{Time: time.Now(), Valid: true}},
		},
		[]seat{{1, "a", 0}, {1, "b", 0}, {2, "a", 0}, {2, "b", 1}},
		[]ticket{{ID: 1, MemberID: new(int64(1)), SeatHall: 1, SeatCode: "b"}, {ID: 2, MemberID: new(int64(3)), SeatHall: 2, SeatCode: "a"}},
	} {
		require.NoError(t, f.plain.Omit(clause.Associations).Create(rows).Error)
	}
	require.NoError(t, f.plain.Exec("INSERT INTO guests (ticket_id, member_id) VALUES (1, 2), (1, 10), (2, 3)").Error)

	planners, stored := newTestPlanners(t, dialectOfKind[d.Kind]), map[string][]row.Row{}
	for name := range planners {
		stored[name] = queryRows(t, f.plain.Table(name).Where("1 = ?", 1))
	}
	var l planner.Lookup
	require.NoError(t, f.planned.Callback().Query().Replace("gorm:query", func(db *gorm.DB) {
		t := f.t
		name, _ := planner.FindTableName(db.Statement)
		s := planners[name.Table]
		if s != nil && db.Error == nil {
			if f.reason = s.Plan(db, &l); f.reason == "" && f.skipQuery {
				l.Edits.Commit(db.Statement)
				return
			}
			if l.Edits.Discard(db); f.reason != "" && f.skipOthers {
				return
			}
		}
		callbacks.Query(db)
		if s == nil || f.reason != "" {
			return
		}
		query := db.Statement.SQL.String()
		rows, err := f.plain.ConnPool.QueryContext(t.Context(), query, db.Statement.Vars...)
		require.NoError(t, err, query)
		names, expected, err := row.Read(rows)
		require.NoError(t, err, query)
		assert.Equal(t, applyProjection(s.GetColumnNames(), l.Columns), names, query)
		if _, ordered := db.Statement.Clauses["ORDER BY"]; ordered {
			assert.Equal(t, append([]row.Row{}, expected...), serveLookup(t, &l, stored[name.Table], len(s.GetColumnNames())), query)
		} else {
			assert.ElementsMatch(t, expected, serveLookup(t, &l, stored[name.Table], len(s.GetColumnNames())), query)
		}
	}))
	return f
}

// serveLookup serves a Lookup from all of a table's rows.
func serveLookup(t testing.TB, l *planner.Lookup, stored []row.Row, columnCount int) []row.Row {
	rows := []row.Row{}
	for _, key := range l.Keys {
		i := slices.IndexFunc(stored, func(r row.Row) bool {
			own, _ := l.Keyer.AppendRow(nil, r)
			return string(l.Keyer.AppendEntryKey(nil, own)) == string(key)
		})
		if i < 0 || len(rows) == l.Limit {
			continue
		}
		accepted, decided := l.EvaluateFilters(stored[i], stored[i].FindNulls())
		require.True(t, decided)
		if accepted {
			values := make([]any, columnCount)
			for j := range values {
				values[j] = stored[i].Value(j)
			}
			r, _ := row.Encode(applyProjection(values, l.Columns))
			rows = append(rows, r)
		}
	}
	return rows
}

func applyProjection[T any](all []T, positions []int) (some []T) {
	if positions == nil {
		return all
	}
	for _, i := range positions {
		some = append(some, all[i])
	}
	return some
}

// run makes a call on both handles, and checks that they send the same SQL.
func (f *plannerFixture) run(t *testing.T, call func(db *gorm.DB)) bypass.Reason {
	t.Helper()
	f.t, f.reason = t, "not_matched"
	f.plainSQL.Reset()
	f.plannedSQL.Reset()
	call(f.plain)
	expected := f.plainSQL.Statements()
	call(f.planned)
	assert.Equal(t, expected, f.plannedSQL.Statements())
	return f.reason
}
