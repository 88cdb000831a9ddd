//go:build unix

package faults

import (
	"sync/atomic"

	"github.com/gormcache/gormcache/test/faults/history"
)

// sharedState is mapped by the supervisor and by every instance.
type sharedState struct {
	// version is the last version drawn by a writer.
	version atomic.Int32
	// lastWrittenKey is, per keyspace, the key most recently chosen for a write. Readers favour it, since
	// it is the most likely to be stale.
	lastWrittenKey [keyspaceCount]atomic.Int32
	// explicitTicket and generatedTicket are the highest keys so far.
	explicitTicket, generatedTicket atomic.Int32
	// slowLoadPercent is the percentage of query results that the driver delays.
	slowLoadPercent atomic.Int32
	// errorsExpectedUntil: a call that began before this time may fail because of the database.
	errorsExpectedUntil atomic.Int64
}

// processState is the memory that one child process shares with the supervisor.
type processState struct {
	// The next COMMIT clears blockNextCommit, sets isCommitBlocked, and waits until that is cleared.
	blockNextCommit, isCommitBlocked atomic.Bool
	stop                             atomic.Bool

	// hitSince is an instant after which the cache, with Redis up, had a hit.
	hitSince           atomic.Int64
	hits, misses       atomic.Uint64
	audits, mismatches atomic.Uint64
	errors             atomic.Uint64
	goroutines, heap   atomic.Uint64

	journal history.Journal
}

// The values of history.Record.Method.
const (
	inDefaultTransaction uint8 = iota
	inAutocommit
	inRawSQL
	inExplicitTransaction
	inUntrackedTransaction
	tableWide
	asInsert
	asGeneratedInsert
	asDelete
)

var writeMethodNames = []string{
	"default transaction", "autocommit", "raw SQL", "explicit transaction", "unseen transaction",
	"table-wide update", "insert", "insert with a generated key", "delete",
}
