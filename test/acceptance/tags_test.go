package acceptance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func newModelOptions(models ...any) instanceOptions {
	return instanceOptions{cache: gormcache.Config{Models: models}}
}

func TestTagIsAcceptedOnAnyField(t *testing.T) {
	type onBlank struct {
		_  struct{} `cache:"on"`
		ID int64
	}
	type onColumn struct {
		ID   int64
		Name string `cache:" TTL : 5m ; Jitter:10% "`
	}
	type optedOut struct {
		ID int64 `cache:"-"`
	}
	type listed struct{ ID int64 }
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, onBlank{ID: 1})
		createTable(t, f, onColumn{ID: 1})
		createTable(t, f, optedOut{ID: 1})
		createTable(t, f, listed{ID: 1})
		inst := f.startInstance(t)
		inst.requireCached(t, readFirst[onBlank](1), readFirst[onColumn](1))
		inst.requireBypass(t, readFirst[optedOut](1), readFirst[listed](1))
		f.startInstanceWith(t, newModelOptions(&listed{})).requireCached(t, readFirst[listed](1))
	})
}

type invalidTagModel struct {
	ID int64 `cache:"tll:10m"`
}

func TestBadTagIsAnErrorThatNamesItsCause(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, invalidTagModel{ID: 1})
		use := func(model any) error {
			db, _ := f.Open(t)
			return db.Use(f.newCache(t, gormcache.Config{Models: []any{model}}))
		}
		err := use(&invalidTagModel{})
		for _, part := range []string{"invalidTagModel", "tll", "ttl", "nullTTL", "queries"} {
			require.ErrorContains(t, err, part)
		}
		for tag, key := range map[string]string{"ttl:soon": "ttl", "ttl:-1m": "ttl", "jitter:lots": "jitter", "local:maybe": "local"} {
			err := use(gormcache.Tagged(&untaggedItem{}, tag))
			require.ErrorContains(t, err, "untaggedItem")
			require.ErrorContains(t, err, key)
		}
		require.Error(t, use(42))
		require.Error(t, use(nil))
	}, onlySQLite...)
}

func TestEntriesExpireAfterTTL(t *testing.T) {
	// waitForExpiry waits until r, which is cached, sends a query again.
	waitForExpiry := func(t *testing.T, inst *instance, r read) {
		t.Helper()
		inst.counter.Reset() // once, since a refresh sends its query between two reads
		require.Eventually(t, func() bool { r(inst.DB); return inst.counter.Queries() > 0 }, testenv.WaitTimeout, 10*time.Millisecond)
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f.redis = testenv.NewRealRedis(t) // nothing expires in miniredis
		createItems(t, f, 2)
		startWithTag := func(tag string) *instance {
			return f.startInstanceWith(t, newModelOptions(gormcache.Tagged(&untaggedItem{}, tag)))
		}

		inst := startWithTag("ttl:100ms")
		inst.requireQueryCount(t, 1, readFirst[untaggedItem](1), readFirst[untaggedItem](7))
		waitForExpiry(t, inst, readFirst[untaggedItem](1))
		inst.requireQueryCount(t, 0, readFirst[untaggedItem](7))

		inst = startWithTag("nullTTL:100ms")
		inst.requireQueryCount(t, 1, readFirst[untaggedItem](2), readFirst[untaggedItem](8))
		waitForExpiry(t, inst, readFirst[untaggedItem](8))
		inst.requireQueryCount(t, 0, readFirst[untaggedItem](2))

		inst = startWithTag("nullTTL:0")
		inst.requireQueryCount(t, 1, readFirst[untaggedItem](9), readFirst[untaggedItem](9))
	}, onlySQLite...)
}

func TestJitterSpreadsExpiry(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 200)
		f.startInstanceWith(t, newModelOptions(gormcache.Tagged(&untaggedItem{}, "ttl:100m;jitter:50%"))).requireQueryCount(t, 1, readAll[untaggedItem](makeIDRange(1, 200)))
		client, minutes := f.redis.Client(t), map[time.Duration]bool{}
		for _, id := range makeIDRange(1, 200) {
			key := findEntryKey(t, client, id)
			// The key holds a lease until the entry is stored, after the read has returned.
			require.Eventually(t, func() bool { return client.GetRange(t.Context(), key, 0, 0).Val() == "E" }, testenv.WaitTimeout, time.Millisecond)
			remainingTTL := client.TTL(t.Context(), key).Val()
			require.InDelta(t, 125, remainingTTL.Minutes(), 26)
			minutes[remainingTTL.Truncate(time.Minute)] = true
		}
		require.Greater(t, len(minutes), 25)
	}, onlySQLite...)
}

func TestLocalFalseKeepsNoCopyInMemory(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 1, readFirst[redisOnlyItem](1))
		inst.requireQueryCount(t, 0, readFirst[redisOnlyItem](1), readFirst[redisOnlyItem](1))
		require.EqualValues(t, 2, inst.getTableStats(t).RedisHits)
		require.Zero(t, inst.cache.Stats().MemoryEntries)
		requireNoError(t, inst.Model(&redisOnlyItem{ID: 1}).Update("stock", gorm.Expr("stock - 1")))
		inst.requireQueryCount(t, 1, readFirst[redisOnlyItem](1))
	})
}
