package callbacks

import (
	"sync"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/metadata"
)

// maxDelegates bounds the databases that USE may select and that are cached. Each has a
// memory tier of its own.
const maxDelegates = 4

// delegates serve the reads of the databases that MySQL's USE has selected. Writers publish
// under their database's name, so each needs its own guards.Cache.
type delegates struct {
	mu sync.Mutex
	// byDatabase has nil for a database whose cache could not be opened.
	byDatabase map[string]*Reader
	isClosed   bool
}

// findDelegate returns the Reader for a read whose connection has selected another database, or nil.
func (r *Reader) findDelegate(db *gorm.DB) *Reader {
	pools := r.Models.Pools
	if r.OpenCache == nil || pools.ListSelectedDatabases() == nil {
		return nil
	}
	source, _, reason := r.findSource(db)
	if reason != "" || source.Pool != pools.DefaultPool || source.SelectedDatabase == "" || source.SelectedDatabase == r.Models.DatabaseName {
		return nil
	}
	d, database := &r.delegates, source.SelectedDatabase
	d.mu.Lock()
	defer d.mu.Unlock()
	delegate, isKnown := d.byDatabase[database]
	if isKnown || d.isClosed || len(d.byDatabase) >= maxDelegates {
		return delegate
	}
	if cache, err := r.OpenCache(database); err != nil {
		pools.Logger.Warn("gormcache: the database that USE selected is not cached", "database", database, "error", err)
	} else {
		delegate = r.newDelegate(cache, database)
	}
	if d.byDatabase == nil {
		d.byDatabase = map[string]*Reader{}
	}
	d.byDatabase[database] = delegate
	return delegate
}

func (r *Reader) newDelegate(cache *guards.Cache, database string) *Reader {
	modelOptions, options := r.Models.ModelOptions, r.ReaderOptions
	modelOptions.Cache, modelOptions.DatabaseName = cache, database
	options.Models, options.OpenCache = metadata.NewModels(modelOptions), nil
	delegate := NewReader(options)
	delegate.resolve.Store(r.resolve.Load())
	return delegate
}

// ListCaches returns the Reader's own cache, and then those of the databases that USE has selected.
func (r *Reader) ListCaches() []*guards.Cache {
	r.delegates.mu.Lock()
	defer r.delegates.mu.Unlock()
	caches := []*guards.Cache{r.Models.Cache}
	for _, delegate := range r.delegates.byDatabase {
		if delegate != nil {
			caches = append(caches, delegate.Models.Cache)
		}
	}
	return caches
}

// StopOpeningCaches makes the result of ListCaches final.
func (r *Reader) StopOpeningCaches() {
	r.delegates.mu.Lock()
	defer r.delegates.mu.Unlock()
	r.delegates.isClosed = true
}
