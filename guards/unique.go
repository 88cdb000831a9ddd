package guards

import (
	"bytes"
	"context"

	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// maxPointerAttempts bounds how often one read follows a value that keeps moving between rows.
const maxPointerAttempts = 3

// A uniqueLoader stores, under a unique key, a pointer to the row's primary key.
type uniqueLoader struct {
	table *Table
	keyer *keying.Keyer
}

func (s *uniqueLoader) fetch(ctx context.Context, keys []string) (map[string]string, error) {
	return s.table.fetchRows(ctx, s.keyer, keys)
}

// buildAnswer moves the row from pointer to an entry of its own, which it returns.
func (s *uniqueLoader) buildAnswer(pointer *store.Entry) *store.Entry {
	primary := s.table.primary.keyer
	key, isCanonical := primary.AppendRow(nil, row.Row(pointer.Data))
	target := s.table.cache.newEntry(string(primary.AppendEntryKey(nil, key)), store.Row, pointer.Data, pointer.LoadedAt)
	if pointer.Data = string(key); !isCanonical {
		pointer.Stamp = 0 // neither entry can be stored
	}
	target.Stamp, target.DescriptionDigest = pointer.Stamp, pointer.DescriptionDigest // rows and pointers share a scope
	return target
}

func (s *uniqueLoader) decode(e *store.Entry) bool {
	_, ok := s.table.primary.keyer.ParseKey(e.Data)
	return ok
}

func (*uniqueLoader) cloneForBackground(k *keyspace) *keyspace { return k }

// readUnique answers unique keys with rows. A pointer counts only while its row still has
// the value, so no write needs to know the value that it replaces.
func (k *keyspace) readUnique(r *Read, keys [][]byte, answers []answer) error {
	err := k.read(r, keys, answers)
	for attempt := 1; err == nil; attempt++ {
		var outdated []*store.Entry
		if outdated, err = k.followPointers(r, keys, answers); outdated == nil {
			break
		}
		if attempt == maxPointerAttempts {
			return ErrMustBypass
		}
		err = k.loadMissing(r, keys, answers, outdated)
	}
	return err
}

// followPointers replaces each pointer with its row. It leaves unanswered the keys whose
// pointers are outdated, and returns those pointers.
func (k *keyspace) followPointers(r *Read, keys [][]byte, answers []answer) (outdated []*store.Entry, err error) {
	r.keys, r.keyText = r.keys[:0], r.keyText[:0]
	for _, a := range answers {
		if a.entry.Kind == store.Pointer {
			r.keyText = append(r.keyText, a.entry.Data...)
			r.keys = append(r.keys, r.literals.Add(k.primaryKeyspace.keyer, r.keyText[len(r.keyText)-len(a.entry.Data):]))
		}
	}
	rows := resetAnswers(&r.primaryAnswers, len(r.keys))
	if err := k.primaryKeyspace.read(r, r.keys, rows); err != nil {
		return nil, err
	}
	for i, pointer := range answers {
		if pointer.entry.Kind != store.Pointer {
			continue
		}
		answers[i], rows = rows[0], rows[1:]
		answers[i].tier = max(answers[i].tier, pointer.tier)
		if answers[i].entry.Kind == store.Row {
			var ok bool
			r.keyText, ok = k.keyer.AppendRow(r.keyText[:0], row.Row(answers[i].entry.Data))
			if ok && bytes.Equal(r.keyText, r.literals.FindLiteral(keys[i])) {
				continue
			}
		}
		if outdated == nil {
			outdated = make([]*store.Entry, len(keys))
		}
		answers[i], outdated[i] = answer{}, pointer.entry
	}
	return outdated, nil
}

// backfillPrimaryEntries stores rows in Redis under their primary keys, though they were
// loaded without those keys' leases. A lease taken now guards against later writes, and a
// poll sent after that shows any fence since token, which precedes the query.
func (k *keyspace) backfillPrimaryEntries(token invalidation.Token, rows []*store.Entry) {
	t := k.table
	var keys []string
	var storable []*store.Entry
	for _, e := range rows {
		if k.isStorable(e) {
			keys, storable = append(keys, e.Key), append(storable, e)
		}
	}
	if len(keys) == 0 || !token.CanUseCache() || t.cache.Redis == nil {
		return
	}
	results, err := t.cache.Redis.AcquireLeases(t.ctx, keys, token.GetExpectedStamps(), nil)
	if err != nil {
		return
	}
	hasNewPoll := token.WaitForNewPoll(t.ctx)
	var releases []store.LeaseRelease
	for i, result := range results {
		switch {
		case result.Lease == "":
		case hasNewPoll && token.CanStore(keys[i]):
			releases = append(releases, k.buildRelease(storable[i], result.Lease))
		default:
			releases = append(releases, store.LeaseRelease{Key: keys[i], Lease: result.Lease})
		}
	}
	_ = t.cache.Redis.ReleaseLeases(token.GetExpectedStamps(), releases) // an unreleased lease expires
}
