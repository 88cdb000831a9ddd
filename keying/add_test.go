package keying

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/internal/sqltext"
)

func newTestTables() []*Table {
	id := Index{{Name: "id", Kind: Integer, AutoIncrement: true}}
	email, team := Column{Name: "email", Kind: Text, Length: 8}, Column{Name: "team", Kind: Integer}
	return []*Table{
		{Schema: "s", Name: "items", Key: id, Columns: []string{"id", "n"}},
		{Schema: "s", Name: "users", Key: id, Uniques: []Index{{email}}, HasOtherConstraints: true, Columns: []string{"id", "email", "n"}},
		{Schema: "s", Name: "seats", Key: id, Uniques: []Index{{team, email}, {team, id[0]}}, HasOtherConstraints: true},
		{Schema: "s", Name: "pairs", Key: Index{{Name: "a", Kind: Integer}, {Name: "b", Kind: Integer}}},
		{Schema: "s", Name: "stamped", RewritesOnUpdate: true, Key: Index{{Name: "id", Kind: Integer, Computed: true}}},
		{Schema: "s", Name: "greedy", Key: id, HasOtherConstraints: true, ReplacesOnConflict: true},
		{Schema: "s", Name: "parts", Key: id, CachesQueries: true, Routines: []string{"bump"}, Causes: []Cause{
			{Schema: "s", Table: "owners", On: sqltext.Delete, Effect: sqltext.Delete},
			{Schema: "s", Table: "owners", On: sqltext.Update, Columns: []string{"id"}, Effect: sqltext.Update},
			{Schema: "s", Table: "events", On: sqltext.Insert, Effect: sqltext.Insert},
		}},
	}
}

var dialectsByInitial = map[rune]sqltext.Dialect{'p': sqltext.Postgres, 'm': sqltext.MySQL, 's': sqltext.SQLite}

func newStatement(d sqltext.Dialect, query string, args ...any) Statement {
	for i := 1; d == sqltext.Postgres && strings.Contains(query, "?"); i++ {
		query = strings.Replace(query, "?", fmt.Sprint("$", i), 1)
	}
	return Statement{Dialect: d, Script: sqltext.Parse(d, query), Args: args}
}

func newChange(r *Registry, queries ...string) *Change {
	var c Change
	for _, query := range queries {
		c.Add(r, newStatement(sqltext.Postgres, query))
	}
	return &c
}

// formatChange lists each table's keys, "+" after those that may be created, and scopes.
func formatChange(c *Change) string {
	var out []string
	for _, id := range slices.Sorted(maps.Keys(c.Tables)) {
		t := c.Tables[id]
		out = append(out, strings.TrimPrefix(id, "s.")+":")
		literals := map[string]bool{}
		for key, mayBeCreated := range t.Keys {
			literals[recoverLiteral(key)] = mayBeCreated
		}
		for _, key := range slices.Sorted(maps.Keys(literals)) {
			if out = append(out, strings.TrimPrefix(key, id+":")); literals[key] {
				out[len(out)-1] += "+"
			}
		}
		for i, name := range []string{"rows", "absence", "unique", "queries"} {
			if t.Scopes&(1<<i) != 0 {
				out = append(out, name)
			}
		}
	}
	if c.ChangesSchema {
		out = append(out, "schema")
	}
	return strings.Join(out, " ")
}

type nilReceiverValuer struct{}

func (*nilReceiverValuer) Value() (driver.Value, error) { return "7", nil }

