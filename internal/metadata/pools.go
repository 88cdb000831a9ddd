// Package metadata knows what the cache needs to know about the database: the session
// settings of each pool's connections (Pools), and the table behind each model (Models).
// It is not public API.
package metadata

import (
	"context"
	"database/sql"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// MaxDatabases bounds the databases and pools, besides the default ones, that are told apart.
const MaxDatabases = 1024

// PoolOptions configures Pools; gormcache.Config describes the user's fields.
type PoolOptions struct {
	Dialect sqltext.Dialect
	// DefaultPool is the one that GORM was opened on, or nil if that is no *sql.DB.
	DefaultPool *sql.DB
	// DefaultIdentity is the database that GORM was opened on, and Client is its client.
	DefaultIdentity catalog.Identity
	Client          *invalidation.Client
	Logger          *slog.Logger
	Limits          guards.Limits
	Declared        catalog.Declared
	GetPartition    func(ctx context.Context, table string) string
}

// Pools tracks what statements and drivers have done to the connections of every pool.
type Pools struct {
	PoolOptions
	defaultSource *Source // nil without a DefaultPool
	// otherSources maps the *sql.DB of dbresolver, whose configuration bounds them, to their root *Source.
	otherSources sync.Map
	searchPath   []string

	// isSchemaAmbiguous is set once an unqualified name may have resolved in another schema
	// than the default one, even for one transaction.
	isSchemaAmbiguous atomic.Bool
	// expressions is from the latest description. Before the first there are no hits to protect.
	expressions atomic.Pointer[catalog.Expressions]
	// hasTemporaryTriggers is set once a SQLite connection has had a trigger that readers
	// cannot see. Any write may then change any table.
	hasTemporaryTriggers atomic.Bool
	temporaryTables      temporaryTables

	// selectedDatabases is copied on write, under selectedDatabasesMu.
	selectedDatabases   atomic.Pointer[[]string]
	selectedDatabasesMu sync.Mutex
}

// NewPools inspects the connections of the default pool.
func NewPools(options PoolOptions) *Pools {
	p := &Pools{PoolOptions: options, searchPath: options.DefaultIdentity.ListSchemas()}
	if options.DefaultPool != nil {
		p.defaultSource = p.newRootSource(options.DefaultPool)
		ctx, cancel := context.WithTimeout(context.Background(), poolScanTimeout)
		defer cancel()
		p.defaultSource.tracker.verifyDefaults(ctx)
		p.defaultSource.tracker.scanPool(true)
		p.InspectSQLiteConnection(ctx, options.DefaultPool)
	}
	return p
}

// ObserveStatement is called before a statement is sent, and again once it has returned.
// pool and conn say where it runs; either is nil if unknown.
func (p *Pools) ObserveStatement(pool *sql.DB, conn *sql.Conn, script *sqltext.Script) {
	if script.CreatesTemporaryTrigger {
		p.hasTemporaryTriggers.Store(true)
	}
	// A statement that is not understood, such as CALL, may change any setting.
	expressions := p.expressions.Load()
	mayChange := script.WritesAnyTable && p.Dialect != sqltext.SQLite || expressions != nil && expressions.MayChangeSession(script)
	if script.Session == sqltext.SessionUnchanged && !mayChange {
		return
	}
	if script.Session != sqltext.SessionUnchanged || p.Dialect == sqltext.Postgres {
		p.isSchemaAmbiguous.Store(true)
	}
	for _, name := range script.UsedDatabases {
		p.addSelectedDatabase(name)
	}
	if script.Session != sqltext.SessionChanged && !mayChange {
		return
	}
	var driverConn any
	if conn != nil {
		driverConn, _ = IdentifyConnection(conn) // nil stands for every connection
	}
	for _, source := range p.listRootSources(pool) {
		if script.DirtyRead {
			source.RequireVerification(guards.VerifyInTransaction)
		}
		source.tracker.invalidate(driverConn, true)
	}
}

// TrackTemporaryTables is called once before each statement is sent.
func (p *Pools) TrackTemporaryTables(script *sqltext.Script) { p.temporaryTables.track(script) }

// InspectSQLiteConnection learns what a connection's writes may reach besides its main database.
func (p *Pools) InspectSQLiteConnection(ctx context.Context, q catalog.Queryer) {
	if p.Dialect != sqltext.SQLite {
		return
	}
	connection, err := catalog.ReadSQLiteConnection(ctx, q)
	if err != nil {
		p.Logger.Warn("gormcache: writes to attached databases may invalidate nothing there", "error", err)
	}
	for _, name := range connection.Attached {
		p.addSelectedDatabase(name)
	}
	if connection.HasTemporaryTriggers {
		p.hasTemporaryTriggers.Store(true)
	}
}

// VerifySearchPath lets BuildStatement rely on the default pool's search path. The caller
// must hold none of pool's connections.
func (p *Pools) VerifySearchPath(ctx context.Context, pool *sql.DB) {
	if p.Dialect == sqltext.Postgres && p.isDefaultPool(pool) && !p.isSchemaAmbiguous.Load() {
		p.defaultSource.tracker.verifyDefaults(ctx)
	}
}

func (p *Pools) isDefaultPool(pool *sql.DB) bool { return pool != nil && pool == p.DefaultPool }

// BuildStatement returns script with what is known of how pool resolves its names.
func (p *Pools) BuildStatement(pool *sql.DB, script *sqltext.Script, args []any) keying.Statement {
	statement := keying.Statement{Dialect: p.Dialect, Script: script, Args: args}
	registry := p.Client.GetRegistry() // before the schema stamp is read
	if p.isDefaultPool(pool) && p.defaultSource.tracker.hasVerifiedSearchPath() && !p.isSchemaAmbiguous.Load() {
		statement.Schema, statement.SearchPath = p.DefaultIdentity.Schema, p.searchPath
		if p.Dialect == sqltext.Postgres {
			statement.PathRegistry = registry
		}
	}
	if len(script.Writes) > 0 && p.hasTemporaryTriggers.Load() {
		statement.Script = new(*script)
		statement.Script.WritesAnyTable = true
	}
	return statement
}

// ListSelectedDatabases returns the databases, other than the default one, in which an
// unqualified name may resolve.
func (p *Pools) ListSelectedDatabases() []string {
	if names := p.selectedDatabases.Load(); names != nil {
		return *names
	}
	return nil
}

func (p *Pools) addSelectedDatabase(name string) {
	if name == "" || name == p.DefaultIdentity.Database || p.Dialect == sqltext.Postgres {
		return
	}
	p.selectedDatabasesMu.Lock()
	defer p.selectedDatabasesMu.Unlock()
	if names := p.ListSelectedDatabases(); len(names) < MaxDatabases && !slices.Contains(names, name) {
		p.selectedDatabases.Store(new(append(slices.Clip(names), name)))
	}
}
