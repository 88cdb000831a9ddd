package sqltext

import (
	"strconv"
	"strings"
)

// lexMode is one combination of the server settings that change how text is tokenized.
type lexMode struct {
	singleEscapes    bool // a backslash escapes within '...'
	doubleEscapes    bool // and within "..."
	executesComments bool // the inside of /*! ... */ is code
}

const (
	postgresNameLimit = 63 // longer names are truncated to this many bytes
	parameterLimit    = 1 << 20
)

type lexer struct {
	dialect    Dialect
	mode       lexMode
	sql, lower string
	pos        int

	tokens       tokens
	openBrackets []int // positions of the brackets not yet closed
	// completeTokenCount counts the tokens of the statements that are complete.
	completeTokenCount int
	// hasError is set by text that the database rejects in this mode.
	hasError bool
	// hasUnsupportedSyntax is set by text that it may accept but this lexer does not model.
	hasUnsupportedSyntax bool

	parameterCount        int            // arguments taken by this statement (SQLite) or by all
	earlierParameterCount int            // arguments taken by SQLite's earlier statements
	namedParameters       map[string]int // SQLite's named parameters
	versionComment        string         // the opening of the first executable comment
	inExecutableComment   bool
	// operatorEnd is the position after the last PostgreSQL operator read.
	operatorEnd int
}

// lex stops at the first error and then keeps only the statements before it,
// which the database may have run.
func lex(d Dialect, m lexMode, sql, lower string) *lexer {
	l := &lexer{dialect: d, mode: m, sql: sql, lower: lower, tokens: make(tokens, 0, len(sql)/4+1)}
	for l.pos < len(sql) && !l.hasError {
		if !l.skipSpaceOrComment() {
			l.lexToken()
		}
	}
	if l.hasError = l.hasError || len(l.openBrackets) > 0; l.hasError {
		l.tokens = l.tokens[:l.completeTokenCount]
	}
	l.parameterCount += l.earlierParameterCount
	return l
}

func (l *lexer) peek(n int) byte {
	if i := l.pos + n; i >= 0 && i < len(l.lower) {
		return l.lower[i]
	}
	return 0
}

func (l *lexer) hasPrefix(prefix string) bool { return strings.HasPrefix(l.sql[l.pos:], prefix) }

func (l *lexer) skipWhile(accept func(byte) bool) {
	for l.pos < len(l.lower) && accept(l.lower[l.pos]) {
		l.pos++
	}
}

func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isLetter(c byte) bool   { return 'a' <= c && c <= 'z' || c == '_' || c >= 0x80 }
func isNamePart(c byte) bool { return isLetter(c) || isDigit(c) || c == '$' }

func (l *lexer) lexToken() {
	c, d := l.peek(0), l.dialect
	// In MySQL whatever follows "name." is a name, even 1e5.
	member := d == MySQL && l.peek(-1) == '.' && l.tokens.is(len(l.tokens)-1, ".")
	switch {
	case c == '\'' || c == '"' || c == '`' && d != Postgres || c == '[' && d != Postgres:
		l.lexQuoted()
	case d == Postgres && c == 'e' && l.peek(1) == '\'':
		l.pos++
		l.lexEscapeString()
	case d == Postgres && c == '$':
		l.lexDollar()
	case d == MySQL && c == '@':
		start := l.pos
		l.skipWhile(func(c byte) bool { return c == '@' })
		l.skipWhile(func(c byte) bool { return isNamePart(c) || c == '.' })
		l.tokens = append(l.tokens, token{kind: variableToken, text: l.lower[start:l.pos]})
	case c == '?' && d != Postgres, d == SQLite && strings.IndexByte("$:@#", c) >= 0:
		l.lexParameter()
	case !member && l.isAtNumber():
		l.lexNumber()
	case isNamePart(c):
		l.lexName()
	default:
		l.lexSymbol()
	}
}

func (l *lexer) isAtNumber() bool {
	if l.peek(0) != '.' {
		return isDigit(l.peek(0))
	}
	last := l.tokens.at(len(l.tokens) - 1)
	return isDigit(l.peek(1)) && (l.dialect != MySQL || last.kind != quotedNameToken)
}

func (l *lexer) lexNumber() {
	start := l.pos
	l.skipWhile(isDigit)
	if l.dialect != MySQL && l.lower[start:l.pos] == "0" && l.peek(0) == 'x' {
		l.pos++
		l.skipWhile(func(c byte) bool { return isDigit(c) || 'a' <= c && c <= 'f' })
	}
	digits := l.pos
	if l.peek(0) == '.' {
		l.pos++
		l.skipWhile(isDigit)
	}
	if sign := l.peek(1) == '+' || l.peek(1) == '-'; l.peek(0) == 'e' && (isDigit(l.peek(1)) || sign && isDigit(l.peek(2))) {
		l.pos += 2
		l.skipWhile(isDigit)
	}
	if l.dialect == MySQL && l.pos == digits && isNamePart(l.peek(0)) {
		l.pos = start // MySQL's names may begin with digits
		l.lexName()
		return
	}
	l.tokens = append(l.tokens, token{kind: numberToken, text: l.sql[start:l.pos]})
}

