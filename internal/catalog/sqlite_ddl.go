package catalog

import (
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// tokens is the outermost level of some DDL: a group in parentheses is one token.
type tokens []sqltext.Token

// tokenize reads DDL that SQLite has accepted.
func tokenize(ddl string) (all tokens) {
	tokenizer, depth, start := sqltext.NewTokenizer(sqltext.SQLite, ddl), 0, 0
	for t := tokenizer.Next(); t.Text != ""; t = tokenizer.Next() {
		if depth == 0 {
			start = t.Offset
		}
		if t.Is("(") {
			depth++
		} else if t.Is(")") && depth > 0 {
			depth--
		}
		if depth == 0 {
			all = append(all, sqltext.Token{Text: ddl[start:t.End()], Offset: start})
		}
	}
	return all
}

// findKeyword finds the first of any of the lower-case words.
func (ts tokens) findKeyword(words ...string) int {
	return slices.IndexFunc(ts, func(t sqltext.Token) bool { return slices.ContainsFunc(words, t.Is) })
}

func (ts tokens) split(word string) []tokens {
	var parts []tokens
	for i := ts.findKeyword(word); i >= 0; i = ts.findKeyword(word) {
		parts, ts = append(parts, ts[:i]), ts[i+1:]
	}
	return append(parts, ts)
}

// splitTableDefinitions returns the columns and constraints of a CREATE TABLE.
func splitTableDefinitions(ddl string) []tokens {
	for _, t := range tokenize(ddl) {
		if t.Text[0] == '(' {
			return tokenize(t.Text[1 : len(t.Text)-1]).split(",")
		}
	}
	return nil
}

// parseColumnCollations gives each column's collation, in upper case.
func parseColumnCollations(ddl string) map[string]string {
	collations := map[string]string{}
	for _, d := range splitTableDefinitions(ddl) {
		if len(d) == 0 || d[:1].findKeyword("constraint", "primary", "unique", "check", "foreign") == 0 {
			break
		}
		collation := "BINARY"
		if parts := d[1:].split("collate"); len(parts) > 1 && len(parts[len(parts)-1]) > 0 {
			collation = strings.ToUpper(parts[len(parts)-1][0].Unquote())
		}
		collations[d[0].Unquote()] = collation
	}
	return collations
}

func replacesOnConflict(ddl string) bool {
	for _, d := range splitTableDefinitions(ddl) {
		for i := 2; i < len(d); i++ {
			if d[i-2].Is("on") && d[i-1].Is("conflict") && d[i].Is("replace") {
				return true
			}
		}
	}
	return false
}

// extractViewQuery returns the SELECT of a CREATE VIEW.
func extractViewQuery(ddl string) string {
	ts := tokenize(ddl)
	if i := ts.findKeyword("as"); i >= 0 && i+1 < len(ts) {
		return ddl[ts[i+1].Offset:]
	}
	return ddl
}

// parseTrigger takes a CREATE TRIGGER apart. The body, which is "" if it was
// not found, lacks the statements returned as selfUpdates.
func parseTrigger(ddl, table string) (on sqltext.Op, body string, selfUpdates []selfUpdate) {
	ts := tokenize(ddl)
	event := ts.findKeyword("insert", "update", "delete")
	// BEGIN is not reserved, so it may be a name too; the body's is followed by a statement.
	begin := 1
	for begin < len(ts) && (!ts[begin-1].Is("begin") || begin <= event+1 ||
		ts[begin:begin+1].findKeyword("insert", "update", "delete", "replace", "select", "with", "values") < 0) {
		begin++
	}
	if event < 0 || begin >= len(ts) {
		return sqltext.AnyRowOp, "", nil
	}
	var kept strings.Builder
	statements := ts[begin:].split(";")
	for _, s := range statements[:len(statements)-1] { // the last is END
		if update, ok := parseSelfUpdate(s, table); ok {
			selfUpdates = append(selfUpdates, update)
		} else if len(s) > 0 {
			kept.WriteString(ddl[s[0].Offset:s[len(s)-1].End()] + "; ")
		}
	}
	return parseTriggerEvents(strings.ToUpper(ts[event].Text)), "BEGIN " + kept.String() + "SELECT 1; END", selfUpdates
}

// parseSelfUpdate recognises UPDATE table SET c = ... WHERE k = NEW.k [AND ...].
func parseSelfUpdate(s tokens, table string) (update selfUpdate, ok bool) {
	where := s.findKeyword("where")
	if where < 4 || !s[0].Is("update") || !sqltext.EqualFoldASCII(s[1].Unquote(), table) || !s[2].Is("set") ||
		s.findKeyword("from") >= 0 || s[where:].findKeyword("or", "between", "case") >= 0 {
		return selfUpdate{}, false
	}
	for _, set := range s[3:where].split(",") {
		if len(set) < 3 || set[0].Text[0] == '(' {
			return selfUpdate{}, false
		}
		update.assignedColumns = append(update.assignedColumns, set[0].Unquote())
	}
	for _, term := range s[where+1:].split("and") {
		sides := term.split("=")
		if len(sides) != 2 {
			continue
		}
		column, value := sides[0], sides[1]
		if column.isTriggerRowColumn() {
			column, value = value, column
		}
		if len(column) == 3 && column[1].Is(".") && !column.isTriggerRowColumn() {
			column = column[2:]
		}
		if len(column) == 1 && column[0].Text[0] != '\'' && value.isTriggerRowColumn() && sqltext.EqualFoldASCII(column[0].Unquote(), value[2].Unquote()) {
			update.matchedColumns = append(update.matchedColumns, column[0].Unquote())
		}
	}
	return update, len(update.matchedColumns) > 0
}

// isTriggerRowColumn reports whether ts is NEW.column or OLD.column.
func (ts tokens) isTriggerRowColumn() bool {
	return len(ts) == 3 && ts[:1].findKeyword("new", "old") == 0 && ts[1].Is(".")
}
