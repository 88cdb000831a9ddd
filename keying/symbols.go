package keying

import (
	"slices"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// HasWritingSymbol reports whether one of the symbols may resolve to code that writes a cached table.
func (r *Registry) HasWritingSymbol(symbols []string) bool {
	r = r.orEmpty()
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	return len(r.index.routines) > 0 && slices.ContainsFunc(symbols, func(symbol string) bool {
		targets := r.index.routines[symbol]
		return len(targets) > 0 && targets[0].position < r.count
	})
}

// AddSymbols records what the code behind a script's symbols may change. DDL that
// attaches such code to a table or a type changes the schema.
func (c *Change) AddSymbols(r *Registry, script *sqltext.Script) {
	if len(script.Symbols) == 0 {
		return
	}
	target := writeTarget{symbols: script.Symbols}
	if script.HasDDL {
		target.op = sqltext.Alter
	}
	c.addWholeTableTarget(r.orEmpty(), target)
}
