package sqltext

import "strings"

// A symbol is a name under which a statement can reach user-defined code. Only the
// catalog can tell whether it does. A function's symbol is its lower-case name; the
// other kinds have one of these prefixes.
const (
	OperatorPrefix = "operator "
	TypePrefix     = "type "
	// FieldPrefix marks PostgreSQL's t.f, which calls f(t) unless t has such a column.
	FieldPrefix = "field "
	// TablePrefix marks a relation that is read, which evaluates its definition or policies.
	TablePrefix = "table "
	// ProcedurePrefix marks a MySQL procedure in Script.Routines.
	ProcedurePrefix = "procedure "
	// TemplatePrefix marks a table whose defaults and constraints DDL copies.
	TemplatePrefix = "template "

	// ImplicitCast and AssignmentCast are the casts that PostgreSQL may add to any
	// statement, and to any write.
	ImplicitCast   = "implicit cast"
	AssignmentCast = "assignment cast"
	// EventTrigger is the code that PostgreSQL runs for DDL.
	EventTrigger = "event trigger"
)

// keywordOperators lists the operators that PostgreSQL looks up for a keyword.
var keywordOperators = map[string][]string{
	"like": {"~~", "!~~"}, "ilike": {"~~*", "!~~*"}, "similar": {"~", "!~"}, "between": {"<", "<=", ">", ">="},
	"in": {"=", "<>"}, "case": {"="}, "nullif": {"="}, "distinct": {"="}, "using": {"="}, "natural": {"="},
}

// sqliteOperatorFunctions are the keywords that SQLite evaluates by calling the function of the same name.
var sqliteOperatorFunctions = newWordSet("like glob regexp match")

// IsImplicitSymbol reports whether a statement can have symbol in Symbols while Calls is empty.
func IsImplicitSymbol(d Dialect, symbol string) bool {
	return strings.Contains(symbol, " ") && !strings.HasPrefix(symbol, TemplatePrefix) ||
		nonCallKeywords[symbol] || builtIns[d].pure[symbol] || builtIns[d].readOnly[symbol] ||
		d == SQLite && (sqliteOperatorFunctions[symbol] || strings.HasPrefix(symbol, "->")) || symbol == "set_config"
}

func (p *parser) addSymbol(symbol string) { appendUnique(&p.Symbols, &p.symbols, symbol) }

// collectSymbols fills Symbols and HasDDL from a script's tokens, after the statements have been read.
func (p *parser) collectSymbols(ts tokens) {
	if p.dialect == Postgres && (p.Deterministic || p.inRoutine || len(p.Reads)+len(p.Writes) > 0) {
		p.addSymbol(ImplicitCast)
		if len(p.Writes) > 0 || p.inRoutine {
			p.addSymbol(AssignmentCast)
		}
	}
	for _, name := range p.Reads {
		p.addSymbol(TablePrefix + strings.ToLower(name.Table))
	}
	inDDL := false
	for i, t := range ts {
		if i == 0 || ts.is(i-1, ";") {
			inDDL = ts.is(i, "create", "alter")
			p.HasDDL = p.HasDDL || inDDL
			if p.dialect == Postgres && (inDDL || ts.is(i, "drop", "comment", "grant", "revoke", "refresh", "reindex")) {
				p.addSymbol(EventTrigger)
			}
		}
		// A table's name before its column list is marked isNotCall. In DDL, a wrong mark must not
		// hide a default.
		isCall := p.isName(t) && ts.is(i+1, "(") && (!t.isNotCall || inDDL)
		if isCall || p.dialect == SQLite && sqliteOperatorFunctions[t.word] {
			p.addSymbol(strings.ToLower(t.text))
		}
		switch {
		case p.dialect == MySQL && isCall && !inDDL && ts.is(i-1, ".") && p.isName(ts.at(i-2)):
			appendUnique(&p.Routines, &p.routines, Name{Schema: ts[i-2].text, Table: strings.ToLower(t.text)})
		case p.dialect == Postgres:
			p.collectPostgresSymbols(ts, i, inDDL)
		case p.dialect == SQLite && ts[i:].hasPrefix("-", ">"):
			p.addSymbol("->")
			p.addSymbol("->>")
		}
	}
}

func (p *parser) collectPostgresSymbols(ts tokens, i int, inDDL bool) {
	t := ts[i]
	for _, operator := range keywordOperators[t.word] {
		p.addSymbol(OperatorPrefix + operator)
	}
	if t.kind == symbolToken && t.text != "" && (t.text != "*" || !ts.is(i-1, "(", ".", ",", "select", "distinct", "returning") || ts.is(i-1, ".") && ts.is(i-4, "operator")) {
		p.addSymbol(OperatorPrefix + t.text)
	}
	if inDDL && t.word == "like" && ts.is(i-1, "(", ",") {
		p.addSymbol(TemplatePrefix + strings.ToLower(ts.at(i+p.countNameTokens(ts[i+1:])).text))
	}
	if !p.isName(t) {
		return
	}
	name := strings.ToLower(t.text)
	switch {
	case ts.is(i-1, ".") && ts.at(i-2).isClosingBracket(): // (value).f calls f(value) for a value of any type
		p.addSymbol(FieldPrefix + name)
		appendUnique(&p.Calls, &p.calls, name)
		p.addSymbol(name)
	case ts.is(i-1, ".") && !ts.is(i+1, "(", "."):
		p.addSymbol(FieldPrefix + name)
	}
	// Any name in DDL or in a routine may declare a column or a variable. A call or a
	// typed literal may be a cast.
	if next := ts.at(i + 1); inDDL || p.inRoutine || next.kind == stringToken || next.word == "(" && !nonCallKeywords[t.word] {
		p.addSymbol(TypePrefix + getCanonicalType(name))
	}
}
