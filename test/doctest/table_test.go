package doctest

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestWhatIsCached(t *testing.T) {
	t.Parallel()
	rows := regexp.MustCompile("(?m)^\\| `(.*?)` \\| (.*) \\| (.*) \\|$").FindAllStringSubmatch(readFile(t, "docs/what-is-cached.md"), -1)
	sources := findSubmatches(`(?s)v \*vars\) \{\s+(?:_, _ = |_ = )?(.*?)\s+\},\n`, readFile(t, "test/doctest/calls_test.go"))
	require.Len(t, rows, len(calls))
	for i, row := range rows {
		require.Equal(t, row[1], strings.ReplaceAll(sources[i], "v.", ""))
	}
	for column, tag := range []string{"on", "queries"} {
		t.Run(tag, func(t *testing.T) {
			testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
				f := newFixture(t, d, tag, nil)
				for i, row := range rows {
					call := func(db *gorm.DB) { calls[i](db, &vars{ctx: t.Context()}) }
					if drops, isWrite := strings.CutPrefix(row[2+column], "drops "); isWrite {
						f.verifyWrite(t, row[1], call, strings.Split(drops, ", "), tag == "queries")
					} else {
						f.verifyRead(t, row[1], call, strings.Trim(row[2+column], "`"))
					}
				}
			})
		})
	}
}

func (f *fixture) countBypasses(reason string) (n uint64) {
	for _, table := range f.cache.Stats().Tables {
		n += table.Bypasses[reason]
	}
	return n
}

func (f *fixture) verifyRead(t *testing.T, text string, call func(*gorm.DB), expected string) {
	require.NoError(t, f.cache.Invalidate(t.Context(), "products"))
	require.NoError(t, f.cache.Invalidate(t.Context(), "brands"))
	before := f.countBypasses(expected)
	assert.NotZero(t, f.countQueries(func() { call(f.db) }), text)
	assert.Equal(t, expected == "cached", f.countQueries(func() { call(f.db) }) == 0, text)
	// These two never reach the cache, so they are not counted.
	if expected != "cached" && expected != "untagged" && expected != "streamed" {
		assert.Equal(t, before+2, f.countBypasses(expected), text)
	}
	explained := "cached"
	explanations := f.cache.Explain(call)
	if expected == "streamed" && len(explanations) == 0 && strings.Contains(text, ".Scan(") {
		return // as docs/configuration.md says, Explain does not see Scan
	}
	if assert.Len(t, explanations, 1, text) && !explanations[0].Cached {
		explained = explanations[0].Reason
	}
	if strings.Contains(text, "Preload") {
		expected = "cached" // Explain stops at the first statement
	}
	assert.Equal(t, expected, explained, text)
}

// probes maps each key that is checked after a write to the invalidations that affect it.
var probes = map[int][]string{
	1: {"key 1", "all rows"},
	2: {"key 2", "all rows"},
	3: {"its new key", "all nulls"},
	8: {"all nulls"},
	9: {"key 9", "all nulls"},
}

func (f *fixture) verifyWrite(t *testing.T, text string, call func(*gorm.DB), expected []string, queries bool) {
	require.NoError(t, f.db.Exec("DELETE FROM products").Error)
	require.NoError(t, f.db.Create([]Product{{ID: 1, Price: 10}, {ID: 2, Price: 20}}).Error)
	isReloaded := func(id int) bool { return f.countQueries(func() { f.db.Find(&Product{}, id) }) > 0 }
	isCountReloaded := func() bool { return f.countQueries(func() { f.db.Model(&Product{}).Count(new(int64)) }) > 0 }
	for id := range probes {
		isReloaded(id)
	}
	isCountReloaded()

	var explained []string
	for _, e := range f.cache.Explain(call) {
		assert.True(t, e.Write, text)
		for _, drop := range e.Drops {
			if drop.Table != "products" {
				continue
			}
			for _, key := range drop.Keys {
				explained = append(explained, "key "+key[strings.LastIndex(key, ":")+1:])
			}
			for name, dropped := range map[string]bool{"all rows": drop.Rows, "all nulls": drop.Nulls, "queries": drop.Queries && queries} {
				if dropped {
					explained = append(explained, name)
				}
			}
		}
	}
	if slices.Contains(expected, "its new key") {
		// Explain cannot name a key that the database is yet to choose.
		explained = slices.DeleteFunc(explained, func(drop string) bool { return drop == "all nulls" })
	}
	named := slices.DeleteFunc(slices.Clone(expected), func(drop string) bool { return drop == "nothing" || drop == "its new key" })
	assert.ElementsMatch(t, named, explained, text)

	call(f.db)
	for id, drops := range probes {
		dropped := slices.ContainsFunc(drops, func(drop string) bool { return slices.Contains(expected, drop) })
		assert.Equal(t, dropped, isReloaded(id), "%s: key %d", text, id)
	}
	if queries {
		assert.Equal(t, slices.Contains(expected, "queries"), isCountReloaded(), text)
	}
}
