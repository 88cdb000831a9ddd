package compat

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/plugin/dbresolver"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestLaggingReplicaCausesNoStaleRead(t *testing.T) {
	t.Parallel()
	primary, standby := startLaggingPair(t)
	onPrimary, _ := primary.Open(t)
	onStandby, _ := standby.Open(t)

	runInBothOrders(t, func(t *testing.T, use registerPlugins) {
		r := testenv.NewRedis(t)
		open := func(config dbresolver.Config) (*gorm.DB, []*testenv.Counter) {
			db, counter := primary.Open(t)
			replica := newResolverPool(t, standby)
			config.Replicas = replica.dialectors
			use(db, newCache(t, r), dbresolver.Register(config))
			return db, []*testenv.Counter{counter, replica.counter}
		}
		writer, _ := open(dbresolver.Config{Sources: newResolverPool(t, primary).dialectors})
		reader, counters := open(dbresolver.Config{})

		old, name := readItemName(t, onPrimary), t.Name()
		requireCachedName(t, old, reader, counters...)
		added := Item{Name: name}
		require.NoError(t, writer.Create(&added).Error)
		require.NoError(t, renameItem(writer, name))

		check := func() {
			requireCachedName(t, name, reader, counters...)
			require.Equal(t, name, readItemName(t, writer))
			require.NoError(t, reader.First(&Item{}, added.ID).Error)
			var count int64
			require.NoError(t, reader.Model(&Item{}).Where("name = ?", name).Count(&count).Error)
			require.EqualValues(t, 2, count)
		}
		check()
		require.Equal(t, old, readItemName(t, reader.WithContext(gormcache.Bypass(t.Context()))), "the replica should still be behind")
		check()

		require.NoError(t, onStandby.Exec("SELECT pg_wal_replay_resume()").Error)
		require.Eventually(t, func() bool { return readItemName(t, onStandby) == name }, time.Minute, 20*time.Millisecond)
		check()
		require.NoError(t, onStandby.Exec("SELECT pg_wal_replay_pause()").Error)
	})
}

// startLaggingPair starts PostgreSQL and a streaming replica that applies each commit
// 2 s late. Its replay starts paused as well, so that a slow machine cannot
// outlast the lag.
func startLaggingPair(t *testing.T) (primary, standby *testenv.Database) {
	t.Helper()
	primaryServer := testenv.NewServer(t, testenv.Postgres)
	primary, err := primaryServer.CreateDatabase()
	require.NoError(t, err)
	seedDatabase(t, primary, "first")
	standby = testenv.NewStandby(t, primaryServer, 2*time.Second).RouteDatabase(primary, primaryServer)
	db, _ := standby.Open(t)
	testenv.Execute(t, db, "SELECT pg_wal_replay_pause()")
	return primary, standby
}
