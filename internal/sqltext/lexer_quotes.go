package sqltext

import "strings"

// lexQuoted reads a string or a quoted name.
func (l *lexer) lexQuoted() {
	var t token
	switch c := l.peek(0); {
	case c == '\'':
		t = token{kind: stringToken, text: l.readDelimited(c, l.mode.singleEscapes)}
		if l.dialect != SQLite && strings.Contains(t.text, `\`) {
			t.kind = escapedStringToken
		}
	case c == '"' && l.dialect == MySQL:
		t = token{kind: nameOrStringToken, text: l.readDelimited(c, l.mode.doubleEscapes)}
	case c == '[':
		t = token{kind: quotedNameToken, text: l.readDelimited(']', false)}
	default:
		t = token{kind: quotedNameToken, text: l.truncateName(l.readDelimited(c, false))}
	}
	l.tokens = append(l.tokens, t)
}

// lexEscapeString reads PostgreSQL's E'...' and the strings that continue it, in
// which backslashes escape too.
func (l *lexer) lexEscapeString() {
	var value strings.Builder
	for !l.hasError && l.peek(0) == '\'' {
		value.WriteString(l.readDelimited('\'', true))
		for !l.hasError && l.skipSpaceOrComment() {
			continue
		}
	}
	t := token{kind: stringToken, text: value.String()}
	if strings.Contains(t.text, `\`) {
		t.kind = escapedStringToken
	}
	l.tokens = append(l.tokens, t)
}

// readDelimited reads from an opening quote to its end, which doubling escapes.
func (l *lexer) readDelimited(end byte, backslashes bool) string {
	start, doubled := l.pos+1, false
	for l.pos++; l.pos < len(l.sql); l.pos++ {
		switch c := l.sql[l.pos]; {
		case c == '\\' && backslashes:
			l.pos++
		case c != end:
		case l.peek(1) == end && (end != ']' || l.dialect != SQLite):
			l.pos++
			doubled = true
		default:
			inside := l.sql[start:l.pos]
			l.pos++
			if doubled {
				return strings.ReplaceAll(inside, string([]byte{end, end}), string(end))
			}
			return inside
		}
	}
	l.pos, l.hasError = len(l.sql), true
	return ""
}

// skipSpaceOrComment steps over one space or comment and reports whether there was one.
func (l *lexer) skipSpaceOrComment() bool {
	const byteOrderMark = "\uFEFF"
	switch c, d := l.peek(0), l.dialect; {
	case c == ' ' || '\t' <= c && c <= '\r':
		l.pos++
	case c == '#' && d == MySQL, c == '-' && l.peek(1) == '-' && (d != MySQL || l.peek(2) <= ' ' || l.peek(2) == 0x7F):
		l.skipWhile(func(c byte) bool { return c != '\n' && (c != '\r' || d != Postgres) })
	case c == '/' && l.peek(1) == '*':
		l.skipBlockComment()
	case l.inExecutableComment && l.hasPrefix("*/"):
		l.pos += 2
		l.inExecutableComment = false
	case d == SQLite && l.hasPrefix(byteOrderMark):
		l.pos += len(byteOrderMark)
	default:
		return false
	}
	return true
}

func (l *lexer) skipBlockComment() {
	l.hasUnsupportedSyntax = l.hasUnsupportedSyntax || l.inExecutableComment // servers differ on where the outer one then ends
	start := l.pos
	l.pos += 2
	if l.dialect == MySQL && (l.hasPrefix("!") || l.hasPrefix("M!")) {
		l.skipWhile(func(c byte) bool { return c == 'm' })
		l.pos++
		mark := l.pos
		l.skipWhile(isDigit)
		if l.versionComment == "" {
			l.versionComment = l.sql[start:l.pos]
		}
		// With two conditions a server may run some comments and skip others, and
		// digits that are no version are code.
		digits := l.pos - mark
		l.hasUnsupportedSyntax = l.hasUnsupportedSyntax || l.versionComment != l.sql[start:l.pos] || digits != 0 && digits != 5 && digits != 6
		if l.inExecutableComment = l.mode.executesComments; l.inExecutableComment {
			return
		}
	}
	for depth := 1; l.pos < len(l.sql); {
		switch {
		case l.hasPrefix("*/"):
			l.pos += 2
			if depth--; depth == 0 {
				return
			}
		case l.dialect == Postgres && l.hasPrefix("/*"):
			l.pos += 2
			depth++
		default:
			l.pos++
		}
	}
	l.hasError = l.dialect == Postgres // the others may let the text's end close it
}
