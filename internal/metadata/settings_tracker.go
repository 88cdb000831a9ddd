package metadata

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/catalog"
)

const (
	// maxSettingsSources bounds the distinct settings that one pool is cached under.
	maxSettingsSources = 256
	// maxConnectionRecords bounds the records, which keep closed connections reachable.
	maxConnectionRecords = 256
	// maxSettingsChecks bounds the connections that cache hits hold at once.
	maxSettingsChecks = 4
	// nonDefaultRecordTTL is how soon a connection with non-default settings is
	// found to have been closed by the server, where the driver does not notice.
	nonDefaultRecordTTL = 100 * time.Millisecond
	// hookBypassTime is how long reads bypass the cache, without a check, once a
	// driver hook has switched the settings.
	hookBypassTime = time.Minute
	// poolScanInterval and poolScanBurst limit how often the whole pool is scanned.
	poolScanInterval = 10 * time.Second
	poolScanBurst    = 4
	poolScanTimeout  = 10 * time.Second
)

// A settingsTracker knows the session settings of one pool's connections, and has
// a source for each distinct set.
//
// While every connection has the settings that a new one gets, the pool is
// uniform and a read costs one atomic load. Otherwise each read takes the
// connection that its query would have run on, and uses the source for that
// connection's settings. So it follows a SET, a RESET and a replaced connection
// as plain GORM does.
type settingsTracker struct {
	pools *Pools
	// root is the source for the first settings seen.
	root *Source
	// uniformDefaults is nil unless the pool is uniform.
	uniformDefaults atomic.Pointer[poolDefaults]
	checkSemaphore  chan struct{}
	scanLimiter     *rate.Limiter
	scanMu          sync.Mutex

	serverDefaults serverDefaults

	mu    sync.Mutex
	guard *catalog.Guard
	// generation counts the invalidations, so that a probe that overlaps one is not recorded.
	generation uint64
	records    map[any]connectionRecord // by driver connection
	sources    map[catalog.Settings]*Source
	defaults   poolDefaults
	// needsDefaults is set until a scan has read the defaults, and when a load finds
	// settings that no statement explains.
	needsDefaults           bool
	hasSettingsStatementRun bool
	bypassUntil             time.Duration
}

// poolDefaults is what the driver does to a connection without any statement.
type poolDefaults struct {
	// source has the settings of a new connection; it is nil if they are unknown.
	source *Source
	// connectKeys are the context keys that the driver looks up to connect.
	connectKeys []any
	// hasResetHook is set if the driver runs application code before each reuse.
	hasResetHook bool
}

type connectionRecord struct {
	source   *Source
	probedAt time.Duration
}

func newSettingsTracker(pools *Pools, root *Source) *settingsTracker {
	t := &settingsTracker{
		pools: pools, root: root, checkSemaphore: make(chan struct{}, maxSettingsChecks), needsDefaults: true,
		scanLimiter: rate.NewLimiter(rate.Every(poolScanInterval), poolScanBurst),
		records:     map[any]connectionRecord{}, sources: map[catalog.Settings]*Source{},
	}
	root.OnSettingsMismatch(t.handleMismatch)
	return t
}

// handleMismatch is called when a query has found other settings than it expected.
func (t *settingsTracker) handleMismatch() {
	t.pools.isSchemaAmbiguous.Store(true)
	t.invalidate(nil, false)
}

// hasConnectValue reports whether ctx could influence a new connection.
func (d *poolDefaults) hasConnectValue(ctx context.Context) bool {
	return slices.ContainsFunc(d.connectKeys, func(key any) bool { return ctx.Value(key) != nil })
}

// invalidate forgets the settings of driverConn, or of all connections if it is
// nil. byStatement says that a statement is the cause.
func (t *settingsTracker) invalidate(driverConn any, byStatement bool) {
	t.root.RequireVerification(guards.VerifyInStatement)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.uniformDefaults.Store(nil)
	t.generation++
	t.hasSettingsStatementRun, t.needsDefaults = t.hasSettingsStatementRun || byStatement, t.needsDefaults || !byStatement
	if driverConn == nil {
		clear(t.records)
	} else {
		delete(t.records, driverConn)
	}
}