func (l *lexer) lexName() {
	start := l.pos
	l.skipWhile(isNamePart)
	t := token{kind: wordToken, text: l.truncateName(l.sql[start:l.pos]), word: l.lower[start:l.pos], isUnquoted: true}
	if l.tokens.is(len(l.tokens)-1, ".") || l.dialect == MySQL && l.peek(0) == '.' && isNamePart(l.peek(1)) {
		t.kind, t.word = quotedNameToken, "" // part of a qualified name is no keyword
	}
	if l.dialect == Postgres && l.lower[start:l.pos] == "u" && l.hasPrefix(`&"`) {
		l.hasUnsupportedSyntax = true // a name with Unicode escapes
	}
	l.tokens = append(l.tokens, t)
}

func (l *lexer) truncateName(name string) string {
	if l.dialect != Postgres || len(name) <= postgresNameLimit {
		return name
	}
	end := postgresNameLimit
	for end > 0 && name[end]&0xC0 == 0x80 {
		end--
	}
	return name[:end]
}

// lexParameter reads MySQL's and SQLite's placeholders.
func (l *lexer) lexParameter() {
	start := l.pos
	l.pos++
	anonymous := l.sql[start] == '?'
	if !anonymous {
		l.skipWhile(isNamePart)
		l.hasUnsupportedSyntax = l.hasUnsupportedSyntax || l.hasPrefix("(") || l.hasPrefix("::") // Tcl-style parameters may contain quotes
	} else if l.dialect == SQLite {
		l.skipWhile(isDigit)
	}
	name := l.sql[start:l.pos]
	written, err := strconv.Atoi(name[1:])
	position := l.parameterCount + 1
	switch {
	case anonymous && len(name) > 1:
		position = min(written, parameterLimit)
	case !anonymous && l.namedParameters[name] > 0:
		position = l.namedParameters[name]
	case !anonymous:
		if l.namedParameters == nil {
			l.namedParameters = map[string]int{}
		}
		l.namedParameters[name] = position
	}
	l.parameterCount = max(l.parameterCount, position)
	// SQLite's drivers differ on whether $2 is the second argument or the next,
	// and on whether each statement starts again from the first.
	if l.earlierParameterCount > 0 || !anonymous && (err != nil || written != position) {
		position = 0
	}
	l.tokens = append(l.tokens, token{kind: parameterToken, number: int32(position - 1)})
}

// lexDollar reads PostgreSQL's $1 and $tag$...$tag$.
func (l *lexer) lexDollar() {
	start := l.pos
	l.pos++
	if isDigit(l.peek(0)) {
		l.skipWhile(isDigit)
		position, _ := strconv.Atoi(l.sql[start+1 : l.pos]) // saturates
		position = min(position, parameterLimit)
		l.parameterCount = max(l.parameterCount, position)
		l.tokens = append(l.tokens, token{kind: parameterToken, number: int32(position - 1)})
		return
	}
	l.skipWhile(func(c byte) bool { return isLetter(c) || isDigit(c) })
	if l.peek(0) != '$' {
		l.hasError = true
		return
	}
	l.pos++
	tag := l.sql[start:l.pos]
	body, _, closed := strings.Cut(l.sql[l.pos:], tag)
	l.hasError = !closed
	l.pos += len(body) + len(tag)
	l.tokens = append(l.tokens, token{kind: stringToken, text: body})
}

func (l *lexer) lexSymbol() {
	size := 1
	if l.hasPrefix("||") || l.hasPrefix("&&") || l.hasPrefix("::") || l.hasPrefix(":=") || l.hasPrefix("==") {
		size = 2
	}
	t := token{kind: symbolToken, word: l.sql[l.pos : l.pos+size], text: l.readOperator()}
	switch t.word {
	case "(", "[", "{":
		l.openBrackets = append(l.openBrackets, len(l.tokens))
	case ")", "]", "}":
		if l.hasError = len(l.openBrackets) == 0; !l.hasError {
			opener := l.openBrackets[len(l.openBrackets)-1]
			l.openBrackets = l.openBrackets[:len(l.openBrackets)-1]
			l.tokens[opener].number = int32(len(l.tokens) - opener)
		}
	case ";":
		if len(l.openBrackets) == 0 {
			l.completeTokenCount = len(l.tokens)
		}
		if l.dialect == SQLite {
			l.earlierParameterCount, l.parameterCount, l.namedParameters = l.earlierParameterCount+l.parameterCount, 0, nil
		}
	case `\`:
		if l.hasError = l.dialect != MySQL || !l.hasPrefix(`\N`); !l.hasError {
			t, size = token{kind: escapedStringToken}, 2 // NULL
		}
	}
	l.pos += size
	l.tokens = append(l.tokens, t)
}

const operatorCharacters = "+-*/<>=~!@#%^&|`?"

// readOperator returns the PostgreSQL operator that begins at the lexer's position,
// or "" if none does.
func (l *lexer) readOperator() string {
	if l.dialect != Postgres || l.pos < l.operatorEnd {
		return ""
	}
	end := l.pos
	for end < len(l.sql) && end-l.pos < postgresNameLimit && strings.IndexByte(operatorCharacters, l.sql[end]) >= 0 &&
		!strings.HasPrefix(l.sql[end:], "--") && !strings.HasPrefix(l.sql[end:], "/*") {
		end++
	}
	operator := l.sql[l.pos:end]
	// "=-1" is two operators, unless the first has a character that standard SQL lacks.
	if len(operator) > 1 && !strings.ContainsAny(operator, "~!@#%^&|`?") {
		operator = operator[:max(len(strings.TrimRight(operator, "+-")), 1)]
	}
	if l.operatorEnd = l.pos + len(operator); operator == "!=" {
		return "<>"
	}
	return operator
}
