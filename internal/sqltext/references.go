package sqltext

import "strings"

// frame is the state of a scan within one pair of brackets.
type frame struct {
	// allowsFrom is set once FROM would introduce tables, unlike in EXTRACT(a FROM b).
	allowsFrom bool
	// inFrom is set while a comma introduces a table.
	inFrom bool
	// expectsTable is set when the next token begins a table.
	expectsTable bool
	// inWith is set while a comma introduces a common table expression.
	inWith, recursive bool
	// pendingCTE is the common table expression whose body comes next.
	pendingCTE string
	// cteCount counts those that go out of scope with this frame.
	cteCount int
}

// scanner finds a statement's reads, calls and nested writes in one pass. It
// keeps its own stack, so nesting costs no recursion.
type scanner struct {
	*parser
	frame
	outer   []frame
	ctes    []string
	visible map[string]int
}

func (p *parser) scanReferences(ts tokens) {
	s := scanner{parser: p}
	for i := 0; i < len(ts); i++ {
		switch t := ts[i]; {
		case t.isOpeningBracket():
			s.enterBrackets(ts, i)
		case t.isClosingBracket():
			s.leaveBrackets(ts, i)
		case s.expectsTable && !ts.is(i, "select", "with", "values", "table"):
			i += s.addReadTable(ts[i:]) - 1
		case s.inWith && ts.is(i-1, "with", "recursive", ",") && p.isName(t) && t.word != "recursive":
			s.pendingCTE = p.normalizeName(t)
			if s.recursive {
				s.declareCTE()
			}
		default:
			s.expectsTable = false
			s.trackClause(ts, i)
			s.volatile = s.volatile || p.isVolatile(ts, i)
			if p.isName(t) && ts.is(i+1, "(") {
				p.addCall(ts, i)
			}
		}
	}
}

func (s *scanner) enterBrackets(ts tokens, i int) {
	if inside, _, ok := ts[i:].cutGroup(); ok && s.dialect == Postgres && ts.is(i-1, "as", "materialized", "copy") {
		s.parseDML(inside)
	}
	s.volatile = s.volatile || ts.is(i, "{")
	join := s.expectsTable
	// A subquery or a list of aliases in FROM, or a common table expression.
	s.hasDerivedColumns = s.hasDerivedColumns || s.inWith || join && ts.is(i+1, "select", "with", "values", "table") ||
		s.inFrom && ts.is(i-2, "as") && s.isName(ts.at(i-1)) && s.dialect != SQLite
	s.expectsTable = false
	s.outer = append(s.outer, s.frame)
	s.frame = frame{inFrom: join, expectsTable: join}
}

func (s *scanner) leaveBrackets(ts tokens, i int) {
	if len(s.outer) == 0 {
		return
	}
	kept := len(s.ctes) - s.cteCount
	for _, name := range s.ctes[kept:] {
		s.visible[name]--
	}
	s.ctes = s.ctes[:kept]
	s.frame, s.outer = s.outer[len(s.outer)-1], s.outer[:len(s.outer)-1]
	// Within its own body the name still means the real table.
	if s.inWith && !ts.is(i+1, "as") {
		s.declareCTE()
		s.inWith = ts.is(i+1, ",")
	}
}

func (s *scanner) declareCTE() {
	if s.pendingCTE == "" {
		return
	}
	if s.visible == nil {
		s.visible = map[string]int{}
	}
	s.visible[s.pendingCTE]++
	s.ctes, s.cteCount, s.pendingCTE = append(s.ctes, s.pendingCTE), s.cteCount+1, ""
}

// trackClause follows the words that begin and end lists of tables. Only reserved
// words end one: an alias must not hide the tables after it.
func (s *scanner) trackClause(ts tokens, i int) {
	switch ts[i].word {
	case "with":
		if s.inWith = beginsWith(ts[i+1:]); s.inWith {
			s.inFrom, s.recursive = false, ts.is(i+1, "recursive")
		}
	case "select", "delete":
		s.allowsFrom, s.inWith = true, false
		s.inFrom = s.inFrom && ts.is(i, "delete")
	case "update":
		s.allowsFrom = true
		if s.dialect != Postgres || ts.is(i-1, "do") {
			s.inFrom = false
		}
	case "from":
		if s.allowsFrom && (!ts.is(i-1, "distinct") || !ts.is(i-2, "is", "not")) {
			s.inFrom, s.expectsTable = true, true
		}
	case "join":
		if !ts.is(i-1, "for") {
			s.inFrom, s.expectsTable = true, true
		}
	case "straight_join":
		s.expectsTable = s.inFrom && s.dialect == MySQL
	case ",":
		s.expectsTable = s.inFrom
	case "using":
		s.expectsTable = !ts.is(i+1, "(") && (s.inFrom || ts.is(0, "merge"))
	case "table":
		s.expectsTable = true
	case "in":
		s.expectsTable = s.dialect == SQLite && s.isName(ts.at(i+1))
	case "where", "group", "having", "order", "limit", "union":
		s.inFrom = s.inFrom && ts.is(i-1, "for")
	case "returning":
		s.inFrom = s.inFrom && s.dialect == MySQL
	case "values":
		s.inFrom = s.inFrom && !ts.is(i-1, "(")
	}
}

