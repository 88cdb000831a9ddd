package guards

import (
	"errors"
)

// serveStaleDuringOutage applies staleIfError while Redis is down. It skips the entries
// that a write is known to have invalidated, since the database can still be asked.
func (k *keyspace) serveStaleDuringOutage(r *Read, keys [][]byte, answers []answer) {
	if k.policy.StaleIfError > 0 && !k.table.cache.Client.IsAvailable() {
		k.serveStale(r, keys, answers, false)
	}
}

// serveStaleAfterError applies staleIfError to a failed load, and reports whether every
// key now has an answer.
func (k *keyspace) serveStaleAfterError(r *Read, keys [][]byte, answers []answer, err error) bool {
	return k.policy.StaleIfError > 0 && r.Context.Err() == nil && !errors.Is(err, ErrMustBypass) && k.serveStale(r, keys, answers, true)
}

func (k *keyspace) serveStale(r *Read, keys [][]byte, answers []answer, allowsInvalidated bool) (isComplete bool) {
	cache, token := k.table.cache, r.Token.Observe(&k.invalidationKeyspace)
	now, isComplete := cache.now(), true
	for i, key := range keys {
		if answers[i].entry != nil {
			continue
		}
		e := cache.Memory.Get(key)
		if e != nil && token.CanServeStale(e, allowsInvalidated) && now-e.LoadedAt < k.getLifetime(e)+k.policy.StaleIfError {
			answers[i] = answer{entry: e, tier: FromStale}
		} else {
			isComplete = false
		}
	}
	return isComplete
}
