package guards

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gormcache/gormcache/internal/store"
)

const (
	// maxLeaseWait is how long a call waits for another instance's load before it runs its
	// own. The lease of a dead holder expires far sooner.
	maxLeaseWait = 10 * time.Second
	// The delay between attempts to get a lease doubles between these.
	minLeaseDelay, maxLeaseDelay = 500 * time.Microsecond, 40 * time.Millisecond
)

// retryLease calls attempt until it reports that it is done, with a growing delay in between.
func retryLease(ctx context.Context, attempt func() (isDone bool, err error)) error {
	for delay := minLeaseDelay; ; delay = min(2*delay, maxLeaseDelay) {
		if isDone, err := attempt(); isDone || err != nil {
			return err
		}
		if err := sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// run answers each request from memory, from Redis, or by a query. The lease makes that
// one query across all instances.
func (c *loadCall) run() error {
	k, cache := c.keyspace, c.keyspace.table.cache
	c.observeTokens()
	if c.purpose == forWarm && !c.token.CanUseCache() {
		return ErrRedisUnreachable
	}
	mayUseMemory := c.purpose != forWarm || cache.Redis == nil
	var toLease, toQuery []*keyRequest
	for _, request := range c.requests {
		key := []byte(request.key)
		if e, _ := k.getFromMemory(&c.token, key, cache.now()); e != nil && request.outdated == nil && mayUseMemory {
			request.answer = answer{entry: e, tier: FromMemory} // another call has just finished
		} else if c.token.CanAcquireLease(key) {
			toLease = append(toLease, request)
		} else {
			toQuery = append(toQuery, request)
		}
	}

	leaseDeadline := cache.now() + maxLeaseWait
	return retryLease(c.ctx, func() (isDone bool, err error) {
		if cache.now() > leaseDeadline {
			toLease, toQuery = nil, append(toQuery, toLease...)
		}
		if toLease, toQuery, err = c.acquireLeases(toLease, toQuery); err != nil && c.purpose == forWarm {
			c.abandonLeases(toQuery)
			return true, err
		}
		if err := c.queryDatabase(toQuery); err != nil || len(toLease) == 0 {
			return true, err
		}
		c.flushPending() // before waiting for others' leases, or two calls could deadlock
		toQuery = nil
		return false, nil
	})
}

// observeTokens takes the call's tokens.
func (c *loadCall) observeTokens() {
	k := c.keyspace
	c.token = c.tokenAtCreation.Observe(&k.invalidationKeyspace)
	needsRedis := c.purpose == forWarm || !k.policy.Local
	isBlocked := func(request *keyRequest) bool { return c.token.IsBlockedByFence(request.key, needsRedis) }
	if c.token.CanUseCache() && slices.ContainsFunc(c.requests, isBlocked) {
		// The last poll may predate the release. Without a lease every instance would query.
		ctx, endRoundTrip := c.deadline.startRoundTrip(c.ctx)
		c.token.WaitForNewPoll(ctx)
		endRoundTrip()
		c.token = c.token.Observe(&k.invalidationKeyspace)
	}
	if k.primaryKeyspace != nil {
		c.primaryToken = c.token.Observe(&k.primaryKeyspace.invalidationKeyspace)
	}
}

// acquireLeases asks Redis for the requests' entries or leases. It returns the requests to
// retry, and appends to toQuery. The error says why some of those have no lease.
func (c *loadCall) acquireLeases(requests, toQuery []*keyRequest) (toRetry, _ []*keyRequest, err error) {
	if len(requests) == 0 {
		return nil, toQuery, nil
	}
	k, cache := c.keyspace, c.keyspace.table.cache
	keys, outdated := make([]string, len(requests)), []*store.Entry(nil)
	for i, request := range requests {
		keys[i] = request.key
		if request.outdated != nil {
			if outdated == nil {
				outdated = make([]*store.Entry, len(requests))
			}
			outdated[i] = request.outdated
		}
	}
	ctx, endRoundTrip := c.deadline.startRoundTrip(c.ctx)
	results, err := cache.Redis.AcquireLeases(ctx, keys, c.token.GetExpectedStamps(), outdated)
	endRoundTrip()
	if err != nil {
		return nil, append(toQuery, requests...), errors.Join(ErrRedisUnreachable, err)
	}
	now := cache.readClocks()
	if slices.ContainsFunc(results, func(result store.AcquireResult) bool { return result.IsRenewed }) {
		c.deadline.extend(0, renewedLeaseWait)
		c.databaseTime = now.monotonic - c.createdAt
	}
	for i, request := range requests {
		switch result := results[i]; {
		case result.IsLeasedByOther:
			toRetry = append(toRetry, request)
		case result.Entry == nil:
			if request.lease, toQuery = result.Lease, append(toQuery, request); result.Lease == "" {
				err = store.ErrNotStored
			}
		default:
			if isUsable, _ := k.decodeRedisEntry(&c.token, result.Entry, now); isUsable && !result.IsIncomplete {
				request.answer = answer{entry: result.Entry, tier: FromRedis}
				c.storeInMemory(result.Entry)
			} else {
				request.outdated, toRetry = result.Entry, append(toRetry, request)
			}
		}
	}
	return toRetry, toQuery, err
}

// queryDatabase answers the requests, stores their entries in memory, and leaves them pending for Redis.
func (c *loadCall) queryDatabase(requests []*keyRequest) error {
	if len(requests) == 0 {
		return nil
	}
	k, table := c.keyspace, c.keyspace.table
	keys := make([]string, len(requests))
	var leases []store.LeaseRelease
	for i, request := range requests {
		if keys[i] = request.literal; request.lease != "" {
			leases = append(leases, store.LeaseRelease{Key: request.key, Lease: request.lease})
		}
	}
	if c.purpose == forRefresh {
		table.Stats.Refreshes.Add(uint64(len(requests)))
	}
	stopRenewing, start := table.cache.startRenewing(leases), time.Now()
	found, sentAt, err := table.Database.limiter.fetch(c.ctx, k, keys)
	stopRenewing()
	elapsed := time.Since(start)
	c.databaseTime += elapsed
	c.deadline.extend(elapsed, 0)
	if err != nil {
		c.abandonLeases(requests)
		return err
	}

	for _, request := range requests {
		data, exists := found[request.literal]
		e := table.cache.newEntry(request.key, k.invalidationKeyspace.Kind, data, sentAt)
		if request.answer = (answer{entry: e, tier: FromDatabase}); !exists {
			e.Kind = store.Null
		}
		if c.token.SetStamp(e); exists {
			request.entry = k.loader.buildAnswer(e)
		}
		if request.entry != e {
			c.storeInMemory(request.entry)
			c.pending.primaryEntries = append(c.pending.primaryEntries, request.entry)
		}
		if c.storeInMemory(e); request.lease != "" {
			c.pending.releases = append(c.pending.releases, k.buildRelease(e, request.lease))
		}
	}
	return nil
}

// storeInMemory also stores what only staleIfError may serve.
func (c *loadCall) storeInMemory(e *store.Entry) {
	if k := c.keyspace; k.policy.Local && k.isStorable(e) && (c.token.CanUseCache() || k.policy.StaleIfError > 0) {
		c.token.StoreIfUnchanged(e)
	}
}

func (k *keyspace) isStorable(e *store.Entry) bool {
	return e.Stamp != 0 && e.Key != "" && len(e.Data) <= store.MaxEntryBytes && k.getMaxAge(e) > 0
}

// pendingStore is what a call has loaded and not yet stored in Redis.
type pendingStore struct {
	releases []store.LeaseRelease
	// primaryEntries were found by a unique key, and have no lease.
	primaryEntries []*store.Entry
}

// buildRelease ends a lease, and stores e if it is storable.
func (k *keyspace) buildRelease(e *store.Entry, lease store.Lease) store.LeaseRelease {
	release := store.LeaseRelease{Key: e.Key, Lease: lease}
	if k.isStorable(e) && (e.Kind != store.Null || k.table.allowNull()) {
		release.Entry, release.TTL = e, k.getMaxAge(e)
	}
	return release
}

// abandonLeases has the requests' leases released without an entry.
func (c *loadCall) abandonLeases(requests []*keyRequest) {
	for _, request := range requests {
		if request.lease != "" {
			c.pending.releases = append(c.pending.releases, store.LeaseRelease{Key: request.key, Lease: request.lease})
		}
	}
}

// storeInRedis releases the leases. If it fails, they expire.
func (c *loadCall) storeInRedis(pending pendingStore) error {
	if len(pending.primaryEntries) > 0 {
		c.keyspace.primaryKeyspace.backfillPrimaryEntries(c.primaryToken, pending.primaryEntries)
	}
	if len(pending.releases) == 0 {
		return nil
	}
	return c.keyspace.table.cache.Redis.ReleaseLeases(c.token.GetExpectedStamps(), pending.releases)
}

// flushPending stores what is pending while the call goes on. Only Warm waits for that.
func (c *loadCall) flushPending() {
	pending := c.pending
	if c.pending = (pendingStore{}); c.purpose == forWarm {
		c.storeErr = cmp.Or(c.storeErr, c.storeInRedis(pending))
	} else if len(pending.releases)+len(pending.primaryEntries) > 0 {
		c.keyspace.table.cache.StartWorker(func(context.Context) { _ = c.storeInRedis(pending) })
	}
}

// startRenewing holds the leases through a slow query, until stop is called.
func (c *Cache) startRenewing(leases []store.LeaseRelease) (stop func()) {
	if len(leases) == 0 {
		return func() {}
	}
	const interval = store.LeaseDuration / 4
	stopped := make(chan struct{})
	// Most queries end first, and need no goroutine.
	timer := time.AfterFunc(interval, func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for c.Redis.RenewLeases(leases) == nil {
			select {
			case <-ticker.C:
			case <-stopped:
				return
			}
		}
	})
	return func() {
		timer.Stop()
		close(stopped)
	}
}
