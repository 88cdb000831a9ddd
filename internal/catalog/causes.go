package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// write is one kind of write to one table.
type write struct {
	table   relationName
	op      sqltext.Op
	columns string // narrows an update; joined by NUL, which no name holds
}

// searchStep is a write that reaches the target, and how.
type searchStep struct {
	write
	// isDirect is set if the path from here to the target has no additionalWrite edge. A direct
	// write to the target names its own rows, so it is no cause.
	isDirect bool
	// descends is set when the next edge leads to a child, which a write to
	// that child's sibling does not follow.
	descends bool
}

// causeSearch is a search of the graph, backwards from one table.
type causeSearch struct {
	graph   *graph
	target  relationName
	effects map[searchStep]sqltext.Op // what each step does to the target
	queue   []searchStep

	certainOnly bool

	// summarized and routines hold what summaries add. summarized is nil if none may be used.
	summarized map[write]sqltext.Op
	routines   []string
}

// searchCauses finds every write that can change the target, given the tables that it reads.
// certainOnly omits unreadable code, and what a declaration without a schema says
// of the tables in other schemas.
func (g *graph) searchCauses(ctx context.Context, reader dialectReader, target relationName, inputs []relationName, certainOnly bool) (*causeSearch, error) {
	r := &causeSearch{graph: g, target: target, certainOnly: certainOnly, effects: map[searchStep]sqltext.Op{}, summarized: map[write]sqltext.Op{}}
	for _, op := range rowOps {
		r.add(searchStep{write: write{table: target, op: op}, isDirect: true}, op)
		for _, table := range inputs {
			r.add(searchStep{write: write{table: table, op: op}}, sqltext.AnyRowOp)
		}
	}
	if r.shouldSummarize(len(g.unknownWriters)) {
		if err := r.addSummary(ctx, reader, write{}, sqltext.AnyRowOp); err != nil {
			return nil, err
		}
	} else if !certainOnly {
		r.addUnreadableCode()
	}
	return r, r.run(ctx, reader)
}

// addUnreadableCode adds the writes that may lead to any other.
func (r *causeSearch) addUnreadableCode() {
	for table, on := range r.graph.unknownWriters {
		for _, op := range rowOps {
			r.add(searchStep{write: write{table: table, op: on & op}}, sqltext.AnyRowOp)
		}
	}
}

// run follows the queued steps until none is left.
func (r *causeSearch) run(ctx context.Context, reader dialectReader) error {
	g, target := r.graph, r.target
	extended := map[relationName]bool{}
	for len(r.queue) > 0 {
		level := r.queue
		r.queue = nil
		var tables []relationName
		for _, s := range level {
			if s.table.Schema != "" && !extended[s.table] {
				extended[s.table] = true
				tables = append(tables, s.table)
				if s.table != target {
					g.linkSelfUpdates(s.table, nil)
				}
			}
		}
		if err := reader.addTableEdges(ctx, g, tables); err != nil {
			return err
		}
		for _, s := range level {
			if s.table.Schema != "" || !r.shouldSummarize(len(g.base.edgesInto[s.table])) {
				r.follow(s)
			} else if err := r.addSummary(ctx, reader, s.write, r.effects[s]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *causeSearch) add(s searchStep, effect sqltext.Op) {
	if s.op != 0 && effect&^r.effects[s] != 0 {
		r.effects[s] |= effect
		r.queue = append(r.queue, s)
	}
}

// follow adds the writes that lead to s.
func (r *causeSearch) follow(s searchStep) {
	effect, columns := r.effects[s], s.listColumns()
	if columns != nil && r.graph.isComputed(s.table, columns...) {
		anyColumn := s
		anyColumn.columns = ""
		r.add(anyColumn, effect)
	}
	// A bare name may mean this table. It is a step of its own so that a name
	// shared by thousands of schemas has its edges followed once.
	if bare := listLookupNames(s.table)[1]; s.table.Schema != "" && r.graph.base.edgesInto[bare] != nil {
		r.add(searchStep{write: write{bare, s.op, s.columns}}, effect)
	}
	for _, edges := range r.graph.getEdgesInto(toLower(s.table)) {
		r.followEdges(s, edges)
	}
}

func (r *causeSearch) followEdges(s searchStep, edges []edge) {
	effect, columns := r.effects[s], s.listColumns()
	for _, e := range edges {
		if e.effect&s.op == 0 || s.descends && e.kind == toParent || columns != nil && e.assignedColumns != nil && !hasCommonColumn(columns, e.assignedColumns) {
			continue
		}
		if r.certainOnly && e.kind == declaredByBareName && !strings.EqualFold(e.from.Schema, r.target.Schema) {
			continue
		}
		isAdditional := e.kind == additionalWrite || e.kind == declaredByBareName
		for _, op := range rowOps {
			from := searchStep{write: write{table: e.from, op: e.on & op}, isDirect: s.isDirect && !isAdditional, descends: e.kind == toChild}
			if op == sqltext.Update {
				from.columns = strings.Join(e.onColumns, "\x00")
				if s.op == op && (e.kind == toParent || e.kind == toChild) {
					from.columns = s.columns // parents and children share column names
				}
			}
			r.add(from, effect)
		}
	}
}

func (w write) listColumns() []string {
	if w.columns == "" {
		return nil
	}
	return strings.Split(w.columns, "\x00")
}

// listCauses lists the steps in a fixed order, without duplicates.
func (r *causeSearch) listCauses() []keying.Cause {
	effect := maps.Clone(r.summarized)
	for s, d := range r.effects {
		if s.table.Schema != "" && (!s.isDirect || s.table != r.target) {
			effect[s.write] |= d
		}
	}
	var causes []keying.Cause
	for _, w := range slices.SortedFunc(maps.Keys(effect), compareWrites) {
		if w.columns != "" && effect[w]&^effect[write{table: w.table, op: w.op}] == 0 {
			continue
		}
		c := keying.Cause{Schema: w.table.Schema, Table: w.table.Table, On: w.op, Columns: w.listColumns(), Effect: effect[w]}
		if n := len(causes) - 1; n >= 0 && c.Columns == nil && causes[n].Schema == c.Schema && causes[n].Table == c.Table && causes[n].Effect == c.Effect {
			causes[n].On |= c.On
		} else {
			causes = append(causes, c)
		}
	}
	return causes
}

func compareWrites(a, b write) int {
	return cmp.Or(compareNames(a.table, b.table), cmp.Compare(a.columns, b.columns), cmp.Compare(a.op, b.op))
}

func compareNames(a, b relationName) int {
	return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table))
}
