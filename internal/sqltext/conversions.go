package sqltext

import "strings"

// Conversions lists the type conversions of a script that are immutable only for some
// column types, which the catalog knows. Names are in lower case.
type Conversions struct {
	// Types names the targets of PostgreSQL's casts, except the built-in ones that are immutable.
	Types []string
	// TimeOperands names the columns that are converted to a date or a time. As text,
	// they might hold 'now'. "" is an expression that may be text.
	TimeOperands []string
	// DateOperands names the columns whose conversion supplies the current date if they
	// are times of day. "" is an expression that is a time of day.
	DateOperands []string
	// Names holds every name in a MySQL query, since comparing a time of day with a date
	// converts it too.
	Names []string
	// HasTimeOfDay is set if an expression of a MySQL query gives a time of day.
	HasTimeOfDay bool
}

// maxOperandDepth keeps the analysis of nested casts linear.
const maxOperandDepth = 8

var (
	postgresTypeAliases = map[string]string{
		"int": "int4", "integer": "int4", "smallint": "int2", "bigint": "int8", "real": "float4", "float": "float8", "double": "float8",
		"decimal": "numeric", "dec": "numeric", "boolean": "bool", "character": "bpchar", "char": "bpchar",
	}
	// postgresPlainTypes have input functions that read neither the clock nor the catalog.
	postgresPlainTypes = newWordSet(`int2 int4 int8 float4 float8 numeric money bool text varchar bpchar name bytea bit varbit uuid json
		jsonb jsonpath xml inet cidr macaddr macaddr8 interval tsvector tsquery regconfig oid point line lseg box path polygon circle
		int4range int8range numrange int4multirange int8multirange nummultirange`)
	postgresTimeTypes = newWordSet("date time timetz timestamp timestamptz daterange tsrange tstzrange datemultirange tsmultirange tstzmultirange")

	// nonTextFunctions never return a word, and passThroughFunctions return one of their arguments.
	nonTextFunctions = newWordSet(`date time timestamp datetime julianday unixepoch date_trunc date_bin to_date to_timestamp
		make_date make_time make_timestamp timezone now`)
	passThroughFunctions = newWordSet("min max coalesce ifnull nullif greatest least")

	mysqlDateFunctions = newWordSet(`date timestamp year month day dayofmonth dayofweek dayofyear weekday week yearweek quarter last_day
		date_format date_add date_sub adddate subdate datediff timestampdiff timestampadd to_days convert_tz monthname dayname extract`)
	mysqlTimeFunctions = newWordSet("time timediff sec_to_time")
)

func getCanonicalType(name string) string {
	if canonical, isAlias := postgresTypeAliases[name]; isAlias {
		return canonical
	}
	return name
}

// conversionSets holds what each list of Conversions already contains.
type conversionSets struct{ types, timeOperands, dateOperands, names wordSet }

func (p *parser) addTimeOperand(name string) {
	appendUnique(&p.Conversions.TimeOperands, &p.conversionSets.timeOperands, strings.ToLower(name))
}

func (p *parser) addDateOperand(name string) {
	appendUnique(&p.Conversions.DateOperands, &p.conversionSets.dateOperands, strings.ToLower(name))
}

// collectConversions fills Conversions from a script's tokens.
func (p *parser) collectConversions(ts tokens) {
	switch p.dialect {
	case Postgres:
		p.collectPostgresCasts(ts)
	case MySQL:
		if p.Deterministic {
			p.collectMySQLConversions(ts)
		}
	case SQLite:
		p.collectSQLiteConversions(ts)
	}
	// A derived table can give a text expression the name of a timestamp column.
	if p.hasDerivedColumns && len(p.Conversions.TimeOperands) > 0 {
		p.addTimeOperand("")
	}
}

func (p *parser) collectPostgresCasts(ts tokens) {
	var openers []int
	start := 0 // of the operand that ends at the previous token
	for i, t := range ts {
		switch {
		case t.word == "::":
			p.addCast(ts[start:i], ts[i+1:])
		case t.word == "at" && ts.is(i+1, "time") && p.isName(ts.at(i-1)):
			p.addDateOperand(ts[i-1].text) // a time of day takes today's UTC offset
		case t.isOpeningBracket():
			openers = append(openers, start)
			if !p.isName(ts.at(i-1)) || nonCallKeywords[ts[i-1].word] && !ts.is(i-1, "over", "filter", "group", "array") {
				if t.word == "(" {
					openers[len(openers)-1] = i
				}
			}
			p.addCallCast(ts, i)
			start = i
		case t.isClosingBracket() && len(openers) > 0:
			start, openers = openers[len(openers)-1], openers[:len(openers)-1]
		case t.word != "." && !ts.is(i-1, ".", "::"):
			start = i
		}
	}
}

// addCallCast records the cast that is written as a call, whose bracket is at i.
func (p *parser) addCallCast(ts tokens, i int) {
	arguments, _, _ := ts[i:].cutGroup()
	switch name := strings.ToLower(ts.at(i - 1).text); {
	case ts.is(i-1, "cast"):
		as := arguments.find("as")
		p.addCast(arguments[:as], arguments.from(as+1))
	case postgresTimeTypes[name] && !ts.is(i-2, "::", "as"):
		p.checkTimeOperand(arguments, 0)
	case name == "timezone" && len(arguments) > 0 && p.isName(arguments[len(arguments)-1]):
		p.addDateOperand(arguments[len(arguments)-1].text)
	}
}

