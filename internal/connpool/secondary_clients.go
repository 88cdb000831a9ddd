package connpool

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/metadata"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// clientIdleTimeout is how long a client that no pool needs outlives its last write. Each
// costs goroutines, a connection to Redis and its heartbeats.
const clientIdleTimeout = 5 * time.Second

// A clientSet has the invalidation client of each database that is written. The rows of
// the secondary ones are not cached here, but may be by other programs. Writes beyond
// metadata.MaxDatabases count as the default database's.
type clientSet struct {
	pools      *metadata.Pools
	openClient func(database string) (*invalidation.Client, error) // see Options
	byPool     sync.Map                                            // *sql.DB to *invalidation.Client

	mu        sync.Mutex
	poolCount int
	byName    map[string]*secondaryClient
	// preparedDatabases holds those that MySQL's PREPARE has named, for EXECUTE.
	preparedDatabases []string
	idleTimer         *time.Timer
	isClosed          bool
}

type secondaryClient struct {
	*invalidation.Client
	lastUsed time.Time
	// isPermanent is set if a pool refers to it, or it is the default client in place of one.
	isPermanent bool
}

// findByPool returns the client for writes through pool, or else the default one.
func (c *clientSet) findByPool(pool *sql.DB) (_ *invalidation.Client, isKnown bool) {
	if c.openClient == nil || pool == nil || pool == c.pools.DefaultPool {
		return c.pools.Client, true
	}
	if client, ok := c.byPool.Load(pool); ok {
		return client.(*invalidation.Client), true
	}
	return c.pools.Client, false
}

// findByTarget is findByPool for a pool or a transaction.
func (c *clientSet) findByTarget(target Target) *invalidation.Client {
	if target.tx != nil {
		return target.tx.client
	}
	client, _ := c.findByPool(target.DB)
	return client
}

// identifyPool is findByPool for a caller that holds none of the pool's connections, so
// that a new pool can be asked for its database's name.
func (c *clientSet) identifyPool(ctx context.Context, pool *sql.DB) *invalidation.Client {
	client, isKnown := c.findByPool(pool)
	if isKnown {
		return client
	}
	identity, err := catalog.Identify(ctx, c.pools.Dialect, pool)
	if err != nil {
		return client // the write will fail as well
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.poolCount >= metadata.MaxDatabases {
		return client
	}
	client = c.getByNameLocked(identity.Database, true)
	if _, wasStored := c.byPool.LoadOrStore(pool, client); !wasStored {
		c.poolCount++
	}
	return client
}

// getByName returns the client of a database, or the default one if none can be opened.
func (c *clientSet) getByName(database string) *invalidation.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.getByNameLocked(database, false)
}

func (c *clientSet) getByNameLocked(database string, isPermanent bool) *invalidation.Client {
	if known := c.byName[database]; known != nil {
		known.lastUsed, known.isPermanent = time.Now(), known.isPermanent || isPermanent
		return known.Client
	}
	if database == c.pools.DefaultIdentity.Database || len(c.byName) >= metadata.MaxDatabases {
		return c.pools.Client
	}
	client, err := c.openClient(database)
	if err != nil {
		c.pools.Logger.Warn("gormcache: writes to another database invalidate nothing there", "database", database, "error", err)
		client, isPermanent = c.pools.Client, true
	} else if c.isClosed {
		client.Close()
	}
	if c.idleTimer == nil && !c.isClosed {
		c.idleTimer = time.AfterFunc(clientIdleTimeout, c.closeIdleClients)
	}
	c.byName[database] = &secondaryClient{Client: client, lastUsed: time.Now(), isPermanent: isPermanent}
	return client
}

func (c *clientSet) closeIdleClients() {
	var closing sync.WaitGroup
	defer closing.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for database, client := range c.byName {
		if !client.isPermanent && time.Since(client.lastUsed) >= clientIdleTimeout && client.IsIdle() {
			delete(c.byName, database)
			closing.Go(client.Close)
		}
	}
	if c.idleTimer = nil; len(c.byName) > 0 && !c.isClosed {
		c.idleTimer = time.AfterFunc(clientIdleTimeout, c.closeIdleClients)
	}
}

func (c *clientSet) trackPrepared(script *sqltext.Script) {
	if !script.Prepares {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range script.Qualifiers {
		if len(c.preparedDatabases) < metadata.MaxDatabases && !slices.Contains(c.preparedDatabases, name) {
			c.preparedDatabases = append(c.preparedDatabases, name)
		}
	}
}

// getOtherDatabaseChanges returns what a script changes in databases other than that of own, or nil.
func (c *clientSet) getOtherDatabaseChanges(own *invalidation.Client, script *sqltext.Script, args []any) (changes map[string]*keying.Change) {
	if c.pools.Dialect == sqltext.Postgres || c.openClient == nil {
		return nil
	}
	for _, database := range c.listReachableDatabases(script) {
		client := c.getByName(database)
		if client == own {
			continue
		}
		change := new(keying.Change)
		if change.Add(client.GetRegistry(), keying.Statement{Dialect: c.pools.Dialect, Script: script, Args: args}); change.HasWrites() {
			if changes == nil {
				changes = map[string]*keying.Change{}
			}
			changes[database] = change
		}
	}
	return changes
}

// listReachableDatabases returns those that a script names, and those that USE may have
// selected or ATTACH has added.
func (c *clientSet) listReachableDatabases(script *sqltext.Script) []string {
	names := slices.Concat(script.UsedDatabases, script.OtherDatabases, c.pools.ListSelectedDatabases())
	addQualifiers := func(qualifiers ...string) {
		for _, name := range qualifiers {
			// The server may ignore letter case, and then reports the name in lower case.
			if name != "" && name != sqltext.NewRelationPrefix && c.pools.Dialect == sqltext.MySQL {
				names = append(names, name, strings.ToLower(name))
			}
		}
	}
	if addQualifiers(script.Qualifiers...); script.WritesAnyTable {
		c.mu.Lock()
		addQualifiers(c.preparedDatabases...)
		c.mu.Unlock()
	}
	for i := range script.Writes {
		addQualifiers(script.Writes[i].Table.Schema)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *clientSet) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed = true; c.idleTimer != nil {
		c.idleTimer.Stop()
	}
	var closing sync.WaitGroup
	for _, client := range c.byName {
		closing.Go(client.Close)
	}
	closing.Wait()
}
