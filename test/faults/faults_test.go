//go:build unix

package faults

import (
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) {
	ServeIfInstance()
	redis.SetLogger(&logging.VoidLogger{})
	testenv.Main(m)
}

// shortRuns partition the faults, so that each is injected once.
var shortRuns = []Options{
	{Topology: testenv.Standalone, Database: testenv.Postgres, Faults: []string{
		"kill-redis", "old-snapshot", "read-only", "stall", "slow-loads", "kill-at-commit", "kill-in-outage", "restart-database",
		"maxmemory-noeviction", "maxmemory-allkeys-lru", "maxmemory-volatile-ttl",
	}},
	{Topology: testenv.Sentinel, Database: testenv.MariaDB, Faults: []string{
		"failover", "freeze-redis", "script-flush", "refuse", "delay", "freeze-at-commit", "flush-while-frozen",
		"maxmemory-allkeys-lfu", "maxmemory-volatile-lru", "maxmemory-volatile-random",
	}},
	{Topology: testenv.Cluster, Database: testenv.Postgres, Faults: []string{
		"freeze-failover", "move-slots", "flushall", "drop", "kill-instance", "freeze-instance",
		"maxmemory-allkeys-random", "maxmemory-volatile-lfu",
	}},
}

func TestNoFaultMakesAReadStaleOrACallFail(t *testing.T) {
	if testing.Short() {
		t.Skip("runs for over a minute")
	}
	for _, options := range shortRuns {
		t.Run(options.Topology, func(t *testing.T) {
			// Not parallel: on two cores, nine instances starve each other into outages.
			options.Seed, options.ReadsPerSecond, options.Calm = 1, 1500, 600*time.Millisecond
			report := Run(t, options)
			t.Log("\n", report)
			require.NoError(t, report.Err(), report.Log)
			require.Len(t, report.Faults, len(options.Faults))
			require.Greater(t, report.HitRatio(), 0.1, "the cache was in use")
			require.Positive(t, report.Writes)
		})
	}
}

func TestShortRunsCoverEveryFault(t *testing.T) {
	var covered []string
	for _, options := range shortRuns {
		covered = slices.Concat(covered, options.Faults)
	}
	require.ElementsMatch(t, Names(), covered)
}

func TestFaultsMustExistAndApplyToTheTopology(t *testing.T) {
	_, err := chooseFaults(testenv.Cluster, []string{"flood"})
	require.ErrorContains(t, err, `unknown fault "flood"`)
	_, err = chooseFaults(testenv.Standalone, []string{"failover"})
	require.ErrorContains(t, err, "suits the topology")
}