// getTypeName returns the canonical name of the type that ts begins with.
func (p *parser) getTypeName(ts tokens) string {
	name := getCanonicalType(strings.ToLower(ts.at(p.countNameTokens(ts) - 1).text))
	modifiers := ts.from(1)
	if modifiers.is(0, "(") {
		modifiers = modifiers.from(modifiers.nextIndex(0))
	}
	switch {
	case modifiers.hasPrefix("with", "time", "zone"):
		return name + "tz"
	case modifiers.is(0, "varying") && name == "bpchar":
		return "varchar"
	}
	return name
}

func (p *parser) addCast(operand, target tokens) {
	name := p.getTypeName(target)
	p.addSymbol(TypePrefix + name)
	switch {
	case name == "timetz": // takes today's UTC offset
		p.addDateOperand("")
	case postgresTimeTypes[name]:
		p.checkTimeOperand(operand, 0)
	case !postgresPlainTypes[name]:
		appendUnique(&p.Conversions.Types, &p.conversionSets.types, name)
	}
}

// checkTimeOperand records the columns whose text could become the value of an
// expression. Literals and arguments are checked by ContainsRelativeTime.
func (p *parser) checkTimeOperand(ts tokens, depth int) {
	ts = ts.trimLeft("+") // which leaves SQLite's text as it is
	inside, isEnclosed := ts.unwrapGroup()
	arguments, isCall := ts.from(1).unwrapGroup()
	switch first := ts.at(0); {
	case depth > maxOperandDepth:
		p.addTimeOperand("")
	case isEnclosed:
		p.checkTimeOperand(inside, depth+1)
	case len(ts) == 1 && (first.kind == stringToken || first.kind == numberToken || first.kind == parameterToken || first.word == "null" || parameterlessFunctions[first.word]):
	case len(ts) > 0 && p.countNameTokens(ts) == len(ts) && !ts.is(0, "end"):
		p.addTimeOperand(ts[len(ts)-1].text)
	case isCall && nonTextFunctions[first.word], isArithmetic(ts):
	case isCall && passThroughFunctions[first.word]:
		for argument := range arguments.split(",") {
			p.checkTimeOperand(argument, depth+1)
		}
	case isCall && first.word == "cast" && p.dialect == Postgres && postgresTimeTypes[p.getTypeName(arguments.from(arguments.find("as")+1))]:
	case p.isCastToTime(ts):
	default:
		p.addTimeOperand("")
	}
}

// maxOperandLength bounds the top-level tokens examined in one operand, since each cast
// in a chain such as a::date::date has all the earlier ones as its operand.
const maxOperandLength = 64

// isCastToTime reports whether ts is one term followed by casts, the last of them to a date or time.
func (p *parser) isCastToTime(ts tokens) bool {
	lastCast, count := -1, 0
	for i := range ts.topLevel() {
		if count++; count > maxOperandLength || ts[i].kind == symbolToken && !ts.is(i, "::", ".", "(") || ts.is(i, "select", "case") {
			return false
		}
		if ts.is(i, "::") {
			lastCast = i
		}
	}
	return lastCast > 0 && postgresTimeTypes[p.getTypeName(ts[lastCast+1:])]
}

// isArithmetic reports whether the outermost operation of ts is arithmetic or AT TIME
// ZONE, neither of which gives text.
func isArithmetic(ts tokens) bool {
	found, count := false, 0
	for i := range ts.topLevel() {
		switch count++; {
		case count > maxOperandLength:
			return false
		case ts.is(i, "+", "-", "*", "/") || ts[i:].hasPrefix("at", "time", "zone"):
			found = true
		case ts[i].kind == symbolToken && !ts.is(i, "::", ".", "(") || ts.is(i, "select", "case"):
			return false
		}
	}
	return found
}

func (p *parser) collectSQLiteConversions(ts tokens) {
	for i, t := range ts {
		arguments, _, isCall := ts[i+1:].cutGroup()
		if !isCall || !sqliteClocks[t.word] && t.word != "strftime" {
			continue
		}
		if t.word == "strftime" {
			arguments = arguments.from(arguments.find(",") + 1)
		}
		end := arguments.find(",")
		p.checkTimeOperand(arguments[:end], 0)
		for modifier := range arguments.from(end + 1).split(",") {
			// These depend on the time zone of the process, which instances need not share.
			if name := modifier.at(0).text; strings.EqualFold(name, "localtime") || strings.EqualFold(name, "utc") {
				p.addTimeOperand("")
			}
		}
	}
}

func (p *parser) collectMySQLConversions(ts tokens) {
	conversionEnd := 0 // of the outermost call that converts its arguments to dates
	for i, t := range ts {
		if !p.isName(t) {
			continue
		}
		appendUnique(&p.Conversions.Names, &p.conversionSets.names, strings.ToLower(t.text))
		arguments, _, isCall := ts[i+1:].cutGroup()
		isTimeOfDay := mysqlTimeFunctions[t.word] && (isCall || ts.at(i+1).kind == stringToken || ts.is(i-1, "as", ",") && ts.is(i+1, ")"))
		p.Conversions.HasTimeOfDay = p.Conversions.HasTimeOfDay || isTimeOfDay
		switch {
		case i < conversionEnd && isTimeOfDay:
			p.addDateOperand("")
		case i < conversionEnd:
			p.addDateOperand(t.text)
		case isCall && (mysqlDateFunctions[t.word] || ts.is(i, "cast", "convert") && arguments.from(arguments.find("as", ",")).is(1, "date", "datetime", "year")):
			conversionEnd = ts.nextIndex(i + 1)
		}
	}
	if p.hasDerivedColumns && conversionEnd > 0 { // an alias may represent any column
		for _, name := range p.Conversions.Names {
			p.addDateOperand(name)
		}
	}
}
