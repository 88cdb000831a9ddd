package acceptance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestRowOverAMebibyteIsNotCached(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, item{Name: strings.Repeat("x", 1<<20+1)}, item{Name: strings.Repeat("x", 1<<19)})
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 1, readAll[item](makeIDRange(1, 2)), readFirst[item](1), readFirst[item](1))
		inst.requireQueryCount(t, 0, readFirst[item](2))
		require.Less(t, inst.cache.Stats().MemoryBytes, int64(1<<20))
	})
}

func TestListOverTenThousandKeysIsNotCached(t *testing.T) {
	runSeriallyOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 3)
		inst := f.startInstance(t)
		inst.requireBypass(t, readAll[item](makeIDRange(1, 10_001)))
		inst.requireQueryCount(t, 1, readFirst[item](1))
		if f.isOneOf(onlyPostgres) {
			inst.requireQueryCount(t, 1, readAll[item](makeIDRange(1, 10_000)))
			inst.requireQueryCount(t, 0, readAll[item](makeIDRange(1, 10_000)))
		}
	}, serverKinds...)
}

func TestMemoryIsBoundedInBytes(t *testing.T) {
	const limit = 1 << 20
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 200)
		requireNoError(t, selectItems(f.plain).Where("id > 0").Update("name", strings.Repeat("x", 20_000)))
		require.EqualValues(t, 64<<20, f.startInstance(t).cache.Stats().MemoryLimit)

		inst := f.startInstanceWith(t, instanceOptions{cache: gormcache.Config{MemoryBytes: limit, SingleProcess: true}})
		inst.requireConsistent(t, readAll[item](makeIDRange(1, 200)))
		// Eviction runs in the background.
		require.Eventually(t, func() bool {
			stats := inst.cache.Stats()
			return stats.MemoryBytes <= limit && stats.MemoryEntries <= limit/20_000
		}, testenv.WaitTimeout, testenv.WaitTimeout/1000)
		require.Positive(t, inst.cache.Stats().MemoryEntries)
	}, onlySQLite...)
}

// findEntryKey finds the Redis key of an item's entry.
func findEntryKey(t *testing.T, client *redis.Client, id int64) string {
	t.Helper()
	keys, err := client.Keys(t.Context(), fmt.Sprintf("*items:%d", id)).Result()
	require.NoError(t, err)
	require.Len(t, keys, 1)
	return keys[0]
}

func TestEntryThatDoesNotDecodeIsAMiss(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		inst, client, ctx := f.startInstance(t), f.redis.Client(t), t.Context()
		r := readFirst[redisOnlyItem](1)
		rewrite := func(change func(string) string) func(key string) {
			return func(key string) {
				if client.Type(ctx, key).Val() == "string" {
					require.NoError(t, client.Set(ctx, key, change(client.Get(ctx, key).Val()), redis.KeepTTL).Err())
					return
				}
				for field, value := range client.HGetAll(ctx, key).Val() {
					require.NoError(t, client.HSet(ctx, key, field, change(value)).Err())
				}
			}
		}
		for name, corrupt := range map[string]func(key string){
			"empty":     rewrite(func(string) string { return "" }),
			"garbage":   rewrite(func(string) string { return "\xff\x00 not an entry" }),
			"cut short": rewrite(func(value string) string { return value[:max(0, len(value)-3)] }),
			"too long":  rewrite(func(value string) string { return value + "more" }),
			"other type": func(key string) {
				require.NoError(t, client.Del(ctx, key).Err())
				require.NoError(t, client.LPush(ctx, key, "x").Err())
			},
		} {
			t.Run(name, func(t *testing.T) {
				inst.requireCached(t, r)
				corrupt(findEntryKey(t, client, 1))
				inst.requireQueryCount(t, 1, r)
				inst.requireQueryCount(t, 0, r)

				corrupt(findEntryKey(t, client, 1))
				requireNoError(t, inst.Model(&redisOnlyItem{ID: 1}).Update("stock", gorm.Expr("stock + 1")))
				inst.requireCached(t, r)
			})
		}
	})
}
