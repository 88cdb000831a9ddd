package catalog

import (
	"slices"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// sessionChanges says which user-defined code may change a session setting.
type sessionChanges struct {
	symbols map[string]bool
	// byTrigger is set if any trigger may. Cascades make it hard to tell which writes fire it.
	byTrigger bool
}

// MayChangeSession reports whether script may run code that changes a session setting.
func (e *Expressions) MayChangeSession(script *sqltext.Script) bool {
	changes := &e.sessionChanges
	return changes.byTrigger && len(script.Writes) > 0 || changes.includesAny(script.Symbols)
}

func (c *sessionChanges) includesAny(symbols []string) bool {
	return len(c.symbols) > 0 && slices.ContainsFunc(symbols, func(symbol string) bool { return c.symbols[symbol] })
}

// changesSession omits compiled code, which is nearly always an extension's.
func (f *routine) changesSession() bool {
	return f.script.Session == sqltext.SessionChanged || f.script.WritesAnyTable && f.script != unreadableScript && !f.readOnly
}

// indexSessionChanges fills g.expressions.sessionChanges. It needs g.writers.
func (g *graph) indexSessionChanges() {
	if g.dialect == sqltext.SQLite { // whose triggers cannot run PRAGMA
		return
	}
	changes := sessionChanges{symbols: map[string]bool{}}
	var queue []string
	add := func(symbol string) {
		if !changes.symbols[symbol] {
			changes.symbols[symbol], queue = true, append(queue, symbol)
		}
	}
	for symbol, overloads := range g.functions {
		if slices.ContainsFunc(overloads, (*routine).changesSession) {
			add(symbol)
		}
	}
	for i := 0; i < len(queue); i++ {
		for _, caller := range g.writers.callers[queue[i]] {
			add(caller)
		}
	}
	// A trigger's dynamic SQL is omitted: audit triggers have it, and every write would cost the
	// pool a scan.
	changes.byTrigger = slices.ContainsFunc(g.triggers, func(t trigger) bool {
		return slices.ContainsFunc(g.listReachableRoutines(t.code), func(f *routine) bool { return f.script.Session == sqltext.SessionChanged })
	})
	g.expressions.sessionChanges = changes
}