func TestAdd(t *testing.T) {
	r, seven := NewRegistry(newTestTables()), 7
	for _, c := range []struct {
		dialects, sql, expected string
		args                    []any
	}{
		{"pms", "SELECT * FROM items", "", nil},
		{"pms", "DELETE FROM other", "", nil},
		{"pm", "DELETE FROM elsewhere.items", "", nil},
		{"s", "DELETE FROM attached.items", "items: rows", nil},
		{"pms", "UPDATE S.ITEMS SET n = ? WHERE ID = ? AND n >= ?", "items: 7", []any{1, &seven, 3}},
		{"p", `DELETE FROM items WHERE "ID" = 1`, "items: rows", nil},
		{"pms", "DELETE FROM items WHERE id IN (1, NULL, ?) OR id = '3'", "items: 1 3", []any{(*int)(nil)}},
		{"pms", "DELETE FROM items WHERE id = ?", "items: rows", []any{&nilReceiverValuer{}, 1}},
		{"pms", "DELETE FROM items WHERE id = ?", "items: rows", []any{(*nilReceiverValuer)(nil)}},
		{"pms", "DELETE FROM items WHERE id = ?", "items: rows", nil},
		{"s", "DELETE FROM items WHERE n = $1 AND id = $2", "items: rows", []any{sql.Named("2", 5), 1}},
		{"pms", "DELETE FROM items WHERE id IN (1, '01')", "items: rows", nil},
		{"pms", "DELETE FROM items WHERE id IN (1, 2) AND id = 2", "items: 2", nil},
		{"pms", "DELETE FROM items WHERE id = 0", "items: 0", nil},
		{"pms", "DELETE FROM items WHERE id = 1 OR n = 2", "items: rows", nil},
		{"pms", "UPDATE items SET n = 1, id = id", "items: rows", nil},
		{"pms", "UPDATE items SET id = 2 WHERE id = 1", "items: 1 2+", nil},
		{"pms", "UPDATE items SET id = id + 1 WHERE id = 1", "items: 1 absence", nil},
		{"ms", "UPDATE items SET id = 2, id = 3 WHERE id = 1", "items: 1 absence", nil},
		{"s", "UPDATE items SET rowid = 2 WHERE id = 1", "items: rows absence unique", nil},
		{"pms", "DELETE FROM pairs WHERE a = 1", "pairs: rows", nil},
		{"pms", "DELETE FROM pairs WHERE a = 1 AND (b = 2 OR b IN (3))", "pairs: 1,2 1,3", nil},
		{"pms", "DELETE FROM pairs WHERE (b, a) IN ((1, 2), (3, 4))", "pairs: 2,1 4,3", nil},
		{"pms", "DELETE FROM pairs WHERE a = 1 AND b = 2 OR a = 3", "pairs: rows", nil},
		{"pms", "UPDATE pairs SET b = 9 WHERE a IN (1, 2) AND b = 3", "pairs: 1,3 1,9+ 2,3 2,9+", nil},
		{"pms", "UPDATE pairs SET b = 9", "pairs: rows absence", nil},
		{"pms", "DELETE FROM stamped WHERE id = 1", "stamped: 1", nil},
		{"pms", "UPDATE stamped SET n = 1 WHERE id = 1", "stamped: 1 absence", nil},
		{"pms", "INSERT INTO stamped (id) VALUES (1)", "stamped: absence", nil},

		{"pms", "UPDATE users SET n = 1 WHERE id = 1", "users: 1", nil},
		{"pms", "UPDATE users SET email = 'a' WHERE n = 1", "users: email=a rows", nil},
		{"pms", "UPDATE users SET email = lower(email) WHERE id = 1", "users: 1 unique", nil},
		{"pms", "UPDATE users SET email = 'longer than 8' WHERE id = 1", "users: 1 unique", nil},
		{"ps", "UPDATE users SET email = NULL WHERE id = 1", "users: 1", nil},
		{"m", "UPDATE users SET email = NULL WHERE id = 1", "users: 1 email=", nil},
		{"pms", "UPDATE seats SET team = 2, email = 'a' WHERE id = 1", "seats: 1 team,email=2,a team,id=2,1", nil},
		{"pms", "UPDATE seats SET email = 'a' WHERE id = 1", "seats: 1 unique", nil},
		{"m", "UPDATE seats x, other seats SET x.team = 2, seats.email = 'a' WHERE x.id = 1", "seats: 1 unique", nil},
		{"s", "UPDATE OR REPLACE items SET id = 2 WHERE id = 1", "items: 1 2+", nil},
		{"s", "UPDATE OR REPLACE items SET id = n WHERE id = 1", "items: rows absence", nil},
		{"s", "UPDATE OR REPLACE users SET n = 2 WHERE id = 1", "users: rows", nil},
		{"s", "UPDATE greedy SET n = 2 WHERE id = 1", "greedy: rows", nil},

		{"pms", "INSERT INTO users (email, id) VALUES (?, ?), ('b', 2)", "users: 1+ 2+ email=a email=b", []any{"a", 1}},
		{"pms", "INSERT INTO users VALUES (1, ?, 0)", "users: 1+", []any{sql.NullString{}}},
		{"m", "INSERT IGNORE INTO users VALUES (1, NULL, 0)", "users: 1+ email=", nil},
		{"m", "INSERT INTO users SET id = 1, email = 'a'", "users: 1+ email=a", nil},
		{"pms", "INSERT INTO users VALUES (1, 'a')", "users: absence unique", nil},
		{"pms", "INSERT INTO users (n) VALUES (1)", "users: absence unique", nil},
		{"pms", "INSERT INTO items VALUES (1, 1) UNION SELECT 2, 2", "items: absence", nil},
		{"pms", "INSERT INTO items VALUES (NULL, 1)", "items: absence", nil},
		{"m", "INSERT INTO items VALUES ('0', 1)", "items: absence", nil},
		{"ps", "INSERT INTO items VALUES (0, 1)", "items: 0+", nil},
		{"s", "INSERT INTO items (id, id) VALUES (1, 2)", "items: absence", nil},
		{"p", "INSERT INTO items OVERRIDING USER VALUE VALUES (1, 1)", "items: absence", nil},
		{"s", "INSERT INTO greedy (id) VALUES (1)", "greedy: 1+ rows", nil},
		{"ms", "REPLACE INTO items VALUES (1, 1)", "items: 1+", nil},
		{"ms", "REPLACE INTO items SELECT 1, 1", "items: rows absence", nil},
		{"ms", "REPLACE INTO users VALUES (1, 'a', 1)", "users: 1+ email=a rows", nil},
		{"ps", "INSERT INTO users (email) VALUES ('a') ON CONFLICT DO NOTHING", "users: email=a absence", nil},
		{"m", "INSERT INTO users (email) VALUES ('a') ON DUPLICATE KEY UPDATE id = id", "users: email=a absence", nil},
		{"m", "INSERT INTO stamped (n) VALUES (1) ON DUPLICATE KEY UPDATE id = id", "stamped: rows absence", nil},
		{"ps", "INSERT INTO users VALUES (1, 'a', 0) ON CONFLICT (id) DO UPDATE SET email = excluded.email", "users: 1+ email=a", nil},
		{"ps", "INSERT INTO users VALUES (1, 'a', 0) ON CONFLICT (id) DO UPDATE SET id = 2, email = 'b'", "users: 1+ 2+ email=a email=b", nil},
		{"ps", "INSERT INTO users VALUES (1, 'a', 0) ON CONFLICT (email) DO UPDATE SET n = 1", "users: 1+ email=a rows", nil},
		{"s", "INSERT INTO users VALUES (1, 'a', 0) ON CONFLICT (id) DO NOTHING ON CONFLICT DO UPDATE SET n = 1", "users: 1+ email=a rows", nil},
		{"m", "INSERT INTO users VALUES (88, 'b', 0) ON DUPLICATE KEY UPDATE n = 1", "users: 88+ email=b rows", nil},
		{"m", "INSERT INTO items VALUES (1, 0) AS v ON DUPLICATE KEY UPDATE id = v.id, n = 1 RETURNING id, n", "items: 1+", nil},
		{"p", "INSERT INTO items (n) VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 1", "items: rows absence", nil},
		{"s", "INSERT INTO items (n) VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 1", "items: absence", nil},
		{"p", "MERGE INTO items USING o ON true WHEN MATCHED THEN UPDATE SET n = 1", "items: rows absence", nil},
		{"pm", "TRUNCATE items", "items: rows", nil},

		{"pms", "DELETE FROM parts WHERE id = 1", "parts: 1 queries", nil},
		{"pms", "DELETE FROM owners WHERE id = 1", "parts: rows queries", nil},
		{"pms", "UPDATE owners SET n = 1; INSERT INTO owners VALUES (1)", "", nil},
		{"pms", "UPDATE owners SET ID = 1", "parts: rows absence unique queries", nil},
		{"s", "UPDATE owners SET oid = 1", "parts: rows absence unique queries", nil},
		{"m", "INSERT INTO owners VALUES (1) ON DUPLICATE KEY UPDATE id = id", "", nil},
		{"ms", "REPLACE INTO owners VALUES (1)", "parts: rows queries", nil},
		{"pms", "INSERT INTO events VALUES (1)", "parts: absence unique queries", nil},
		{"pms", "SELECT Bump(), other()", "parts: rows absence unique queries", nil},
		{"pms", "ALTER TABLE other ADD n int", "", nil},
		{"pms", "ALTER TABLE items ADD n int", "items: rows absence unique schema", nil},
		{"pms", "DROP TABLE events", "parts: rows absence unique queries schema", nil},
		{"pms", "DROP VIEW v", "schema", nil},
	} {
		for _, initial := range c.dialects {
			var change Change
			change.Add(r, newStatement(dialectsByInitial[initial], c.sql, c.args...))
			assert.Equal(t, c.expected, formatChange(&change), "%c: %s", initial, c.sql)
			assert.Equal(t, c.expected == "", change.IsEmpty())
		}
	}
}

