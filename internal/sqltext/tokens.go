package sqltext

import (
	"iter"
	"slices"
	"strings"
)

type tokenKind uint8

const (
	noToken            tokenKind = iota // past either end
	symbolToken                         // an operator or punctuation
	wordToken                           // a keyword or an unquoted name
	quotedNameToken                     // certainly a name
	nameOrStringToken                   // MySQL's "x": a string or a name, depending on sql_mode
	stringToken                         // a string whose value is known
	escapedStringToken                  // a string whose value is not decoded
	numberToken
	parameterToken
	variableToken // MySQL's @x and @@x
)

type token struct {
	// text is as written, without quotes. On the first symbol of a PostgreSQL operator
	// it is the whole operator.
	text string
	// word is a symbol, or a bare word in lower case, and otherwise empty.
	word string
	// number is an opening bracket's distance to its closing bracket, or a parameter's index
	// among the arguments (-1 if drivers disagree).
	number int32
	kind   tokenKind
	// isUnquoted is set on a name that was not in quotes.
	isUnquoted bool
	// isNotCall is set on a name that is no call even if a bracket follows.
	isNotCall bool
}

func (t token) isOpeningBracket() bool { return t.kind == symbolToken && t.number > 0 }
func (t token) isClosingBracket() bool { return t.word == ")" || t.word == "]" || t.word == "}" }

// tokens is a run of tokens whose brackets balance. Its methods step over
// bracketed groups, so reading every nesting level takes linear time in total.
type tokens []token

func (ts tokens) at(i int) token {
	if i < 0 || i >= len(ts) {
		return token{}
	}
	return ts[i]
}

func (ts tokens) is(i int, words ...string) bool {
	return i >= 0 && i < len(ts) && ts[i].word != "" && slices.Contains(words, ts[i].word)
}

// hasPrefix reports whether ts begins with this sequence of words.
func (ts tokens) hasPrefix(words ...string) bool {
	for i, w := range words {
		if !ts.is(i, w) {
			return false
		}
	}
	return true
}

func (ts tokens) from(i int) tokens { return ts[min(i, len(ts)):] }

// trimLeft drops any of these words from the front.
func (ts tokens) trimLeft(words ...string) tokens {
	for ts.is(0, words...) {
		ts = ts[1:]
	}
	return ts
}

// trimPrefix drops this sequence of words from the front, if it is there.
func (ts tokens) trimPrefix(words ...string) tokens {
	if ts.hasPrefix(words...) {
		return ts[len(words):]
	}
	return ts
}

// nextIndex returns the position after the token or the group at i.
func (ts tokens) nextIndex(i int) int {
	if t := ts.at(i); t.isOpeningBracket() {
		return min(i+int(t.number)+1, len(ts))
	}
	return i + 1
}

// topLevel yields the positions that are outside all brackets.
func (ts tokens) topLevel() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < len(ts) && yield(i); {
			i = ts.nextIndex(i)
		}
	}
}

// find returns the first position of one of the words outside brackets, or len(ts).
func (ts tokens) find(words ...string) int {
	for i := range ts.topLevel() {
		if ts.is(i, words...) {
			return i
		}
	}
	return len(ts)
}

func (ts tokens) has(words ...string) bool { return ts.find(words...) < len(ts) }

// split yields the pieces between separators outside brackets.
func (ts tokens) split(separator string) iter.Seq[tokens] {
	return func(yield func(tokens) bool) {
		for rest := ts; len(rest) > 0; {
			i := rest.find(separator)
			if !yield(rest[:i]) {
				return
			}
			rest = rest.from(i + 1)
		}
	}
}

// cutGroup returns what is inside the parentheses that ts begins with, and what
// follows them.
func (ts tokens) cutGroup() (inside, rest tokens, ok bool) {
	if !ts.is(0, "(") || int(ts[0].number) >= len(ts) {
		return nil, ts, false
	}
	return ts[1:ts[0].number], ts[ts[0].number+1:], true
}

// unwrapGroup returns the inside of ts if all of it is in one pair of parentheses.
func (ts tokens) unwrapGroup() (tokens, bool) {
	inside, rest, ok := ts.cutGroup()
	return inside, ok && len(rest) == 0
}

type wordSet map[string]bool

func newWordSet(list string) wordSet {
	set := wordSet{}
	for _, w := range strings.Fields(list) {
		set[w] = true
	}
	return set
}
