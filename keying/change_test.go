package keying

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func formatRange(format string, from, dependencyEdge int) string {
	var items []string
	for i := from; i <= dependencyEdge; i++ {
		items = append(items, fmt.Sprintf(format, i))
	}
	return strings.Join(items, ",")
}

func TestReplaceKeysWithScopes(t *testing.T) {
	r := NewRegistry(newTestTables())
	for query, expected := range map[string]string{
		"DELETE FROM users WHERE id = 1":                                        "users: rows",
		"INSERT INTO users VALUES (1, 'a', 0)":                                  "users: absence unique",
		"UPDATE users SET email = 'a' WHERE id = 1":                             "users: rows unique",
		"INSERT INTO items VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = 1":  "items: rows absence",
		"INSERT INTO items VALUES (1, 1); UPDATE items SET n = 2 WHERE id = 1 ": "items: rows absence",
	} {
		c := newChange(r, query)
		merged := &Change{}
		merged.Merge(c)
		for _, c := range []*Change{c.Clone(), merged, c} {
			c.ReplaceKeysWithScopes()
			assert.Equal(t, expected, formatChange(c), query)
		}
	}

	external := &Change{Tables: map[string]*TableChange{"s.t": {Keys: map[string]bool{"s.t:1": false}}}}
	external.ReplaceKeysWithScopes()
	assert.Equal(t, "t: rows absence unique", formatChange(external), "keys of unknown origin")
}

func TestTooManyKeysBecomeScopes(t *testing.T) {
	r := NewRegistry(newTestTables())
	insert := func(from, dependencyEdge int) string {
		return "INSERT INTO items (id) VALUES " + formatRange("(%d)", from, dependencyEdge)
	}
	full := newChange(r, insert(1, maxChangedKeys))
	assert.Len(t, full.Tables["s.items"].Keys, maxChangedKeys)
	full.Merge(newChange(r, insert(-1, -1)))
	assert.Equal(t, "items: absence", formatChange(full))
	assert.Equal(t, "items: absence", formatChange(newChange(r, insert(1, maxChangedKeys+5))))

	list := formatRange("%d", 1, 5000)
	assert.Equal(t, "pairs: rows", formatChange(newChange(r, "DELETE FROM pairs WHERE a IN ("+list+") AND b IN ("+list+")")))
}

func TestMergeAndCloneShareNothing(t *testing.T) {
	r := NewRegistry(newTestTables())
	a, b := newChange(r, "INSERT INTO items VALUES (1, 1)"), newChange(r, "DELETE FROM items WHERE id IN (1, 2)", "TRUNCATE users")
	clone := a.Clone()
	b.AddEverything()
	a.Merge(b)
	assert.Equal(t, "items: 1+ 2 users: rows schema", formatChange(a))
	a.ReplaceKeysWithScopes()
	assert.Equal(t, "items: 1+", formatChange(clone))
	assert.Equal(t, "items: 1 2 users: rows schema", formatChange(b))
}

func TestExtendToRegistry(t *testing.T) {
	r := NewRegistry(newTestTables())
	for query, expected := range map[string]string{
		"DELETE FROM items WHERE id = 1":  "items: rows",
		"INSERT INTO items VALUES (1, 1)": "items: absence unique",
		"UPDATE owners SET id = 1":        "parts: rows absence unique queries",
		"SELECT bump()":                   "parts: rows absence unique queries",
		"DROP TABLE items":                "items: rows absence unique schema",
		"INSERT INTO owners VALUES (1)":   "",
		"DELETE FROM other":               "",
	} {
		c := newChange(nil, query)
		assert.True(t, c.IsEmpty() && c.HasWrites(), query)
		merged := &Change{}
		merged.Merge(c)
		for _, c := range []*Change{c.Clone(), merged, c} {
			assert.Equal(t, expected != "", c.ExtendToRegistry(r), query)
			assert.Equal(t, expected, formatChange(c), query)
			assert.False(t, c.ExtendToRegistry(r))
		}
	}

	c := newChange(nil, "CALL p()")
	assert.True(t, c.ExtendToRegistry(r))
	assert.Len(t, c.Tables, len(r.ListTables()))
	assert.False(t, newChange(r, "SELECT count(*) FROM items").HasWrites())
}

func TestExtendToRegistryAddsOnlyNewRecords(t *testing.T) {
	c := newChange(NewRegistry(newTestTables()), "DELETE FROM items WHERE id = 1", "DELETE FROM users WHERE id = 1")
	assert.False(t, c.ExtendToRegistry(NewRegistry(newTestTables())), "equal records")
	assert.False(t, c.ExtendToRegistry(NewRegistry(newTestTables()[:2])), "vanished records")
	changed := newTestTables()[:2]
	changed[1].CachesQueries = true
	assert.True(t, c.ExtendToRegistry(NewRegistry(changed)))
	assert.Equal(t, "items: 1 users: rows queries", formatChange(c))
}

func TestWriteTargetsAreBounded(t *testing.T) {
	c := newChange(nil, "DELETE FROM items", "TRUNCATE "+formatRange("t%d", 1, 3*maxWriteTargets))
	assert.LessOrEqual(t, len(c.targets), maxWriteTargets)
	assert.True(t, c.ExtendToRegistry(NewRegistry(newTestTables()[:1])))
	assert.Equal(t, "items: rows absence unique", formatChange(c))
}
