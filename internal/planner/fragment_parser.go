package planner

import (
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// maxFragmentDepth is far below what any database rejects.
const maxFragmentDepth = 16

// fragmentParser accepts only SQL that is certainly valid and unambiguous. A parse
// method that returns false ends the parse.
type fragmentParser struct {
	*fragment
	planner     *Planner
	tokenizer   sqltext.Tokenizer
	token       sqltext.Token // the lookahead
	previousEnd int           // the offset after the last token consumed
	depth       int           // of open parentheses
	// hasSkippedText is set by a comment, a lexical error or unusual whitespace.
	hasSkippedText bool
}

// parseFragment returns a fragment whose isSupported says whether sql follows g.
func (p *Planner) parseFragment(g grammar, sql string) *fragment {
	parser := fragmentParser{planner: p, fragment: &fragment{sql: sql, grammar: g}, tokenizer: sqltext.NewTokenizer(p.dialect, sql)}
	if parser.advance(); g == conditionGrammar {
		parser.isSupported = parser.parseConjunction() && parser.depth == 0
	} else {
		parser.isSupported = parser.parseColumnList()
	}
	parser.isSupported = parser.isSupported && parser.token.Text == "" && !parser.hasSkippedText
	return parser.fragment
}

// advance consumes the lookahead and returns it.
func (p *fragmentParser) advance() sqltext.Token {
	consumed := p.token
	p.previousEnd, p.token = consumed.End(), p.tokenizer.Next()
	if strings.Trim(p.sql[p.previousEnd:p.token.Offset], " \t\r\n") != "" {
		p.hasSkippedText = true
	}
	return consumed
}

// accept consumes the lookahead if it is this symbol or keyword.
func (p *fragmentParser) accept(keyword string) bool {
	if !p.token.Is(keyword) {
		return false
	}
	p.advance()
	return true
}

func (p *fragmentParser) parseColumnList() bool {
	for {
		position, columnText := p.parseColumn()
		// MySQL names a result's column as it was written, not as it was declared.
		if position < 0 || p.grammar == selectGrammar && columnText != p.planner.columns[position].Name {
			return false
		}
		p.columns = append(p.columns, position)
		if p.grammar == orderGrammar {
			desc := p.accept("desc")
			p.hasDirection = desc || p.accept("asc") || p.hasDirection
			p.isDescending = p.isDescending || desc && len(p.columns) == 1
		}
		if !p.accept(",") {
			return true
		}
	}
}

func (p *fragmentParser) parseConjunction() bool {
	for {
		isAfterOpenParen := false
		for p.accept("(") {
			p.depth, isAfterOpenParen = p.depth+1, true
		}
		var term predicate
		if p.depth > maxFragmentDepth || !p.parseLeftSide(&term, isAfterOpenParen) || !p.parseComparison(&term) {
			return false
		}
		p.predicates = append(p.predicates, term)
		for p.depth > 0 && p.accept(")") {
			p.depth--
		}
		if !p.accept("and") {
			return true
		}
	}
}

// parseLeftSide reads a column, or the rest of a tuple if a parenthesis was just opened.
func (p *fragmentParser) parseLeftSide(term *predicate, isAfterOpenParen bool) bool {
	if p.token.Is("?") {
		o, ok := p.parseOperand()
		term.columnVar = o.index
		return ok
	}
	for {
		position, _ := p.parseColumn()
		if position < 0 {
			return false
		}
		term.columns = append(term.columns, position)
		if !isAfterOpenParen || !p.accept(",") {
			break
		}
	}
	if len(term.columns) == 1 {
		return true
	}
	p.depth--
	return p.accept(")")
}

func (p *fragmentParser) parseComparison(term *predicate) bool {
	single := len(term.columns) <= 1
	switch {
	case single && p.accept("is"):
		term.comparison = isNull
		return p.accept("null")
	case single && p.accept("="):
		term.comparison = equalTo
	case !p.accept("in"):
		return false
	case p.accept("("):
		term.comparison = inOperandList
	default:
		term.comparison = inSliceOperand
	}
	for {
		o, ok := p.parseOperand()
		if !ok || o.literal.IsKnown() && (!single || term.comparison == inSliceOperand) {
			return false
		}
		term.operands = append(term.operands, o)
		if term.comparison != inOperandList {
			return true
		}
		if !p.accept(",") {
			return p.accept(")")
		}
	}
}

func (p *fragmentParser) parseOperand() (o operand, ok bool) {
	o.isExpanded = strings.HasSuffix(p.sql[:p.token.Offset], "(")
	if strings.HasPrefix(p.token.Text, "@") {
		o.name, ok = p.parsePlaceholderName()
		return o, ok
	}
	token := p.advance()
	switch {
	case getLeadingWord(p.sql[token.End():]) != "": // as in ?AND or 1AND
		return o, false
	case token.Is("?"):
		o.index = p.placeholderCount
		p.placeholderCount++
		return o, true
	case token.Is("true"), token.Is("false"):
		o.literal = keying.BoolValue(token.Is("true"))
		return o, p.planner.findColumn(identifier{text: token.Text}) < 0 // SQLite prefers a column of that name
	}
	o.literal = keying.ParseInteger(token.Text)
	return o, o.literal.IsKnown()
}

// parsePlaceholderName reads GORM's @name, which each dialect tokenizes differently.
func (p *fragmentParser) parsePlaceholderName() (name string, ok bool) {
	start := p.token.Offset + len("@")
	name, p.hasNamedOperand = getLeadingWord(p.sql[start:]), true
	end := start + len(name)
	for p.token.Offset < end {
		p.advance()
	}
	// GORM ends a name only at a few characters, and a tab is not among them.
	return name, name != "" && (end == len(p.sql) || strings.IndexByte(" ,)\r\n", p.sql[end]) >= 0)
}

// parseColumn reads [[schema.]table.]column, and returns -1 unless it is one of the table's.
func (p *fragmentParser) parseColumn() (position int, columnText string) {
	planner := p.planner
	var parts [3]identifier
	for i := range parts {
		var ok bool
		if i > 0 && p.token.Offset != p.previousEnd {
			break
		}
		if parts[i], ok = p.parseIdentifier(); !ok || i == 0 && !parts[0].quoted && isReserved(planner.dialect, parts[0].text) {
			break
		}
		if p.token.Offset == p.previousEnd && p.accept(".") {
			continue
		}
		if i >= 1 && !planner.matchesName(parts[i-1], planner.table.Name) || i == 2 && !planner.matchesName(parts[0], planner.table.Schema) ||
			i > 0 && planner.dialect == sqltext.SQLite && !parts[i].quoted && isReserved(planner.dialect, parts[i].text) {
			break
		}
		return planner.findColumn(parts[i]), parts[i].text
	}
	return -1, ""
}

func (p *fragmentParser) parseIdentifier() (identifier, bool) {
	token := p.advance()
	if token.Text == "" {
		return identifier{}, false
	}
	// In MySQL double quotes make a string.
	if quote := token.Text[:1]; quote == `"` && p.planner.dialect != sqltext.MySQL || quote == "`" && p.planner.dialect != sqltext.Postgres {
		text := token.Unquote()
		return identifier{text, true}, !strings.ContainsAny(text, "?@"+quote) // GORM replaces ? and @ even within quotes
	}
	return identifier{text: token.Text}, getLeadingWord(token.Text) == token.Text && token.Text[0] > '9'
}

// getLeadingWord returns the ASCII letters, digits and underscores that text begins with.
func getLeadingWord(text string) string {
	for i := range len(text) {
		if b := text[i]; b != '_' && (b < '0' || b > '9') && (b|0x20 < 'a' || b|0x20 > 'z') {
			return text[:i]
		}
	}
	return text
}
