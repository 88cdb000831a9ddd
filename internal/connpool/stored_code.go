package connpool

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/metadata"
	"github.com/gormcache/gormcache/internal/sqltext"
)

const (
	// maxRoutineCallIndexAge is metadata.MaxCatalogAge for a statement that calls a routine by name.
	maxRoutineCallIndexAge = time.Second
	// maxIndexWait bounds each wait that must not fail or stall a statement.
	maxIndexWait = 200 * time.Millisecond
)

// storedCode adds to a statement the writes of the routines, views and triggers that it runs.
// It has a catalog.CodeIndex for the default pool, and for each other that writes.
type storedCode struct {
	pools       *metadata.Pools
	clients     *clientSet
	manual      *manualTransactions
	startWorker func(work func(context.Context)) bool

	byPool    sync.Map // *sql.DB to *poolCodeIndex
	poolCount atomic.Int32
}

type poolCodeIndex struct {
	current atomic.Pointer[indexReadResult]

	mu      sync.Mutex
	refresh *indexRefresh // in progress
}

// A indexReadResult is the outcome of the last attempt to read an index.
type indexReadResult struct {
	index       *catalog.CodeIndex
	schemaStamp uint64
	checkedAt   time.Time
	hasFailed   bool // index is an earlier one, or nil
}

type indexRefresh struct {
	done     chan struct{}
	deadline time.Time
}

// getPoolCode returns nil if the pool has no index and gets none.
func (s *storedCode) getPoolCode(pool *sql.DB, mayCreate bool) *poolCodeIndex {
	if s.pools.Dialect == sqltext.Postgres {
		return nil
	}
	if pool == nil {
		pool = s.pools.DefaultPool
	}
	code, found := s.byPool.Load(pool)
	if !found {
		if !mayCreate || pool == nil || s.poolCount.Load() >= metadata.MaxDatabases {
			return nil
		}
		if code, found = s.byPool.LoadOrStore(pool, new(poolCodeIndex)); !found {
			s.poolCount.Add(1)
		}
	}
	return code.(*poolCodeIndex)
}

func (s *storedCode) isOutdated(checked *indexReadResult, schemaStamp uint64, maxAge time.Duration) bool {
	switch {
	case checked == nil:
		return true
	case checked.hasFailed, schemaStamp == 0: // no generation shows DDL
		maxAge = maxRoutineCallIndexAge
	case s.pools.Dialect == sqltext.SQLite && checked.index.IsEmpty(): // DDL registers no function
		return false
	}
	return checked.schemaStamp != schemaStamp || time.Since(checked.checkedAt) > maxAge
}

func (s *storedCode) loadIndex(ctx context.Context, code *poolCodeIndex, q catalog.Queryer, schemaStamp uint64) *indexReadResult {
	checked := &indexReadResult{schemaStamp: schemaStamp, checkedAt: time.Now()}
	if previous := code.current.Load(); previous != nil {
		checked.index = previous.index
	}
	if index, err := catalog.ReadCodeIndex(ctx, s.pools.Dialect, q, s.pools.Declared, checked.index); err == nil {
		checked.index = index
	} else {
		checked.hasFailed = true
	}
	code.mu.Lock()
	defer code.mu.Unlock()
	if latest := code.current.Load(); latest == nil || latest.checkedAt.Before(checked.checkedAt) {
		code.current.Store(checked)
	}
	return checked
}

// loadDefaultIndex saves the first statements a wait.
func (s *storedCode) loadDefaultIndex() {
	if code := s.getPoolCode(nil, true); code != nil {
		ctx, cancel := context.WithTimeout(context.Background(), metadata.CatalogTimeout)
		defer cancel()
		s.loadIndex(ctx, code, s.pools.DefaultPool, s.pools.Client.GetSchemaStamp())
	}
}

