package callbacks

import (
	"context"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/connpool"
	"github.com/gormcache/gormcache/internal/metadata"
	"github.com/gormcache/gormcache/internal/planner"
)

// maxPlanAttempts bounds how often one read is planned, if its tables keep being described again.
const maxPlanAttempts = 4

// A plan is what one read asks of the cache: rows by key, or a whole query. Plans are pooled.
type plan struct {
	read   guards.Read
	lookup planner.Lookup
	// query is used instead of lookup if it has tables. If it is uncacheable, it stands in
	// for the lookup while the table is described again.
	query  guards.Query
	tables []boundTable
	// pendingBind is the first description of a table, if the read did not wait for it.
	pendingBind *metadata.BindCall
}

type boundTable struct {
	binder  *metadata.Binder
	binding *metadata.Binding
}

func (p *plan) isQuery() bool { return len(p.query.Tables) > 0 }

// reset undoes the plan's uncommitted edits to the statement, and drops its references.
func (p *plan) reset(db *gorm.DB) {
	p.lookup.Edits.Discard(db)
	p.read.Reset()
	p.tables, p.pendingBind = p.tables[:0], nil
	p.query.Tables, p.query.Args, p.query.IsUncacheable = p.query.Tables[:0], nil, false
}

// buildCurrentPlan plans a read and confirms its token. The plan comes first, so that a
// read which bypasses the cache waits for no poll. bypassPermit is as for Reader.read.
func (r *Reader) buildCurrentPlan(db *gorm.DB, model *metadata.Model, p *plan) (reason bypass.Reason, bypassPermit *metadata.BindCall) {
	for range maxPlanAttempts {
		switch reason = r.buildPlan(db, model, p); {
		case p.pendingBind != nil:
			if p.pendingBind.BeginBypass(db.Statement.Context) {
				return reason, p.pendingBind
			}
		case reason != "" || p.waitAndValidatePlan():
			return reason, nil
		default:
			reason = bypass.Undecidable
		}
		p.reset(db)
	}
	return reason, nil
}

// buildPlan fills p, or says why the read must bypass the cache.
func (r *Reader) buildPlan(db *gorm.DB, model *metadata.Model, p *plan) bypass.Reason {
	stmt, ctx := db.Statement, db.Statement.Context
	if ctx.Value(bypassKey{}) != nil {
		return bypass.Bypassed
	}
	if reason := model.GetBypassReason(); reason != "" {
		return reason
	}
	source, isPrepared, reason := r.findSource(db)
	if reason != "" {
		return reason
	}
	p.read.Context, p.read.Token = ctx, r.Models.Cache.Client.BeginRead()

	binder := model.DefaultBinder
	if source != binder.Source || stmt.TableExpr != nil || stmt.Table != model.TableName.Table {
		name, isPlainTable := planner.FindTableName(stmt)
		if !isPlainTable && !model.Policy.Queries {
			return bypass.Joined
		} else if !isPlainTable {
			return r.planQuery(db, p, source, isPrepared, nil)
		}
		binder = model.GetBinder(source, name)
	}
	binding := binder.GetBinding(ctx, p.read.Token.GetStartTime())
	switch {
	case binding.Table == nil:
		p.pendingBind = binding.Pending
		return binding.Reason
	case binding.Interpolates && isPrepared:
		if !model.Policy.Queries {
			return bypass.Interpolated
		}
	case !binding.IsQueryOnly && r.getPartition(ctx, binder) == "":
		reason = binding.Table.Planner.Plan(db, &p.lookup)
		if p.query.IsUncacheable = reason == "" && binding.IsOutdated; p.query.IsUncacheable {
			break
		}
		if reason == "" {
			p.tables = append(p.tables, boundTable{binder, binding})
		}
		if reason == "" || reason == bypass.Locking || reason == bypass.TooLarge || !model.Policy.Queries {
			return reason
		}
	}
	return r.planQuery(db, p, source, isPrepared, binder)
}

// waitAndValidatePlan waits for the poll that entries need, and so sets what the read's token
// allows. It returns false if that shows that a table of the plan has been redefined.
func (p *plan) waitAndValidatePlan() (isPlanCurrent bool) {
	if !p.isQuery() {
		if p.tables[0].binding.Table.RemoveInvalidKeys(&p.lookup); len(p.lookup.Keys) == 0 {
			return true
		}
	}
	ctx, token := p.read.Context, &p.read.Token
	if p.query.IsUncacheable || !token.WaitForPoll(ctx) {
		return true
	}
	for _, table := range p.tables {
		binding := table.binder.Revalidate(ctx, table.binding)
		if binding == nil {
			return false
		}
		p.read.RedisTimeoutOrigin = max(p.read.RedisTimeoutOrigin, binding.RedisTimeoutOrigin)
		if token.RequireRegistration(binding.GetRegistrationStamp()); !token.CanUseCache() {
			break
		}
	}
	return true
}

// findSource returns the primary pool and session settings that a read stands for, and
// whether GORM would prepare its statement there.
func (r *Reader) findSource(db *gorm.DB) (_ *metadata.Source, isPrepared bool, _ bypass.Reason) {
	pools, target := r.Models.Pools, connpool.Unwrap(db.Statement.ConnPool)
	switch {
	case r.Interceptor.IsInTransaction(target):
		return nil, false, bypass.InTransaction
	case target.Conn != nil:
		return nil, false, bypass.PinnedConnection
	case target.DB == nil || pools.DefaultPool == nil:
		return nil, false, bypass.ForeignPool
	case target.DB == pools.DefaultPool:
	case target.IsFromResolver:
		if target = connpool.Unwrap(r.resolvePrimary(db)); target.DB == nil {
			return nil, false, bypass.OtherDatabase
		}
	default: // a pool that a callback swapped in may be another tenant's, or a replica
		return nil, false, bypass.OtherDatabase
	}
	source := pools.SelectSource(db.Statement.Context, target.DB, db.Statement.Table)
	if source == nil {
		return nil, false, bypass.SessionChanged
	}
	return source, target.IsPrepared, ""
}

func (r *Reader) getPartition(ctx context.Context, binder *metadata.Binder) string {
	if getPartition := r.Models.Pools.GetPartition; getPartition != nil {
		return getPartition(ctx, binder.Name.Table)
	}
	return ""
}

// formatKeys returns the keys that the caller asked for, as text.
func (p *plan) formatKeys() (texts []string) {
	if !p.isQuery() || p.query.IsUncacheable {
		for _, key := range p.lookup.Keys {
			texts = append(texts, p.lookup.Keyer.FormatKey(string(p.lookup.Literals.FindLiteral(key))))
		}
	}
	return texts
}
