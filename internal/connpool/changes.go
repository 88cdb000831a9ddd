package connpool

import (
	"slices"
	"time"

	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// A changeSet is what statements change. The zero value is empty.
type changeSet struct {
	// poolDatabase is the change in the database of their pool, or nil.
	poolDatabase *keying.Change
	// otherDatabases has those in other databases, by name: a database's client may be closed as
	// idle before the transaction commits.
	otherDatabases map[string]*keying.Change
}

// merge shares no memory with other.
func (s *changeSet) merge(other changeSet) {
	if other.poolDatabase != nil {
		s.getOrCreatePoolChange().Merge(other.poolDatabase)
	}
	for database, change := range other.otherDatabases {
		if s.otherDatabases == nil {
			s.otherDatabases = map[string]*keying.Change{}
		}
		if s.otherDatabases[database] == nil {
			s.otherDatabases[database] = new(keying.Change)
		}
		s.otherDatabases[database].Merge(change)
	}
}

func (s *changeSet) getOrCreatePoolChange() *keying.Change {
	if s.poolDatabase == nil {
		s.poolDatabase = new(keying.Change)
	}
	return s.poolDatabase
}

func (s changeSet) clone() (clone changeSet) {
	clone.merge(s)
	return clone
}

func (s changeSet) writesPoolDatabase() bool {
	return s.poolDatabase != nil && s.poolDatabase.HasWrites()
}

// A fenceSet holds one statement's or commit's writes, one for each database that it changes.
type fenceSet []*invalidation.Write

// prepareFences takes ownership of changes, whose poolDatabase part belongs to client. The round trips overlap.
func (c *clientSet) prepareFences(client *invalidation.Client, changes changeSet) (fences fenceSet) {
	for database, change := range changes.otherDatabases {
		fences = append(fences, c.getByName(database).BeginPrepare(change))
	}
	if changes.writesPoolDatabase() {
		fences = append(fences, client.BeginPrepare(changes.poolDatabase))
	}
	for _, fence := range fences {
		fence.WaitForFence()
	}
	return fences
}

func (s fenceSet) finish() {
	for _, fence := range s {
		_ = fence.Finish() // an outage of Redis is no failure of the write
	}
}

func (s fenceSet) markInDoubt() {
	for _, fence := range s {
		fence.MarkInDoubt()
	}
}

func (s fenceSet) scheduleRelease(delay time.Duration) {
	for _, fence := range s {
		fence.ScheduleRelease(delay)
	}
}

// listTableNames returns the tables that the writes name, or nil if they may write any.
func (s fenceSet) listTableNames() (names []string) {
	for _, fence := range s {
		written := fence.CloneChange().GetWrittenTables()
		if written == nil {
			return nil
		}
		names = slices.Concat(names, written)
	}
	return names
}
