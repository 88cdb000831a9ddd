package metadata

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/catalog"
)

// A Source is a pool on a primary server, under one set of session settings. A pool's root
// source is that of the first settings seen.
type Source struct {
	*guards.Database
	// SelectedDatabase is the current database under its settings. It is "" in a root source.
	SelectedDatabase string

	catalog      *catalog.Catalog
	descriptions *descriptionLimiter
	tracker      *settingsTracker
	// settings are those that its tables are described and loaded with, or nil until a
	// connection's have been read.
	settings atomic.Pointer[catalog.Settings]
}

func (p *Pools) newRootSource(pool *sql.DB) *Source {
	s := &Source{
		Database: guards.NewDatabase(pool, p.Dialect, p.Limits),
		catalog:  catalog.New(p.Dialect, p.Declared), descriptions: &descriptionLimiter{pool: pool},
	}
	s.tracker = newSettingsTracker(p, s)
	return s
}

// cloneForSettings returns a source for the same pool under other session settings.
func (s *Source) cloneForSettings(database string) *Source {
	return &Source{
		Database: s.Database, SelectedDatabase: database,
		catalog: catalog.New(s.Dialect, s.tracker.pools.Declared), descriptions: s.descriptions, tracker: s.tracker,
	}
}

// SelectSource returns the source for the settings that a read of table on primary would
// have, or nil if the read must bypass the cache.
func (p *Pools) SelectSource(ctx context.Context, primary *sql.DB, table string) *Source {
	if p.isDefaultPool(primary) {
		return p.defaultSource.tracker.selectSource(ctx, table)
	}
	root, isKnown := p.otherSources.Load(primary)
	if !isKnown {
		root, _ = p.otherSources.LoadOrStore(primary, p.newRootSource(primary))
	}
	return root.(*Source).tracker.selectSource(ctx, table)
}

// listRootSources returns that of pool, if it has one, or every pool's if pool is nil.
func (p *Pools) listRootSources(pool *sql.DB) (roots []*Source) {
	if p.defaultSource != nil && (pool == nil || pool == p.DefaultPool) {
		roots = append(roots, p.defaultSource)
	}
	for _, value := range p.otherSources.Range {
		if root := value.(*Source); pool == nil || pool == root.Pool {
			roots = append(roots, root)
		}
	}
	return roots
}

// GetLoadCounts sums guards.Database.GetLoadCounts over the pools.
func (p *Pools) GetLoadCounts() (runningCount, limit, queuedCount int) {
	for _, root := range p.listRootSources(nil) {
		running, poolLimit, queued := root.GetLoadCounts()
		runningCount, limit, queuedCount = runningCount+running, limit+poolLimit, queuedCount+queued
	}
	return runningCount, limit, queuedCount
}

// connectCatalog returns a connection to the primary that has the source's settings.
func (s *Source) connectCatalog(ctx context.Context) (*catalog.Connection, error) {
	if s.settings.Load() == nil {
		if _, err := s.tracker.checkNextConnection(ctx, true); err != nil {
			return nil, err
		}
	}
	conn, err := catalog.Connect(ctx, s.Dialect, s.Pool, *s.settings.Load())
	if d := s.tracker.uniformDefaults.Load(); errors.Is(err, catalog.ErrOtherSettings) && d != nil && d.source == s {
		s.tracker.handleMismatch()
	}
	return conn, err
}
