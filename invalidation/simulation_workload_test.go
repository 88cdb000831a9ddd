package invalidation

import (
	"fmt"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation/internal/protocol"
	"github.com/gormcache/gormcache/keying"
)

var simulatedTable = &keying.Table{Schema: "s", Name: "items", Key: keying.Index{{Name: "id", Kind: keying.Integer}}, CachesQueries: true}

const entryTimeout = 400 * time.Millisecond

func (in *instance) drawDatabaseDelay() time.Duration {
	return in.drawDelay(2*time.Millisecond, 100*time.Millisecond)
}

// read reads one row, by key or as a query, with the checks that guards makes.
func (in *instance) read() {
	id, began := in.random.IntN(rowCount), in.now
	key, keyspace := fmt.Sprint("s.items:", id), &Keyspace{Kind: store.Row, Tables: []*Table{in.table}}
	if in.random.IntN(4) == 0 {
		key, keyspace.Kind = fmt.Sprint("s.items", store.QueryInfix, id), store.Result
	}
	minVersion := in.returned[id]
	checkHit := func(tier string, version int) {
		in.hitCount++
		in.logf("%s reads %s=%d from %s", in.id, key, version, tier)
		require.GreaterOrEqual(in.t, version, minVersion, "stale read of %s from %s by %s, which began at %v", key, tier, in.id, began)
	}
	in.waitForPoll(began, func(isCovered bool) {
		token := Token{client: in.client, began: began, isCurrent: isCovered}
		if token.RequireRegistration(in.registeredStamp); !token.CanUseCache() {
			if isCovered {
				in.register()
			}
			return
		}
		token = token.Observe(keyspace)
		if e := in.client.options.Memory.Get([]byte(key)); e != nil && token.CanServe(e) && in.random.IntN(4) > 0 {
			version, _ := strconv.Atoi(e.Data)
			checkHit("memory", version)
			return
		}
		in.load(token, id, key, checkHit)
	})
}

func (in *instance) load(token Token, id int, key string, checkHit func(tier string, version int)) {
	storeInMemory := func(version int) {
		e := &store.Entry{Key: key, Kind: store.Pointer, Data: strconv.Itoa(version)} // Memory does not parse a pointer's data
		token.SetStamp(e)
		token.StoreIfUnchanged(e)
	}
	stamp := token.GetExpectedStamps().Stamp
	queryDatabase := func(lease int) {
		in.schedule(in.drawDatabaseDelay(), func() {
			version := in.committed[id]
			in.runAfter(in.drawDatabaseDelay(), func() {
				if storeInMemory(version); lease != 0 {
					in.callRedis(entryTimeout, func() { in.redis.releaseLease(key, lease, version, stamp) }, func(error) {})
				}
			})
		})
	}
	if !token.CanAcquireLease([]byte(key)) {
		queryDatabase(0)
		return
	}
	var found redisEntry
	var isHit bool
	in.callRedis(entryTimeout, func() { found, isHit = in.redis.acquireLease(key, stamp) }, func(err error) {
		switch {
		case err != nil:
			queryDatabase(0)
		case isHit:
			checkHit("Redis", found.version)
			storeInMemory(found.version)
		case found.lease != 0:
			queryDatabase(found.lease)
		}
	})
}

// register is Client.Register.
func (in *instance) register() {
	schemaStamp, w := in.client.GetSchemaStamp(), new(protocol.Write)
	if in.isRegistering || schemaStamp == 0 {
		return
	}
	in.isRegistering = true
	in.stepWrite(w, protocol.Register{Write: w, Record: protocol.NewRegistration(simulatedTable)}, func(registration protocol.Complete) {
		in.waitForPoll(in.now+simulatedDelta, func(isCovered bool) {
			if in.isRegistering = false; isCovered && registration.Err == nil {
				in.registeredStamp = schemaStamp
			}
		})
	})
}

// write increments one row's version, with a fence on its key, its table or the schema.
func (in *instance) write() {
	id, change, w := in.random.IntN(rowCount), new(keying.Change), new(protocol.Write)
	keys := [][]any{{id}}
	switch n := in.random.IntN(40); {
	case n == 0:
		change.AddEverything()
	case n < 4:
		keys = nil
	}
	require.NoError(in.t, change.AddKeys(in.client.GetRegistry(), sqltext.Name{Table: "items"}, keys))
	commit := func() (markReturned func()) {
		in.committed[id]++
		version := in.committed[id]
		in.logf("%s commits %d=%d", in.id, id, version)
		return func() {
			in.logf("%s returns %d=%d", in.id, id, version)
			in.returned[id] = max(in.returned[id], version)
		}
	}
	in.stepWrite(w, protocol.Prepare{Write: w, Change: change}, func(fence protocol.Complete) {
		if in.random.IntN(10) == 0 {
			in.stepWrite(w, protocol.MarkInDoubt{Write: w}, func(protocol.Complete) {
				in.schedule(in.drawDuration(200*time.Millisecond), func() {
					commit()()
					in.runAfter(0, func() { in.step(protocol.ScheduleRelease{Write: w, Delay: 50 * time.Millisecond}) })
				})
			})
			return
		}
		in.schedule(in.drawDatabaseDelay(), func() {
			markReturned := commit()
			if in.diesAfterCommit && fence.HasChange && fence.Err == nil {
				// The write never returns, but every poll has its fence after Δ.
				in.isDead = true
				in.schedule(simulatedDelta, markReturned)
			}
			in.runAfter(in.drawDatabaseDelay(), func() {
				in.stepWrite(w, protocol.Finish{Write: w}, func(protocol.Complete) { markReturned() })
			})
		})
	})
}
