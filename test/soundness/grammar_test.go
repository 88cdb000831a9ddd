package soundness

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// table is one of the schema's tables: its columns, the primary key's first.
type table struct {
	name           string
	columns        []string
	keyColumnCount int
}

var tables = []table{
	{"items", []string{"id", "code", "slot", "n"}, 1},
	{"pairs", []string{"a", "b", "n"}, 2},
	{"tags", []string{"code", "n"}, 1},
	{"parts", []string{"id", "item", "n"}, 1},
}

// grammar builds one script. Every decision comes from choose, so a fuzzer's
// bytes and a seeded generator drive it alike; always choosing 0 terminates.
type grammar struct {
	dialect sqltext.Dialect
	choose  func(n int) int
	args    []any
	// literals forbids placeholders, which most drivers refuse in several statements.
	literals bool
	table    table
	alias    string
}

func (g *grammar) oneIn(n int) bool            { return g.choose(n) == n-1 }
func (g *grammar) pick(items ...string) string { return items[g.choose(len(items))] }

// pickByDialect picks among the forms of the dialect, which are separated by "|".
func (g *grammar) pickByDialect(postgres, mysql, sqlite string) string {
	return g.pick(strings.Split([]string{postgres, mysql, sqlite}[g.dialect-sqltext.Postgres], "|")...)
}

func (g *grammar) list(maxCount int, item func() string) string {
	items := make([]string, 1+g.choose(maxCount))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, ", ")
}

func (g *grammar) script() string {
	if g.literals = g.oneIn(8); g.literals {
		return g.statement() + ";" + g.space() + g.statement()
	}
	return g.statement()
}

func (g *grammar) space() string {
	if !g.oneIn(8) {
		return " "
	}
	return g.pickByDialect("\n|/* OR /* ? */ true */|-- OR true\n|--'\r", "\n|/* OR ' */|# OR 1\n|-- '\n|/*!99999 x */", "\n|/* /* ? */|--'\n|\f")
}

func (g *grammar) name(name string) string {
	switch g.choose(6) {
	case 4:
		return fmt.Sprintf(g.pickByDialect(`"%s"`, "`%s`", "`%s`|[%s]|\"%s\""), name)
	case 5:
		if g.dialect != sqltext.MySQL || len(name) < 5 && name != "tags" {
			return strings.ToUpper(name)
		}
	}
	return name
}

func (g *grammar) column() string {
	if g.oneIn(2) {
		return g.table.columns[g.choose(len(g.table.columns))]
	}
	return g.table.columns[g.choose(g.table.keyColumnCount)]
}

func (g *grammar) reference(column string) string {
	if g.oneIn(3) {
		return g.alias + "." + g.name(column)
	}
	if column == "id" && g.oneIn(12) {
		return g.pickByDialect("id", `_rowid|"id"`, "rowid")
	}
	return g.name(column)
}

func (g *grammar) value(column string) string {
	var v any = int64(g.choose(10))
	if column == "code" {
		v = g.pick("a", "b", "c", "x", "y", "", "A", "X", "a ", "x ", "á", "ý", "xxxx", "xxxxx", "it's", "7")
	}
	switch g.choose(24) {
	case 19:
		v = nil
	case 20:
		v = g.pick("1", "07", " 2", "3x", "8.0")
	case 21:
		return g.pick("1+1", "-1", "2.0", "7.4", "1e0", "(3)", "0x02", "NULL", "300", "TRUE", "0", "08", "'x' 'y'")
	case 22:
		return g.pickByDialect(`E'\x78'|$$x$$|$q$a$q$|'\'|'8'::int`, `"x"|'\x'|_utf8mb4'y'|x'78'|'a\\'`, `"x"|x'78'|'\'|"n"`)
	}
	if !g.literals && g.oneIn(2) {
		g.args = append(g.args, v)
		return strings.ReplaceAll(g.pickByDialect("$N", "?", "?|?|?N|$N"), "N", strconv.Itoa(len(g.args)))
	}
	switch v := v.(type) {
	case nil:
		return "NULL"
	case string:
		return "'" + strings.ReplaceAll(v, "'", "''") + "'"
	default:
		return fmt.Sprint(v)
	}
}

func (g *grammar) tuple(columns []string, item func(string) string) string {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = item(c)
	}
	return "(" + strings.Join(items, ", ") + ")"
}

func (g *grammar) condition(depth int) string {
	c := g.term(depth)
	for depth < 3 && g.oneIn(2) {
		depth++
		c += g.space() + g.pickByDialect("AND|AND|and|OR", "AND|AND|&&|OR|XOR|or", "AND|AND|and|OR") + g.space() + g.term(depth)
	}
	return c
}

func (g *grammar) term(depth int) string {
	c, key := g.column(), g.table.columns[:g.table.keyColumnCount]
	switch g.choose(20) - 6*min(depth/3, 1) {
	case 6:
		return g.value(c) + " = " + g.reference(c)
	case 7, 8:
		return g.reference(c) + g.pick(" IN (", " IN (", " NOT IN (") + g.list(3, func() string { return g.value(c) }) + ")"
	case 9, 10:
		return g.tuple(key, g.reference) + " IN (" + g.list(3, func() string { return g.tuple(key, g.value) }) + ")"
	case 11:
		return g.reference(c) + g.pick(" >= ", " <> ", " <= ", " != ") + g.value(c)
	case 12:
		return g.reference("n") + " BETWEEN 0 AND " + g.pick("5", g.reference(c)+" = 0")
	case 13:
		if g.dialect == sqltext.MySQL {
			return "n > 2 " + g.pick("|| n < 2", "/*! OR n < 2 */", "/*M!100000 OR 1 */", `AND 'a' <> '\' OR 1 -- '`+"\n", "--1 OR 1")
		}
		return "n > 2.OR n < 1"
	case 14, 15, 16:
		return "(" + g.condition(depth+1) + ")"
	case 17:
		return "NOT " + g.term(depth+1)
	case 18:
		return "CASE WHEN " + g.condition(depth+1) + " THEN 1 = 0 ELSE 1 = 1 END"
	case 19:
		return "EXISTS (SELECT 1 FROM items WHERE id = 1)"
	}
	return g.reference(c) + " = " + g.value(c)
}

