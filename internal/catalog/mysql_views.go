package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// addViews adds what writing each view writes, and what reading it calls.
func (m *mysql) addViews(ctx context.Context, g *graph) error {
	rows, err := queryText(ctx, m.q, mysqlViews)
	if err != nil {
		return err
	}
	for _, r := range rows {
		view, definition := r.getName(0), r[2]
		script := sqltext.Parse(sqltext.MySQL, definition)
		isHidden := definition == "" || script.WritesAnyTable
		// The server lists only the functions that the user may run.
		callsHidden := slices.ContainsFunc(findStoredCalls(script, definition), func(name string) bool { return g.functions[name] == nil })
		code := newViewCode(view, script)
		// linkTriggers adds the declared writes to a trigger, and knows them as declared.
		triggerCode := code
		if names, declared := g.declaredTriggers.lookUp(view); declared {
			code.script.Writes, triggerCode = listAnyWrites(names), newViewCode(view, script)
		} else if code.script.WritesAnyTable = isHidden || callsHidden; code.script.WritesAnyTable {
			g.hiddenDefinitions = append(g.hiddenDefinitions, "the code of some views, which needs the SHOW VIEW and EXECUTE privileges; reading one that is "+
				"not in Config.Triggers invalidates every table until you run: "+m.formatGrant("SHOW VIEW, EXECUTE", view.Schema))
		}
		g.addFunction(sqltext.TablePrefix+view.Table, code)
		if !r.getBool(3) {
			continue
		}
		g.triggers = append(g.triggers, trigger{table: view, on: sqltext.AnyRowOp, code: triggerCode})
		bases, declared := g.declaredViews.lookUp(view)
		if isHidden && !declared {
			g.unknownWriters[view] = sqltext.AnyRowOp
		}
		for i, base := range slices.Concat(script.Reads, bases) {
			kind := additionalWrite
			if i >= len(script.Reads) {
				kind = g.declaredViews.getEdgeKind(view, base)
			}
			g.addSameOpEdges(view, base, sqltext.AnyRowOp, kind)
			g.linkHiddenTriggers(view, sqltext.AnyRowOp, base)
		}
	}
	return nil
}

// newViewCode returns a routine that runs what a view's definition does.
func newViewCode(view relationName, definition *sqltext.Script) *routine {
	code := newAlias(definition.Symbols...)
	code.database, code.script.Reads, code.script.Routines = view.Schema, definition.Reads, definition.Routines
	return code
}

// findStoredCalls returns a view's calls of stored functions, whose names the server quotes.
func findStoredCalls(script *sqltext.Script, definition string) []string {
	definition = strings.ToLower(definition)
	return slices.DeleteFunc(slices.Clone(script.Calls), func(name string) bool { return !strings.Contains(definition, sqltext.MySQL.Quote(name)+"(") })
}