func TestAddUnknownReachesEveryTable(t *testing.T) {
	c := newChange(NewRegistry(newTestTables()[5:]), "CALL p()")
	assert.Equal(t, "greedy: rows absence unique parts: rows absence unique queries", formatChange(c))
}

func TestAddResolvesSchemas(t *testing.T) {
	key := Index{{Name: "id", Kind: Integer}}
	r := NewRegistry([]*Table{{Schema: "a", Name: "t", Key: key}, {Schema: "b", Name: "t", Key: key}, {Schema: "c", Name: "T", Key: key}})
	for _, c := range []struct{ dialects, schema, sql, expected string }{
		{"pms", "a", "DELETE FROM t", "a.t: rows"},
		{"pm", "a", "DELETE FROM b.t", "b.t: rows"},
		{"pms", "", "DELETE FROM t", "a.t: rows b.t: rows c.T: rows"},
		{"ps", "z", "DELETE FROM t", "a.t: rows b.t: rows c.T: rows"},
		{"m", "z", "DELETE FROM t", ""},
		{"p", "c", "DELETE FROM T", "a.t: rows b.t: rows c.T: rows"},
		{"m", "a", "USE b; DELETE FROM t", "a.t: rows b.t: rows c.T: rows"},
	} {
		for _, initial := range c.dialects {
			s := newStatement(dialectsByInitial[initial], c.sql)
			s.Schema = c.schema
			var change Change
			change.Add(r, s)
			assert.Equal(t, c.expected, formatChange(&change), "%c in %q: %s", initial, c.schema, c.sql)
		}
	}
}

