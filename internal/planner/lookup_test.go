package planner

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
	"gorm.io/gorm/utils/tests"

	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// captureStatement returns a call's statement as gorm:query finds it, and a function
// that removes what Plan adds.
func captureStatement(t testing.TB, call readCall) (tx *gorm.DB, restore func()) {
	db, err := gorm.Open(tests.DummyDialector{})
	require.NoError(t, err)
	require.NoError(t, db.Callback().Query().Replace("gorm:query", func(db *gorm.DB) { tx = db }))
	call(db)
	tx.Statement.BuildClauses = db.Callback().Query().Clauses
	clauses := tx.Statement.Clauses
	where := clauses["WHERE"]
	return tx, func() {
		clauses["WHERE"] = where
		delete(clauses, "SELECT")
		delete(clauses, "FROM")
		delete(clauses, softDeleteClauseName)
	}
}

func requirePlanned(t *testing.T, planner *Planner, call readCall) *Lookup {
	t.Helper()
	db, _ := captureStatement(t, call)
	l := &Lookup{}
	require.Empty(t, planner.Plan(db, l))
	return l
}

func TestIntegerKeysAscend(t *testing.T) {
	planner := newTestPlanners(t, sqltext.MySQL)["members"]
	keys := func(ids any) string {
		return strings.ReplaceAll(fmt.Sprintf("%s", requirePlanned(t, planner, findMembers(ids)).Keys), "s.members:", "")
	}
	assert.Equal(t, "[-9223372036854775808 -1 2 10 9223372036854775807]", keys([]any{"10", math.MaxInt64, 2, -1, math.MinInt64, 10}))
	planner.primary.Index()[0].Max = math.MaxUint64
	assert.Equal(t, "[0 9223372036854775808 18446744073709551615]", keys([]uint64{math.MaxUint64, 0, 1 << 63}))
}

func TestSchemaQualifiedColumns(t *testing.T) {
	planner := newTestPlanners(t, sqltext.Postgres)["members"]
	for column, expected := range map[string]bypass.Reason{"s.members.id": "", "other.members.id": bypass.OtherCondition, "s.other.id": bypass.OtherCondition} {
		for _, condition := range []string{column, column + " = ?"} {
			db, _ := captureStatement(t, firstMember(condition, 1))
			assert.Equal(t, expected, planner.Plan(db, &Lookup{}), condition)
		}
	}
}

func TestEvaluateFilters(t *testing.T) {
	const yes, no, undecided = "true true", "false true", "false false"
	for i, c := range []struct {
		dialect        sqltext.Dialect
		email, deleted any
		expected       string
	}{
		{sqltext.MySQL, []byte("ABC"), nil, yes},
		{sqltext.MySQL, []byte("changed"), nil, no},
		{sqltext.MySQL, nil, nil, no},
		{sqltext.MySQL, []byte("ábc"), nil, undecided},
		{sqltext.MySQL, []byte("abc "), nil, undecided},
		{sqltext.MySQL, []byte("ábc"), time.Now(), no},
		{sqltext.MySQL, []byte("abc"), time.Time{}, undecided},
		{sqltext.MySQL, []byte("abc"), []byte("0000-00-00 00:00:00"), undecided},
		{sqltext.Postgres, "ABC", nil, no},
		{sqltext.Postgres, "abc", time.Time{}, no},
		{sqltext.Postgres, "abc", "(,)", undecided},
		{sqltext.SQLite, []byte("abc"), nil, undecided},
	} {
		planner := newTestPlanners(t, c.dialect)["members"]
		l := requirePlanned(t, planner, firstMember("email = ?", "abc"))
		require.Same(t, planner.ListUniqueKeyers()[l.UniqueIndex], l.Keyer)
		r, _ := row.Encode([]any{int64(1), nil, c.email, nil, nil, nil, c.deleted})
		assert.Equal(t, c.expected, fmt.Sprint(l.EvaluateFilters(r, 0)), i)
		assert.Equal(t, c.expected, fmt.Sprint(l.EvaluateFilters(r, r.FindNulls())), i)
	}
	planner := newTestPlanners(t, sqltext.Postgres)["members"]
	assert.False(t, requirePlanned(t, planner, func(db *gorm.DB) { db.Unscoped().First(&member{}, 1) }).HasFilters())
	assert.True(t, requirePlanned(t, planner, firstMember(1)).HasFilters())
}

type tenantID int

func (tenantID) QueryClauses(*schema.Field) []clause.Interface {
	return []clause.Interface{clause.Where{Exprs: []clause.Expression{clause.Eq{Column: "tenant", Value: 1}}}}
}

