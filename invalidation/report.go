package invalidation

import (
	"strings"

	"github.com/gormcache/gormcache/invalidation/internal/protocol"
	"github.com/gormcache/gormcache/keying"
)

// report performs the actions for logs and metrics.
func (c *Client) report(action protocol.Action) {
	switch a := action.(type) {
	case protocol.CountChange:
		c.countChange(a.Change)
	case protocol.LogState:
		c.logState(a)
	case protocol.LogNewEpoch:
		c.options.Logger.Warn("gormcache: a new epoch invalidates every entry: Redis lost data or changed server, or an instance did not report")
	case protocol.LogPause:
		c.options.Logger.Warn("gormcache: caching is paused while a version with an older Redis format is running")
	}
}

func (c *Client) logState(change protocol.LogState) {
	switch logger := c.options.Logger; change.State {
	case protocol.Down:
		logger.Warn("gormcache: Redis is down; reads go to the database", "error", change.Cause)
	case protocol.Degraded:
		logger.Warn("gormcache: entries in Redis are unreachable; reads use memory and the database")
	case protocol.Recovering:
		logger.Info("gormcache: waiting for every instance to report what it wrote")
	case protocol.Closed:
		logger.Warn("gormcache: the Redis client was closed; reads go to the database and writes invalidate nothing")
	default:
		logger.Info("gormcache: Redis is up; caching resumes")
	}
}

// GetStatsName returns the name under which the table with this ID is counted.
func GetStatsName(tableID string) string { return tableID[strings.LastIndexByte(tableID, '.')+1:] }

func (c *Client) countChange(change *keying.Change) {
	for id, table := range change.Tables {
		counts := &c.options.Stats.GetTable(GetStatsName(id)).Invalidations
		if len(table.Keys) > 0 {
			counts.Add("key", len(table.Keys))
		}
		if table.Scopes&keying.Rows != 0 {
			counts.Add("table", 1)
		}
		if table.Scopes&(keying.PrimaryNulls|keying.UniqueNulls) != 0 {
			counts.Add("absence", 1)
		}
		if table.Scopes&keying.Queries != 0 {
			counts.Add("queries", 1)
		}
	}
	if change.ChangesSchema {
		for _, table := range c.options.Stats.ListTables() {
			table.Invalidations.Add("table", 1)
		}
	}
}
