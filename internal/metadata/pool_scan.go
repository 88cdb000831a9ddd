package metadata

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"

	"github.com/gormcache/gormcache/internal/sqldriver"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// isScanUseful reports whether a scan could learn the defaults or find the pool uniform.
func (t *settingsTracker) isScanUseful() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.needsDefaults || t.defaults.hasResetHook || t.uniformDefaults.Load() != nil {
		return t.needsDefaults
	}
	now := t.pools.Client.Now()
	for _, record := range t.records {
		// An old record may be that of a closed connection.
		if record.source != t.defaults.source && now-record.probedAt < poolScanInterval {
			return false
		}
	}
	return true
}

// scanPool holds all idle connections at once, which alone shows that none was
// missed, and marks the pool uniform if it is. It runs on a caller's goroutine: in
// the background it would make an application that uses one connection open another.
func (t *settingsTracker) scanPool(atStartup bool) {
	if !t.scanMu.TryLock() {
		return
	}
	defer t.scanMu.Unlock()
	pool := t.root.Pool
	t.mu.Lock()
	generation, needsDefaults, defaults := t.generation, t.needsDefaults, t.defaults
	if needsDefaults {
		t.guard = nil // the server may be of another release
	}
	t.mu.Unlock()

	recorder := new(keyRecorder)
	ctx, cancel := context.WithTimeout(recorder, poolScanTimeout)
	defer cancel()
	var idleConns []*sql.Conn
	defer func() {
		for _, conn := range slices.Backward(idleConns) { // the pool is a stack, so this keeps its order
			_ = conn.Close()
		}
	}()
	for idle := pool.Stats().Idle; idle > 0 && pool.Stats().Idle > 0; idle-- {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return
		}
		idleConns = append(idleConns, conn)
	}
	isUniform := pool.Stats().OpenConnections == len(idleConns)
	if resetKeys := recorder.takeKeys(); needsDefaults && len(idleConns) > 0 {
		// A hook may also take its tenant from elsewhere than the context.
		defaults.hasResetHook = resetKeys != nil || sqldriver.HasResetHook(idleConns[0])
	}
	var found []*Source
	for _, conn := range idleConns {
		selected, err := t.findSource(ctx, conn, defaults.hasResetHook)
		if err != nil {
			return
		}
		found = append(found, selected)
	}
	if needsDefaults {
		needsDefaults = !t.readDefaults(ctx, recorder, &defaults, found, atStartup)
	}
	isUniform = isUniform && !needsDefaults && defaults.source != nil && !defaults.hasResetHook &&
		!slices.ContainsFunc(found, func(s *Source) bool { return s != defaults.source })
	if !isUniform || defaults.connectKeys != nil {
		t.pools.isSchemaAmbiguous.Store(true)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.defaults = defaults; generation == t.generation {
		if t.needsDefaults = needsDefaults; isUniform {
			t.uniformDefaults.Store(&defaults)
			clear(t.records)
		}
	}
}

// readDefaults opens a connection to learn what a new one gets. The caller holds
// the idle connections, whose sources are in idleSources.
func (t *settingsTracker) readDefaults(ctx context.Context, recorder *keyRecorder, defaults *poolDefaults, idleSources []*Source, atStartup bool) bool {
	pool := t.root.Pool
	if defaults.hasResetHook && len(idleSources) > 0 {
		defaults.source = idleSources[0] // what the hook selects for a context without values
		return true
	}
	if t.pools.Dialect == sqltext.SQLite && len(idleSources) > 0 {
		// Another connection to an in-memory database would be to another database.
		if idleSources[0] != nil && idleSources[0].settings.Load().IsSQLiteDefault() {
			defaults.source = idleSources[0]
		}
		return true
	}
	if stats := pool.Stats(); stats.MaxOpenConnections > 0 && stats.OpenConnections >= stats.MaxOpenConnections {
		if !atStartup || stats.OpenConnections > len(idleSources) {
			return false // the application is running, and could take the extra connection
		}
		pool.SetMaxOpenConns(stats.MaxOpenConnections + 1)
		defer pool.SetMaxOpenConns(stats.MaxOpenConnections)
	}
	recorder.takeKeys()
	conn, err := pool.Conn(ctx)
	if err != nil {
		return false
	}
	// Discard it: the application's next statement would otherwise run on it.
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()
	connectKeys, stats := recorder.takeKeys(), pool.Stats()
	selected, err := t.findSource(ctx, conn, true)
	if err != nil || stats.OpenConnections != len(idleSources)+1 {
		return false // it may be one that the application had used
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// Without idle connections there may be another pool beneath, whose connections keep a SET.
	if len(idleSources) > 0 || !t.hasSettingsStatementRun {
		defaults.source, defaults.connectKeys = selected, connectKeys
	}
	return true
}
