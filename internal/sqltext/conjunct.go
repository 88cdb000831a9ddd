package sqltext

import (
	"math"
	"slices"
	"strings"
)

// AddConjunct returns a SELECT with condition added as the first conjunct of the
// WHERE clause of each of its top-level query blocks. It reports false for
// other statements, and for text whose structure depends on the server's mode.
func AddConjunct(d Dialect, query, condition string) (string, bool) {
	if len(query) > math.MaxInt32 {
		return "", false
	}
	lower := LowerASCII(query)
	var insertions []insertion
	for _, m := range listModes(d, query) {
		l := &lexer{dialect: d, mode: m, sql: query, lower: lower}
		offsets := l.lexWithOffsets()
		if l.hasError || len(l.openBrackets) > 0 {
			continue
		}
		c := conjunctInserter{dialect: d, tokens: l.tokens, offsets: offsets, condition: condition}
		end := l.tokens.find(";")
		if l.hasUnsupportedSyntax || len(l.tokens[end:].trimLeft(";")) > 0 || !c.visitExpression(0, end, 0) || len(c.insertions) == 0 ||
			insertions != nil && !slices.Equal(insertions, c.insertions) {
			return "", false
		}
		insertions = c.insertions
	}
	var result strings.Builder
	result.Grow(len(query) + len(insertions)*(len(condition)+len("\nFROM DUAL WHERE ")))
	copied := 0
	for _, next := range insertions {
		result.WriteString(query[copied:next.offset])
		result.WriteString(next.text)
		copied = next.offset
	}
	result.WriteString(query[copied:])
	return result.String(), insertions != nil
}

// lexWithOffsets lexes all the text and returns the byte offset after each token.
func (l *lexer) lexWithOffsets() (offsets []int) {
	for l.pos < len(l.sql) && !l.hasError {
		if !l.skipSpaceOrComment() {
			l.lexToken()
		}
		for len(offsets) < len(l.tokens) {
			offsets = append(offsets, l.pos)
		}
	}
	return offsets
}

// maxBlockDepth bounds the parentheses around a query block, and so the recursion.
const maxBlockDepth = 16

// An insertion is text to insert at a byte offset.
type insertion struct {
	offset int
	text   string
}

type conjunctInserter struct {
	dialect    Dialect
	tokens     tokens
	offsets    []int
	condition  string
	insertions []insertion
}

func (c *conjunctInserter) insertAfter(token int, text string) {
	c.insertions = append(c.insertions, insertion{c.offsets[token], text})
}

// visitExpression visits the operands of the query expression in tokens[start:end].
func (c *conjunctInserter) visitExpression(start, end, depth int) bool {
	if c.tokens.is(start, "with") {
		start += c.tokens[start:end].find("select")
	}
	if start >= end || depth > maxBlockDepth {
		return false
	}
	for start < end {
		operand := c.tokens[start:end]
		length := findKeyword(operand, func(i int) bool { return operand.is(i, "union", "except", "intersect") })
		if inside, _, ok := operand.cutGroup(); ok {
			if !c.visitExpression(start+1, start+1+len(inside), depth+1) {
				return false
			}
		} else if !operand.is(0, "select") || !c.visitBlock(start, operand[:length]) {
			return false
		}
		if start += length + 1; c.tokens.is(start, "all", "distinct") {
			start++
		}
	}
	return true
}

// visitBlock adds the condition to block, which begins at token index start.
func (c *conjunctInserter) visitBlock(start int, block tokens) bool {
	block = block[:findKeyword(block, func(i int) bool { return c.followsWhere(block, i) })]
	last := start + len(block) - 1
	where := findKeyword(block, func(i int) bool { return block.is(i, "where") })
	switch {
	case where == len(block)-1:
		return false
	case where < len(block):
		c.insertAfter(start+where, " "+c.condition+" AND (")
		c.insertAfter(last, ")")
	case c.dialect == MySQL && !block.has("from"):
		c.insertAfter(last, " FROM DUAL WHERE "+c.condition+" ")
	default:
		c.insertAfter(last, " WHERE "+c.condition+" ")
	}
	return true
}

// followsWhere reports whether a clause that comes after WHERE begins at index i.
func (c *conjunctInserter) followsWhere(block tokens, i int) bool {
	switch block[i].word {
	case "group", "order":
		return block.is(i+1, "by") && !block.is(i-1, "for") // MySQL's USE INDEX FOR ORDER BY
	case "having", "limit":
		return true
	case "window":
		return block.is(i+2, "as") && block.is(i+3, "(")
	case "fetch":
		return block.is(i+1, "first", "next")
	case "offset": // a valid column name, except in PostgreSQL
		return c.dialect == Postgres || block.at(i+1).kind == numberToken || block.at(i+1).kind == parameterToken
	}
	return false
}

// findKeyword returns the first top-level index that matches and is not an
// alias, or len(ts).
func findKeyword(ts tokens, matches func(i int) bool) int {
	for i := range ts.topLevel() {
		if matches(i) && !ts.is(i-1, "as") {
			return i
		}
	}
	return len(ts)
}
