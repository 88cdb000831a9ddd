package guards

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// A Tier is where an answer came from. A read of several keys reports the greatest of theirs.
type Tier uint8

// The tiers.
const (
	FromFilter Tier = iota // a key's validation or the Bloom filter
	FromMemory
	FromRedis
	FromDatabase
	FromStale
	tierCount
)

// A Read is one caller's request, with buffers that Reset keeps for the next.
type Read struct {
	Context context.Context
	// Token decides which entries the read may use. If none, it is still coalesced and limited.
	Token invalidation.Token
	// RedisTimeoutOrigin, if later than the read's start, is where its deadline for Redis counts from.
	RedisTimeoutOrigin time.Duration

	databaseTime time.Duration // spent waiting for queries
	// literals has the values behind the hashed keys that are read; nil if none is.
	literals *keying.LiteralKeys

	answers, primaryAnswers []answer
	rows                    []row.Row
	keys                    [][]byte
	keyText                 []byte
}

// An answer is what is known of one key.
type answer struct {
	entry    *store.Entry // nil while unanswered
	tier     Tier
	isShared bool // it came from another caller's load
}

// filteredNull stands for a row that the Bloom filter has excluded.
var filteredNull = &store.Entry{Kind: store.Null}

// Reset drops what the read refers to.
func (r *Read) Reset() {
	clear(r.answers)
	clear(r.rows)
	clear(r.primaryAnswers)
	r.Context, r.Token, r.RedisTimeoutOrigin, r.databaseTime, r.literals = nil, invalidation.Token{}, 0, 0, nil
}

// findLiteral returns the literal key that a load needs for an entry's key.
func (r *Read) findLiteral(key string) string {
	if r.literals == nil {
		return key
	}
	return string(r.literals.FindLiteral([]byte(key)))
}

func resetAnswers(buffer *[]answer, count int) []answer {
	*buffer = slices.Grow((*buffer)[:0], count)[:count]
	clear(*buffer)
	return *buffer
}

// read answers each key from memory, the Bloom filter, Redis or a load, in that order. A
// model that is kept in memory asks Redis as part of the load, with the lease request.
func (k *keyspace) read(r *Read, keys [][]byte, answers []answer) error {
	token := r.Token.Observe(&k.invalidationKeyspace)
	if !token.CanUseCache() {
		k.serveStaleDuringOutage(r, keys, answers)
		return k.loadMissing(r, keys, answers, nil)
	}
	missingCount, expiring := k.lookupMemory(&token, keys, answers)
	if missingCount > 0 && k.bloom != nil {
		missingCount -= k.bloom.answerAbsent(&token, keys, answers)
	}
	if missingCount > 0 && !k.policy.Local {
		expiring = k.lookupRedis(r, token, keys, answers)
	}
	if len(expiring) > 0 {
		k.startRefresh(r, expiring)
	}
	if missingCount == 0 {
		return nil
	}
	return k.loadMissing(r, keys, answers, nil)
}

// minPrefetchKeys is the number of keys from which fetching their entries in parallel is faster.
const minPrefetchKeys = 5

// lookupMemory returns how many keys it left unanswered, and the entries to refresh.
func (k *keyspace) lookupMemory(token *invalidation.Token, keys [][]byte, answers []answer) (missingCount int, expiring []*store.Entry) {
	if len(keys) >= minPrefetchKeys && k.policy.Local {
		k.table.cache.Memory.Prefetch(keys)
	}
	for i, key := range keys {
		e, needsRefresh := k.getFromMemory(token, key, token.GetStartTime())
		if e == nil {
			missingCount++
			continue
		}
		if answers[i] = (answer{entry: e, tier: FromMemory}); needsRefresh {
			expiring = append(expiring, e)
		}
	}
	return missingCount, expiring
}

// getFromMemory returns key's entry if it is valid and has not expired.
func (k *keyspace) getFromMemory(token *invalidation.Token, key []byte, now time.Duration) (_ *store.Entry, needsRefresh bool) {
	if !k.policy.Local {
		return nil, false
	}
	if e := k.table.cache.Memory.Get(key); e != nil && token.CanServe(e) {
		if isUnexpired, needsRefresh := k.checkExpiry(e, now); isUnexpired {
			return e, needsRefresh
		}
	}
	return nil, false
}

// lookupRedis takes no leases, since most reads of a model that is not kept in memory hit
// here. After an error the keys stay unanswered. It returns the entries to refresh.
func (k *keyspace) lookupRedis(r *Read, token invalidation.Token, keys [][]byte, answers []answer) (expiring []*store.Entry) {
	cache := k.table.cache
	requested, indexes := make([][]byte, 0, len(keys)), make([]int, 0, len(keys))
	for i, key := range keys {
		if answers[i].entry == nil && token.CanReadRedis(key) {
			requested, indexes = append(requested, key), append(indexes, i)
		}
	}
	began, now := clockReading{token.GetStartTime(), time.Now().UnixMilli()}, cache.now()
	found, _ := cache.Redis.GetEntries(r.Context, r.getRedisDeadline(now)-now, requested, token.GetExpectedStamps())
	for n := range found {
		e := &found[n]
		if isUsable, needsRefresh := k.decodeRedisEntry(&token, e, began); isUsable {
			if answers[indexes[n]] = (answer{entry: e, tier: FromRedis}); needsRefresh {
				e.Key, expiring = string(requested[n]), append(expiring, e)
			}
		}
	}
	return expiring
}

// decodeRedisEntry completes an entry from Redis, and reports whether it can be served.
func (k *keyspace) decodeRedisEntry(token *invalidation.Token, e *store.Entry, now clockReading) (isUsable, needsRefresh bool) {
	if e.Kind == 0 || e.Kind == store.Null && e.Data != "" || e.Kind != store.Null && !k.loader.decode(e) {
		return false, false
	}
	token.SetStamp(e)
	e.LoadedAt = now.toMonotonic(e.LoadedAtUnixMilli)
	return k.checkExpiry(e, now.monotonic)
}

// loadMissing loads the unanswered keys, or else serves stale entries if the tag allows
// that. outdated, if not nil, has for each key an entry that is known to be wrong.
func (k *keyspace) loadMissing(r *Read, keys [][]byte, answers []answer, outdated []*store.Entry) error {
	var missing []int
	for i, a := range answers {
		if a.entry == nil {
			missing = append(missing, i)
		}
	}
	err := k.loadCoalesced(r, keys, answers, missing, outdated)
	if errors.Is(err, ErrOverloaded) {
		k.table.Stats.Shed.Add(1)
	}
	if err != nil && k.serveStaleAfterError(r, keys, answers, err) {
		return nil
	}
	return err
}