func TestAddIgnoresSchemasOutsideTheSearchPath(t *testing.T) {
	key := Index{{Name: "id", Kind: Integer}}
	r := NewRegistry([]*Table{{Schema: "a", Name: "t", Key: key}, {Schema: "b", Name: "t", Key: key}})
	s := newStatement(sqltext.Postgres, "DELETE FROM t")
	s.Schema, s.SearchPath = "z", []string{"z", "b"}
	var change Change
	change.Add(r, s)
	assert.Equal(t, "b.t: rows", formatChange(&change))
	assert.True(t, change.ExtendToRegistry(r.WithTable(&Table{Schema: "z", Name: "t", Key: key})))
}

func TestSearchPathDoesNotOutliveItsSchemaGeneration(t *testing.T) {
	key := Index{{Name: "id", Kind: Integer}}
	before, after := NewRegistry([]*Table{{Schema: "a", Name: "t", Key: key}}), NewRegistry([]*Table{{Schema: "b", Name: "t", Key: key}})
	s := newStatement(sqltext.Postgres, "DELETE FROM t")
	s.Schema, s.SearchPath, s.PathRegistry = "a", []string{"a"}, before

	var extended, addedLate Change
	extended.Add(before, s)
	assert.False(t, extended.ExtendToRegistry(before.WithTable(&Table{Schema: "c", Name: "t", Key: key})))
	assert.True(t, extended.ExtendToRegistry(after))
	assert.Equal(t, "a.t: rows b.t: rows", formatChange(&extended))
	addedLate.Add(after, s)
	assert.Equal(t, "b.t: rows", formatChange(&addedLate))
}

func TestAddUsesEveryRecord(t *testing.T) {
	older, newer := newTestTables()[1], newTestTables()[1]
	older.Uniques, older.CachesQueries = nil, true
	r := NewRegistry([]*Table{older, newer, newTestTables()[1]})
	assert.Len(t, r.ListTables(), 2)
	assert.Equal(t, "users: 1 email=a queries", formatChange(newChange(r, "UPDATE users SET email = 'a' WHERE id = 1")))
}

