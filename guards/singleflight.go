package guards

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
)

// stallTimeout is how long a caller waits for a load that began before a write to its key.
// That usually ends sooner, and then one new load serves every caller.
const stallTimeout = 100 * time.Millisecond

// A loadGroup coalesces the loads of one table. Unlike x/sync's singleflight, a call has
// several keys, is cancelled with its last caller, and can be replaced when it stalls.
type loadGroup struct {
	mu    sync.Mutex
	byKey map[string]*keyRequest
	// callCount numbers the calls.
	callCount uint64
}

// A loadCall finds the answers for some keys, for every caller that needs them. It has its
// own goroutine, so that one caller's cancellation does not fail the others.
type loadCall struct {
	keyspace *keyspace
	requests []*keyRequest
	purpose  loadPurpose
	ctx      context.Context
	cancel   context.CancelFunc
	deadline redisDeadline
	// waiterCount is under loadGroup.mu.
	waiterCount int

	number          uint64
	createdAt       time.Duration
	tokenAtCreation invalidation.Token

	// The rest is written by the call's goroutine, and read by others after done is closed.
	done chan struct{}
	// token is observed before the call looks for answers. primaryToken is the same for keyspace.primaryKeyspace.
	token, primaryToken invalidation.Token
	err, storeErr       error
	// databaseTime is how long it waited for its own or another instance's query.
	databaseTime time.Duration
	pending      pendingStore
}

type loadPurpose uint8

const (
	forRead    loadPurpose = iota
	forRefresh             // no caller started it, so its failure fails none
	forWarm                // its caller waits until the entries are in Redis
)

// A keyRequest is one key of a loadCall.
type keyRequest struct {
	call    *loadCall
	key     string
	literal string // key with its values in place of any hash
	// outdated is an entry that does not count as an answer, or nil.
	outdated *store.Entry
	lease    store.Lease
	// predecessorDone is the done channel of the stalled call that this request replaced, or nil.
	predecessorDone <-chan struct{}
	answer
}

// newCallLocked returns a call that waits for Redis until deadline.
func (k *keyspace) newCallLocked(r *Read, purpose loadPurpose, deadline time.Duration) *loadCall {
	k = k.loader.cloneForBackground(k)
	k.table.loads.callCount++
	call := &loadCall{
		keyspace: k, purpose: purpose, done: make(chan struct{}), deadline: redisDeadline{cache: k.table.cache, at: deadline},
		number: k.table.loads.callCount, createdAt: k.table.cache.now(), tokenAtCreation: r.Token.Observe(&k.invalidationKeyspace),
	}
	call.ctx, call.cancel = context.WithCancel(context.WithoutCancel(r.Context))
	return call
}

func (g *loadGroup) addRequestLocked(r *Read, call *loadCall, key string, outdated *store.Entry) *keyRequest {
	if g.byKey == nil {
		g.byKey = map[string]*keyRequest{}
	}
	request := &keyRequest{call: call, key: key, literal: r.findLiteral(key), outdated: outdated}
	call.requests, g.byKey[key] = append(call.requests, request), request
	return request
}

// unregisterLoadLocked removes call's keys from byKey, so later requests start a new load.
func (g *loadGroup) unregisterLoadLocked(call *loadCall) {
	for _, request := range call.requests {
		if g.byKey[request.key] == request {
			delete(g.byKey, request.key)
		}
	}
}

func (c *loadCall) start() {
	isStarted := c.keyspace.table.cache.StartWorker(func(cacheContext context.Context) {
		defer context.AfterFunc(cacheContext, c.cancel)()
		err := c.run()
		if err != nil && cacheContext.Err() != nil {
			err = ErrMustBypass
		}
		if c.purpose == forWarm {
			c.flushPending()
		}
		c.finish(cmp.Or(err, c.storeErr))
		_ = c.storeInRedis(c.pending) // no caller waits for this round trip
	})
	if !isStarted {
		c.finish(ErrMustBypass)
	}
}

func (c *loadCall) finish(err error) {
	table := c.keyspace.table
	table.loads.mu.Lock()
	table.loads.unregisterLoadLocked(c)
	table.loads.mu.Unlock()
	if c.purpose == forRefresh {
		table.cache.refreshCount.Add(-1)
	}
	c.err = err
	c.cancel()
	close(c.done)
}

// loadCoalesced answers the keys at the indexes in missing, through one call for each.
func (k *keyspace) loadCoalesced(r *Read, keys [][]byte, answers []answer, missing []int, outdated []*store.Entry) error {
	// Calls with a greater number were created after the read began.
	lastCallBeforeRead := uint64(math.MaxUint64)
	for len(missing) > 0 {
		if err := r.Context.Err(); err != nil {
			return err
		}
		joined := k.joinOrStartLoad(r, keys, missing, outdated, lastCallBeforeRead)
		lastCallBeforeRead = joined.lastCallBeforeRead
		if err := k.waitForLoads(r, joined); err != nil {
			return err
		}
		var retries []int
		var failure error
		for n, i := range missing {
			switch request := joined.requests[n]; {
			case joined.waitDeadlines[request.call] == abandoned, request.entry == nil && request.call.purpose == forRefresh:
				retries = append(retries, i)
			case request.entry == nil:
				failure = selectError(failure, request.call.err)
			case request.call == joined.own:
				answers[i] = request.answer
			case r.Token.CanShare(request.asSharedAnswer(lastCallBeforeRead)):
				answers[i] = answer{entry: request.entry, tier: request.tier, isShared: request.tier == FromDatabase}
			default:
				retries = append(retries, i)
			}
		}
		if failure != nil {
			return failure
		}
		missing = retries
	}
	return nil
}

