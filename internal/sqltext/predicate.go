package sqltext

import "strconv"

// maxNesting bounds recursion. A condition nested deeper may match any row.
const maxNesting = 48

// parseWhere reads the WHERE clause among the clauses in ts.
func (p *parser) parseWhere(ts tokens, s columnScope) *Predicate {
	ts = ts.from(ts.find("where") + 1)
	ts = ts[:ts.find("order", "limit")]
	end := ts.find("returning")
	if p.dialect == MySQL && ts[end:].has("or", "xor", "||", ":=") {
		return nil // RETURNING may be a column, and the condition go on
	}
	return p.parsePredicate(ts[:end], s, 0)
}

// parsePredicate returns nil for a condition that any row may meet.
func (p *parser) parsePredicate(ts tokens, s columnScope, depth int) *Predicate {
	branches, ok := p.splitCondition(ts)
	if !ok || depth > maxNesting {
		return nil
	}
	var alternatives []*Predicate
	for _, terms := range branches {
		var all []*Predicate
		for _, term := range terms {
			var predicate *Predicate
			if inside, ok := term.unwrapGroup(); !ok {
				predicate = p.parseComparison(term, s)
			} else if !inside.has("select", "with", "values", "table", ",") {
				predicate = p.parsePredicate(inside, s, depth+1)
			}
			if predicate != nil {
				all = append(all, predicate)
			}
		}
		switch len(all) {
		case 0:
			return nil
		case 1:
			alternatives = append(alternatives, all[0])
		default:
			alternatives = append(alternatives, &Predicate{All: all})
		}
	}
	if len(alternatives) == 1 {
		return alternatives[0]
	}
	return &Predicate{Any: alternatives}
}

var intervalUnits = newWordSet(`microsecond second minute hour day week month quarter year second_microsecond
	minute_microsecond minute_second hour_microsecond hour_second hour_minute day_microsecond day_second
	day_minute day_hour year_month`)

// splitCondition splits a condition at its ORs, and each branch at its ANDs. It fails
// where it cannot be sure which of those words join the condition's own terms.
func (p *parser) splitCondition(ts tokens) (branches [][]tokens, ok bool) {
	var terms []tokens
	start, caseDepth, openBetweens, sawCase := 0, 0, 0, false
	mysql := p.dialect == MySQL
	for i := range ts.topLevel() {
		switch w := ts[i].word; {
		case w == "case":
			caseDepth, sawCase = caseDepth+1, true
		case w == "end" && caseDepth > 0:
			caseDepth--
		case caseDepth > 0:
		case sawCase && ts.is(i, "when", "then", "else", "end"): // a column named "end" closed it early
			return nil, false
		case mysql && (w == "||" || w == ":="): // || is OR or concatenation, depending on sql_mode
			return nil, false
		case mysql && w == "interval" && !isSimpleInterval(ts[i+1:]):
			return nil, false
		case w == "between":
			openBetweens++
		case (w == "and" || mysql && w == "&&") && openBetweens > 0:
			openBetweens--
		case w == "and" || mysql && w == "&&":
			terms, start = append(terms, ts[start:i]), i+1
		case w == "or" || mysql && w == "xor": // XOR is true only where OR is
			if openBetweens > 0 {
				return nil, false
			}
			branches = append(branches, append(terms, ts[start:i]))
			terms, start = nil, i+1
		}
	}
	return append(branches, append(terms, ts[start:])), caseDepth == 0 && openBetweens == 0
}

// isSimpleInterval reports whether MySQL's INTERVAL is followed by one operand and
// a unit. Its operand may be any expression, ANDs included.
func isSimpleInterval(ts tokens) bool {
	ts = ts.trimPrefix("-")
	return intervalUnits[ts.at(ts.nextIndex(0)).word]
}

// parseComparison reads a = v, v = a and a IN (v, ...), where a may be a row of columns.
func (p *parser) parseComparison(ts tokens, s columnScope) *Predicate {
	i := ts.find("=", "==", "in")
	if i == len(ts) || ts.is(i, "==") && p.dialect != SQLite {
		return nil
	}
	left, right := ts[:i], ts[i+1:]
	predicate := &Predicate{Columns: p.parseColumns(left, s)}
	if !ts.is(i, "in") {
		if predicate.Columns == nil {
			predicate.Columns, right = p.parseColumns(right, s), left
		}
		if predicate.Columns == nil || !p.addTuple(predicate, right) {
			return nil
		}
		return predicate
	}
	list, ok := right.unwrapGroup()
	if !ok || predicate.Columns == nil {
		return nil
	}
	for item := range list.trimPrefix("values").split(",") {
		if !p.addTuple(predicate, item) {
			return nil
		}
	}
	return predicate
}

// addTuple adds one value for each of predicate's columns.
func (p *parser) addTuple(predicate *Predicate, ts tokens) bool {
	before := len(predicate.Values)
	if inside, ok := ts.unwrapGroup(); ok {
		ts = inside
	}
	predicate.Values = p.appendValues(predicate.Values, ts)
	for _, v := range predicate.Values[before:] {
		if v.Kind != Literal && v.Kind != Argument {
			return false
		}
	}
	return len(predicate.Values)-before == len(predicate.Columns)
}

// parseColumns reads a column or a row of columns, all of the scope's table.
func (p *parser) parseColumns(ts tokens, s columnScope) (columns []string) {
	if inside, ok := ts.unwrapGroup(); ok {
		ts = inside
	}
	for item := range ts.split(",") {
		n := p.countNameTokens(item)
		if n == 0 || n != len(item) || !isColumn(item[n-1]) {
			return nil
		}
		switch {
		case n == 1 && !s.isJoined:
		case n == 3 && s.alias != "" && p.normalizeName(item[0]) == s.alias:
		case n > 1 && s.isOnlyTable && !p.inRoutine:
		default:
			return nil
		}
		columns = append(columns, p.normalizeName(item[n-1]))
	}
	return columns
}

// isColumn reports whether t, in an expression, is a column and not a value.
func isColumn(t token) bool {
	return t.kind == quotedNameToken || t.kind == wordToken && !parameterlessFunctions[t.word] && !constantKeywords[t.word]
}

var constantKeywords = newWordSet("null true false default")

func (p *parser) appendValues(dst []Value, ts tokens) []Value {
	for item := range ts.split(",") {
		dst = append(dst, p.parseValue(item))
	}
	return dst
}

func (p *parser) parseValue(ts tokens) Value {
	sign := ""
	if len(ts) == 2 && ts.is(0, "-") && ts[1].kind == numberToken {
		sign, ts = "-", ts[1:]
	}
	if len(ts) != 1 {
		return Value{}
	}
	switch t := ts[0]; {
	case t.kind == parameterToken && t.number >= 0:
		return Value{Kind: Argument, Arg: t.number}
	case t.kind == stringToken:
		return Value{Kind: Literal, Literal: t.text}
	case t.kind == numberToken:
		// Stored in a text column, 007 and -0 are "7" and "0", as these are.
		if n, err := strconv.ParseInt(sign+t.text, 10, 64); err == nil {
			return Value{Kind: Literal, Literal: n}
		}
		if n, err := strconv.ParseUint(sign+t.text, 10, 64); err == nil && p.dialect != SQLite {
			return Value{Kind: Literal, Literal: n}
		}
	case t.word == "null":
		return Value{Kind: Literal}
	case t.word == "default":
		return Value{Kind: Default}
	case (t.word == "true" || t.word == "false") && p.dialect != SQLite: // where they may be columns
		return Value{Kind: Literal, Literal: t.word == "true"}
	}
	return Value{}
}