// selectSource returns the source for a read of table under ctx, or nil if the
// read must bypass the cache.
func (t *settingsTracker) selectSource(ctx context.Context, table string) *Source {
	if d := t.uniformDefaults.Load(); d != nil && (d.connectKeys == nil || !d.hasConnectValue(ctx)) {
		return d.source
	}
	pools := t.pools
	t.mu.Lock()
	defaults, bypassUntil := t.defaults, t.bypassUntil
	t.mu.Unlock()
	hasHook := defaults.hasResetHook || defaults.hasConnectValue(ctx)
	switch {
	case !hasHook:
	case defaults.source != nil && pools.GetPartition != nil && pools.GetPartition(ctx, table) != "":
		return defaults.source // the partition names what the hook selects
	case pools.Client.Now() < bypassUntil:
		return nil
	}

	selected, err := t.checkNextConnection(ctx, defaults.hasResetHook)
	switch {
	case errors.Is(err, errNoConnection) && !hasHook && ctx.Err() == nil:
		return defaults.source // the database is down, and the next connection will be new
	case err != nil:
		return nil
	case hasHook && selected != defaults.source:
		// Catalog reads and background loads lack the read's context.
		t.mu.Lock()
		defer t.mu.Unlock()
		t.bypassUntil = pools.Client.Now() + hookBypassTime
		return nil
	}
	if t.isScanUseful() && t.root.Pool.Stats().InUse == 0 && t.scanLimiter.Allow() {
		t.scanPool(false)
	}
	return selected
}

var errNoConnection = errors.New("the pool has no connection")

// checkNextConnection returns the source for the connection that the pool gives next.
func (t *settingsTracker) checkNextConnection(ctx context.Context, alwaysProbe bool) (*Source, error) {
	select {
	case t.checkSemaphore <- struct{}{}:
		defer func() { <-t.checkSemaphore }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	conn, err := t.root.Pool.Conn(ctx)
	if err != nil {
		if t.root.Pool.Stats().OpenConnections == 0 {
			err = errNoConnection
		}
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return t.findSource(ctx, conn, alwaysProbe)
}

// IdentifyConnection returns conn's driver connection as a map key, or nil if it cannot be one.
func IdentifyConnection(conn *sql.Conn) (key any, err error) {
	err = conn.Raw(func(driverConn any) error {
		if reflect.TypeOf(driverConn).Kind() == reflect.Pointer {
			key = driverConn
		}
		return nil
	})
	return key, err
}

// findSource returns the source for conn's settings, or nil if there are too many
// sources. It queries the connection unless it has a valid record.
func (t *settingsTracker) findSource(ctx context.Context, conn *sql.Conn, alwaysProbe bool) (*Source, error) {
	pools := t.pools
	key, _ := IdentifyConnection(conn) // the query reports a closed connection
	now := pools.Client.Now()
	t.mu.Lock()
	record, isRecorded := t.records[key]
	isValid := isRecorded && (record.source == t.defaults.source || now-record.probedAt < nonDefaultRecordTTL)
	guard, generation := t.guard, t.generation
	t.mu.Unlock()
	if isValid && !alwaysProbe {
		return record.source, nil
	}

	if guard == nil {
		read, err := catalog.ReadGuard(ctx, pools.Dialect, conn)
		if err != nil {
			return nil, err
		}
		guard = &read
	}
	settings, database, err := guard.ReadSettings(ctx, conn)
	if err != nil {
		return nil, err
	}
	pools.addSelectedDatabase(database)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.guard = guard
	selected := t.findOrAddSourceLocked(settings, database)
	if key != nil && generation == t.generation {
		if len(t.records) >= maxConnectionRecords {
			clear(t.records)
		}
		t.records[key] = connectionRecord{selected, now}
	}
	return selected, nil
}

func (t *settingsTracker) findOrAddSourceLocked(settings catalog.Settings, database string) *Source {
	if known := t.sources[settings]; known != nil || len(t.sources) >= maxSettingsSources {
		return known
	}
	added := t.root
	if len(t.sources) > 0 {
		t.pools.isSchemaAmbiguous.Store(true)
		t.root.RequireVerification(guards.VerifyInStatement)
		added = t.root.cloneForSettings(database)
	}
	added.settings.Store(&settings)
	t.sources[settings] = added
	return added
}
