//go:build unix

package history

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const absent = -1

func newRead(call, ret time.Duration, version int32) Record {
	return Record{Call: call, Return: ret, Outcome: Read, Version: max(version, 0), Absent: version == absent}
}

func newWrite(call, ret time.Duration, version int32, outcome Outcome) Record {
	return Record{Call: call, Return: ret, Outcome: outcome, Version: version}
}

func newDelete(call, ret time.Duration, version int32) Record {
	return Record{Call: call, Return: ret, Outcome: Committed, Version: version, Absent: true}
}

func versionZero(Key) Value { return Value{} }

func TestCheck(t *testing.T) {
	otherKey := newRead(30, 31, 0)
	otherKey.Key.ID = 1
	for name, c := range map[string]struct{ legal, stale []Record }{
		"old row after the write returned": {
			legal: []Record{newWrite(10, 20, 1, Committed), newRead(21, 22, 1), otherKey},
			stale: []Record{newRead(23, 24, 0)},
		},
		"back and forth during a write": {
			legal: []Record{newWrite(10, 20, 1, Committed), newRead(11, 12, 1), newRead(13, 14, 0), newRead(15, 16, 1), newRead(19, 99, 0), newRead(20, 21, 0)},
		},
		"a row from the future": {
			legal: []Record{newWrite(10, 20, 1, Committed), newRead(1, 11, 1)},
			stale: []Record{newRead(2, 9, 1)},
		},
		"the loser of two concurrent writes": {
			legal: []Record{newWrite(10, 40, 1, Committed), newWrite(11, 20, 2, Committed), newRead(15, 16, 1), newRead(41, 42, 2)},
			stale: []Record{newRead(21, 22, 1)},
		},
		"a rolled-back row": {
			legal: []Record{newWrite(10, 20, 1, RolledBack), newRead(30, 31, 0)},
			stale: []Record{newRead(12, 13, 1)},
		},
		"writes in doubt until a later one returns": {
			legal: []Record{
				newWrite(10, 0, 1, Pending), newWrite(11, 12, 2, WriteFailed),
				newRead(20, 21, 2), newRead(22, 23, 1), newRead(24, 25, 0), newWrite(30, 40, 3, Committed),
			},
			stale: []Record{newRead(41, 42, 2)},
		},
		"the write of a dead process": {
			legal: []Record{newWrite(10, 50, 1, Settled), newRead(40, 41, 0)},
			stale: []Record{newRead(51, 52, 0)},
		},
		"a deleted row": {
			legal: []Record{newDelete(10, 20, 1), newRead(21, 22, absent)},
			stale: []Record{newRead(23, 24, 0)},
		},
		"not found between an insert and a delete": {
			legal: []Record{newDelete(10, 20, 1), newWrite(30, 40, 2, Committed), newRead(35, 36, absent), newRead(42, 51, absent), newDelete(50, 60, 3)},
			stale: []Record{newRead(43, 44, absent)},
		},
		"failed and unfinished reads": {
			legal: []Record{newWrite(10, 20, 1, Committed), {Call: 30, Return: 31, Outcome: ReadFailed}, {Call: 32}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.Empty(t, Check(versionZero, c.legal))
			var found []Record
			for _, v := range Check(versionZero, c.legal, c.stale) {
				found = append(found, v.Read)
			}
			require.Equal(t, c.stale, found)
		})
	}
}

// isAllowed is the consistency guarantee stated directly, without deduplication, batching or search.
func isAllowed(r Record, writes []Record) bool {
	var minVersion int32
	for _, w := range writes {
		if w.isVisible() && w.Return < r.Call {
			minVersion = max(minVersion, w.Version)
		}
	}
	return slices.ContainsFunc(writes, func(w Record) bool {
		same := w.Absent == r.Absent && (r.Absent || w.Version == r.Version)
		return same && w.Outcome != RolledBack && w.Version >= minVersion && w.Call <= r.Return
	})
}

func TestDeduplicationAndBatchingHideNoStaleRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	outcomes := []Outcome{Committed, Committed, Committed, Pending, RolledBack}
	for range 200 {
		writes := []Record{newWrite(-2, -1, 0, Committed)}
		for version := range int32(30) {
			call := time.Duration(version) * 100
			w := newWrite(call, call+1+time.Duration(random.IntN(250)), version+1, outcomes[random.IntN(len(outcomes))])
			w.Absent = random.IntN(5) == 0
			writes = append(writes, w)
		}
		var legalReads, staleReads []Record
		for range 1000 {
			call := time.Duration(random.IntN(3000))
			r := newRead(call, call+time.Duration(random.IntN(150)), max(absent, int32(call/100)+2-random.Int32N(5)))
			if random.IntN(5) == 0 {
				r = newRead(r.Call, r.Return, absent)
			}
			if isAllowed(r, writes) {
				legalReads = append(legalReads, r)
			} else {
				staleReads = append(staleReads, r)
			}
		}
		require.Empty(t, Check(versionZero, writes, legalReads))
		found := Check(versionZero, writes, legalReads, staleReads[:1])
		require.Len(t, found, 1)
		require.Equal(t, staleReads[0], found[0].Read)
	}
}

func TestJournalIsVisibleThroughAnotherMapping(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	writer, err := Share[Journal](path)
	require.NoError(t, err)
	stored, err := writer.Value.Append(newWrite(1, 0, 7, Pending), newWrite(1, 0, 7, Pending))
	require.NoError(t, err)
	stored[0].End(Committed)
	require.NoError(t, writer.Close())

	reader, err := Share[Journal](path)
	require.NoError(t, err)
	second := newWrite(1, 0, 7, Pending)
	second.IsContinuation = true
	require.Equal(t, []Record{newWrite(1, 0, 7, Committed), second}, reader.Value.Records())
	require.NoError(t, reader.Close())
}
