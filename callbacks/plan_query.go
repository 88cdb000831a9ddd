package callbacks

import (
	"slices"
	"strconv"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/metadata"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// planQuery plans a read as a whole statement, which is cached only if every table in its
// SQL is. modelBinder is that of its model's table, or nil.
func (r *Reader) planQuery(db *gorm.DB, p *plan, source *metadata.Source, isPrepared bool, modelBinder *metadata.Binder) bypass.Reason {
	stmt, q := db.Statement, &p.query
	if _, isLocking := stmt.Clauses["FOR"]; isLocking {
		return bypass.Locking
	}
	if p.lookup.Edits.BuildSQL(db); db.Error != nil {
		return bypass.Undecidable
	}
	q.SQL, q.Args, q.IsPartitioned, q.IsPrepared = stmt.SQL.String(), stmt.Vars, false, isPrepared && source.Dialect != sqltext.SQLite
	script := r.Scripts.Parse(q.SQL)
	if !script.Deterministic || len(script.Reads) == 0 {
		return bypass.NotDeterministic
	}
	// variant is what decides the result besides the SQL and its arguments.
	var variant string
	if q.IsPrepared {
		variant = "prepared"
	}
	for _, name := range script.Reads {
		binder := modelBinder
		if binder == nil || binder.Name != name {
			model := r.Models.FindQueryModel(name.Table)
			if model == nil {
				return bypass.UntaggedTable
			}
			binder = model.GetBinder(source, name)
		}
		binding := binder.GetBinding(stmt.Context, p.read.Token.GetStartTime())
		if binding.Table == nil {
			p.pendingBind = binding.Pending
			return binding.Reason
		}
		if reason := binder.Model.GetBypassReason(); reason != "" {
			return reason
		}
		if slices.Contains(q.Tables, binding.Table) {
			continue
		}
		if partition := r.getPartition(stmt.Context, binder); partition != "" {
			variant += strconv.Itoa(len(q.Tables)) + strconv.Quote(partition)
			q.IsPartitioned = true
		} else if binding.HasRowSecurity {
			return bypass.RowSecurity
		}
		p.tables, q.Tables = append(p.tables, boundTable{binder, binding}), append(q.Tables, binding.Table)
	}
	if !q.IsUncacheable && !p.isImmutable(script) {
		return bypass.NotDeterministic
	}
	var ok bool
	if q.Key, ok = keying.AppendQueryKey(q.Tables[0].AppendQueryPrefix(q.Key[:0]), variant, q.SQL, q.Args); !ok {
		return bypass.UnkeyableValue
	}
	return ""
}

// isImmutable reports whether the catalog agrees that a deterministic script's result
// depends only on the tables of p.
func (p *plan) isImmutable(script *sqltext.Script) bool {
	var buffer [4]*catalog.ColumnClasses
	classes := buffer[:0]
	for _, table := range p.tables {
		classes = append(classes, table.binding.ColumnClasses)
	}
	// The descriptions may come from different snapshots.
	for i, table := range p.tables {
		expressions := table.binding.Expressions
		if (i == 0 || expressions != p.tables[i-1].binding.Expressions) && !expressions.IsImmutable(script, classes) {
			return false
		}
	}
	return true
}
