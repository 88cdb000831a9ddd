package sqltext

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzParse(f *testing.F) {
	for _, e := range slices.Concat(writeExamples, definitionExamples, sessionExamples, readExamples, routineExamples) {
		f.Add(e.sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, d := range dialects {
			ParseRoutine(d, sql)
			s := Parse(d, sql)
			if s.Deterministic && (s.WritesAnyTable || s.ChangesSchema || s.MayCommit || s.MayBegin || len(s.Writes) > 0) {
				t.Fatalf("deterministic, yet %s", formatScript(s))
			}
			for _, w := range s.Writes {
				checkPredicate(t, w.Where)
				for _, row := range w.Rows {
					if len(row) != len(w.Rows[0]) || !w.Positional && len(row) != len(w.Columns) {
						t.Fatalf("a row of %d values for %q", len(row), w.Columns)
					}
				}
			}
		}
	})
}

func checkPredicate(t *testing.T, b *Predicate) {
	if b == nil {
		return
	}
	terms := slices.Concat(b.All, b.Any)
	if slices.Contains(terms, nil) || len(terms) == 0 && (len(b.Columns) == 0 || len(b.Values)%len(b.Columns) != 0) {
		t.Fatalf("malformed bound %+v", b)
	}
	for _, term := range terms {
		checkPredicate(t, term)
	}
}

// FuzzLinear repeats two pieces of a statement until quadratic work would take
// far longer than the bound, and recursion would be deep.
func FuzzLinear(f *testing.F) {
	for i, seed := range [][4]string{
		{"DELETE FROM t WHERE ", "(", "id=1", ")"},
		{"DELETE FROM t WHERE ", "a=1 OR ", "a=1", " AND(a=1)"},
		{"", "WITH a AS(", "DELETE FROM t", ")SELECT 1"},
		{"SELECT 1 FROM ", "(a,", "b", ")"},
		{"UPDATE a,b SET ", "a=1,", "a=1", " OR 1"},
		{"INSERT INTO t VALUES", "(1),", "(1)", " ON CONFLICT DO UPDATE"},
		{"", "EXPLAIN ANALYZE ", "", "SET STATEMENT a FOR "},
		{"", "/*", "$a$", "*/"},
		{"", "CREATE TRIGGER BEGIN;END;", "", "DO '';"},
		{"", "FOR UPDATE ", "", "DELETE RETURNING LOOP "},
		{"ALTER TABLE t ", "DEFAULT f(", "", ")"},
		{"SELECT ", "set_config(", "", ")"},
	} {
		f.Add(uint8(i), seed[0], seed[1], seed[2], seed[3])
	}
	f.Fuzz(func(t *testing.T, dialect uint8, head, left, middle, right string) {
		const size, bytesPerByte = 128 << 10, 8 << 10
		n := size / (len(left) + len(right) + 1)
		sql := head + strings.Repeat(left, n) + middle + strings.Repeat(right, n)
		d := Postgres + Dialect(dialect%3)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		start := time.Now()
		Parse(d, sql)
		ParseRoutine(d, sql)
		require.Less(t, time.Since(start), 8*time.Second)
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(bytesPerByte*(len(sql)+size)))
	})
}

func TestParseCacheHitDoesNotAllocate(t *testing.T) {
	r := NewParseCache(MySQL)
	const sql = "UPDATE t SET a = ? WHERE id = ?"
	first := r.Parse(sql)
	assert.Equal(t, Parse(MySQL, sql), first)
	assert.Same(t, first, r.Parse(sql))
	assert.Zero(t, testing.AllocsPerRun(1000, func() { r.Parse(sql) }))
}

func TestParseCacheIsBounded(t *testing.T) {
	goroutines := runtime.NumGoroutine()
	r := NewParseCache(SQLite)
	padding := strings.Repeat("x", maxCachedSQLBytes/2)
	for i := range 400 {
		r.Parse(fmt.Sprintf("SELECT %d -- %s", i, padding))
	}
	assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
	assert.LessOrEqual(t, r.scripts.EstimatedSize(), maxParseCacheBytes/maxCachedSQLBytes)
	long := "SELECT 1 -- " + padding + padding
	assert.NotSame(t, r.Parse(long), r.Parse(long))
}
