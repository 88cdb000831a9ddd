package catalog

import (
	"context"
	"regexp"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// sqliteFunctions lists the functions of the connection that are not compiled into
// SQLite's core, and whether all overloads of each have the flag SQLITE_DETERMINISTIC.
// PRAGMA case_sensitive_like registers both forms of the built-in LIKE anew.
const sqliteFunctions = `SELECT name, min(flags & 0x800) > 0 FROM pragma_function_list WHERE NOT builtin
GROUP BY name HAVING NOT (name = 'like' AND min(narg) = 2 AND max(narg) = 3)`

// sqliteExtensionFunction matches the functions of SQLite's own extensions, which are
// registered like an application's but write no ordinary table.
var sqliteExtensionFunction = regexp.MustCompile(`^(match|snippet|offsets|matchinfo|optimize|highlight|bm25|(fts[35]|rtree|geopoly)\w*)$`)

// mayWriteSQLite takes a row of sqliteFunctions.
func mayWriteSQLite(function textRow) bool {
	return !function.getBool(1) && !sqliteExtensionFunction.MatchString(function[0])
}

const sqliteDefinitions = `SELECT type, tbl_name, sql FROM main.sqlite_master WHERE type IN ('table', 'index', 'view') AND sql IS NOT NULL`

// addFunctions adds the application-defined functions, whose code cannot be read, and
// the definitions that call those that may write.
func (s sqlite) addFunctions(ctx context.Context, g *graph) error {
	rows, err := queryText(ctx, s.q, sqliteFunctions)
	if err != nil {
		return err
	}
	hasWriters := false
	for _, r := range rows {
		f := g.parseRoutine("", "")
		f.readOnly = !mayWriteSQLite(r)
		hasWriters = hasWriters || !f.readOnly
		g.addFunction(r[0], f)
	}
	if !hasWriters {
		return nil
	}
	if rows, err = queryText(ctx, s.q, sqliteDefinitions); err != nil {
		return err
	}
	for _, r := range rows {
		table := relationName{Schema: sqliteMain, Table: r[1]}
		if r[0] == "view" {
			code := newAlias(sqltext.Parse(sqltext.SQLite, extractViewQuery(r[2])).Symbols...)
			g.addFunction(sqltext.TablePrefix+r[1], code)
			g.triggers = append(g.triggers, trigger{table: table, on: sqltext.AnyRowOp, code: code})
			continue
		}
		for _, symbol := range sqltext.Parse(sqltext.SQLite, r[2]).Symbols {
			if g.functions[symbol] != nil && !strings.HasPrefix(symbol, sqltext.TablePrefix) {
				g.triggers = append(g.triggers, trigger{table: table, on: sqltext.Insert | sqltext.Update, code: newAlias(symbol)})
			}
		}
	}
	return nil
}

var sqliteTimeType = regexp.MustCompile(`(?i)DATE|TIME|INT|REAL|FLOA|DOUB`) //nolint:misspell // SQLite matches these prefixes

// classifySQLiteType takes a column that is declared as a date or a number to hold one.
func classifySQLiteType(declared string) timeClass {
	if sqliteTimeType.MatchString(declared) {
		return dateClass
	}
	return otherClass
}
