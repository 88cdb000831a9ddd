package invalidation

import (
	"context"
	"errors"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// Invalidate invalidates the rows of table that have the primary keys, or with no keys all
// its rows. The name may have quotes, spaces and another letter case.
func (c *Client) Invalidate(ctx context.Context, table string, keys [][]any) error {
	name := sqltext.ParseInvalidationTarget(table)
	if name.Table == "" {
		return errors.New("the table's name is empty")
	}
	c.WaitForCompletedWrites(ctx)
	change := new(keying.Change)
	if err := change.AddKeys(c.GetRegistry(), name, keys); err != nil {
		return err
	}
	return c.Publish(change)
}

// InvalidateEverything invalidates every entry and every registration.
func (c *Client) InvalidateEverything() error {
	change := new(keying.Change)
	change.AddEverything()
	return c.Publish(change)
}