// beginsWith tells common table expressions from WITH ORDINALITY and the like.
func beginsWith(ts tokens) bool {
	ts = ts.trimPrefix("recursive").from(1)
	if ts.is(0, "(") {
		ts = ts.from(ts.nextIndex(0))
	}
	return ts.is(0, "as") && ts.is(1, "(", "not", "materialized")
}

// addReadTable records the table that ts begins with and returns its length.
func (s *scanner) addReadTable(ts tokens) int {
	if ts.is(0, "lateral") && s.dialect != SQLite && ts.is(1, "(") || ts.is(0, "only", "lateral") && s.dialect == Postgres {
		return 1
	}
	s.expectsTable = false
	n := s.countNameTokens(ts)
	switch {
	case n == 0:
		s.volatile = true
		return 1
	case ts.is(n, "("):
		s.addCall(ts, n-1)
		s.hasDerivedColumns = true
	case n == 1 && (s.visible[s.normalizeName(ts[0])] > 0 || s.dialect == MySQL && ts.is(0, "dual")):
	default:
		s.volatile = s.volatile || parameterlessFunctions[ts[0].word] && s.dialect == Postgres || ts.hasPrefix("rows", "from")
		appendUnique(&s.Reads, &s.reads, Name{Schema: ts.at(n - 3).text, Table: ts[n-1].text})
	}
	return n
}

// isVolatile reports whether the token at i may give a query another result, or an
// effect, when it is run again on the same rows.
func (p *parser) isVolatile(ts tokens, i int) bool {
	switch t := ts[i]; t.kind {
	case variableToken:
		return true
	case stringToken:
		// PostgreSQL joins adjacent literals.
		return p.dialect != MySQL && ContainsRelativeTime(t.text) || p.dialect == Postgres && ts.at(i+1).kind == stringToken
	case escapedStringToken:
		return p.dialect == Postgres // it may spell "now"
	case quotedNameToken:
		// SQLite takes "now" for a string, and MariaDB has sequence.nextval.
		return p.dialect == SQLite && strings.EqualFold(t.text, "now") ||
			p.dialect == MySQL && (strings.EqualFold(t.text, "nextval") || strings.EqualFold(t.text, "currval"))
	case wordToken:
		return parameterlessFunctions[t.word] && (p.dialect == Postgres || t.word != "user") ||
			ts.is(i, "into", "tablesample", "sql_calc_found_rows", "sql_no_cache", "procedure") ||
			t.word == "for" && (ts.is(i+1, "update", "share", "no", "key", "system_time") || ts.is(i-1, "value")) ||
			t.word == "lock" && ts.is(i+1, "in")
	}
	return false
}

// ContainsRelativeTime reports whether a database could read s as a time relative to now.
func ContainsRelativeTime(s string) bool {
	for word := range strings.FieldsFuncSeq(s, func(r rune) bool { return r|0x20 < 'a' || r|0x20 > 'z' }) {
		for _, relative := range [...]string{"now", "today", "tomorrow", "yesterday", "subsec", "subsecond"} {
			if strings.EqualFold(word, relative) {
				return true
			}
		}
	}
	return false
}

// addCall records the name at i, which a bracket follows.
func (p *parser) addCall(ts tokens, i int) {
	t := ts[i]
	if t.isNotCall || nonCallKeywords[t.word] || ts.is(i-1, "as", "::") {
		return
	}
	name := strings.ToLower(t.text)
	arguments, _, _ := ts[i+1:].cutGroup()
	builtIn := t.kind == wordToken || p.dialect == Postgres && ts.is(i-1, ".") && strings.EqualFold(ts.at(i-2).text, "pg_catalog")
	switch known := builtIns[p.dialect]; {
	case builtIn && name == "set_config" && p.dialect == Postgres:
		p.volatile = true
		p.parseSetConfig(arguments)
	case p.dialect == Postgres && name == "set_limit": // pg_trgm's
		p.volatile, p.Session = true, SessionChanged
		appendUnique(&p.Calls, &p.calls, name)
	case p.dialect == Postgres && postgresSQLRunners[name]:
		p.WritesAnyTable = true
	case builtIn && known.pure[name]:
		// Given no time, SQLite's date functions use the current time.
		p.volatile = p.volatile || p.dialect == SQLite &&
			(name == "strftime" && !arguments.has(",") || sqliteClocks[name] && len(arguments) == 0)
	case builtIn && known.readOnly[name]:
		p.volatile = true
	default:
		appendUnique(&p.Calls, &p.calls, name)
	}
}
