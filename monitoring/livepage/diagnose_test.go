package livepage_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/livepage"
)

type table = gormcache.TableStats

func newStats(tables ...table) gormcache.Stats {
	return gormcache.Stats{Tables: tables, Redis: gormcache.RedisStats{State: "up"}}
}

func TestDiagnoseTraffic(t *testing.T) {
	for name, c := range map[string]struct {
		inTenSeconds table
		expected     livepage.Condition
		expectedText string
	}{
		"idle":                      {table{}, livepage.Healthy, "No cached table"},
		"hits":                      {table{MemoryHits: 9000, RedisHits: 900, Misses: 100, Loads: 100}, livepage.Healthy, "99.0% of 1000 reads"},
		"a few misses, and no hits": {table{Misses: 90, Loads: 90}, livepage.Healthy, "0.0%"},
		"a few missing rows":        {table{NullHits: 90}, livepage.Healthy, ""},
		"a few coalesced":           {table{Misses: 90, Coalesced: 89}, livepage.Healthy, ""},
		"missing rows among many":   {table{MemoryHits: 9000, NullHits: 1000}, livepage.Healthy, ""},
		"a pile-up among many":      {table{MemoryHits: 100000, Misses: 500, Coalesced: 490}, livepage.Healthy, ""},
		"a flood that gets through": {table{MemoryHits: 1000, Misses: 3000, NotFound: 3000}, livepage.Penetration, "bloom or range"},
		"a flood that is stopped":   {table{MemoryHits: 1000, BloomRejections: 3000}, livepage.Penetration, "shielded"},
		"a flood out of range":      {table{MemoryHits: 1000, RangeRejections: 3000}, livepage.Penetration, "75% of the reads"},
		"a flood that is shed":      {table{Misses: 3000, NotFound: 1000, Coalesced: 1900, Shed: 50}, livepage.Penetration, ""},
		"a hot key":                 {table{MemoryHits: 9000, Misses: 1000, Coalesced: 980, Loads: 20}, livepage.Breakdown, "sharing 2.0 queries"},
		"many keys":                 {table{MemoryHits: 5000, Misses: 5000, Coalesced: 3000}, livepage.Avalanche, "jitter"},
		"many refreshes":            {table{MemoryHits: 5000, Refreshes: 2000}, livepage.Avalanche, "200 a second"},
		"a table that is dropped":   {table{Misses: 5000, Invalidations: map[string]uint64{"table": 3}}, livepage.Avalanche, "whole table"},
		"shedding":                  {table{MemoryHits: 9000, Misses: 50, Shed: 20}, livepage.Avalanche, "shed"},
	} {
		t.Run(name, func(t *testing.T) {
			d := livepage.Diagnose(newStats(), newStats(c.inTenSeconds), 10*time.Second)
			require.Equal(t, c.expected, d.Condition, d.Summary)
			require.Contains(t, d.Summary+d.Action, c.expectedText)
		})
	}
}

func TestDiagnoseRedis(t *testing.T) {
	for redis, expected := range map[gormcache.RedisStats]livepage.Condition{
		{State: "up", Outages: 1}:         livepage.Healthy,
		{State: "none", Outages: 1}:       livepage.Healthy,
		{State: "up", Outages: 2}:         livepage.Avalanche,
		{State: "down", Outages: 1}:       livepage.Avalanche,
		{State: "degraded", Outages: 1}:   livepage.Avalanche,
		{State: "recovering", Outages: 1}: livepage.Avalanche,
	} {
		before := gormcache.Stats{Redis: gormcache.RedisStats{State: "up", Outages: 1}}
		require.Equal(t, expected, livepage.Diagnose(before, gormcache.Stats{Redis: redis}, time.Second).Condition, redis)
	}
}

func TestDiagnoseIgnoresEarlierCounts(t *testing.T) {
	flooded := newStats(table{NullHits: 1e6})
	for _, after := range []gormcache.Stats{newStats(table{NullHits: 1e6, MemoryHits: 500}), newStats(table{NullHits: 5})} {
		require.Equal(t, livepage.Healthy, livepage.Diagnose(flooded, after, time.Second).Condition)
	}
}

func TestDiagnoseNamesTheWorstTable(t *testing.T) {
	d := livepage.Diagnose(newStats(), newStats(
		table{Table: "a", BloomRejections: 1e6},
		table{Table: "b", Misses: 5000},
		table{Table: "c", Misses: 500, Coalesced: 499},
	), time.Second)
	require.Equal(t, livepage.Avalanche, d.Condition)
	require.Equal(t, "b", d.Table)
}
