package acceptance

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

type apiKey struct {
	ID    int64  `cache:"on"`
	Token string `gorm:"size:40;unique"`
}

type loginSession struct {
	ID    string `gorm:"size:40" cache:"bloom"`
	Owner string `gorm:"size:40;unique"`
}

// ValidCacheKey must be given the value, not its hash.
func (loginSession) ValidCacheKey(key string) bool { return key[:2] == "se" }

// dumpRedisNames returns every key's name and the whole of every hash.
func dumpRedisNames(t *testing.T, f *fixture) (dump string) {
	client := f.redis.Client(t)
	keys, err := client.Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	for _, key := range keys {
		if dump += key + "\n"; client.Type(t.Context(), key).Val() == "hash" {
			dump += fmt.Sprintln(client.HGetAll(t.Context(), key).Val())
		}
	}
	return dump
}

func TestSecretsStayOutOfKeyNamesAndTheLog(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, apiKey{1, "secret1"})
		createTable(t, f, loginSession{"secret-session-1", "secret2"})
		writer, reader := f.startInstance(t), f.startInstance(t)
		reads := []read{
			readFirst[apiKey]("token = ?", "secret1"), readFirst[apiKey]("token = ?", "secret3"), readFirst[apiKey]("token = ?", "secret4"),
			readFirst[loginSession]("owner = ?", "secret2"), readFirst[loginSession]("id = ?", "secret-session-1"), readFirst[loginSession]("id = ?", "secret-session-2"),
		}
		writer.requireCached(t, reads...)
		reader.requireCached(t, reads...)
		dump := dumpRedisNames(t, f)

		requireNoError(t, writer.Create(&apiKey{2, "secret3"}))
		requireNoError(t, writer.Model(&apiKey{ID: 1}).Update("token", "secret4"))
		requireNoError(t, writer.Create(&loginSession{"secret-session-2", "secret5"}))
		requireNoError(t, writer.Model(&loginSession{ID: "secret-session-1"}).Update("owner", "secret6"))
		reader.requireCached(t, reads...)

		testenv.Execute(t, f.plain, "DELETE FROM login_sessions WHERE owner = 'secret5'")
		require.NoError(t, writer.cache.Invalidate(context.Background(), "login_sessions", "secret-session-2"))
		require.NoError(t, writer.cache.Warm(t.Context(), writer.Model(&loginSession{}), gormcache.WarmOptions{}))
		reader.requireConsistent(t, reads...)
		for range 500 { // hot keys are sampled
			reads[2](reader.DB)
			reads[4](reader.DB)
		}

		explanations := reader.cache.Explain(func(db *gorm.DB) {
			reads[0](db)
			reads[4](db)
			db.Create(&apiKey{3, "secret7"})
		})
		dump += dumpRedisNames(t, f) + fmt.Sprintf("%+v %+v", explanations, reader.cache.Stats().Tables)
		require.Contains(t, dump, "api_keys:token=sha256:")
		require.Contains(t, dump, "login_sessions:sha256:")
		require.NotContains(t, dump, "secret")
	})
}
