package callbacks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/planner"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/keying"
)

// PlanWarm returns the table of a query's model, and the keys of its rows:
// requestedKeys, or if that is nil those that the query finds.
func (r *Reader) PlanWarm(ctx context.Context, query *gorm.DB, requestedKeys [][]any) (*guards.Table, [][]byte, error) {
	if query == nil || query.Statement.Model == nil {
		return nil, nil, errors.New("the query to warm needs a model, as in db.Model(&Product{})")
	}
	query = query.Session(&gorm.Session{Context: ctx})
	if delegate := r.findDelegate(query); delegate != nil {
		r = delegate
	}
	table, err := r.findRegisteredTable(ctx, query.Session(&gorm.Session{Initialized: true}))
	if err != nil {
		return nil, nil, err
	}
	keyer := table.Planner.GetPrimaryKeyer()
	if requestedKeys == nil {
		keys, err := readPrimaryKeys(query, keyer)
		return table, keys, err
	}
	keys := make([][]byte, len(requestedKeys))
	for i, parts := range requestedKeys {
		var ok bool
		if keys[i], ok = keyer.Append(nil, parts...); !ok {
			return nil, nil, fmt.Errorf("WarmOptions.Keys[%d]: invalid primary key for table %q: expected %d canonical values, got %d",
				i, table.Definition.Name, len(keyer.Index()), len(parts))
		}
	}
	return table, keys, nil
}

// findRegisteredTable returns the table whose rows a statement would read by key.
func (r *Reader) findRegisteredTable(ctx context.Context, db *gorm.DB) (*guards.Table, error) {
	stmt, client := db.Statement, r.Models.Cache.Client
	if err := errors.Join(db.Error, stmt.Parse(stmt.Model)); err != nil {
		return nil, err
	}
	model := r.Models.GetModel(stmt.Schema)
	newError := func(reason bypass.Reason) error {
		why, remedy := reason.Explain()
		return errors.Join(model.TagErr, ctx.Err(), fmt.Errorf("the rows of %s are not cached: %s; %s", stmt.Schema.Name, why, remedy))
	}
	if model.Policy == nil {
		return nil, newError(bypass.Untagged)
	}
	if reason := model.GetBypassReason(); reason != "" {
		return nil, newError(reason)
	}
	if r.resolve.Load() != nil {
		db.Callback().Query().Get(resolverCallback)(db)
	}
	source, _, reason := r.findSource(db)
	if reason != "" {
		return nil, newError(reason)
	}
	name, isPlainTable := planner.FindTableName(stmt)
	if !isPlainTable {
		return nil, newError(bypass.Joined)
	}
	binder, isCurrent := model.GetBinder(source, name), client.WaitForCompletedWrites(ctx)
	binding := binder.GetBinding(ctx, client.Now())
	if binder != nil && (binding.Reason == bypass.NoCatalog || binding.IsOutdated || binding.Table != nil && isCurrent && !binding.IsRegistered) {
		binding = binder.Rebind(ctx)
	}
	switch {
	case binding.Table == nil:
		return nil, newError(binding.Reason)
	case binding.IsQueryOnly || binding.Table.Planner.GetPrimaryKeyer() == nil:
		return nil, newError(bypass.UnkeyableTable)
	case !binding.IsRegistered:
		return nil, guards.ErrRedisUnreachable
	}
	return binding.Table, nil
}

// readPrimaryKeys reads all keys at once, so as not to hold a connection while loading.
func readPrimaryKeys(query *gorm.DB, keyer *keying.Keyer) (keys [][]byte, err error) {
	var columns clause.Select
	for _, c := range keyer.Index() {
		columns.Columns = append(columns.Columns, clause.Column{Table: clause.CurrentTable, Name: c.Name})
	}
	result, err := query.Clauses(columns).Rows()
	if err != nil {
		return nil, err
	}
	names, rows, err := row.Read(result)
	if err != nil {
		return nil, err
	}
	// Raw SQL keeps its own columns.
	positions := make([]int, len(columns.Columns))
	for i, c := range columns.Columns {
		if positions[i] = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, c.Name) }); positions[i] < 0 {
			return nil, fmt.Errorf("the query to warm must select the key's column %s", c.Name)
		}
	}
	values := make([]any, len(positions))
	for _, r := range rows {
		for i, position := range positions {
			values[i] = r.Value(position)
		}
		if key, ok := keyer.AppendStored(nil, values...); ok {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
