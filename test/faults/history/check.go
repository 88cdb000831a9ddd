//go:build unix

package history

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"
)

// Violation is a read that the promise forbids.
type Violation struct {
	Read Record
	// Missed is the newest write that had returned when the read began. It is
	// zero if there was none.
	Missed Record
}

// Check returns the forbidden reads of the journals, oldest first: those that
// saw a row older than a returned write, a rolled-back one, or one never
// written. Of several that fail in the same way it returns one. initial gives
// each key's value before the first write.
func Check(initial func(Key) Value, journals ...[]Record) []Violation {
	registers := map[Key]*register{}
	each := func(matches func(*Record) bool, do func(*register, *Record)) {
		for _, journal := range journals {
			for i := range journal {
				if r := &journal[i]; matches(r) {
					if registers[r.Key] == nil {
						registers[r.Key] = &register{representatives: map[readClass]*Record{}}
					}
					do(registers[r.Key], r)
				}
			}
		}
	}
	each(func(r *Record) bool { return r.Wrote() && r.Outcome != RolledBack }, (*register).addWrite)
	for _, g := range registers {
		slices.SortStableFunc(g.events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
		slices.SortFunc(g.returned, func(a, b *Record) int { return cmp.Compare(a.Return, b.Return) })
	}
	each(func(r *Record) bool { return r.Outcome == Read }, (*register).addRead)

	var found []Violation
	for key, g := range registers {
		found = append(found, g.check(readableValues{initial(key)})...)
	}
	slices.SortFunc(found, func(a, b Violation) int { return cmp.Compare(a.Read.Call, b.Read.Call) })
	return found
}

// register is the history of one key.
type register struct {
	events          []event
	returned        []*Record
	representatives map[readClass]*Record
}

// readClass groups the reads that returned one value and began after the same writes had returned. They
// differ only in how many later writes they overlap, so if the first to return is legal, all are. Only
// that representative is checked.
type readClass struct {
	value    Value
	returned int
}

func (g *register) addWrite(w *Record) {
	g.events = append(g.events, event{at: w.Call, value: w.Value()})
	if w.isVisible() {
		g.events = append(g.events, event{at: w.Return, value: w.Value(), returned: true})
		g.returned = append(g.returned, w)
	}
}

func (g *register) countReturnedBefore(at time.Duration) int {
	return sort.Search(len(g.returned), func(i int) bool { return g.returned[i].Return >= at })
}

func (g *register) addRead(r *Record) {
	c := readClass{value: r.Value(), returned: g.countReturnedBefore(r.Call)}
	if representative := g.representatives[c]; representative == nil || r.Return < representative.Return {
		g.representatives[c] = r
	}
}

// batchSize is how many reads Porcupine gets at once. To refute a history it tries
// every order of its concurrent reads, so this stays small.
const batchSize = 8

// check splits the history into batches of reads. The result is the same: reads do not change the state
// and the times of the writes are fixed, so the state at the start of a batch is known.
func (g *register) check(state readableValues) (found []Violation) {
	reads := slices.SortedFunc(maps.Values(g.representatives), func(a, b *Record) int { return cmp.Compare(a.Call, b.Call) })
	events := g.events
	for reads := range slices.Chunk(reads, batchSize) {
		for len(events) > 0 && events[0].at < reads[0].Call {
			state, events = state.apply(events[0]), events[1:]
		}
		last := slices.MaxFunc(reads, func(a, b *Record) int { return cmp.Compare(a.Return, b.Return) })
		during := events[:sort.Search(len(events), func(i int) bool { return events[i].at > last.Return })]
		if isLegal(state, during, reads) {
			continue
		}
		for i, read := range reads {
			if !isLegal(state, during, reads[i:i+1]) {
				found = append(found, g.newViolation(read))
			}
		}
	}
	return found
}

func (g *register) newViolation(read *Record) Violation {
	v := Violation{Read: *read}
	if before := g.returned[:g.countReturnedBefore(read.Call)]; len(before) > 0 {
		v.Missed = *slices.MaxFunc(before, func(a, b *Record) int { return cmp.Compare(a.Version, b.Version) })
	}
	return v
}