func TestGeneratedKeys(t *testing.T) {
	r := NewRegistry(newTestTables())
	for _, c := range []struct {
		dialects, sql string
		rows          int
	}{
		{"pms", "INSERT INTO items (n) VALUES (1), (2)", 2},
		{"ps", "INSERT INTO items DEFAULT VALUES RETURNING id", 1},
		{"m", "INSERT INTO items VALUES ()", 1},
		{"pm", "INSERT INTO items VALUES (DEFAULT, 1)", 1},
		{"ms", "INSERT INTO items VALUES (NULL, 1)", 1},
		{"pms", "INSERT INTO items VALUES (0, 1)", 0},
		{"ms", "INSERT INTO items VALUES (NULL, 1), (5, 1)", 0},
		{"pms", "INSERT INTO items (n) SELECT 1", 0},
		{"ps", "INSERT INTO items (n) VALUES (1) ON CONFLICT DO NOTHING", 1},
		{"m", "INSERT INTO items (n) VALUES (1) ON DUPLICATE KEY UPDATE id = id", 1},
		{"m", "INSERT INTO items (n) VALUES (1) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id + 1)", 0},
		{"ms", "REPLACE INTO items (n) VALUES (1)", 0},
		{"m", "INSERT IGNORE INTO items (n) VALUES (1)", 1},
		{"s", "INSERT INTO items (rowid) VALUES (1)", 0},
		{"pms", "INSERT INTO items (n) VALUES (1); INSERT INTO items (n) VALUES (1)", 0},
		{"pms", "INSERT INTO pairs (n) VALUES (1)", 0},
		{"pms", "INSERT INTO stamped (n) VALUES (1)", 0},
		{"pms", "INSERT INTO events (n) VALUES (1)", 0},
	} {
		for _, initial := range c.dialects {
			table, rows, ok := r.MatchGeneratedInsert(newStatement(dialectsByInitial[initial], c.sql))
			assert.Equal(t, []any{c.rows, c.rows > 0, c.rows > 0}, []any{rows, ok, table != nil}, "%c: %s", initial, c.sql)
		}
	}

	s := newStatement(sqltext.MySQL, "INSERT INTO users (email) VALUES ('a'), ('b')")
	isComplete := false
	addKeys := func(keys ...any) string {
		var c Change
		c.AddGenerated(r, s, keys, isComplete)
		return formatChange(&c)
	}
	assert.Equal(t, "users: 4+ 5+ email=a email=b", addKeys(4, uint(5)))
	assert.Equal(t, "users: email=a email=b absence", addKeys(4), "too few keys")
	assert.Equal(t, "users: email=a email=b absence", addKeys(4, 0), "a key that was not reported")
	isComplete = true
	assert.Equal(t, "users: 4+ email=a email=b", addKeys(4), "one row was skipped")
	assert.Equal(t, "users: email=a email=b", addKeys(), "every row was skipped")
	assert.Equal(t, "users: email=a email=b absence", addKeys(4, 5, 6), "too many keys")
}

func TestAddKeys(t *testing.T) {
	r := NewRegistry(newTestTables())
	for _, c := range []struct {
		table    string
		keys     [][]any
		expected string
	}{
		{"Items", [][]any{{1}, {"2"}}, "items: 1+ 2+"},
		{"users", [][]any{{1}}, "users: 1+ unique"},
		{"items", [][]any{{1}, {1.5}}, "items: rows absence"},
		{"items", nil, "items: rows absence unique"},
		{"owners", [][]any{{1}}, "parts: rows absence unique queries"},
		{"other", [][]any{{1, 2, 3}}, ""},
	} {
		var change Change
		require.NoError(t, change.AddKeys(r, sqltext.Name{Table: c.table}, c.keys))
		assert.Equal(t, c.expected, formatChange(&change))
		assert.True(t, change.HasWrites())
	}

	var change Change
	err := change.AddKeys(r, sqltext.Name{Table: "pairs"}, [][]any{{1, 2}, {3}})
	require.EqualError(t, err, `key 2 has 1 parts, but the primary key of "pairs" has 2: ["a" "b"]`)
	assert.False(t, change.HasWrites())
}

func BenchmarkAdd(b *testing.B) {
	r, reader := NewRegistry(newTestTables()), sqltext.NewParseCache(sqltext.Postgres)
	args := []any{1, 9527}
	for name, query := range map[string]string{
		"update":   `UPDATE "users" SET "n"=$1 WHERE "users"."deleted_at" IS NULL AND "id" = $2`,
		"uncached": `UPDATE "other" SET "n"=$1 WHERE "id" = $2`,
		"select":   `SELECT * FROM "users" WHERE "n" = $1 LIMIT $2`,
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				var c Change
				c.Add(r, Statement{Dialect: sqltext.Postgres, Script: reader.Parse(query), Args: args, Schema: "s"})
			}
		})
	}
}
