package sqltext

import (
	"slices"
	"strings"
)

// maxTableRefs is more tables than MySQL can join.
const maxTableRefs = 64

// parseDML records what a statement writes itself. The writes in its common table
// expressions are left to scanReferences.
func (p *parser) parseDML(ts tokens) {
	if ts.is(0, "with") {
		ts = ts.from(findMainVerb(ts))
	}
	ok := true
	switch ts.at(0).word {
	case "select":
		p.parseSelectInto(ts)
	case "insert", "replace":
		ok = p.parseInsert(ts)
	case "update":
		ok = p.parseUpdate(ts[1:])
	case "delete":
		ok = p.parseDelete(ts[1:])
	case "merge":
		p.parseMerge(ts[1:])
	}
	if !ok {
		p.markUnknown()
	}
}

// findMainVerb finds the statement that a WITH clause leads to. Most verbs are also
// legal names, but a name comes after one of a few words.
func findMainVerb(ts tokens) int {
	for i := range ts.topLevel() {
		if ts.is(i, "select", "values", "table", "insert", "replace", "update", "delete", "merge") &&
			!ts.is(i-1, "with", "recursive", ",", "by", "set", "using", "cycle") {
			return i
		}
	}
	return len(ts)
}

// parseModifiers reads the words between a verb and its table.
func (p *parser) parseModifiers(ts tokens, w *Write) tokens {
	if p.dialect == SQLite && ts.is(0, "or") {
		w.Replace, w.Ignore = ts.is(1, "replace"), ts.is(1, "ignore")
		return ts.from(2)
	}
	for p.dialect == MySQL && ts.is(0, "low_priority", "high_priority", "delayed", "ignore") {
		w.Ignore = w.Ignore || ts.is(0, "ignore")
		ts = ts[1:]
	}
	return ts
}

// tableRef is a table in an UPDATE or DELETE.
type tableRef struct {
	name Name
	// alias is what qualifies its columns: its own name if it was given no other.
	alias string
}

func (s tableRef) matchesQualifier(qualifier string) bool {
	return strings.EqualFold(qualifier, s.alias) || strings.EqualFold(qualifier, s.name.Table)
}

var notAliases = newWordSet(`join inner left right cross natural straight_join on using use force ignore set where
	partition for order limit returning indexed not`)

// parseTableRef reads a table with its alias and its index hint.
func (p *parser) parseTableRef(ts tokens) (s tableRef, rest tokens, ok bool) {
	if s.name, rest, ok = p.parseTableName(ts); !ok {
		return s, rest, false
	}
	last := len(ts) - len(rest) - 1
	if ts.is(last, "*") {
		last--
	}
	s.alias = p.normalizeName(ts[last])
	rest = p.skipPartitions(rest)
	if t := rest.trimPrefix("as").at(0); p.isName(t) && (rest.is(0, "as") || !notAliases[t.word]) {
		s.alias, rest = p.normalizeName(t), rest.trimPrefix("as")[1:]
	}
	if rest.hasPrefix("indexed", "by") {
		rest = rest.from(3)
	}
	return s, rest.trimPrefix("not", "indexed"), true
}

func (p *parser) skipPartitions(ts tokens) tokens {
	if p.dialect == MySQL && ts.hasPrefix("partition", "(") {
		return ts.from(ts.nextIndex(1))
	}
	return ts
}

// parseTableRefs reads the tables that a statement may write: one, or MySQL's joins.
func (p *parser) parseTableRefs(ts tokens) (all []tableRef, isOnlyTable, ok bool) {
	if s, rest, ok := p.parseTableRef(ts); ok && len(rest) == 0 {
		return []tableRef{s}, true, true
	}
	for expected := true; len(ts) > 0; {
		switch {
		case p.dialect != MySQL, len(all) > maxTableRefs, ts.hasPrefix("for", "portion"):
			return nil, false, false
		case ts.is(0, "for"): // an index hint's FOR JOIN
			ts = ts.from(2)
		case !expected, ts.is(0, "(") && ts.is(1, "select", "with", "values"):
			expected = ts.is(0, ",", "join", "straight_join")
			ts = ts.from(ts.nextIndex(0))
		case ts.is(0, "("):
			ts = ts[1:]
		default:
			s, rest, ok := p.parseTableRef(ts)
			if !ok || s.name.Table == "" || ts.is(0, "select") {
				return nil, false, false
			}
			all, ts, expected = append(all, s), rest, false
		}
	}
	return all, false, len(all) > 0
}

