// Package store holds the two tiers, the Lua that runs in Redis and the formats
// kept there. It is not public API.
package store

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"
)

// entryTimeout bounds one round trip about entries.
const entryTimeout = 400 * time.Millisecond

// Redis is the shared tier of one database. No method waits longer than its stated
// bound, whatever the client's own timeouts are. It is an interface because each package
// that can reach a go-redis type takes seconds longer to compile.
type Redis interface {
	// GetEntries reads entries without taking leases, which costs Redis far less than
	// AcquireLeases. The result has an element for each key, without its Key, whose Kind is 0
	// if there is no entry; also after an error. It waits for at most timeout.
	GetEntries(ctx context.Context, timeout time.Duration, keys [][]byte, expected ExpectedStamps) ([]Entry, error)
	// AcquireLeases returns each key's entry, or else takes its lease. An entry equal to the
	// key's element of outdated, which may be nil, is skipped but stays readable by others.
	AcquireLeases(ctx context.Context, keys []string, expected ExpectedStamps, outdated []*Entry) ([]AcquireResult, error)
	// RenewLeases extends each lease that is still held, by LeaseDuration.
	RenewLeases(leases []LeaseRelease) error
	// ReleaseLeases ends the leases that are still held. One that a write has revoked is no error.
	ReleaseLeases(expected ExpectedStamps, releases []LeaseRelease) error
	// Delete removes keys, with their entries and leases.
	Delete(keys []string) error

	// PutChunk stores a piece of a Bloom filter, which its reader must verify.
	PutChunk(key string, data []byte, ttl time.Duration) error
	// GetChunk returns what PutChunk stored, or "".
	GetChunk(key string) string

	// CallControl runs a script on the control hash. A call that times out may still take
	// effect, later and more than once. Only one may run at a time.
	CallControl(timeout time.Duration, call ControlCall) ([]any, error)
	// ReadControl returns the control hash's fields, with the values that needsValue selects,
	// and Redis's time. It writes nothing, and is not atomic.
	ReadControl(ctx context.Context, needsValue func(field string) bool) (map[string]string, time.Time, error)
	// Subscribe passes the control channel's messages to onMessage until ctx ends. Some may be lost.
	Subscribe(ctx context.Context, onMessage func(message string))

	// Check runs every command that the cache needs once, within timeout.
	Check(timeout time.Duration) error
	// IsCluster reports whether entries are in other slots than the control hash.
	IsCluster() bool
	// AreEntriesReachable reports whether every shard answered when last asked.
	AreEntriesReachable() bool
	// Suspend fails the present and future calls for entries, until a Probe succeeds.
	Suspend()
	// Probe ends a suspension, in the background, if the masters that failed answer promptly.
	Probe()
	// StopWorkers ends the idle goroutines; a later call starts what it needs again. A call
	// that is blocked in the client ends by the client's timeouts.
	StopWorkers()
	// HasWorkers reports whether any goroutine is left.
	HasWorkers() bool
}

type redisTier struct {
	client     redis.UniversalClient
	cluster    *redis.ClusterClient // nil unless client is one
	prefix     string               // of entry keys
	controlKey string               // the control hash, and the wake channel

	workers      workers
	gets         batcher[getBatch]
	scripts      batcher[[]*scriptCall]
	controlCalls batcher[ControlCall]
	// transfers counts the bytes of large data in transit.
	transfers *semaphore.Weighted

	isSuspended atomic.Bool
	failedKeys  atomic.Pointer[[]string] // keys of the calls that have failed
	isProbing   atomic.Bool
}

// NewRedis returns the tier for the database that namespace names.
func NewRedis(client redis.UniversalClient, namespace string) Redis {
	namespace = url.QueryEscape(namespace)
	r := &redisTier{
		client:     client,
		prefix:     "gormcache:" + namespace + ":",
		controlKey: "gormcache:{" + namespace + "}:control",
	}
	r.transfers = semaphore.NewWeighted(maxTransferBytes)
	r.cluster, _ = client.(*redis.ClusterClient)
	r.gets = batcher[getBatch]{workers: &r.workers, maxConcurrency: 2, run: r.runGets}
	r.scripts = batcher[[]*scriptCall]{workers: &r.workers, maxConcurrency: 4, run: r.runScripts}
	r.controlCalls = batcher[ControlCall]{workers: &r.workers, maxConcurrency: 1, run: r.runControlCall}
	return r
}

// ErrUnavailable is returned at once while entry keys are known to be unreachable.
var ErrUnavailable = errors.New("redis is unavailable")

func (r *redisTier) AreEntriesReachable() bool { return !r.isSuspended.Load() }

func (r *redisTier) Suspend() {
	r.isSuspended.Store(true)
	r.gets.abort()
	r.scripts.abort()
}

func (r *redisTier) Probe() {
	if r.AreEntriesReachable() || !r.isProbing.CompareAndSwap(false, true) {
		return
	}
	started := r.workers.start(func() {
		ctx, cancel := context.WithTimeout(context.Background(), entryTimeout/2)
		defer cancel()
		// A probe that hangs on a dead connection must not hold up the next.
		context.AfterFunc(ctx, func() { r.isProbing.Store(false) })
		if r.ping(ctx) == nil && ctx.Err() == nil {
			r.failedKeys.Store(nil)
			r.isSuspended.Store(false)
		}
	})
	if !started {
		r.isProbing.Store(false)
	}
}

func (r *redisTier) ping(ctx context.Context) error {
	if r.cluster == nil {
		return r.client.Ping(ctx).Err()
	}
	// Not every master: one that has failed over is still listed, with no slots.
	keys := []string{r.controlKey}
	if failed := r.failedKeys.Load(); failed != nil {
		keys = append(keys, *failed...)
	}
	shards, err := r.groupByShard(ctx, keys)
	for master := range shards {
		if err == nil {
			err = master.Ping(ctx).Err()
		}
	}
	if err != nil {
		r.reloadCluster()
	}
	return err
}

// groupByShard groups the indexes of keys by the cluster's master that holds them.
func (r *redisTier) groupByShard(ctx context.Context, keys []string) (map[*redis.Client][]int, error) {
	shards := map[*redis.Client][]int{}
	for i, key := range keys {
		master, err := r.cluster.MasterForKey(ctx, key)
		if err != nil {
			return nil, err
		}
		shards[master] = append(shards[master], i)
	}
	return shards, nil
}

// IsClosedError reports whether err means that the client, or the one connection, was closed.
func IsClosedError(err error) bool { return errors.Is(err, redis.ErrClosed) }

func (r *redisTier) Subscribe(ctx context.Context, onMessage func(message string)) {
	r.workers.start(func() {
		for ctx.Err() == nil {
			r.receiveMessages(ctx, onMessage)
			select {
			case <-ctx.Done():
			case <-time.After(resubscribeDelay):
			}
		}
	})
}

const resubscribeDelay = 200 * time.Millisecond

// receiveMessages returns when ctx ends or go-redis closes the channel, which it does
// on any redis.ErrClosed.
func (r *redisTier) receiveMessages(ctx context.Context, onMessage func(message string)) {
	subscription := r.client.Subscribe(ctx, r.controlKey)
	defer func() { _ = subscription.Close() }()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	for message := range subscription.Channel() {
		onMessage(message.Payload)
	}
}

func (r *redisTier) StopWorkers() {
	r.gets.stopWorkers()
	r.scripts.stopWorkers()
	r.controlCalls.stopWorkers()
}

func (r *redisTier) HasWorkers() bool { return r.workers.running.Load() > 0 }
