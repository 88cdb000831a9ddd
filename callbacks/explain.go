package callbacks

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/connpool"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// An Explanation is what the cache would do with one statement.
type Explanation struct {
	Table string
	// Keys are a cached read's.
	Keys []string
	// Reason says why a read is not cached.
	Reason bypass.Reason
	// Err is set if the statement would fail, or the model's tag is refused.
	Err error
	// Write is set for a write; Drops has an element for each cached table it touches.
	Write bool
	Drops []Drop
}

// A Drop is what a write would invalidate in one table.
type Drop struct {
	Table  string
	Keys   []string
	Scopes keying.Scope
}

// Explain runs call on a handle that sends no statement.
func (r *Reader) Explain(call func(*gorm.DB)) (results []Explanation) {
	r.Models.Cache.Client.Sync(context.Background())
	e := explainLogger{r.DB.Logger.LogMode(logger.Silent), &results}
	ctx := context.WithValue(context.Background(), explainKey{}, e)
	call(r.DB.Session(&gorm.Session{NewDB: true, DryRun: true, SkipDefaultTransaction: true, Logger: e, Context: ctx}))
	return results
}

// explainLogger carries the results in the logger, which unlike the context
// survives WithContext. GORM builds subqueries under another logger.
type explainLogger struct {
	logger.Interface
	results *[]Explanation
}

func (e explainLogger) LogMode(logger.LogLevel) logger.Interface { return e }

func (e explainLogger) add(db *gorm.DB, result Explanation) {
	if result.Table = db.Statement.Table; result.Err == nil {
		result.Err = db.Error
	}
	*e.results = append(*e.results, result)
}

// explainRead is gorm:query in a dry run.
func (r *Reader) explainRead(db *gorm.DB, original func(*gorm.DB)) {
	e, ok := db.Logger.(explainLogger)
	if !ok {
		original(db)
		return
	}
	result := Explanation{Reason: bypass.Untagged}
	if s := db.Statement.Schema; s != nil && db.Error == nil {
		reader := cmp.Or(r.findDelegate(db), r)
		model, p := reader.Models.GetModel(s), new(plan)
		if result.Err = model.TagErr; model.IsTagged() {
			if result.Reason = reader.buildPlan(db, model, p); result.Reason == "" {
				result.Keys = p.listEntryKeys()
			} else if binding := model.DefaultBinder.GetCachedBinding(); binding.Reason == result.Reason {
				result.Err = binding.Err
			}
			p.reset(db)
		}
	}
	original(db)
	if written, ok := r.explainWrite(db); ok {
		result = written
	}
	e.add(db, result)
}

func (p *plan) listEntryKeys() (keys []string) {
	if p.isQuery() && !p.query.IsUncacheable {
		return []string{string(p.query.Key)}
	}
	for _, key := range p.lookup.Keys {
		keys = append(keys, string(key))
	}
	return keys
}

// explainStatement follows any other callback in a dry run.
func (r *Reader) explainStatement(db *gorm.DB) {
	e, ok := db.Logger.(explainLogger)
	if !ok {
		e, ok = db.Statement.Context.Value(explainKey{}).(explainLogger) // Scan swaps the logger
	}
	if ok {
		result, isWrite := r.explainWrite(db)
		if !isWrite {
			result.Reason = bypass.Streamed
		}
		e.add(db, result)
	}
}

func (r *Reader) explainWrite(db *gorm.DB) (_ Explanation, isWrite bool) {
	stmt := db.Statement
	if stmt.Schema != nil {
		// So that the answer does not depend on what has been read so far.
		r.Models.GetModel(stmt.Schema).DefaultBinder.GetBinding(stmt.Context, r.Models.Cache.Client.Now())
	}
	registry := r.Models.Cache.Client.GetRegistry()
	statement := r.Models.Pools.BuildStatement(connpool.Unwrap(stmt.ConnPool).DB, r.Scripts.Parse(stmt.SQL.String()), stmt.Vars)
	var change keying.Change
	change.Add(registry, statement)
	if table, _, isGenerated := registry.MatchGeneratedInsert(statement); isGenerated && stmt.Schema != nil && !r.DB.SkipDefaultTransaction {
		// It will invalidate only the nulls of its keys, which are not chosen yet.
		if own := change.Tables[table.ID()]; own != nil {
			if own.Scopes &^= keying.PrimaryNulls; own.Scopes == 0 && len(own.Keys) == 0 {
				delete(change.Tables, table.ID())
			}
		}
	}
	result := Explanation{Write: true}
	drops := map[string]Drop{}
	for id, table := range change.Tables {
		drops[id] = Drop{Table: invalidation.GetStatsName(id), Keys: slices.Sorted(maps.Keys(table.Keys)), Scopes: table.Scopes}
	}
	for _, table := range registry.ListTables() {
		if change.ChangesSchema {
			drops[table.ID()] = Drop{Table: invalidation.GetStatsName(table.ID()), Scopes: ^keying.Scope(0)}
		}
	}
	result.Drops = slices.SortedFunc(maps.Values(drops), func(a, b Drop) int { return strings.Compare(a.Table, b.Table) })
	script := statement.Script
	if len(script.Writes) == 0 && !script.WritesAnyTable && !script.ChangesSchema && change.IsEmpty() {
		return Explanation{}, false
	}
	return result, true
}
