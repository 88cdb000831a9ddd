package gormcache

import (
	"context"
	"errors"
	"reflect"

	"github.com/gormcache/gormcache/callbacks"
	"github.com/gormcache/gormcache/invalidation"
)

type everything struct{}

// Everything, as the target of [Cache.Invalidate], stands for every table. It
// also has their definitions read again, as is needed after a migration.
var Everything = everything{}

// Invalidate tells the cache of a change that another program has committed.
// When it returns nil, no read on any instance gets the older rows.
//
// target is a model, a table's name or [Everything]. keys are primary keys, a
// composite one as a []any; with none, all of the table's entries are invalidated. If Redis is
// down it returns an error, and takes effect when Redis is back.
func (c *Cache) Invalidate(ctx context.Context, target any, keys ...any) error {
	components, err := c.getComponents()
	if components == nil {
		return err
	}
	var table string
	switch target := target.(type) {
	case everything:
		if len(keys) > 0 {
			return errors.New("gormcache: Invalidate takes no keys with Everything")
		}
		return components.invalidateEach((*invalidation.Client).InvalidateEverything)
	case string:
		table = target
	default:
		s, err := callbacks.ParseModel(c.db, target)
		if err != nil {
			return addErrorPrefix(err)
		}
		table = s.Table
	}
	return components.invalidateEach(func(client *invalidation.Client) error { return client.Invalidate(ctx, table, splitKeys(keys)) })
}

// splitKeys splits keys into their parts. A typed slice, such as a []int64 that
// was not spread, stands for its elements.
func splitKeys(keys []any) (all [][]any) {
	for _, key := range keys {
		if values, isComposite := key.([]any); isComposite {
			all = append(all, values)
		} else if list := reflect.ValueOf(key); list.Kind() == reflect.Slice && list.Type().Elem().Kind() != reflect.Uint8 {
			for _, element := range list.Seq2() {
				all = append(all, splitKeys([]any{element.Interface()})...)
			}
		} else {
			all = append(all, []any{key})
		}
	}
	return all
}
