package connpool

// A SELECT may write through user-defined code that its text does not reveal: a function
// named like a built-in, an operator, a cast or a view. The table records list such
// symbols, so a statement needs no fence unless the registry has one of its own.
//
// The registry may lag by invalidation.MaxRegistryAge. Two rules close that gap: a reader
// caches a table only that long after it registered a new symbol, and a statement that
// ran without a fence is checked again once it has committed.

import (
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// mayWrite reports whether a script needs tracking, by its text or through its symbols.
func (i *Interceptor) mayWrite(target Target, script *sqltext.Script) bool {
	return !isReadOnly(script) || len(script.Symbols) > 0 && (script.HasDDL ||
		i.clients.findByTarget(target).GetRegistry().HasWritingSymbol(script.Symbols) || i.storedCode.expandWithKnownIndex(target, script) != script)
}

// trackUnfenced arranges for a script that runs without a fence to be checked after its commit.
func (p *interceptingPool) trackUnfenced(script *sqltext.Script) {
	if tx := p.target.tx; tx != nil {
		tx.updatePendingChange(func(change *keying.Change) { change.AddSymbols(tx.client.GetRegistry(), script) })
	} else if len(script.Symbols) > 0 {
		p.unfenced = script
	}
}

// checkUnfenced invalidates what the last statement may have written, if that has become known meanwhile.
func (p *interceptingPool) checkUnfenced() {
	script := p.unfenced
	if script == nil {
		return
	}
	p.unfenced = nil
	client := p.interceptor.clients.findByTarget(p.target)
	if registry := client.GetRecentRegistry(); registry.HasWritingSymbol(script.Symbols) {
		change := new(keying.Change)
		change.AddSymbols(registry, script)
		_ = client.Publish(change) // an outage of Redis is no failure of the statement
	}
}

// checkUnfencedIfRowsStayOpen is checkUnfenced for a caller that may never call finishPending.
func (p *interceptingPool) checkUnfencedIfRowsStayOpen() {
	if !p.closesRows {
		p.checkUnfenced()
	}
}

// checkUnfencedCommit is checkUnfenced for the change of a transaction that committed without a fence.
func checkUnfencedCommit(client *invalidation.Client, change *keying.Change) {
	if change.ExtendToRegistry(client.GetRecentRegistry()) {
		_ = client.Publish(change)
	}
}
