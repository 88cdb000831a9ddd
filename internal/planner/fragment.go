package planner

import (
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/gormcache/gormcache/keying"
)

// grammar identifies the clause that a fragment belongs to.
type grammar uint8

const (
	conditionGrammar grammar = iota // a = ? AND (b, c) IN ? AND d IS NULL
	orderGrammar                    // a DESC, b
	selectGrammar                   // a, t.b
)

// fragment is a piece of a user's SQL, with its names resolved. It is immutable.
type fragment struct {
	sql     string
	grammar grammar
	// isSupported is false if sql does not follow grammar. The fields below are then invalid.
	isSupported bool

	predicates       []predicate // all must hold
	placeholderCount int
	hasNamedOperand  bool // some operand is @named

	columns      []int // of an ORDER BY or SELECT list
	hasDirection bool  // some column is followed by ASC or DESC
	isDescending bool  // the first column is followed by DESC
}

// comparison is a predicate's operator.
type comparison uint8

const (
	equalTo        comparison = iota // column = operand
	inSliceOperand                   // columns IN operand
	inOperandList                    // columns IN (operands)
	isNull
)

type predicate struct {
	columns    []int
	columnVar  int // when columns is empty, the placeholder that holds the column
	comparison comparison
	operands   []operand
}

// operand is a literal, else a named placeholder, else a numbered one.
type operand struct {
	literal    keying.Value
	name       string
	index      int
	isExpanded bool // it directly follows "(", where GORM expands a slice
}

// fragmentCache holds each fragment in one of two slots. It includes unsupported
// fragments, because a hit in the query cache is planned first too.
type fragmentCache [256]atomic.Pointer[fragment]

const maxCachedFragmentBytes = 1024

var fragmentSeed = maphash.MakeSeed()

// getFragment returns nil for SQL that is not supported.
func (p *Planner) getFragment(g grammar, sql string) *fragment {
	if f := p.getCachedFragment(g, sql); f.isSupported {
		return f
	}
	return nil
}

func (p *Planner) getCachedFragment(g grammar, sql string) *fragment {
	if len(sql) > maxCachedFragmentBytes {
		return p.parseFragment(g, sql)
	}
	hash := maphash.String(fragmentSeed, sql) + uint64(g)
	slots := [...]*atomic.Pointer[fragment]{&p.fragments[uint8(hash)], &p.fragments[uint8(hash>>8)]}
	for _, slot := range slots {
		if f := slot.Load(); f != nil && f.grammar == g && f.sql == sql {
			return f
		}
	}
	f := p.parseFragment(g, strings.Clone(sql)) // sql may be part of a large string
	if !slots[0].CompareAndSwap(nil, f) {
		slots[1].Store(f)
	}
	return f
}
