package invalidation

import (
	"github.com/gormcache/gormcache/invalidation/internal/protocol"
	"github.com/gormcache/gormcache/keying"
)

// A Table is one description of a cached table. Entries of other descriptions are invalid for it.
type Table struct {
	client            *Client
	state             *protocol.Table
	id                string
	descriptionDigest uint64
}

// OpenTable returns the table with a keying.Table ID. descriptionDigest covers all else that an
// entry's bytes depend on: the server, the driver's settings, the columns and the encoding.
func (c *Client) OpenTable(id string, descriptionDigest uint64) *Table {
	return &Table{client: c, state: c.view.GetTable(id), id: id, descriptionDigest: descriptionDigest}
}

// WatchCreatedKeys calls onKey with each primary key that a write may create and with each
// Signal, from the writes in progress until stop is called. None is missed while
// Token.CanUseFilter holds for a token that was taken before. onKey must not call the Client.
func (t *Table) WatchCreatedKeys(onKey func(key string)) (stop func()) {
	return t.state.WatchCreatedKeys(onKey)
}

// GetLogCursor returns the number of the last record of the log that has been applied.
func (c *Client) GetLogCursor() int64 {
	_, cursor := c.view.GetPosition()
	return cursor
}

// InvalidateEntry invalidates an entry that was found to be wrong, and the table's
// queries. A primary key may also be one that the Bloom filters lack.
func (t *Table) InvalidateEntry(key string, isPrimary bool) {
	_ = t.client.Publish(t.buildChange(key, isPrimary, keying.Queries)) // it is replayed after an outage
}

// Signal sends a message to the table's watchers on every instance, as a key that no row
// has. It may be lost.
func (t *Table) Signal(key string) {
	w := t.client.newWrite()
	_ = w.end(protocol.Publish{Write: &w.state, Change: t.buildChange(key, true, 0), IsSignal: true})
}

func (t *Table) buildChange(key string, mayBeCreated bool, scopes keying.Scope) *keying.Change {
	return &keying.Change{Tables: map[string]*keying.TableChange{t.id: {Keys: map[string]bool{key: mayBeCreated}, Scopes: scopes}}}
}
