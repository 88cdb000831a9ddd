package acceptance

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

// readResult is the observable result of a read.
type readResult struct {
	Value        any
	Error        string
	RowsAffected int64
}

// read is a call that can be made both with and without the plugin.
type read func(db *gorm.DB) readResult

// newRead returns a read that runs call with a new T as its destination.
func newRead[T any](call func(db *gorm.DB, dest *T) *gorm.DB) read {
	return func(db *gorm.DB) readResult {
		var dest T
		result := call(db, &dest)
		return readResult{dest, fmt.Sprint(result.Error), result.RowsAffected}
	}
}

// newValueRead returns a read that reports the return values of call.
func newValueRead[T any](call func(db *gorm.DB) (T, error)) read {
	return func(db *gorm.DB) readResult {
		value, err := call(db)
		return readResult{Value: value, Error: fmt.Sprint(err)}
	}
}

func readFirst[T any](conditions ...any) read {
	return newRead(func(db *gorm.DB, dest *T) *gorm.DB { return db.First(dest, conditions...) })
}

// readAll orders by id, because unordered rows may be returned in any order.
func readAll[T any](conditions ...any) read {
	return newRead(func(db *gorm.DB, dest *[]T) *gorm.DB { return db.Order("id").Find(dest, conditions...) })
}

func readCount[T any](query string, args ...any) read {
	return newRead(func(db *gorm.DB, n *int64) *gorm.DB { return db.Model(new(T)).Where(query, args...).Count(n) })
}

// withScope returns r with scope applied to its handle.
func (r read) withScope(scope func(*gorm.DB) *gorm.DB) read {
	return func(db *gorm.DB) readResult { return r(scope(db)) }
}

// requireSameResult requires r to return the same result with and without the plugin, and returns the
// number of queries that it sent with the plugin.
func (inst *instance) requireSameResult(t *testing.T, r read) int {
	t.Helper()
	inst.fixture.counter.Reset()
	expected := r(inst.fixture.plain)
	inst.counter.Reset()
	require.Equal(t, expected, r(inst.DB), "after %q", inst.counter.Statements())
	return inst.counter.Queries()
}

// requireQueryCount requires each read to return the correct result with exactly this number of queries.
func (inst *instance) requireQueryCount(t *testing.T, queries int, reads ...read) {
	t.Helper()
	inst.fixture.waitForSync(t)
	defer inst.fixture.waitForSync(t)
	for i, r := range reads {
		inst.fixture.requireEqualCount(t, queries, inst.requireSameResult(t, r), "queries of read %d: %q", i, inst.counter.Statements())
	}
}

func (f *fixture) requireEqualCount(t *testing.T, expected, actual int, message ...any) {
	t.Helper()
	if actual != expected {
		f.skipIfDelayed(t)
	}
	require.Equal(t, expected, actual, message...)
}

// requireCached requires each read to be correct immediately, and to send no query when repeated.
func (inst *instance) requireCached(t *testing.T, reads ...read) {
	t.Helper()
	for _, r := range reads {
		inst.requireSameResult(t, r)
	}
	inst.fixture.waitForSync(t)
	for i, r := range reads {
		inst.requireSameResult(t, r)
		inst.fixture.requireEqualCount(t, 0, inst.requireSameResult(t, r), "read %d is not cached: %q", i, inst.counter.Statements())
	}
}

// requireConsistent runs requireSameResult twice for each read, so that the second run can be a hit.
func (inst *instance) requireConsistent(t *testing.T, reads ...read) {
	t.Helper()
	for _, r := range reads {
		inst.requireSameResult(t, r)
		inst.requireSameResult(t, r)
	}
}

// requireBypass requires each read, even when repeated, to send the same statements as without the plugin.
func (inst *instance) requireBypass(t *testing.T, reads ...read) {
	t.Helper()
	for i, r := range reads {
		inst.requireConsistent(t, r)
		require.NotEmpty(t, inst.counter.Statements(), "read %d is cached", i)
		require.Equal(t, inst.fixture.counter.Statements(), inst.counter.Statements(), "read %d", i)
	}
}

// runAsync starts f on a goroutine, and returns a function that waits for its result.
func runAsync[T any](t *testing.T, f func() T) (wait func() T) {
	done := make(chan T, 1)
	go func() { done <- f() }()
	return func() T {
		t.Helper()
		select {
		case result := <-done:
			return result
		case <-time.After(testenv.WaitTimeout):
			require.FailNow(t, "the call did not return within WaitTimeout")
			panic("unreachable")
		}
	}
}