// columnScope decides which column references are certainly those of one table.
type columnScope struct {
	alias string
	// isOnlyTable is set when the statement has no other table.
	isOnlyTable bool
	// isJoined is set when an unqualified column may be another table's.
	isJoined bool
}

func newColumnScope(all []tableRef, i int, isOnlyTable bool) columnScope {
	s := columnScope{alias: all[i].alias, isOnlyTable: isOnlyTable, isJoined: len(all) > 1}
	for j, other := range all {
		if j != i && strings.EqualFold(other.alias, s.alias) {
			s.alias = ""
		}
	}
	return s
}

func (p *parser) parseUpdate(ts tokens) bool {
	w := Write{Op: Update}
	ts = p.parseModifiers(ts, &w)
	if w.Replace {
		w.Op |= Delete
	}
	set := ts.find("set")
	all, isOnlyTable, ok := p.parseTableRefs(ts[:set])
	if !ok || set == len(ts) {
		return false
	}
	ts = ts[set+1:]
	end := p.findSetEnd(ts)
	items, ok := p.parseAssignments(ts[:end], "")
	if !ok {
		return false
	}
	for _, item := range items {
		if item.qualifier != "" && !slices.ContainsFunc(all, func(s tableRef) bool { return s.matchesQualifier(item.qualifier) }) {
			return false
		}
	}
	for i, s := range all {
		w.Table, w.Set = s.name, nil
		own := newColumnScope(all, i, isOnlyTable && !ts.is(end, "from"))
		for _, item := range items {
			if item.qualifier == "" || item.qualifier == own.alias {
				w.Set = append(w.Set, item.Assignment)
			} else if s.matchesQualifier(item.qualifier) { // the value may be meant for another table
				w.Set = append(w.Set, Assignment{Column: item.Column})
			}
		}
		if w.Set != nil {
			w.Where = p.parseWhere(ts[end:], own)
			p.Writes = append(p.Writes, w)
		}
	}
	return true
}

// findSetEnd finds the end of the SET list that ts begins with.
func (p *parser) findSetEnd(ts tokens) int {
	for i := range ts.topLevel() {
		if ts.is(i, "where", "order", "limit") || ts.is(i, "from") && !ts.is(i-1, "distinct") ||
			ts.is(i, "returning") && p.dialect != MySQL { // where it may be a name
			return i
		}
	}
	return len(ts)
}

type qualifiedAssignment struct {
	Assignment
	qualifier string
}

// parseAssignments reads a SET list. In an upsert, proposed names the row that could
// not be inserted.
func (p *parser) parseAssignments(ts tokens, proposed string) (all []qualifiedAssignment, ok bool) {
	for item := range ts.split(",") {
		equals := item.find("=", ":=", "==")
		left, right := item[:equals], item.from(equals+1)
		n := p.countNameTokens(left)
		var a qualifiedAssignment
		switch inside, isTuple := left.unwrapGroup(); {
		case len(right) == 0:
			return nil, false
		case isTuple:
			for column := range inside.split(",") {
				if !p.isName(column.at(0)) {
					return nil, false
				}
				a.Column = p.normalizeName(column[0])
				all = append(all, a)
			}
			continue
		case n == 0:
			return nil, false
		case p.dialect == MySQL && n == len(left):
			a.Column, a.qualifier = left[n-1].text, left.at(n-3).text
			a.Value = p.parseAssignedValue(a.Column, right, proposed)
		case len(left) == 1:
			a.Column = p.normalizeName(left[0])
			a.Value = p.parseAssignedValue(a.Column, right, proposed)
		case p.dialect == Postgres: // a field or an element of the column
			a.Column = p.normalizeName(left[0])
		default:
			return nil, false
		}
		all = append(all, a)
	}
	return all, len(all) > 0
}

