package guards

import (
	"math/rand/v2"
	"time"

	"github.com/gormcache/gormcache/internal/store"
)

// newEntry returns an entry, without a stamp, for data whose query was sent at loadedAt. It
// randomizes the entry's jitter, so that rows loaded together do not expire together.
func (c *Cache) newEntry(key string, kind store.EntryKind, data string, loadedAt time.Duration) *store.Entry {
	return &store.Entry{
		Key: key, Kind: kind, Data: data, Jitter: uint16(rand.Uint32()),
		LoadedAt: loadedAt, LoadedAtUnixMilli: time.Now().Add(loadedAt - c.now()).UnixMilli(),
	}
}

// A clockReading is one moment on this instance's monotonic clock and on the wall clock.
type clockReading struct {
	monotonic time.Duration
	unixMilli int64
}

func (c *Cache) readClocks() clockReading { return clockReading{c.now(), time.Now().UnixMilli()} }

// maxAgeMillis keeps an age within a time.Duration.
const maxAgeMillis = 1 << 42

// getAge returns how long before r another instance's clock showed unixMilli. Clock skew
// shifts lifetimes only, never validity.
func (r clockReading) getAge(unixMilli int64) time.Duration {
	return time.Duration(min(max(r.unixMilli-unixMilli, 0), maxAgeMillis)) * time.Millisecond
}

func (r clockReading) toMonotonic(unixMilli int64) time.Duration {
	return r.monotonic - r.getAge(unixMilli)
}

// getLifetime returns the entry's TTL with its jitter.
func (k *keyspace) getLifetime(e *store.Entry) time.Duration {
	ttl := k.policy.TTL
	if e.Kind == store.Null {
		ttl = k.policy.NullTTL
	}
	return ttl + time.Duration(float64(ttl)*k.policy.Jitter*float64(e.Jitter)/(1<<16))
}

// getMaxAge returns how long the entry may be served.
func (k *keyspace) getMaxAge(e *store.Entry) time.Duration {
	if e.Kind == store.Null {
		return k.getLifetime(e)
	}
	return k.getLifetime(e) + k.policy.StaleWhileRefresh
}

// checkExpiry reports whether an entry may still be served, and whether it is in the last
// tenth of its lifetime or past it.
func (k *keyspace) checkExpiry(e *store.Entry, now time.Duration) (isUnexpired, needsRefresh bool) {
	age, lifetime := now-e.LoadedAt, k.getLifetime(e)
	if lifetime > 0 && age < lifetime-lifetime/10 {
		return true, false
	}
	return lifetime > 0 && age < k.getMaxAge(e), true
}
