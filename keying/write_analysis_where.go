package keying

import (
	"slices"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// maxKeyColumns is how many columns fit in a columnSet.
const maxKeyColumns = 64

// columnSet has one bit for each position in the primary key.
type columnSet uint64

// keyCandidates says that the constrained columns of a matching row's key equal those of one
// of the concatenated keys. With no constrained column it matches every row.
type keyCandidates struct {
	constrained columnSet
	keys        []any
}

// findMatchedKeys returns the concatenated primary keys of all rows that WHERE may match.
func (analysis *writeAnalysis) findMatchedKeys() (keys []any, isBounded bool) {
	if analysis.write.Where == nil || len(analysis.Key) >= maxKeyColumns {
		return nil, false
	}
	// Joining the lists of a composite key's columns multiplies them.
	remainingPairs := 4 * maxChangedKeys
	c := analysis.findCandidates(analysis.write.Where, &remainingPairs)
	if c.constrained != 1<<len(analysis.Key)-1 {
		return nil, false
	}
	return c.keys, true
}

func (analysis *writeAnalysis) findCandidates(predicate *sqltext.Predicate, remainingPairs *int) (all keyCandidates) {
	for i, branch := range predicate.Any {
		c := analysis.findCandidates(branch, remainingPairs)
		if i > 0 {
			c = keyCandidates{constrained: all.constrained & c.constrained, keys: append(all.keys, c.keys...)}
		}
		if all = c; all.constrained == 0 {
			return keyCandidates{}
		}
	}
	for _, term := range predicate.All {
		all = analysis.intersect(all, analysis.findCandidates(term, remainingPairs), remainingPairs)
	}
	if predicate.Columns != nil {
		return analysis.findComparisonCandidates(predicate)
	}
	return all
}

// findComparisonCandidates returns the candidates of one = or IN.
func (analysis *writeAnalysis) findComparisonCandidates(predicate *sqltext.Predicate) (c keyCandidates) {
	width, tupleCount := len(analysis.Key), len(predicate.Values)/len(predicate.Columns)
	for position, column := range analysis.Key {
		from := slices.IndexFunc(predicate.Columns, func(name string) bool { return analysis.dialect.IsSameColumn(name, column.Name) })
		if from < 0 {
			continue
		}
		if c.constrained |= 1 << position; c.keys == nil {
			c.keys = make([]any, tupleCount*width)
		}
		for n := range tupleCount {
			var known bool
			if c.keys[n*width+position], known = analysis.resolveValue(predicate.Values[n*len(predicate.Columns)+from]); !known {
				return keyCandidates{}
			}
		}
	}
	return c
}

// intersect may return more than both sides allow, since two values that
// differ here can be equal to the database.
func (analysis *writeAnalysis) intersect(a, predicate keyCandidates, remainingPairs *int) keyCandidates {
	width := len(analysis.Key)
	switch both := a.constrained | predicate.constrained; {
	case both == a.constrained && (both != predicate.constrained || len(a.keys) <= len(predicate.keys)):
		return a
	case both == predicate.constrained:
		return predicate
	}
	pairs := int64(len(a.keys)/width) * int64(len(predicate.keys)/width)
	if pairs > int64(*remainingPairs) {
		return a
	}
	*remainingPairs -= int(pairs)
	joined := keyCandidates{constrained: a.constrained | predicate.constrained, keys: make([]any, 0, int(pairs)*width)}
	for left := range slices.Chunk(a.keys, width) {
		for right := range slices.Chunk(predicate.keys, width) {
			for position := range width {
				if a.constrained&(1<<position) != 0 {
					joined.keys = append(joined.keys, left[position])
				} else {
					joined.keys = append(joined.keys, right[position])
				}
			}
		}
	}
	return joined
}
