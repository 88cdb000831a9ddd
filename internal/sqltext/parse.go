package sqltext

import (
	"math"
	"slices"
	"strings"
)

// Parse reads one or more statements. It never fails: text that it cannot read
// gives a Script with WritesAnyTable set. Time and memory are linear in len(sql).
func Parse(d Dialect, sql string) *Script {
	return parse(d, sql, (*parser).parseScript)
}

type parser struct {
	Script
	dialect Dialect
	// volatile is set by anything that keeps a query from being deterministic.
	volatile bool
	// inRoutine is set within a routine's body.
	inRoutine bool
	// callsProcedure is set by a CALL that is in Routines.
	callsProcedure bool
	reads          map[Name]bool
	routines       map[Name]bool
	calls          wordSet
	symbols        wordSet
	assigns        wordSet
	qualifiers     wordSet

	conversionSets conversionSets
	// hasDerivedColumns is set when a name may mean something other than a table's column.
	hasDerivedColumns bool
}

// parse returns the union of what the text does in every mode that the server could be in.
func parse(d Dialect, sql string, read func(*parser, tokens)) *Script {
	p := &parser{dialect: d}
	// A NUL ends the text for some drivers and not for others.
	if d < Postgres || d > SQLite || len(sql) > math.MaxInt32 || strings.IndexByte(sql, 0) >= 0 {
		p.markUnknown()
		return p.finish()
	}
	lower := LowerASCII(sql)
	var seen []tokens
	valid := 0
	for _, m := range listModes(d, sql) {
		l := lex(d, m, sql, lower)
		if l.hasUnsupportedSyntax {
			p.markUnknown()
		}
		if !l.hasError {
			if valid++; valid == 1 {
				p.ParameterCount = l.parameterCount
			} else if p.ParameterCount != l.parameterCount {
				p.ParameterCount = -1
			}
		}
		if !slices.ContainsFunc(seen, func(ts tokens) bool { return slices.EqualFunc(ts, l.tokens, isSameToken) }) {
			seen = append(seen, l.tokens)
			ends, first := p.EndsTransaction, len(seen) == 1
			read(p, l.tokens)
			p.collectSymbols(l.tokens)
			p.collectConversions(l.tokens)
			p.collectQualifiers(l.tokens)
			p.EndsTransaction = p.EndsTransaction && (ends || first)
		}
	}
	if valid == 0 {
		p.markUnknown()
	}
	return p.finish()
}

func isSameToken(a, b token) bool {
	a.isNotCall = b.isNotCall
	return a == b
}

