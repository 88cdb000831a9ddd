package metadata

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/scan"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// A Binder keeps the Binding of one model to one table current.
type Binder struct {
	Model  *Model
	Source *Source
	Name   sqltext.Name

	current atomic.Pointer[Binding]
	mu      sync.Mutex
	pending *BindCall
}

// A Binding is a table as the catalog last described it. It is immutable.
type Binding struct {
	Table  *guards.Table // nil if Reason is set
	Layout *scan.Layout
	Reason bypass.Reason
	// Err is set if the model's tag cannot be honored on this table.
	Err error
	// IsQueryOnly is set for a view or a table under row-level security, whose rows are not cached by key.
	IsQueryOnly, HasRowSecurity bool
	// Expressions and ColumnClasses decide which queries are immutable.
	Expressions   *catalog.Expressions
	ColumnClasses *catalog.ColumnClasses
	// Interpolates is set if the driver interpolates parameters, so that loads get other
	// Go values than prepared statements do.
	Interpolates bool
	// IsOutdated is set on the copy that reads get while the table is described again.
	// Its guards still coalesce and limit, but only the caller's own SQL may be run.
	IsOutdated bool
	// Pending is set in place of Table while reads go on without a description.
	Pending *BindCall
	// RedisTimeoutOrigin is where a read's Redis timeout counts from: when the description
	// ended, less the time that it waited for Redis.
	RedisTimeoutOrigin time.Duration
	// IsRegistered is set if writers knew of the table under schemaStamp.
	IsRegistered bool

	digest      uint64 // of all that Table was made from
	schemaStamp uint64 // from before the catalog was read
	// wasRedisDown is set if that alone prevented the registration.
	wasRedisDown bool
	expiresAt    time.Duration
}

var (
	missingBinding  = &Binding{Reason: bypass.NoCatalog}
	shadowedBinding = &Binding{Reason: bypass.TemporaryTable}
)

// GetRegistrationStamp returns the argument of invalidation.Token.RequireRegistration.
func (b *Binding) GetRegistrationStamp() uint64 {
	if !b.IsRegistered {
		return 0
	}
	return b.schemaStamp
}

// GetBinding returns the binding, and reads the catalog if necessary. binder may be nil.
func (binder *Binder) GetBinding(ctx context.Context, now time.Duration) *Binding {
	if binder == nil {
		return missingBinding
	}
	if binder.Model.models.Pools.temporaryTables.isShadowed(binder.Name.Table) {
		return shadowedBinding
	}
	b := binder.current.Load()
	switch {
	case b == nil || binder.isSuperseded(b) || b.Table != nil && b.Table.TakeDescriptionRequest():
		return binder.rebindForRead(ctx, b)
	case now < b.expiresAt:
	case b.Table == nil:
		return binder.rebindForRead(ctx, b)
	default:
		binder.joinOrStartBind(b)
	}
	return b
}

// GetCachedBinding returns the binding without reading the catalog. binder may be nil.
func (binder *Binder) GetCachedBinding() *Binding {
	if binder == nil {
		return missingBinding
	}
	return cmp.Or(binder.current.Load(), missingBinding)
}

func (binder *Binder) isSuperseded(b *Binding) bool {
	stamp := binder.Model.models.Cache.Client.GetSchemaStamp()
	return stamp != b.schemaStamp && stamp != 0
}

// Revalidate follows a poll, which may have shown a schema change or the end of an outage.
// It returns b or its successor for the same table, or nil if the table has been redefined.
func (binder *Binder) Revalidate(ctx context.Context, b *Binding) *Binding {
	if b.IsOutdated || !binder.isSuperseded(b) && !b.wasRedisDown {
		return b
	}
	if next := binder.rebindForRead(ctx, b); next.Table == b.Table && !next.IsOutdated {
		return next
	}
	return nil
}

// joinOrStartBind returns the call in progress, or starts one unless the binding has
// been replaced since the caller loaded observed.
func (binder *Binder) joinOrStartBind(observed *Binding) *BindCall {
	binder.mu.Lock()
	defer binder.mu.Unlock()
	if binder.pending != nil {
		return binder.pending
	}
	call := &BindCall{done: make(chan struct{}), waitExpired: make(chan struct{}), bypassSemaphore: make(chan struct{}, maxBypasses)}
	call.expireWait = sync.OnceFunc(func() { close(call.waitExpired) })
	if binder.current.Load() == observed && binder.Model.models.Cache.StartWorker(func(cacheContext context.Context) {
		defer close(call.done)
		b := binder.bind(cacheContext, call, observed)
		binder.mu.Lock()
		defer binder.mu.Unlock()
		binder.current.Store(b)
		binder.pending = nil
	}) {
		binder.pending = call
	} else {
		close(call.done)
	}
	return call
}

// Rebind describes the table again and waits for the result.
func (binder *Binder) Rebind(ctx context.Context) *Binding {
	select {
	case <-binder.joinOrStartBind(binder.current.Load()).done:
		return binder.GetCachedBinding()
	case <-ctx.Done():
		return missingBinding
	}
}

// rebindForRead is Rebind for a read that found observed unusable. If other tables delay
// the description, it returns a copy of observed that is marked outdated.
func (binder *Binder) rebindForRead(ctx context.Context, observed *Binding) *Binding {
	// A call that was already in progress may have begun before the definitions changed.
	var call *BindCall
	for range 2 {
		call = binder.joinOrStartBind(observed)
		select {
		case <-call.done:
		case <-call.waitExpired:
		case <-ctx.Done():
			return missingBinding
		}
		latest := binder.current.Load()
		if latest == observed {
			break
		}
		if observed = latest; observed != nil && !binder.isSuperseded(observed) {
			return observed
		}
	}
	if observed == nil || observed.Table == nil {
		return &Binding{Reason: cmp.Or(observed, missingBinding).Reason, Pending: call}
	}
	outdated := *observed
	outdated.IsOutdated, outdated.IsRegistered = true, false
	return &outdated
}
