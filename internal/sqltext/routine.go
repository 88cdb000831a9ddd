package sqltext

import "strings"

// ParseRoutine reads the body of a trigger or function in SQL, PL/pgSQL or the
// compound statements of MySQL and SQLite, or all of SQLite's CREATE TRIGGER.
// Only the tables and operations of its Writes are kept, since a name in a
// condition may be a variable.
func ParseRoutine(d Dialect, body string) *Script {
	s := parse(d, body, (*parser).parseRoutineBody)
	for i, w := range s.Writes {
		s.Writes[i] = Write{Table: w.Table, Op: w.Op, Set: clearValues(w.Set), Replace: w.Replace, Upsert: w.Upsert}
	}
	if s.WritesAnyTable && d != SQLite {
		s.AssignedColumns = []string{"*"}
	}
	return s
}

func clearValues(set []Assignment) []Assignment {
	for i := range set {
		set[i].Value = Value{}
	}
	return set
}

func (p *parser) parseRoutineBody(ts tokens) {
	p.inRoutine = true
	if p.dialect == SQLite && ts.is(0, "create") {
		begin := ts.find("begin")
		p.scanReferences(ts[:begin].from(ts.find("when")))
		p.WritesAnyTable = p.WritesAnyTable || begin == len(ts)
		ts = ts[begin:]
	}
	for part := range ts.split(";") {
		if p.dialect != SQLite {
			p.collectAssignedColumns(part)
		}
		if p.dialect == MySQL {
			p.collectRoutineSettings(part)
		}
		for len(part) > 0 {
			start := p.findEmbeddedWrite(part)
			p.scanReferences(part[:start])
			part = part[start:]
			end := len(part)
			if p.dialect == Postgres && part.has("returning") { // FOR r IN UPDATE ... RETURNING ... LOOP
				returning := part.find("returning")
				end = returning + part[returning:].find("loop")
			}
			if end > 0 {
				p.parseStatement(part[:end])
			}
			part = part[end:]
		}
	}
}

// beginsStatement reports whether a statement of a routine may begin at i.
func beginsStatement(ts tokens, i int) bool {
	return i == 0 || ts.is(i-1, "begin", "atomic", "then", "else", "loop", "do", "repeat", ":") ||
		ts.is(i-1, ">") && ts.is(i-2, ">")
}

// findEmbeddedWrite finds the first statement in ts that may write, past the control flow
// that leads to it.
func (p *parser) findEmbeddedWrite(ts tokens) int {
	handler := false
	for i := range ts.topLevel() {
		if ts.is(i+1, ":=", "=", ".") {
			continue // a variable
		}
		switch ts[i].word {
		case "handler":
			handler = p.dialect == MySQL
		case "insert", "replace", "truncate":
			if !ts.is(i+1, "(") {
				return i
			}
		case "update":
			locks := ts.is(i-1, "for", "key") &&
				(p.dialect != Postgres || i+1 == len(ts) || ts.is(i+1, "of", "nowait", "skip", "limit", "loop", "into", "for"))
			if !locks {
				return i
			}
		case "delete", "execute":
			return i
		case "merge":
			if ts.is(i+1, "into") {
				return i
			}
		case "with":
			if beginsWith(ts[i+1:]) && beginsStatement(ts, i) {
				return i
			}
		case "call", "create", "alter", "drop", "rename", "copy", "load", "refresh", "import", "reassign", "repair":
			if handler || beginsStatement(ts, i) {
				return i
			}
		case "do", "set":
			if p.dialect == Postgres && beginsStatement(ts, i) {
				return i
			}
		}
	}
	return len(ts)
}

// collectAssignedColumns records what one statement of a trigger assigns to its row.
func (p *parser) collectAssignedColumns(ts tokens) {
	into := false
	for i := range ts.topLevel() {
		t := ts[i]
		switch t.word {
		case "into":
			into = !ts.is(i-1, "insert", "replace", "merge", "ignore")
		case "from", "where", "select", "using", "values", "then":
			into = false
		case "return":
			if p.dialect == Postgres && !returnsOwnRow(ts[i+1:]) {
				appendUnique(&p.AssignedColumns, &p.assigns, "*")
			}
		}
		if !isTriggerRow(t) || ts.is(i-1, ".") {
			continue
		}
		column, after := "*", i+1
		if ts.is(i+1, ".") && p.isName(ts.at(i+2)) {
			column, after = strings.ToLower(ts[i+2].text), i+3
		}
		target := beginsStatement(ts, i) || ts.is(i-1, "set", ",", "diagnostics")
		if into || ts.is(after, ":=") || target && ts.is(after, "=", "[", ".") || ts.is(i-1, "for", "foreach") ||
			ts.is(i-1, ",") && ts.is(after, "in", ",") && p.dialect == Postgres && ts.is(i-5, "for", "foreach") {
			appendUnique(&p.AssignedColumns, &p.assigns, column)
		}
	}
}

// isTriggerRow includes OLD, which a PostgreSQL trigger may change and return.
func isTriggerRow(t token) bool {
	return (t.kind == wordToken || t.kind == quotedNameToken || t.kind == nameOrStringToken) &&
		(strings.EqualFold(t.text, "new") || strings.EqualFold(t.text, "old"))
}

// returnsOwnRow reports whether RETURN gives the trigger's own row or none.
func returnsOwnRow(ts tokens) bool {
	if len(ts) == 6 && ts.hasPrefix("coalesce", "(") {
		return isTriggerRow(ts[2]) && ts.is(3, ",") && isTriggerRow(ts[4])
	}
	return len(ts) == 0 || len(ts) == 1 && (isTriggerRow(ts[0]) || ts.is(0, "null"))
}
