package catalog

import "github.com/gormcache/gormcache/keying"

// The names in this file are for test/catalog, which is in another module because it needs the servers' drivers.

// MySQLByNameLimit is the number of tables above which MySQL's definitions are read in bulk.
const MySQLByNameLimit = maxMySQLTablesByName

// GetLoadCount returns the number of snapshot loads that c has started.
func (c *Catalog) GetLoadCount() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.loadCount
}

// GetCollationKind returns the kind of a MySQL text column with this collation.
func GetCollationKind(collation string) keying.Kind { return getCollationKind(collation) }

// CanHoldKeys reports whether a MySQL charset can encode every key of this kind.
func CanHoldKeys(charset string, kind keying.Kind) bool { return canEncodeKeys(charset, kind) }
