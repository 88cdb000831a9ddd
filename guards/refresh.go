package guards

import (
	"github.com/gormcache/gormcache/internal/store"
)

const (
	// maxRefreshes bounds the reloads in the background. A later read retries the others.
	maxRefreshes = 256
	// refreshAttemptsPerLifetime spaces out the attempts, so that not every read repeats one that fails.
	refreshAttemptsPerLifetime = 40
)

// startRefresh reloads entries that are near the end of their lifetime, or past it under
// staleWhileRefresh, while they are still served. The lease makes it one reload across all instances.
func (k *keyspace) startRefresh(r *Read, expiring []*store.Entry) {
	cache, group := k.table.cache, &k.table.loads
	if cache.refreshCount.Load() >= maxRefreshes {
		return
	}
	now := cache.now()
	var call *loadCall
	for _, e := range expiring {
		if !e.ClaimRefresh(now, k.getLifetime(e)/refreshAttemptsPerLifetime) {
			continue
		}
		group.mu.Lock()
		if call == nil {
			call = k.newCallLocked(r, forRefresh, now+loadTimeout)
			call.waiterCount = 1 // callers that join and leave must not cancel it
		}
		if group.byKey[e.Key] == nil {
			group.addRequestLocked(r, call, e.Key, e)
		}
		group.mu.Unlock()
	}
	if call != nil {
		cache.refreshCount.Add(1)
		call.start()
	}
}