// refreshIndex reads an outdated index again, for a caller that holds none of the
// pool's connections. All callers together wait at most maxIndexWait for a server.
func (s *storedCode) refreshIndex(ctx context.Context, pool *sql.DB) {
	code := s.getPoolCode(pool, true)
	if code == nil || pool == nil {
		return
	}
	schemaStamp := s.clients.findByTarget(Target{DB: pool}).GetSchemaStamp()
	if !s.isOutdated(code.current.Load(), schemaStamp, metadata.MaxCatalogAge) {
		return
	}
	if s.pools.Dialect == sqltext.SQLite { // a second connection may reach another in-memory database
		s.loadIndex(ctx, code, pool, schemaStamp)
		return
	}
	code.mu.Lock()
	refresh := code.refresh
	if refresh == nil {
		refresh = &indexRefresh{done: make(chan struct{}), deadline: time.Now().Add(maxIndexWait)}
		if !s.startWorker(func(cacheContext context.Context) {
			ctx, cancel := context.WithTimeout(cacheContext, metadata.CatalogTimeout)
			defer cancel()
			s.loadIndex(ctx, code, pool, schemaStamp)
			code.mu.Lock()
			defer code.mu.Unlock()
			code.refresh = nil
			close(refresh.done)
		}) {
			code.mu.Unlock()
			return
		}
		code.refresh = refresh
	}
	code.mu.Unlock()
	select {
	case <-refresh.done:
	case <-time.After(time.Until(refresh.deadline)):
	case <-ctx.Done():
	}
}

// expandScript returns script with the writes of the stored code that it runs, which
// the readers of the written tables may be unable to see.
func (s *storedCode) expandScript(ctx context.Context, target Target, script *sqltext.Script) *sqltext.Script {
	callsByName := len(script.Calls)+len(script.Routines) > 0
	if !callsByName && len(script.Symbols)+len(script.Writes) == 0 {
		return script
	}
	code := s.getPoolCode(target.getPool(), !isReadOnly(script))
	switch {
	case code == nil:
		return script
	case callsByName && s.pools.Dialect == sqltext.MySQL:
		if !s.verifyIndex(ctx, target, code) {
			unknown := *script
			unknown.WritesAnyTable, script = true, &unknown
		}
	case target.DB != nil && !s.manual.isOpen(target):
		s.refreshIndex(ctx, target.DB)
	case s.pools.Dialect == sqltext.SQLite && s.isOutdated(code.current.Load(), s.clients.findByTarget(target).GetSchemaStamp(), metadata.MaxCatalogAge):
		s.verifyIndex(ctx, target, code)
	}
	return s.expandWithKnownIndex(target, script)
}

// verifyIndex reads an outdated index through the statement's own connection, since
// the pool may have no other. It reports whether the index is current.
func (s *storedCode) verifyIndex(ctx context.Context, target Target, code *poolCodeIndex) bool {
	client := s.clients.findByTarget(target)
	// An idle instance learns of DDL only with its next heartbeat.
	pollContext, cancel := context.WithTimeout(ctx, maxIndexWait)
	defer cancel()
	client.WaitForCompletedWrites(pollContext)
	checked, schemaStamp := code.current.Load(), client.GetSchemaStamp()
	if !s.isOutdated(checked, schemaStamp, maxRoutineCallIndexAge) {
		return !checked.hasFailed
	}
	var q catalog.Queryer
	switch {
	case target.tx != nil:
		q = target.tx.inner
	case target.Conn != nil:
		q = target.Conn
	case target.unwrappedTx != nil:
		q = target.unwrappedTx
	case target.DB != nil:
		q = target.DB
	default: // an unknown pool may rewrite the queries, and may hold the last connection
		s.refreshIndex(ctx, s.pools.DefaultPool)
		return true
	}
	if checked != nil && checked.schemaStamp == schemaStamp && !checked.hasFailed {
		// Only its age is in question, so concurrent statements go on with it.
		claimed := *checked
		if claimed.checkedAt = time.Now(); !code.current.CompareAndSwap(checked, &claimed) {
			return true
		}
	}
	return !s.loadIndex(ctx, code, q, schemaStamp).hasFailed
}

// expandWithKnownIndex is expandScript without reading the index again.
func (s *storedCode) expandWithKnownIndex(target Target, script *sqltext.Script) *sqltext.Script {
	code := s.getPoolCode(target.getPool(), false)
	if code == nil {
		return script
	}
	checked := code.current.Load()
	if checked == nil || checked.index.IsEmpty() {
		return script
	}
	selected := s.pools.ListSelectedDatabases()
	if selected != nil { // the index may have been read after a USE
		selected = append([]string{s.pools.DefaultIdentity.Database}, selected...)
	}
	return checked.index.Expand(script, selected)
}
