package sqltext

import (
	"strings"

	"github.com/maypok86/otter/v2"
)

const (
	maxParseCacheBytes = 8 << 20
	// maxCachedSQLBytes keeps one batch of literals from evicting the frequent statements.
	maxCachedSQLBytes = 64 << 10
)

// ParseCache is Parse behind a cache that is bounded in bytes. It is safe for
// concurrent use and starts no goroutine.
type ParseCache struct {
	dialect Dialect
	// scripts is an *otter.Cache. Each importer would compile that generic type again.
	scripts interface {
		GetIfPresent(sql string) (*Script, bool)
		Set(sql string, script *Script) (*Script, bool)
		EstimatedSize() int
	}
}

// NewParseCache returns an empty cache for dialect d.
func NewParseCache(d Dialect) *ParseCache {
	return &ParseCache{dialect: d, scripts: otter.Must(&otter.Options[string, *Script]{
		MaximumWeight: maxParseCacheBytes,
		Weigher:       estimateEntryBytes,
		Executor:      func(maintenance func()) { maintenance() },
	})}
}

// Parse returns the result of the package's Parse, which is shared and must not be modified.
func (c *ParseCache) Parse(sql string) *Script {
	if len(sql) > maxCachedSQLBytes {
		return Parse(c.dialect, sql)
	}
	if s, ok := c.scripts.GetIfPresent(sql); ok {
		return s
	}
	sql = strings.Clone(sql) // it may be a small part of a large buffer
	s := Parse(c.dialect, sql)
	c.scripts.Set(sql, s)
	return s
}

// estimateEntryBytes estimates the bytes that an entry keeps alive. Items are counted at the
// size of the largest kind, which leaves room for slices' spare capacity.
func estimateEntryBytes(sql string, s *Script) uint32 {
	const entry, write, item = 256, 160, 64
	c := &s.Conversions
	items := len(s.Reads) + len(s.Routines) + len(s.Calls) + len(s.Symbols) + (len(c.Types)+len(c.TimeOperands)+len(c.DateOperands)+len(c.Names))/2
	for _, w := range s.Writes {
		items += len(w.Set) + len(w.Columns) + len(w.ConflictColumns) + w.Where.countItems()
		for _, row := range w.Rows {
			items += 1 + len(row)
		}
	}
	return uint32(entry + 2*len(sql) + item*items + write*cap(s.Writes))
}

func (predicate *Predicate) countItems() int {
	if predicate == nil {
		return 0
	}
	n := 2 + len(predicate.Columns) + len(predicate.Values)
	for _, terms := range [][]*Predicate{predicate.All, predicate.Any} {
		for _, term := range terms {
			n += term.countItems()
		}
	}
	return n
}
