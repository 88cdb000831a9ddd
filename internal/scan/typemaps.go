package scan

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache/internal/sqldriver"
)

const (
	// typeMapLifetime is how soon a change in the types that new connections
	// register, as after a migration, reaches the cache.
	typeMapLifetime      = time.Minute
	typeMapRetryInterval = time.Second
	typeMapLoadTimeout   = 5 * time.Second
)

// typeMaps holds a type map for each pool on which a native destination was read.
type typeMaps struct {
	load   func(context.Context, *sql.DB) (*sqldriver.TypeMap, error)
	byPool sync.Map // *sql.DB to *typeMapSlot; dbresolver's configuration bounds it

	mu     sync.Mutex // orders loads.Go before loads.Wait
	ctx    context.Context
	cancel context.CancelFunc
	loads  sync.WaitGroup
}

type typeMapSlot struct {
	state   atomic.Pointer[typeMapState]
	loading atomic.Bool
	// firstLoad is closed when state is first set.
	firstLoad chan struct{}
}

type typeMapState struct {
	types   *sqldriver.TypeMap
	valid   bool
	expires time.Time
}

// get returns pool's type map, which is nil if its driver does not scan natively.
// ok is false if that is unknown. Only the first load is waited for.
func (all *typeMaps) get(ctx context.Context, pool *sql.DB) (_ *sqldriver.TypeMap, ok bool) {
	known, found := all.byPool.Load(pool)
	if !found {
		known, _ = all.byPool.LoadOrStore(pool, &typeMapSlot{firstLoad: make(chan struct{})})
	}
	slot := known.(*typeMapSlot)
	state := slot.state.Load()
	if (state == nil || time.Now().After(state.expires)) && slot.loading.CompareAndSwap(false, true) {
		all.startLoad(pool, slot)
	}
	if state == nil {
		select {
		case <-slot.firstLoad:
			state = slot.state.Load()
		case <-ctx.Done():
			return nil, false
		case <-all.ctx.Done():
			return nil, false
		}
	}
	return state.types, state.valid
}

func (all *typeMaps) startLoad(pool *sql.DB, slot *typeMapSlot) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.ctx.Err() != nil {
		return
	}
	all.loads.Go(func() {
		next, previous := &typeMapState{}, slot.state.Load()
		if previous != nil {
			*next = *previous // while the database is down, hits continue
		}
		lifetime := typeMapLifetime
		if types, err := all.loadSafely(pool); err == nil {
			next.types, next.valid = types, true
		} else if !errors.Is(err, sqldriver.ErrUnknownDriver) {
			lifetime = typeMapRetryInterval
		}
		next.expires = time.Now().Add(lifetime)
		if slot.state.Store(next); previous == nil {
			close(slot.firstLoad)
		}
		slot.loading.Store(false)
	})
}

// loadSafely recovers from a panic in the application's connection hooks, which
// no caller could on this goroutine.
func (all *typeMaps) loadSafely(pool *sql.DB) (_ *sqldriver.TypeMap, err error) {
	ctx, cancel := context.WithTimeout(all.ctx, typeMapLoadTimeout)
	defer func() {
		if cancel(); recover() != nil {
			err = errors.New("opening a connection panicked")
		}
	}()
	return all.load(ctx, pool)
}

func (all *typeMaps) close() {
	all.mu.Lock()
	all.cancel()
	all.mu.Unlock()
	all.loads.Wait()
}
