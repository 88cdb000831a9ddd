package acceptance

import (
	"strconv"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/test/testenv"
)

// useRedis returns the error of db.Use for a client with options.
func useRedis(t *testing.T, options *redis.Options) error {
	client := redis.NewClient(options)
	defer client.Close()
	db, _ := testenv.NewDatabase(t, testenv.SQLite).Open(t)
	cache := gormcache.New(gormcache.Config{Redis: client})
	defer cache.Close()
	return db.Use(cache)
}

func TestStandaloneClientOnClusterIsRefused(t *testing.T) {
	t.Parallel()
	busPort, err := testenv.FindFreePort()
	require.NoError(t, err)
	node := testenv.NewRealRedis(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(busPort))
	admin := node.Client(t)
	require.NoError(t, admin.Do(t.Context(), "CLUSTER", "ADDSLOTSRANGE", 0, 16383).Err())
	require.Eventually(t, func() bool {
		return strings.Contains(admin.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	}, testenv.WaitTimeout, testenv.WaitTimeout/1000)
	require.ErrorContains(t, useRedis(t, &redis.Options{Addr: node.Addr}), "*redis.ClusterClient")

	t.Run("reachable only after db.Use", func(t *testing.T) {
		proxy := testenv.NewProxy(t, node.Addr)
		proxy.SetFaults(testenv.LinkFaults{Refuse: true})
		f := newFixture(t, testenv.NewDatabase(t, testenv.SQLite), &testenv.Redis{Addr: proxy.Addr()})
		db, _ := f.Open(t)
		cache := f.newCache(t, gormcache.Config{})
		require.NoError(t, db.Use(cache))
		proxy.SetFaults(testenv.LinkFaults{})
		require.ErrorContains(t, testenv.WaitForReady(t, cache), "*redis.ClusterClient")
		require.Equal(t, "down", cache.Stats().Redis.State)
	})
}

func TestServerWithoutInfoReplicationIsRefused(t *testing.T) {
	t.Parallel()
	for _, reply := range []string{
		"ERR This Redis command is not allowed from script",
		"ERR command 'INFO' is not supported",
		"ERR section (replication) is not supported",
	} {
		mock := miniredis.RunT(t)
		mock.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
			if command == "INFO" {
				peer.WriteError(reply)
			}
			return command == "INFO"
		})
		err := useRedis(t, &redis.Options{Addr: mock.Addr()})
		require.ErrorContains(t, err, "scripts cannot call INFO replication")
		require.ErrorContains(t, err, reply)
	}
	renamed := testenv.NewRealRedis(t, "--rename-command", "TIME", "")
	require.ErrorContains(t, useRedis(t, &redis.Options{Addr: renamed.Addr}), "scripts cannot call TIME")
}

func TestErrorNamesTheMissingPermission(t *testing.T) {
	t.Parallel()
	node := testenv.NewRealRedis(t)
	grant := func(rules ...string) {
		require.NoError(t, node.Client(t).ACLSetUser(t.Context(), "cache", rules...).Err())
	}
	options := func() *redis.Options {
		return &redis.Options{Addr: node.Addr, Username: "cache", Password: "password", ClientName: "shop"}
	}
	grant(strings.Fields("on >password " + store.ACL)...)
	require.ErrorContains(t, useRedis(t, options()), "+client|setname")
	grant("+client|setname")
	require.NoError(t, useRedis(t, options()))
	grant("-info")
	require.ErrorContains(t, useRedis(t, options()), "INFO replication")
}
