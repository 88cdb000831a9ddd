package planner

import (
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// FindTableName returns the one plain table that a statement reads from. It is false
// for an alias, a subquery or anything else that GORM passes on as it was written.
func FindTableName(stmt *gorm.Statement) (sqltext.Name, bool) {
	if from, ok := stmt.Clauses["FROM"]; ok && from.Expression != nil && from.Expression != fromTable.Expression {
		if f, ok := from.Expression.(clause.From); !ok || len(f.Tables) > 0 {
			return sqltext.Name{}, false
		}
	}
	if stmt.TableExpr == nil {
		return sqltext.Name{Table: stmt.Table}, isPlainName(stmt.Table)
	}
	quotes := "`\""
	switch stmt.Name() {
	case "postgres":
		quotes = `"`
	case "mysql":
		quotes = "`"
	}
	unquote := func(part string) (string, bool) {
		if len(part) < 2 || part[0] != part[len(part)-1] || strings.IndexByte(quotes, part[0]) < 0 {
			return "", false
		}
		part = part[1 : len(part)-1]
		return part, isPlainName(part)
	}
	text := strings.TrimSpace(stmt.TableExpr.SQL)
	name := sqltext.SplitName(text)
	isQualified := name.Table != text
	var ok bool
	if name.Table, ok = unquote(name.Table); ok && isQualified {
		name.Schema, ok = unquote(name.Schema)
	}
	return name, ok && len(stmt.TableExpr.Vars) == 0
}

func isPlainName(name string) bool {
	for i := range len(name) {
		if b := name[i]; b == '.' || b == '`' || b == '"' || b == 0 {
			return false
		}
	}
	return name != ""
}