func (p *parser) parseAssignedValue(column string, ts tokens, proposed string) Value {
	isSameColumn := func(t token) bool { return isColumn(t) && p.dialect.IsSameColumn(p.normalizeName(t), column) }
	switch {
	case len(ts) == 1 && isSameColumn(ts[0]):
		return Value{Kind: Unchanged}
	case proposed == "":
	case len(ts) == 3 && ts.is(1, ".") && p.dialect.IsSameColumn(p.normalizeName(ts[0]), proposed) && isSameColumn(ts[2]),
		len(ts) == 4 && p.dialect == MySQL && ts.is(0, "values", "value") && ts.is(1, "(") && isSameColumn(ts[2]):
		return Value{Kind: Proposed}
	}
	return p.parseValue(ts)
}

func (p *parser) parseDelete(ts tokens) bool {
	if p.dialect == MySQL {
		ts = ts.trimLeft("low_priority", "quick", "ignore")
	}
	end := ts.find("where", "order", "limit")
	head := ts[:end]
	if returning := head.find("returning"); p.dialect != MySQL || !head.has(",", "join", "straight_join") {
		head = head[:returning]
	}
	from, using := head.find("from"), head.find("using")
	var targets, tables tokens
	switch {
	case from == len(head), from > 0 && p.dialect != MySQL:
		return false
	case from > 0:
		targets, tables = head[:from], head[from+1:]
	case using < len(head) && p.dialect == MySQL:
		targets, tables = head[1:using], head[using+1:]
	default:
		tables = head[1:using]
	}
	all, isOnlyTable, ok := p.parseTableRefs(tables)
	if !ok {
		return false
	}
	isTarget, ok := p.findDeleteTargets(all, targets)
	for i, s := range all {
		if isTarget[i] {
			where := p.parseWhere(ts[end:], newColumnScope(all, i, isOnlyTable && using == len(head)))
			p.Writes = append(p.Writes, Write{Table: s.name, Op: Delete, Where: where})
		}
	}
	return ok
}

// findDeleteTargets marks the tables that MySQL's DELETE a, b FROM ... deletes from.
func (p *parser) findDeleteTargets(all []tableRef, targets tokens) (isTarget []bool, ok bool) {
	if targets == nil {
		return slices.Repeat([]bool{true}, len(all)), true
	}
	isTarget = make([]bool, len(all))
	for target := range targets.split(",") {
		name, _, _ := p.parseTableName(target)
		found := false
		for i, s := range all {
			if s.matchesQualifier(name.Table) {
				isTarget[i], found = true, true
			}
		}
		if !found {
			return isTarget, false
		}
	}
	return isTarget, true
}

func (p *parser) parseMerge(ts tokens) {
	var op Op
	for i := range ts.topLevel() {
		if ts.is(i-1, "then") {
			op |= rowOps[ts[i].word]
		}
	}
	if op == 0 {
		op = AnyRowOp
	}
	p.addTableWrite(ts.trimPrefix("into"), op)
}

var rowOps = map[string]Op{"insert": Insert, "update": Update, "delete": Delete}

func (p *parser) parseTruncate(ts tokens) {
	p.markImplicitCommit()
	for item := range ts.trimPrefix("table").split(",") {
		p.addTableWrite(item, Delete)
	}
	// CASCADE follows every foreign key, not only those that cascade.
	p.WritesAnyTable = p.WritesAnyTable || ts.has("cascade")
}

// parseBulkLoad reads COPY, LOAD DATA and REFRESH MATERIALIZED VIEW.
func (p *parser) parseBulkLoad(ts tokens) {
	switch into := ts.find("into"); {
	case ts.hasPrefix("refresh", "materialized", "view"):
		p.addTableWrite(ts[3:].trimPrefix("concurrently"), AnyRowOp)
		return
	case ts.is(0, "copy") && ts.has("from"):
		p.addTableWrite(ts[1:].trimPrefix("binary"), Insert)
	case ts.is(0, "copy"):
	case !ts.is(0, "load") || !ts.is(1, "data", "xml") || !ts.is(into+1, "table"):
		p.markUnknown()
	case ts[:into].has("replace"):
		p.addTableWrite(ts[into+2:], Insert|Delete)
	default:
		p.addTableWrite(ts[into+2:], Insert)
	}
	p.scanReferences(ts)
}
