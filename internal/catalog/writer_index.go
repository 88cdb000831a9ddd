package catalog

import (
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// writerIndex finds functions by the tables that they write. Names are in lower case.
type writerIndex struct {
	byTable map[sqltext.Name]map[string]sqltext.Op // by folded table name, then function
	unknown []string                               // may write any table
	callers map[string][]string                    // by callee
}

func (g *graph) indexWriters() writerIndex {
	index := writerIndex{byTable: map[sqltext.Name]map[string]sqltext.Op{}, callers: map[string][]string{}}
	for name, overloads := range g.functions {
		callees, anyUnknown := map[string]bool{}, false
		for _, f := range overloads {
			writes, unknown := g.getDirectWrites(f)
			anyUnknown = anyUnknown || unknown
			for table, op := range writes {
				if strings.HasPrefix(table.Schema, sqltext.NewRelationPrefix) { // it may shadow any table of that name
					table.Schema = ""
				}
				if table = toLower(table); index.byTable[table] == nil {
					index.byTable[table] = map[string]sqltext.Op{}
				}
				index.byTable[table][name] |= op
			}
			for _, callee := range f.script.Symbols {
				callees[callee] = true
			}
		}
		if anyUnknown {
			index.unknown = append(index.unknown, name)
		}
		for callee := range callees {
			index.callers[callee] = append(index.callers[callee], name)
		}
	}
	return index
}

// findFunctions names the functions that may make one of the writes reached.
func (index writerIndex) findFunctions(r *causeSearch) (names []string) {
	found := map[string]bool{}
	add := func(name string) {
		if !found[name] {
			found[name] = true
			names = append(names, name)
		}
	}
	for _, name := range slices.Concat(index.unknown, r.routines) {
		add(name)
	}
	for s := range r.effects {
		for _, table := range listLookupNames(s.table) {
			for name, op := range index.byTable[table] {
				if op&s.op != 0 {
					add(name)
				}
			}
		}
	}
	for i := 0; i < len(names); i++ {
		for _, caller := range index.callers[names[i]] {
			add(caller)
		}
	}
	slices.Sort(names)
	return names
}
