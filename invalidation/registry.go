package invalidation

import (
	"context"
	"sync"
	"time"

	"github.com/gormcache/gormcache/invalidation/internal/protocol"
	"github.com/gormcache/gormcache/keying"
)

// registryRefreshTimeout suffices for one round trip after a process pause. It is short
// because its callers run statements that almost never concern the cache.
const registryRefreshTimeout = 50 * time.Millisecond

// registryRefresh gives all callers that find the same old registry one deadline.
type registryRefresh struct {
	mu                     sync.Mutex
	deadline, lastSyncTime time.Duration
}

// Register records that a table is cached, and waits until every writer knows. It reports
// whether entries of the table may now be stored.
func (c *Client) Register(table *keying.Table) bool {
	w := c.newWrite()
	err := w.end(protocol.Register{Write: &w.state, Record: protocol.NewRegistration(table)})
	// The next sync fences what this instance's in-doubt writes have done to the table.
	return err == nil && c.Sync(context.Background())
}

// GetRegistry returns the tables that any instance caches, as of the last sync.
func (c *Client) GetRegistry() *keying.Registry { return c.view.GetRegistry() }

// GetRecentRegistry returns a registry that has every table registered more than
// MaxRegistryAge ago, unless Redis is slow or unreachable.
func (c *Client) GetRecentRegistry() *keying.Registry {
	refresh := &c.registryRefresh
	if now, lastSyncTime := c.Now(), c.view.GetLastSyncTime(); !c.IsLocal() && now-lastSyncTime > MaxRegistryAge {
		refresh.mu.Lock()
		if refresh.lastSyncTime != lastSyncTime {
			refresh.deadline, refresh.lastSyncTime = now+registryRefreshTimeout, lastSyncTime
		}
		timeout := refresh.deadline - now
		refresh.mu.Unlock()
		if timeout > 0 {
			ctx, cancel := context.WithTimeout(context.Background(), timeout)
			defer cancel()
			c.waitForWritesBefore(ctx, now)
		}
	}
	return c.GetRegistry()
}

// GetSchemaStamp returns a value that changes whenever tables must be described and
// registered again. It is 0 while their definitions are being changed.
func (c *Client) GetSchemaStamp() uint64 { return c.view.GetSchemaStamp() }
