package planner

import (
	"bytes"
	"slices"

	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/keying"
)

// Lookup is a read that rows found by key can answer. It is meant to be reused:
// Plan resets it, and its slices hold until the next Plan.
type Lookup struct {
	Keyer *keying.Keyer
	// UniqueIndex is -1 for the primary key, else an index into Planner.ListUniqueKeyers().
	UniqueIndex int
	// Keys are distinct entry keys, in the order that the rows must be returned in.
	Keys [][]byte
	// Literals has the values behind those of Keys that are hashed.
	Literals keying.LiteralKeys
	// Limit is the most rows to return, after filtering; -1 for all.
	Limit int
	// Columns are the positions in a row to return, in order; nil for all.
	Columns []int
	// Edits holds the changes that planning makes to the statement.
	Edits StatementEdits

	planner       *Planner
	conditions    []condition
	positions     []int
	values        []keying.Value
	sources       []keySource
	filters       []filter
	allowedTuples [][]byte // the filters' tuples
	buffer        []byte   // backs Keys and allowed
	ordinals      []uint64
	selected      []int // backs Columns
}

// keySource says which value of which condition gives one column of the key.
type keySource struct {
	condition *condition
	offset    int
}

func (l *Lookup) reset(planner *Planner) {
	l.planner, l.Keyer, l.UniqueIndex, l.Limit, l.Columns = planner, nil, -1, -1, nil
	l.Keys, l.conditions, l.positions, l.values = l.Keys[:0], l.conditions[:0], l.positions[:0], l.values[:0]
	l.Literals.Reset()
	l.filters, l.allowedTuples, l.buffer = l.filters[:0], l.allowedTuples[:0], l.buffer[:0]
}

// chooseKeys fills Keys from the first index that the conditions give values for.
func (l *Lookup) chooseKeys() bypass.Reason {
	for i := range l.values {
		if !l.values[i].IsSendable(l.planner.encodings) {
			l.values[i] = keying.Value{} // the caller must get the driver's error
		}
	}
	k := l.planner.primary
	if c := l.findSingleKeyCondition(k); c != nil {
		l.Keyer, c.isImpliedByKey = k, true
		if !l.addKey(func(int) keying.Value { return l.values[0] }) {
			return bypass.UnkeyableValue
		}
		return ""
	}
	tupleCount := l.findKeySources(k)
	for tupleCount == 0 {
		if l.UniqueIndex++; l.UniqueIndex == len(l.planner.uniques) {
			return bypass.NoKey
		}
		k = l.planner.uniques[l.UniqueIndex]
		tupleCount = l.findKeySources(k)
	}
	l.Keyer = k
	// A unique key's conditions stay, to check the row that its entry points at.
	if l.UniqueIndex < 0 {
		l.markImpliedConditions()
	}
	if tupleCount > 1 && k.IsSingleInteger() {
		return l.addIntegerKeys(tupleCount)
	}
	for tuple := range tupleCount {
		if !l.addKey(func(i int) keying.Value { return l.getKeyValue(i, tuple) }) {
			return bypass.UnkeyableValue
		}
	}
	l.Keys = sortAndDeduplicate(l.Keys)
	return ""
}

// findSingleKeyCondition returns the only condition, if it gives one value for k's one column.
// Most reads do, and skip findKeySources.
func (l *Lookup) findSingleKeyCondition(k *keying.Keyer) *condition {
	if len(l.conditions) != 1 || len(l.values) != 1 || l.conditions[0].hasLiteral || !slices.Equal(l.positions, k.Positions()) {
		return nil
	}
	return &l.conditions[0]
}

// findKeySources finds a source for each of k's columns, and returns how many keys they
// give: 0 if a column has none, or if it would take the cross product of two lists.
func (l *Lookup) findKeySources(k *keying.Keyer) int {
	l.sources = l.sources[:0]
	var list *condition
	for _, position := range k.Positions() {
		var best keySource
		for i := range l.conditions {
			c := &l.conditions[i]
			// With no argument at all, MySQL answers in another protocol and with other types.
			if c.tupleCount == 0 || c.hasLiteral || best.condition != nil && best.condition.tupleCount <= c.tupleCount {
				continue
			}
			if offset := slices.Index(l.positions[c.firstColumn:c.firstColumn+c.columnCount], position); offset >= 0 {
				best = keySource{c, offset}
			}
		}
		if best.condition == nil {
			return 0
		}
		if best.condition.tupleCount > 1 {
			if list != nil && list != best.condition {
				return 0
			}
			list = best.condition
		}
		l.sources = append(l.sources, best)
	}
	if list != nil {
		return list.tupleCount
	}
	return 1
}

// markImpliedConditions marks the conditions whose every column went into the key.
func (l *Lookup) markImpliedConditions() {
	for _, source := range l.sources {
		used := 0
		for _, other := range l.sources {
			if other.condition == source.condition {
				used++
			}
		}
		source.condition.isImpliedByKey = used == source.condition.columnCount
	}
}

func (l *Lookup) getKeyValue(column, tuple int) keying.Value {
	source := l.sources[column]
	c := source.condition
	if c.tupleCount == 1 {
		tuple = 0
	}
	return l.values[c.firstValue+tuple*c.columnCount+source.offset]
}

func (l *Lookup) addKey(part func(i int) keying.Value) bool {
	start := len(l.buffer)
	var ok bool
	l.buffer, ok = l.Keyer.AppendFunc(l.buffer, part)
	if ok {
		l.Keys = append(l.Keys, l.Literals.Add(l.Keyer, slices.Clip(l.buffer[start:])))
	}
	return ok
}

// addIntegerKeys adds the keys of an integer column in ascending order.
func (l *Lookup) addIntegerKeys(tupleCount int) bypass.Reason {
	column := &l.Keyer.Index()[0]
	l.ordinals = l.ordinals[:0]
	for tuple := range tupleCount {
		ordinal, ok := column.ToOrdinal(l.getKeyValue(0, tuple), l.planner.dialect)
		if !ok {
			return bypass.UnkeyableValue
		}
		l.ordinals = append(l.ordinals, ordinal)
	}
	slices.Sort(l.ordinals)
	for _, ordinal := range slices.Compact(l.ordinals) {
		v := column.FromOrdinal(ordinal)
		if !l.addKey(func(int) keying.Value { return v }) {
			return bypass.UnkeyableValue
		}
	}
	return ""
}

func sortAndDeduplicate(items [][]byte) [][]byte {
	if len(items) < 2 {
		return items
	}
	slices.SortFunc(items, bytes.Compare)
	return slices.CompactFunc(items, bytes.Equal)
}
