package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// ErrOtherSettings means that the pool gave a connection whose session settings
// are not the expected ones.
var ErrOtherSettings = errors.New("the connection has other session settings than the read")

// A Connection reads the catalog of the primary server through one connection.
// The Queryer that Identify and Describe are given must be one, if their results
// are kept.
type Connection struct {
	// Guard verifies the server that this Connection reads.
	Guard Guard

	pool    *sql.DB
	conn    *sql.Conn
	tx      *sql.Tx
	queryer Queryer
	// condition is added to each SELECT. It is "" if the server is untrusted, which
	// Describe then reports.
	condition       string
	untrustedReason string
	verified        bool
}

// Connect takes a connection from pool, which must have the expected settings.
// The caller must Close it.
func Connect(ctx context.Context, d sqltext.Dialect, pool *sql.DB, expected Settings) (_ *Connection, err error) {
	c := &Connection{pool: pool}
	if c.conn, err = pool.Conn(ctx); err != nil {
		return nil, err
	}
	if err := c.verify(ctx, d, expected); err != nil {
		c.Close()
		return nil, fmt.Errorf("connecting to the primary's catalog: %w", err)
	}
	return c, nil
}

func (c *Connection) verify(ctx context.Context, d sqltext.Dialect, expected Settings) (err error) {
	c.queryer = c.conn
	if d == sqltext.MySQL {
		// Proxies that split reads from writes send a transaction to the primary.
		// Cancelling it would make database/sql discard the connection.
		if c.tx, err = c.conn.BeginTx(context.WithoutCancel(ctx), &sql.TxOptions{Isolation: sql.LevelReadCommitted}); err != nil {
			return err
		}
		c.queryer = c.tx
	}
	if c.Guard, err = ReadGuard(ctx, d, c); err != nil {
		return err
	}
	if c.untrustedReason, err = checkTrust(ctx, d, c); err != nil {
		return err
	}
	if c.verified = true; c.untrustedReason != "" {
		return nil
	}
	actual, _, err := c.Guard.ReadSettings(ctx, c)
	if err != nil {
		return err
	}
	if actual != expected {
		return ErrOtherSettings
	}
	if d != sqltext.SQLite {
		c.condition = c.Guard.BuildCondition(Settings{})
	}
	return nil
}

// QueryContext implements Queryer.
func (c *Connection) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if c.condition != "" {
		query = sharedGuardedQueries.addCondition(c.Guard.dialect, query, c.condition)
	}
	return c.queryer.QueryContext(ctx, query, args...)
}

// The bounds of a guardedQueryCache. Past maxGuardedQueries it starts empty again.
const (
	maxGuardedQueries    = 256
	maxGuardedQueryBytes = 8 << 10
)

// guardedQueryCache saves lexing the same catalog queries again for every table.
type guardedQueryCache struct {
	mu      sync.Mutex
	byInput map[[2]string]string // by query and condition
}

var sharedGuardedQueries guardedQueryCache

// addCondition returns query with condition in its WHERE clause, or unchanged if it is no SELECT.
func (cache *guardedQueryCache) addCondition(d sqltext.Dialect, query, condition string) string {
	key := [2]string{query, condition}
	cache.mu.Lock()
	guarded, found := cache.byInput[key]
	cache.mu.Unlock()
	if found {
		return guarded
	}
	guarded, ok := sqltext.AddConjunct(d, query, condition)
	if !ok {
		return query
	}
	if len(query) <= maxGuardedQueryBytes {
		cache.mu.Lock()
		defer cache.mu.Unlock()
		if cache.byInput == nil || len(cache.byInput) >= maxGuardedQueries {
			cache.byInput = map[[2]string]string{}
		}
		cache.byInput[key] = guarded
	}
	return guarded
}

// findPool returns the pool behind q, for its identity and its driver. A Connection's
// may have no other connection to give.
func findPool(q Queryer) (*sql.DB, bool) {
	if c, ok := q.(*Connection); ok {
		return c.pool, true
	}
	pool, ok := q.(*sql.DB)
	return pool, ok
}

// findConn returns one of q's connections, or nil if q has none to give.
func findConn(ctx context.Context, q Queryer) (_ *sql.Conn, release func(), _ error) {
	switch q := q.(type) {
	case *Connection:
		return q.conn, func() {}, nil
	case *sql.DB:
		conn, err := q.Conn(ctx)
		return conn, func() { _ = conn.Close() }, err
	}
	return nil, nil, nil
}

// Close returns the connection to its pool.
func (c *Connection) Close() {
	if c.tx != nil {
		_ = c.tx.Rollback() // it wrote nothing
	}
	_ = c.conn.Close()
}
