package guards

import (
	"context"

	"github.com/gormcache/gormcache/internal/policy"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// A keyspace is a set of keys that are loaded and invalidated alike: a table's primary
// keys, those of one unique index, or one query.
type keyspace struct {
	table                *Table
	invalidationKeyspace invalidation.Keyspace
	policy               *policy.Policy
	loader               loader
	keyer                *keying.Keyer // nil for a query
	bloom                *bloomGuard   // nil except for the primary keys of a table with the tag
	// primaryKeyspace is the keyspace that a unique index's pointers lead to, or nil.
	primaryKeyspace *keyspace
}

// A loader is all that differs between loads by primary key (primaryLoader), by unique
// key (uniqueLoader) and of a whole statement (Query).
type loader interface {
	// fetch runs the query for literal keys, and returns the data of those that exist.
	fetch(ctx context.Context, keys []string) (map[string]string, error)
	// buildAnswer completes an entry with fetched data, and returns the entry that answers its key.
	buildAnswer(e *store.Entry) *store.Entry
	// decode completes an entry from Redis, and reports whether its data is well formed.
	decode(e *store.Entry) bool
	// cloneForBackground returns a version of k that stays usable after the read has returned.
	cloneForBackground(k *keyspace) *keyspace
}

// A primaryLoader stores rows under their primary keys.
type primaryLoader struct {
	table *Table
	keyer *keying.Keyer
}

func (s *primaryLoader) fetch(ctx context.Context, keys []string) (map[string]string, error) {
	return s.table.fetchRows(ctx, s.keyer, keys)
}

func (*primaryLoader) buildAnswer(e *store.Entry) *store.Entry { return e }

func (s *primaryLoader) decode(e *store.Entry) bool {
	return row.Row(e.Data).IsValid(len(s.table.Definition.Columns))
}

func (*primaryLoader) cloneForBackground(k *keyspace) *keyspace { return k }
