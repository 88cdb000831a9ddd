package sqltext

import "strings"

// A Token is one token as it appears in the SQL text, with any quotes.
type Token struct {
	Text   string
	Offset int // in bytes
}

// End returns the offset of the byte after t.
func (t Token) End() int { return t.Offset + len(t.Text) }

// Is reports whether t is this symbol or unquoted keyword, in any letter case.
func (t Token) Is(keyword string) bool { return EqualFoldASCII(t.Text, keyword) }

// Unquote returns the content of a quoted name or string, and any other token's Text.
func (t Token) Unquote() string {
	if len(t.Text) < 2 {
		return t.Text
	}
	switch quote, content := t.Text[:1], t.Text[1:len(t.Text)-1]; quote {
	case "[":
		return content
	case "'", `"`, "`":
		return strings.ReplaceAll(content, quote+quote, quote)
	}
	return t.Text
}

// A Tokenizer exposes the lexer of Parse to parsers in other packages. It skips
// whitespace and comments, and does not treat a backslash as an escape.
type Tokenizer struct{ lexer lexer }

// NewTokenizer returns a Tokenizer at the start of sql.
func NewTokenizer(d Dialect, sql string) Tokenizer {
	return Tokenizer{lexer{dialect: d, sql: sql, lower: LowerASCII(sql)}}
}

// Next returns the next token. At the end of the text, and from the first lexical
// error on, it returns a Token whose Text is empty and whose Offset is the text's length.
func (t *Tokenizer) Next() Token {
	l := &t.lexer
	for l.pos < len(l.sql) && !l.hasError {
		if start := l.pos; !l.skipSpaceOrComment() {
			if l.lexToken(); !l.hasError {
				return Token{Text: l.sql[start:l.pos], Offset: start}
			}
		}
	}
	return Token{Offset: len(l.sql)}
}