func (r *keyRequest) asSharedAnswer(lastCallBeforeRead uint64) invalidation.SharedAnswer {
	return invalidation.SharedAnswer{
		Token: &r.call.token, Key: r.key, Entry: r.entry, IsFromDatabase: r.tier == FromDatabase, IsLoadNewer: r.call.number > lastCallBeforeRead,
	}
}

// selectError prefers ErrMustBypass: such a read goes to the database, whatever else failed.
func selectError(first, second error) error {
	if first == nil || errors.Is(second, ErrMustBypass) {
		return second
	}
	return first
}

// joinedLoads is the calls that one read waits for.
type joinedLoads struct {
	requests []*keyRequest // for each missing key
	own      *loadCall     // the call that the read started, or nil
	// waitDeadlines maps each call to the time at which the read stops waiting for it, to 0
	// for never, or to abandoned.
	waitDeadlines      map[*loadCall]time.Duration
	lastCallBeforeRead uint64
}

const abandoned = -1

// joinOrStartLoad joins the call that has each missing key, and starts one for the rest.
func (k *keyspace) joinOrStartLoad(r *Read, keys [][]byte, missing []int, outdated []*store.Entry, lastCallBeforeRead uint64) joinedLoads {
	group, now := &k.table.loads, k.table.cache.now()
	deadline := r.getRedisDeadline(now)
	group.mu.Lock()
	joined := joinedLoads{
		requests: make([]*keyRequest, len(missing)), waitDeadlines: map[*loadCall]time.Duration{}, lastCallBeforeRead: min(lastCallBeforeRead, group.callCount),
	}
	for n, i := range missing {
		request, stallTime := group.byKey[string(keys[i])], time.Duration(0)
		if request != nil && request.call.number <= joined.lastCallBeforeRead && request.isReplaceable() {
			stallTime = request.call.createdAt + stallTimeout
		}
		if stalled := request; request == nil || stallTime != 0 && (now >= stallTime || request.call.purpose == forRefresh) {
			if joined.own == nil {
				joined.own = k.newCallLocked(r, forRead, deadline)
			}
			if request, stallTime = group.addRequestLocked(r, joined.own, string(keys[i]), nil), 0; outdated != nil {
				request.outdated = outdated[i]
			}
			request.replaceLocked(stalled)
		}
		previous, isJoined := joined.waitDeadlines[request.call]
		if !isJoined {
			request.call.waiterCount++
			request.call.deadline.shortenTo(deadline)
		}
		joined.requests[n], joined.waitDeadlines[request.call] = request, max(previous, stallTime)
	}
	group.mu.Unlock()
	if joined.own != nil {
		joined.own.start()
	}
	return joined
}

// isReplaceable reports whether the key was written since its call was created, so that
// the answer may be useless to a new caller. A key has at most two loads at once, so that
// a slow query is not sent again for each write.
func (r *keyRequest) isReplaceable() bool {
	if r.predecessorDone != nil {
		select {
		case <-r.predecessorDone:
		default:
			return false
		}
	}
	return r.call.tokenAtCreation.IsOutdated(r.key)
}

func (r *keyRequest) replaceLocked(stalled *keyRequest) {
	if stalled == nil {
		return
	}
	r.predecessorDone = stalled.call.done
	if stalled.call.purpose == forRefresh && stalled.call.waiterCount == 1 {
		stalled.call.cancel() // frees its slot in the limiter
	}
}

// waitForLoads returns when each call is done or has stalled, or the read is cancelled.
func (k *keyspace) waitForLoads(r *Read, joined joinedLoads) (err error) {
	cache := k.table.cache
	waitStart := cache.now()
	var databaseTime time.Duration
	for call, stallTime := range joined.waitDeadlines {
		var stalled <-chan time.Time
		if stallTime != 0 {
			stalled = time.After(stallTime - cache.now())
		}
		select {
		case <-call.done:
			databaseTime = max(databaseTime, call.databaseTime)
			continue
		case <-stalled:
			joined.waitDeadlines[call] = abandoned
		case <-r.Context.Done():
			err = r.Context.Err()
		}
		k.table.loads.removeWaiter(call)
	}
	r.databaseTime += min(databaseTime, cache.now()-waitStart)
	return err
}

// removeWaiter cancels call if no other caller waits for it.
func (g *loadGroup) removeWaiter(call *loadCall) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if call.waiterCount--; call.waiterCount == 0 {
		g.unregisterLoadLocked(call)
		call.cancel()
	}
}