func (g *grammar) where() string {
	if g.oneIn(12) {
		return ""
	}
	where := g.space() + "WHERE " + g.condition(0)
	if g.oneIn(8) {
		where += g.pickByDialect(" RETURNING n", " ORDER BY n LIMIT 2", " RETURNING n")
	}
	return where
}

func (g *grammar) assignments(upsert bool) string {
	return g.list(2, func() string {
		c := g.table.columns[g.choose(len(g.table.columns))]
		switch n := g.choose(12); {
		case n == 8:
			return g.name(c) + " = " + g.reference(c)
		case n == 9:
			return c + " = " + g.pick(g.alias+".n + 5", "DEFAULT")
		case n == 10:
			return g.pickByDialect("(n, "+c+") = (9, 8)", "_rowid = 9|n = 9", "(n, "+c+") = (9, 8)|rowid = 9")
		case upsert && n > 3:
			return c + " = " + fmt.Sprintf(g.pickByDialect("excluded.%s", "VALUES(%s)", "excluded.%s"), g.pick(c, c, c, "n"))
		}
		return g.name(c) + " = " + g.value(c)
	})
}

func (g *grammar) statement() string {
	g.table = tables[g.choose(len(tables)+1)%len(tables)]
	g.alias = g.table.name
	target := g.name(g.table.name)
	if g.oneIn(8) {
		target = g.pickByDialect("public.", "", "main.") + target
	}
	kind := g.choose(10)
	if kind >= 6 {
		return g.insert(target)
	}
	if g.oneIn(5) && (kind < 3 || g.dialect != sqltext.MySQL) {
		g.alias, target = "x", target+" AS x"
	}
	switch {
	case kind < 3:
		return "UPDATE " + g.pickByDialect("|||ONLY ", "|||IGNORE ", "||OR REPLACE |OR IGNORE |OR FAIL ") + target + " SET " + g.assignments(false) + g.where()
	case kind < 5:
		return "DELETE FROM " + target + g.where()
	}
	form := g.pickByDialect(
		"UPDATE {t} SET n = 9 FROM parts o WHERE o.id = 1 AND {w}|DELETE FROM {t} USING items o WHERE o.id = 1 AND {w}|"+
			"WITH d AS (DELETE FROM {t} WHERE {w} RETURNING 1) SELECT 1|EXPLAIN ANALYZE DELETE FROM {t} WHERE {w}|"+
			"MERGE INTO {t} USING (SELECT 1) o ON {w} WHEN MATCHED THEN UPDATE SET n = 9|SELECT bump() FROM {t} WHERE {w}",
		"UPDATE {t}, parts o SET o.item = 2, {a}.n = 9 WHERE o.id = 1 AND {w}|DELETE o FROM {t} JOIN pairs o WHERE {w}|"+
			"DELETE FROM {a} USING {t}, items o WHERE o.id = 1 AND {w}|ANALYZE DELETE FROM {t} WHERE {w}|SELECT bump() FROM {t} WHERE {w}",
		"UPDATE {t} SET n = 9 FROM (SELECT 1 AS id) o WHERE o.id = 1 AND {w}|WITH items AS (SELECT 1 AS id) DELETE FROM {t} WHERE {w}")
	return strings.NewReplacer("{t}", target, "{a}", g.alias, "{w}", g.condition(1)).Replace(form)
}

func (g *grammar) insert(target string) string {
	sql := g.pickByDialect("INSERT", "INSERT|INSERT|INSERT IGNORE|REPLACE", "INSERT|INSERT|INSERT OR IGNORE|REPLACE") + " INTO " + target + " "
	columns := g.table.columns
	if !g.oneIn(5) {
		columns = nil
		for _, c := range g.table.columns {
			if !g.oneIn(6) {
				columns = append([]string{c}, columns...)
			}
		}
		sql += g.tuple(columns, g.name)
	}
	if g.oneIn(10) {
		sql += " SELECT " + strings.Trim(g.tuple(columns, g.value), "()") + " WHERE true"
	} else {
		sql += " VALUES " + g.list(3, func() string {
			return g.tuple(columns, func(c string) string {
				if g.dialect != sqltext.SQLite && g.oneIn(12) {
					return "DEFAULT"
				}
				return g.value(c)
			})
		})
	}
	if g.oneIn(2) {
		return sql
	}
	if g.dialect == sqltext.MySQL {
		return sql + " ON DUPLICATE KEY UPDATE " + g.assignments(true)
	}
	sql += " ON CONFLICT " + g.pick(g.tuple(g.table.columns[:g.table.keyColumnCount], g.name), "(code)", "", g.tuple(g.table.columns[:g.table.keyColumnCount], g.name))
	if g.oneIn(4) {
		return sql + " DO NOTHING"
	}
	return sql + " DO UPDATE SET " + g.assignments(true)
}
