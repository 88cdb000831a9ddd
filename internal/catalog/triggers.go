package catalog

import (
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// routine is the code of a function, a trigger or a rule.
type routine struct {
	source string
	script *sqltext.Script
	// schema is where its bare names resolve; "" if that depends on the session.
	schema string
	// database is the MySQL database that it belongs to.
	database string
	// undeparsedOID identifies a PostgreSQL function whose script was read from its node tree.
	undeparsedOID string
	// readOnly is set when the database forbids it to write, though not to call what does.
	readOnly bool
	// hasOwnSearchPath is set when it runs under a search path of its own.
	hasOwnSearchPath bool
	// immutable is set when it is declared to depend on its arguments alone.
	immutable bool
	// needsQualifier is set when its bare name cannot reach it from this session.
	needsQualifier bool
}

// trigger is anything that runs code when a table is written.
type trigger struct {
	table relationName
	on    sqltext.Op
	// before is set when it may change the row about to be stored.
	before bool
	code   *routine
	// selfUpdates are the statements, omitted of code, that update the table by the row's own values.
	selfUpdates []selfUpdate
}

// selfUpdate is a trigger's UPDATE of its own table: SET assignedColumns WHERE c = NEW.c,
// for each c of matchedColumns.
type selfUpdate struct{ assignedColumns, matchedColumns []string }

// unreadableScript is the script of code whose source is hidden or in another language.
var unreadableScript = &sqltext.Script{WritesAnyTable: true, Unparsed: true, AssignedColumns: []string{"*"}}

// parseRoutine parses a body; "" is one that cannot be read.
func (g *graph) parseRoutine(source, schema string) *routine {
	if source == "" {
		return &routine{script: unreadableScript}
	}
	if g.parsed[source] == nil {
		g.parsed[source] = sqltext.ParseRoutine(g.dialect, source)
	}
	return &routine{source: source, script: g.parsed[source], schema: schema}
}

func (g *graph) addFunction(name string, f *routine) {
	name = strings.ToLower(name)
	g.functions[name] = append(g.functions[name], f)
}

// listReachableRoutines returns f and every function that it may call, however indirectly.
func (g *graph) listReachableRoutines(f *routine) []*routine {
	all, seen := []*routine{f}, map[*routine]bool{f: true}
	for i := 0; i < len(all); i++ {
		for _, name := range all[i].script.Symbols {
			for _, callee := range g.functions[name] {
				if !seen[callee] && all[i].mayCall(callee, name) {
					seen[callee], all = true, append(all, callee)
				}
			}
		}
	}
	return all
}

// mayCall is false for a function or view of another MySQL database, unless f qualifies its name.
func (f *routine) mayCall(callee *routine, name string) bool {
	if f.database == "" || callee.database == "" || strings.EqualFold(f.database, callee.database) {
		return true
	}
	qualified := f.script.Routines
	if view, isView := strings.CutPrefix(name, sqltext.TablePrefix); isView {
		name, qualified = view, f.script.Reads
	}
	return slices.ContainsFunc(qualified, func(r relationName) bool {
		return toLower(r) == toLower(relationName{Schema: callee.database, Table: name})
	})
}

// getDirectWrites returns what f writes, excluding the functions that it calls.
func (g *graph) getDirectWrites(f *routine) (writes map[sqltext.Name]sqltext.Op, unknown bool) {
	// A function that moves the search path sends its caller's later writes to any schema.
	changesSearchPath := g.dialect == sqltext.Postgres && f.script.Session != sqltext.SessionUnchanged && strings.Contains(strings.ToLower(f.source), "search_path")
	if f.readOnly {
		return nil, changesSearchPath
	}
	writes = map[sqltext.Name]sqltext.Op{}
	for _, w := range f.script.Writes {
		table, op := w.Table, w.Op
		if table.Schema == "" {
			table.Schema = f.schema
		}
		if op&sqltext.Alter != 0 {
			op = sqltext.AnyRowOp
		}
		writes[table] |= op
		unknown = unknown || g.hiddenTriggers.includes(table)
	}
	// MySQL lists only the functions that the user may run, while code runs as its definer.
	hidden := g.dialect == sqltext.MySQL && slices.ContainsFunc(f.script.Calls, func(name string) bool {
		return !slices.ContainsFunc(g.functions[name], func(callee *routine) bool { return f.mayCall(callee, name) })
	})
	return writes, unknown || f.script.WritesAnyTable || f.script.ChangesSchema || hidden || changesSearchPath
}

// routineEffect is all that running some code may write.
type routineEffect struct {
	writes  map[sqltext.Name]sqltext.Op
	unknown bool
}

func (g *graph) getRoutineEffect(code *routine) *routineEffect {
	e := &routineEffect{writes: map[sqltext.Name]sqltext.Op{}}
	for _, f := range g.listReachableRoutines(code) {
		writes, unknown := g.getDirectWrites(f)
		e.unknown = e.unknown || unknown
		for table, op := range writes {
			e.writes[table] |= op
		}
	}
	return e
}

// linkTriggers turns the triggers into edges and computed columns.
func (g *graph) linkTriggers() {
	effects := map[*routine]*routineEffect{}
	for _, t := range g.triggers {
		if effects[t.code] == nil {
			effects[t.code] = g.getRoutineEffect(t.code)
		}
		for table, op := range effects[t.code].writes {
			g.addEdge(table, edge{from: t.table, on: t.on, effect: op})
			// SQLite imposes a statement's OR REPLACE, which counts as a delete, on its triggers.
			if g.dialect == sqltext.SQLite && t.on != sqltext.Delete && op != sqltext.Delete {
				g.addEdge(table, edge{from: t.table, on: sqltext.Delete, effect: sqltext.Delete})
			}
		}
		declared := false
		for _, table := range collectReachable(t.table, g.parents) { // partitions get copies of their parent's triggers
			names, found := g.declaredTriggers.lookUp(table)
			declared = declared || found
			for _, name := range names {
				g.addEdge(name, edge{from: t.table, on: t.on, effect: sqltext.AnyRowOp, kind: g.declaredTriggers.getEdgeKind(table, name)})
				g.linkHiddenTriggers(t.table, t.on, name)
			}
			if t.before && t.on != sqltext.Delete {
				g.addComputedColumns(table, t.code.script.AssignedColumns)
			}
		}
		if effects[t.code].unknown && !declared {
			g.unknownWriters[t.table] |= t.on
		}
	}
}

// linkSelfUpdates adds the edges of the self-updates on table. indexes is nil unless table is
// the one being described, where an update of the trigger's own row is no additional write.
func (g *graph) linkSelfUpdates(table relationName, indexes []index) {
	for _, t := range g.triggersOn[toLower(table)] {
		for _, update := range t.selfUpdates {
			e := edge{from: t.table, on: t.on, effect: sqltext.Update, assignedColumns: update.assignedColumns}
			if t.table == table && update.changesOnlyOwnRow(indexes) {
				e.kind = sameRows
				g.addComputedColumns(table, update.assignedColumns)
			}
			g.addEdge(t.table, e)
		}
	}
}

// assignsOnUpdate reports whether a trigger may change a row as it is updated.
func (g *graph) assignsOnUpdate(table relationName) bool {
	return slices.ContainsFunc(g.triggersOn[toLower(table)], func(t trigger) bool {
		return t.before && t.on&sqltext.Update != 0 && len(t.code.script.AssignedColumns) > 0
	})
}

// changesOnlyOwnRow reports whether the update changes no row but the trigger's own, and not its key.
func (update selfUpdate) changesOnlyOwnRow(indexes []index) bool {
	i := slices.IndexFunc(indexes, func(ix index) bool { return ix.isPrimary && ix.isExact })
	if i < 0 || hasCommonColumn(update.assignedColumns, indexes[i].columns) || hasCommonColumn(update.assignedColumns, rowidNames) {
		return false
	}
	unbound := func(column string) bool { return !hasCommonColumn(update.matchedColumns, []string{column}) }
	return hasCommonColumn(update.matchedColumns, rowidNames) || !slices.ContainsFunc(indexes[i].columns, unbound)
}

func (g *graph) addComputedColumns(table relationName, columns []string) {
	for _, c := range columns {
		if c = strings.ToLower(c); !slices.Contains(g.computed[table], c) {
			g.computed[table] = append(g.computed[table], c)
		}
	}
}

// markComputed marks the columns that triggers assign.
func (g *graph) markComputed(table relationName, columns []keying.Column) {
	for i := range columns {
		columns[i].Computed = columns[i].Computed || g.isComputed(table, columns[i].Name)
	}
}