func listModes(d Dialect, sql string) []lexMode {
	all := []lexMode{{}}
	if d != SQLite && strings.Contains(sql, `\`) {
		all = append(all, lexMode{singleEscapes: true})
		if d == MySQL {
			all = append(all, lexMode{singleEscapes: true, doubleEscapes: true})
		}
	}
	if d == MySQL && (strings.Contains(sql, "/*!") || strings.Contains(sql, "/*M!")) {
		for _, m := range all {
			m.executesComments = true
			all = append(all, m)
		}
	}
	return all
}

func (p *parser) finish() *Script {
	s := p.Script // a copy, so that the parser's maps are not kept alive
	s.Volatile = p.volatile
	s.WritesAnyTable, s.Unparsed = p.WritesAnyTable || p.callsProcedure, p.WritesAnyTable
	s.Deterministic = s.Deterministic && !p.volatile && !s.WritesAnyTable && len(s.Writes) == 0 && len(s.Calls) == 0
	return &s
}

// markUnknown records a statement that cannot be analyzed.
func (p *parser) markUnknown() {
	p.WritesAnyTable = true
	p.markImplicitCommit()
}

func (p *parser) markImplicitCommit() {
	p.MayCommit = p.MayCommit || p.dialect == MySQL
}

func (p *parser) parseScript(ts tokens) {
	count := 0
	for ts = ts.trimLeft(";"); len(ts) > 0; ts = ts.trimLeft(";") {
		end := p.findStatementEnd(ts)
		if count++; count == 1 && ts.is(0, "select", "with", "(") {
			p.Deterministic = true
		} else {
			p.volatile = true
		}
		p.parseStatement(ts[:end])
		ts = ts[end:]
	}
}

// findStatementEnd looks past the semicolons in the body of a routine being created.
func (p *parser) findStatementEnd(ts tokens) int {
	end := ts.find(";")
	if !ts.is(0, "create") || !ts[:end].has("begin") || !routineKinds[getObjectKind(ts[:end])] {
		return end
	}
	depth := 0
	for i := range ts.topLevel() {
		switch {
		case ts.is(i, "begin"):
			depth++
		case ts.is(i, "end") && ts.is(i-1, ";", "begin", "atomic") && !ts.is(i+1, "if", "loop", "while", "repeat", "case", "for"):
			depth--
		case ts.is(i, ";") && depth <= 0:
			return i
		}
	}
	if depth > 0 { // "begin" was a name, and statements may have been skipped
		p.markUnknown()
		p.MayCommit = true
	}
	return len(ts)
}

func (p *parser) parseStatement(ts tokens) {
	switch verb := ts.at(0).word; verb {
	case "select", "with", "(", "values", "table", "insert", "replace", "update", "delete", "merge":
		p.parseDML(ts)
		p.scanReferences(ts)
		if last := len(p.Writes) - 1; last >= 0 && p.dialect == Postgres && strings.EqualFold(p.Writes[last].Table.Table, "pg_settings") {
			p.Session = SessionChanged
		}
	case "truncate":
		p.parseTruncate(ts[1:])
	case "copy", "load", "refresh":
		p.parseBulkLoad(ts)
	case "create", "alter", "drop", "rename":
		p.parseDDL(ts)
	case "begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "prepare", "xa":
		p.parseTransactionControl(ts)
	case "set", "use", "attach", "detach", "pragma", "reset", "discard":
		p.parseSessionStatement(ts)
	case "explain", "describe", "desc", "analyze", "analyse":
		p.parseExplain(ts)
	case "do":
		p.parseDo(ts)
	case "call":
		p.parseCall(ts[1:])
	case "declare", "show", "handler":
		p.scanReferences(ts[1:])
	case "grant", "revoke":
		p.markImplicitCommit()
		// Losing a privilege may hide a table, and joining a role may change which rows it shows.
		p.ChangesSchema = p.ChangesSchema || verb == "revoke" || !ts.has("on")
		if on := ts.find("on"); verb == "grant" && ts.is(on+1, "schema") {
			p.addVisibleSchemas(ts[:max(on+2, ts.find("to"))].from(on + 2))
		}
	case "lock", "unlock", "flush", "optimize", "check":
		p.markImplicitCommit()
	case "comment", "vacuum", "reindex", "cluster", "checkpoint", "checksum", "deallocate",
		"listen", "unlisten", "notify", "fetch", "move", "close", "kill", "help":
	default:
		p.markUnknown()
	}
}

// parseCall reads what follows CALL.
func (p *parser) parseCall(ts tokens) {
	n := p.countNameTokens(ts)
	if p.dialect != MySQL || n == 0 || n > 3 {
		p.markUnknown()
		return
	}
	ts[n-1].isNotCall, p.callsProcedure = true, true
	p.markImplicitCommit()
	appendUnique(&p.Routines, &p.routines, Name{Schema: ts.at(n - 3).text, Table: ProcedurePrefix + strings.ToLower(ts[n-1].text)})
	p.scanReferences(ts[n:])
}

// parseExplain reads the statements that run another only to measure it.
func (p *parser) parseExplain(ts tokens) {
	inner := ts.find("select", "with", "values", "insert", "replace", "update", "delete", "merge",
		"create", "execute", "declare", "refresh")
	switch {
	case ts.is(0, "analyze", "analyse") && (p.dialect != MySQL || ts[:inner].has("table", "tables")):
		p.markImplicitCommit() // gathers statistics
	case !slices.ContainsFunc(ts[:inner], func(t token) bool {
		return strings.EqualFold(t.text, "analyze") || strings.EqualFold(t.text, "analyse")
	}):
	case inner == len(ts):
		p.scanReferences(ts[1:])
	default:
		p.parseStatement(ts[inner:])
	}
}

// parseDo reads MySQL's DO, which evaluates expressions, and PostgreSQL's, which runs
// a block. Migrations hide DDL in those.
func (p *parser) parseDo(ts tokens) {
	if p.dialect == MySQL {
		p.scanReferences(ts[1:])
		return
	}
	p.markUnknown()
	for _, t := range ts {
		if t.kind != stringToken && t.kind != escapedStringToken || p.inRoutine {
			continue
		}
		block := ParseRoutine(p.dialect, t.text)
		p.ChangesSchema = p.ChangesSchema || block.ChangesSchema
		p.Session = max(p.Session, block.Session)
		for _, w := range block.Writes {
			if w.Op&Alter != 0 {
				p.Writes = append(p.Writes, w)
			}
		}
	}
}

// isName reports whether t can stand where only a name can.
func (p *parser) isName(t token) bool {
	return t.kind == wordToken || t.kind == quotedNameToken || t.kind == nameOrStringToken || t.kind == stringToken && p.dialect == SQLite
}

// normalizeName returns a name as the database looks it up.
func (p *parser) normalizeName(t token) string {
	if p.dialect == Postgres && t.isUnquoted {
		return LowerASCII(t.text)
	}
	return t.text
}

// countNameTokens returns the number of tokens in the dotted name that ts begins with.
func (p *parser) countNameTokens(ts tokens) int {
	if !p.isName(ts.at(0)) {
		return 0
	}
	n := 1
	for ts.is(n, ".") && p.isName(ts.at(n+1)) {
		n += 2
	}
	return n
}

// parseTableName reads the table's name that ts begins with.
func (p *parser) parseTableName(ts tokens) (name Name, rest tokens, ok bool) {
	if p.dialect == Postgres {
		ts = ts.trimPrefix("only")
	}
	n := p.countNameTokens(ts)
	if n == 0 {
		return Name{}, ts, false
	}
	ts[n-1].isNotCall = true
	return Name{Schema: ts.at(n - 3).text, Table: ts[n-1].text}, ts[n:].trimPrefix("*"), true
}

// addTableWrite records a write to any rows of the table that ts begins with.
func (p *parser) addTableWrite(ts tokens, op Op) {
	if name, _, ok := p.parseTableName(ts); ok {
		p.Writes = append(p.Writes, Write{Table: name, Op: op})
	} else {
		p.markUnknown()
	}
}

// appendUnique appends item to list unless seen holds it.
func appendUnique[T comparable, S ~map[T]bool](list *[]T, seen *S, item T) {
	if (*seen)[item] {
		return
	}
	if *seen == nil {
		*seen = S{}
	}
	(*seen)[item] = true
	*list = append(*list, item)
}
