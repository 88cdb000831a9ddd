package catalog

import (
	"context"
	"sync"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// On PostgreSQL a trigger's unqualified name may mean the table of any schema, and its
// dynamic SQL any table. With a schema per tenant, every tenant's table then has every
// tenant's trigger as a cause. That part of the search is done once per snapshot.
const (
	// maxDirectFanIn is the maximum number of writes into one name that each search follows itself.
	maxDirectFanIn = 32
	// maxSchemasPerWrite is the maximum number of schemas listed for one write. Beyond it, one
	// cause represents every schema.
	maxSchemasPerWrite = 16
)

// A summary is the result of a search from some writes. A write without a schema is one in any schema.
type summary struct {
	writes   []write
	routines []string
}

// summaryCache holds the summaries of one snapshot, by the write that they start from.
type summaryCache struct {
	mu sync.Mutex
	// newestObjects is from the version under which byWrite was read: foreign keys are in no snapshot.
	newestObjects string
	byWrite       map[write]*summary
}

func (c *summaryCache) get(newestObjects string, key write) *summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.newestObjects != newestObjects {
		return nil
	}
	return c.byWrite[key]
}

func (c *summaryCache) put(newestObjects string, key write, s *summary) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byWrite == nil || c.newestObjects != newestObjects {
		c.newestObjects, c.byWrite = newestObjects, map[write]*summary{}
	}
	c.byWrite[key] = s
}

// shouldSummarize reports whether so many writes into one name are left to a summary.
func (r *causeSearch) shouldSummarize(writeCount int) bool {
	return r.graph.dialect == sqltext.Postgres && writeCount > maxDirectFanIn && r.summarized != nil
}

// addSummary adds all that leads to start, which the zero write makes g.unknownWriters.
func (r *causeSearch) addSummary(ctx context.Context, reader dialectReader, start write, effect sqltext.Op) error {
	g := r.graph
	s := g.summaries.get(g.newestObjects, start)
	if s == nil {
		inner := &causeSearch{graph: g.base.fork(), effects: map[searchStep]sqltext.Op{}}
		if inner.add(searchStep{write: start}, sqltext.AnyRowOp); start == (write{}) {
			inner.addUnreadableCode()
		}
		if err := inner.run(ctx, reader); err != nil {
			return err
		}
		s = &summary{writes: inner.mergeAcrossSchemas(), routines: g.writers.findFunctions(inner)}
		g.summaries.put(g.newestObjects, start, s)
	}
	for _, w := range s.writes {
		r.summarized[w] |= effect
	}
	r.routines = append(r.routines, s.routines...)
	return nil
}

// mergeAcrossSchemas returns the writes reached, with one for all those that differ only by their schema.
func (r *causeSearch) mergeAcrossSchemas() (writes []write) {
	schemas := map[write]map[string]bool{}
	for s := range r.effects {
		key := s.write
		if key.table.Schema == "" {
			continue
		}
		if key.table.Schema = ""; schemas[key] == nil {
			schemas[key] = map[string]bool{}
		}
		schemas[key][s.table.Schema] = true
	}
	for w, names := range schemas {
		if len(names) > maxSchemasPerWrite {
			writes = append(writes, w)
			continue
		}
		for w.table.Schema = range names {
			writes = append(writes, w)
		}
	}
	return writes
}
