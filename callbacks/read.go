package callbacks

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/connpool"
	"github.com/gormcache/gormcache/internal/metadata"
	"github.com/gormcache/gormcache/internal/scan"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// ReaderOptions configures a Reader; gormcache.Config describes the user's fields.
type ReaderOptions struct {
	DB          *gorm.DB
	Models      *metadata.Models
	Interceptor *connpool.Interceptor
	Scripts     *sqltext.ParseCache
	// OpenCache opens the cache of a database that USE selects. It is nil if all share one.
	OpenCache func(database string) (*guards.Cache, error)
	Fallback  func(ctx context.Context, table string, keys []string, dest any) bool
	Observers *atomic.Pointer[[]Observer]
}

// An Observer is told which source answered a read of a tagged model.
type Observer func(ctx context.Context, table, source string)

// A Reader serves the queries of one database.
type Reader struct {
	ReaderOptions
	plans sync.Pool
	// resolve is dbresolver's callback, once that is registered.
	resolve   atomic.Pointer[func(*gorm.DB)]
	delegates delegates
}

// NewReader returns a Reader to give to Register.
func NewReader(options ReaderOptions) *Reader {
	return &Reader{ReaderOptions: options, plans: sync.Pool{New: func() any { return new(plan) }}}
}

// The sources that an Observer is told of, besides tierNames.
const sourceBypass, sourceShed, sourceFallback = "bypass", "shed", "fallback"

var tierNames = [...]string{
	guards.FromFilter: "filter", guards.FromMemory: "memory", guards.FromRedis: "redis",
	guards.FromDatabase: "database", guards.FromStale: "stale",
}

// runQuery replaces gorm:query.
func (r *Reader) runQuery(db *gorm.DB, original func(*gorm.DB)) {
	if db.DryRun {
		r.explainRead(db, original)
		return
	}
	if stmt := db.Statement; stmt.Schema != nil && db.Error == nil {
		if model := r.Models.GetModel(stmt.Schema); model.IsTagged() && stmt.Context.Err() == nil {
			isServed, bypassPermit := r.read(db, model)
			if isServed {
				return
			}
			if bypassPermit != nil {
				defer bypassPermit.EndBypass()
			}
		}
	}
	r.runStatement(db, original, true)
}

// read plans and serves a query on a tagged model, or reports that the database must. The
// caller must then call EndBypass on bypassPermit, unless that is nil.
func (r *Reader) read(db *gorm.DB, model *metadata.Model) (isServed bool, bypassPermit *metadata.BindCall) {
	p := r.plans.Get().(*plan)
	source := sourceBypass
	reason, bypassPermit := r.buildCurrentPlan(db, model, p)
	if reason == "" {
		source, reason = r.serve(db, model, p)
	}
	p.reset(db)
	r.plans.Put(p)

	if reason == bypass.OtherDatabase {
		if delegate := r.findDelegate(db); delegate != nil {
			return delegate.read(db, delegate.Models.GetModel(db.Statement.Schema))
		}
	}
	if reason != "" {
		model.Stats.Bypasses.Add(string(reason), 1)
	}
	if observers := r.Observers.Load(); observers != nil {
		for _, observe := range *observers {
			observe(db.Statement.Context, model.Stats.Name, source)
		}
	}
	return reason == "", bypassPermit
}

// serve fills the destination of a planned read, and names the source of the answer.
func (r *Reader) serve(db *gorm.DB, model *metadata.Model, p *plan) (source string, _ bypass.Reason) {
	var tier guards.Tier
	var err error
	if !p.isQuery() {
		tier, err = p.serveRows(db)
	} else if tier, err = p.serveQuery(db, r.Models.Scanner); p.canServeStaleRows(model, err) {
		tier, err = p.serveRows(db)
	}
	if errors.Is(err, guards.ErrMustBypass) {
		return sourceBypass, bypass.Undecidable
	}
	if errors.Is(err, scan.ErrUnsupportedDestination) {
		return sourceBypass, bypass.UnsupportedDestination
	}
	p.lookup.Edits.Commit(db.Statement)
	switch source = tierNames[tier]; {
	case err == nil && tier == guards.FromStale:
		recordDegraded(db, model)
	case errors.Is(err, guards.ErrOverloaded):
		source = r.serveFallback(db, model, p)
	case err != nil:
		_ = db.AddError(err)
	}
	buildLoggedSQL(db, source)
	return source, ""
}

func (p *plan) serveRows(db *gorm.DB) (guards.Tier, error) {
	binding := p.tables[0].binding
	rows, tier, err := binding.Table.ReadRows(&p.read, &p.lookup)
	if err == nil && !binding.Layout.Scan(db, binding.Table.Database.Pool, rows, p.lookup.Columns) {
		err = scan.ErrUnsupportedDestination
	}
	return tier, err
}

func (p *plan) serveQuery(db *gorm.DB, scanner *scan.Scanner) (guards.Tier, error) {
	set, tier, err := p.query.ReadResult(&p.read)
	if err == nil && !scanner.GetLayout(set.Columns, set.Types).Scan(db, p.query.Tables[0].Database.Pool, set.Rows, nil) {
		err = scan.ErrUnsupportedDestination
	}
	return tier, err
}

// canServeStaleRows reports whether an uncacheable query that failed with err may get the
// stale rows of the lookup that it stands in for.
func (p *plan) canServeStaleRows(model *metadata.Model, err error) bool {
	return err != nil && p.query.IsUncacheable && model.Policy.StaleIfError > 0 && !errors.Is(err, guards.ErrMustBypass) &&
		p.read.Context.Err() == nil && p.tables[0].binding.Table.Planner.HasPlanned(&p.lookup)
}

// serveFallback gives a read that the limiter shed the fallback's answer, or the error.
func (r *Reader) serveFallback(db *gorm.DB, model *metadata.Model, p *plan) (source string) {
	stmt := db.Statement
	if r.Fallback == nil || !r.Fallback(stmt.Context, p.tables[0].binder.Name.Table, p.formatKeys(), stmt.Dest) {
		_ = db.AddError(guards.ErrOverloaded)
		return sourceShed
	}
	recordDegraded(db, model)
	if db.RowsAffected = 1; stmt.ReflectValue.Kind() == reflect.Slice {
		db.RowsAffected = int64(stmt.ReflectValue.Len())
	}
	if stmt.Result != nil {
		stmt.Result.RowsAffected = db.RowsAffected
	}
	return sourceFallback
}

func recordDegraded(db *gorm.DB, model *metadata.Model) {
	model.Stats.Degraded.Add(1)
	markDegraded(db.Statement.Context)
}
