package catalog

import (
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

var rowOps = [...]sqltext.Op{sqltext.Insert, sqltext.Update, sqltext.Delete}

// edgeKind distinguishes an additional write from another view of the same write.
type edgeKind uint8

const (
	additionalWrite edgeKind = iota // reaches rows that the statement does not name
	sameRows                        // adds nothing that the table's own record does not tell
	toParent                        // a child's rows are its parent's too
	toChild                         // a statement on a parent works on its children
	// declaredByBareName is an additionalWrite known only from an unqualified declaration, which
	// may mean a table of that name in another schema.
	declaredByBareName
)

// edge says that one write leads to another.
type edge struct {
	from            relationName
	on              sqltext.Op
	onColumns       []string // narrows an update to those that change one of them; nil for any
	effect          sqltext.Op
	assignedColumns []string // the columns that the resulting update sets; nil for any
	kind            edgeKind
}

// graph is every way in which one write leads to another. The database-wide graph
// is immutable once indexed; each description extends a fork of it.
type graph struct {
	base *graph // the database-wide graph, in a fork

	dialect                         sqltext.Dialect
	declaredViews, declaredTriggers declarations

	edgesInto map[sqltext.Name][]edge // by the folded name written, which may lack a schema
	// unknownWriters holds the writes that may lead to any other.
	unknownWriters    map[relationName]sqltext.Op
	parents, children map[relationName][]relationName
	replaces          map[relationName]bool
	// computed holds the lower-case columns that may change without being set; "*" for all.
	computed map[relationName][]string

	triggers          []trigger
	functions         map[string][]*routine // by symbol: see sqltext.Script.Symbols
	expressions       *Expressions
	hiddenTriggers    hiddenTriggers
	parsed            map[string]*sqltext.Script
	hiddenDefinitions []string

	// Set by buildIndexes.
	triggersOn map[sqltext.Name][]trigger // by the folded name of their table
	writers    writerIndex

	summaries *summaryCache
	// newestObjects is that of the version under which a fork was made.
	newestObjects string
}

func newGraph(d sqltext.Dialect, declared Declared) *graph {
	return &graph{
		dialect:          d,
		declaredViews:    parseDeclarations(declared.Views),
		declaredTriggers: parseDeclarations(declared.Triggers),
		edgesInto:        map[sqltext.Name][]edge{},
		unknownWriters:   map[relationName]sqltext.Op{},
		parents:          map[relationName][]relationName{},
		children:         map[relationName][]relationName{},
		replaces:         map[relationName]bool{},
		computed:         map[relationName][]string{},
		expressions:      &Expressions{mutable: map[string]bool{}, plainTypes: map[string]bool{}},
		hiddenTriggers:   hiddenTriggers{},
		functions:        map[string][]*routine{},
		summaries:        new(summaryCache),
		parsed:           map[string]*sqltext.Script{},
	}
}

// buildIndexes derives from what addGlobalDefinitions has added everything that depends on
// no single table.
func (g *graph) buildIndexes() {
	g.linkTriggers()
	g.triggersOn = map[sqltext.Name][]trigger{}
	for _, t := range g.triggers {
		g.triggersOn[toLower(t.table)] = append(g.triggersOn[toLower(t.table)], t)
	}
	g.writers = g.indexWriters()
	g.indexMutableSymbols()
	g.indexSessionChanges()
	slices.Sort(g.hiddenDefinitions)
	g.hiddenDefinitions = slices.Compact(g.hiddenDefinitions)
}

// fork returns, in constant time, a graph that can be given edges, computed columns,
// parsed code and hidden definitions without changing g. Its other fields are read-only.
func (g *graph) fork() *graph {
	forked := *g
	forked.base, forked.hiddenDefinitions = g, slices.Clone(g.hiddenDefinitions)
	forked.edgesInto, forked.computed, forked.parsed = map[sqltext.Name][]edge{}, map[relationName][]string{}, map[string]*sqltext.Script{}
	return &forked
}

// getEdgesInto returns a fork's shared and own edges into a folded name.
func (g *graph) getEdgesInto(name sqltext.Name) [2][]edge {
	return [2][]edge{g.base.edgesInto[name], g.edgesInto[name]}
}

func (g *graph) addEdge(to sqltext.Name, e edge) {
	to = toLower(to)
	g.edgesInto[to] = append(g.edgesInto[to], e)
}

// addSameOpEdges links each kind of write to the same kind.
func (g *graph) addSameOpEdges(from relationName, to sqltext.Name, ops sqltext.Op, kind edgeKind) {
	for _, op := range rowOps {
		if ops&op != 0 {
			g.addEdge(to, edge{from: from, on: op, effect: op, kind: kind})
		}
	}
}

func (g *graph) addChild(parent, child relationName, partition bool) {
	g.parents[child] = append(g.parents[child], parent)
	g.children[parent] = append(g.children[parent], child)
	g.addSameOpEdges(child, parent, sqltext.AnyRowOp, toParent)
	g.addSameOpEdges(parent, child, sqltext.Update|sqltext.Delete, toChild)
	if partition { // an update may move a row between partitions
		g.addSameOpEdges(parent, child, sqltext.Insert, toChild)
		g.addEdge(child, edge{from: parent, on: sqltext.Update, effect: sqltext.Insert | sqltext.Delete, kind: toChild})
	}
}

// foreignKey's actions are spelled as in SQL; "" is one that privileges hide.
type foreignKey struct {
	child, parent          relationName
	columns, parentColumns []string
	onDelete, onUpdate     string
}

func (g *graph) addForeignKey(k foreignKey) {
	changesChild := func(action string) bool { return action != "NO ACTION" && action != "RESTRICT" }
	if changesChild(k.onUpdate) {
		g.addEdge(k.child, edge{from: k.parent, on: sqltext.Update, onColumns: k.parentColumns, effect: sqltext.Update, assignedColumns: k.columns})
	}
	if k.onDelete == "CASCADE" || k.onDelete == "" {
		g.addEdge(k.child, edge{from: k.parent, on: sqltext.Delete, effect: sqltext.Delete})
	}
	if changesChild(k.onDelete) && k.onDelete != "CASCADE" {
		g.addEdge(k.child, edge{from: k.parent, on: sqltext.Delete, effect: sqltext.Update, assignedColumns: k.columns})
	}
}

// collectReachable returns r and all that the links lead to from it.
func collectReachable(r relationName, links map[relationName][]relationName) []relationName {
	all, seen := []relationName{r}, map[relationName]bool{r: true}
	for i := 0; i < len(all); i++ {
		for _, next := range links[all[i]] {
			if !seen[next] {
				seen[next] = true
				all = append(all, next)
			}
		}
	}
	return all
}

// isComputed reports whether one of the columns may change in an update that does not set it.
func (g *graph) isComputed(table relationName, columns ...string) bool {
	computed := g.computed[table]
	return slices.Contains(computed, "*") || hasCommonColumn(computed, columns) || g.base != nil && g.base.isComputed(table, columns...)
}

func hasCommonColumn(a, b []string) bool {
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool { return strings.EqualFold(x, y) })
	})
}