func TestPlanOnUnusualModels(t *testing.T) {
	type Base struct{ ID int }
	type embedding struct{ *Base }
	type needsSoftDelete struct {
		ID     int
		Tenant tenantID
	}
	for _, c := range []struct {
		dest     any
		kind     keying.Kind
		expected bypass.Reason
	}{
		{&embedding{&Base{ID: 1}}, keying.Integer, ""}, {&embedding{}, keying.Integer, bypass.NoKey},
		{&needsSoftDelete{ID: 1}, keying.Integer, bypass.CustomClause}, {&Base{ID: 1}, keying.Opaque, bypass.UnkeyableTable},
	} {
		db, _ := captureStatement(t, func(db *gorm.DB) { db.Take(c.dest) })
		key := keying.Index{{Name: "id", Kind: c.kind}}
		planner := New(sqltext.SQLite, db.Statement.Schema, &keying.Table{Name: db.Statement.Table, Key: key, Columns: []string{"id"}}, key)
		assert.Equal(t, c.expected, planner.Plan(db, &Lookup{}), "%+v", c.dest)
	}
}

func TestStatementsDoNotShareSoftDeleteTerms(t *testing.T) {
	planner, l := newTestPlanners(t, sqltext.SQLite)["members"], &Lookup{}
	one, _ := captureStatement(t, firstMember(1))
	two, _ := captureStatement(t, firstMember(2))
	for _, db := range []*gorm.DB{one, two} {
		require.Empty(t, planner.Plan(db, l))
		l.Edits.Commit(db.Statement)
	}
	exprs := one.Statement.Clauses["WHERE"].Expression.(clause.Where).Exprs
	assert.Equal(t, []any{1}, exprs[0].(clause.IN).Values)
	assert.Len(t, exprs, cap(exprs))
}

var commonReads = func() map[string]readCall {
	ids := make([]int64, 100)
	for i := range ids {
		ids[i] = int64(i*7919%1000 + 1000)
	}
	unscoped := func(call readCall) readCall { return func(db *gorm.DB) { call(db.Unscoped()) } }
	return map[string]readCall{
		"inline": unscoped(firstMember(9527)), "fragment": unscoped(firstMember("id = ?", 9527)), "unique": unscoped(firstMember("email = ?", "a@example.com")),
		"list": unscoped(findMembers(ids)), "fragment list": unscoped(findMembers("id IN ?", ids)), "soft delete": firstMember(9527),
	}
}()

func TestAllocationsOfCommonReads(t *testing.T) {
	planner := newTestPlanners(t, sqltext.Postgres)["members"]
	r, _ := row.Encode([]any{int64(9527), nil, "a@example.com", nil, nil, nil, nil})
	for name, call := range commonReads {
		db, restore := captureStatement(t, call)
		l, key, ok := &Lookup{}, make([]byte, 0, 64), true
		allocations := testing.AllocsPerRun(100, func() {
			restore()
			reason := planner.Plan(db, l)
			l.Edits.Commit(db.Statement)
			accepted, _ := l.EvaluateFilters(r, 0)
			_, keyed := l.Keyer.AppendRow(key, r)
			ok = ok && reason == "" && accepted && keyed
		})
		assert.True(t, ok, name)
		// Soft delete leaves a new WHERE clause and its expression list on the statement.
		assert.Equal(t, map[string]float64{"soft delete": 2}[name], allocations, name)
	}
}

func BenchmarkPlan(b *testing.B) {
	planner := newTestPlanners(b, sqltext.Postgres)["members"]
	for name, call := range commonReads {
		db, restore := captureStatement(b, call)
		b.Run(name, func(b *testing.B) {
			l := &Lookup{}
			b.ReportAllocs()
			for b.Loop() {
				restore()
				if reason := planner.Plan(db, l); reason != "" {
					b.Fatal(reason)
				}
				l.Edits.Commit(db.Statement)
			}
		})
	}
}

func TestFragmentCacheUnderChurn(t *testing.T) {
	planner := newTestPlanners(t, sqltext.Postgres)["members"]
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for n := range uint64(4 * len(planner.fragments)) {
				text := fmt.Sprint("org = ", n)
				assert.Equal(t, keying.ArgumentValue(n), planner.getFragment(conditionGrammar, text).predicates[0].operands[0].literal)
				assert.Nil(t, planner.getFragment(orderGrammar, text))
			}
		})
	}
	wg.Wait()
}
