package keying

import (
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// maxWriteTargets bounds a change's write targets. Beyond it they merge into one for any table.
const maxWriteTargets = 256

// writeTarget is a table that was written or a function that was called, kept in
// case someone registers a table that it reaches. Without either it is any table.
type writeTarget struct {
	table sqltext.Name
	// isSchemaInferred is set if table's schema comes from the search path that held under registry.
	isSchemaInferred bool
	routine          string
	// symbols are all that a statement used, most of which name no user-defined code.
	symbols []string
	op      sqltext.Op
	// registry holds the records that the change already accounts for.
	registry *Registry
}

func (c *Change) addTarget(target writeTarget) {
	for i := range c.targets {
		if existing := &c.targets[i]; existing.table == target.table && existing.routine == target.routine && existing.registry == target.registry && slices.Equal(existing.symbols, target.symbols) {
			existing.op, existing.isSchemaInferred = existing.op|target.op, existing.isSchemaInferred || target.isSchemaInferred
			return
		}
	}
	if len(c.targets) == maxWriteTargets {
		all := writeTarget{op: sqltext.AnyRowOp, registry: c.targets[0].registry}
		for _, existing := range c.targets {
			if all.op |= existing.op; existing.registry != all.registry {
				all.registry = &emptyRegistry
			}
		}
		c.targets = append(c.targets[:0], all)
	}
	c.targets = append(c.targets, target)
}

// ExtendToRegistry accounts for the records in r that were not in the registry when their
// tables were written. The statements are not retained, so it adds whole scopes.
// It reports whether the change grew.
func (c *Change) ExtendToRegistry(r *Registry) bool {
	r = r.orEmpty()
	hasGrown := false
	for i := range c.targets {
		if target := &c.targets[i]; target.registry != r {
			if target.isSchemaInferred && target.registry.index != r.index {
				target.table.Schema = ""
			}
			hasGrown = c.addTargetScopes(r, *target) || hasGrown
			target.registry = r
		}
	}
	return hasGrown
}

// addTargetScopes adds the scopes that target may invalidate in those records of r that
// target.registry lacks.
func (c *Change) addTargetScopes(r *Registry, target writeTarget) (hasGrown bool) {
	first := 0
	if target.registry.index == r.index {
		first = target.registry.count
	}
	add := func(rec *record, effect sqltext.Op) {
		if target.registry.contains(rec) {
			return
		}
		if target.op&sqltext.Alter != 0 {
			hasGrown, effect = hasGrown || !c.ChangesSchema, sqltext.AnyRowOp
			c.ChangesSchema = true
		}
		hasGrown = c.addScopes(rec.id, rec.getAffectedScopes(effect)) || hasGrown
	}
	switch {
	case target.symbols != nil:
		if !r.HasWritingSymbol(target.symbols) {
			break
		}
		for _, symbol := range target.symbols {
			for _, rec := range r.getRoutineTargets(symbol, first) {
				add(rec, sqltext.AnyRowOp)
			}
		}
	case target.routine != "":
		for _, rec := range r.getRoutineTargets(strings.ToLower(target.routine), first) {
			add(rec, sqltext.AnyRowOp)
		}
	case target.table == sqltext.Name{}:
		for _, rec := range r.getRecords(first) {
			add(rec, sqltext.AnyRowOp)
		}
	default:
		for _, edges := range r.findDependencyEdges(target.table, first) {
			for _, dependencyEdge := range edges {
				add(dependencyEdge.record, dependencyEdge.getEffect(0, &sqltext.Write{Op: target.op}))
			}
		}
	}
	return hasGrown
}

// addWholeTableTarget adds every scope that target may invalidate, and keeps target for ExtendToRegistry.
func (c *Change) addWholeTableTarget(r *Registry, target writeTarget) {
	target.registry = &emptyRegistry
	c.addTargetScopes(r, target)
	target.registry = r
	c.addTarget(target)
}

// GetWrittenTables returns the lower-case names of the tables that the change's
// statements name, or nil if they may write others directly.
func (c *Change) GetWrittenTables() (names []string) {
	if c.ChangesSchema {
		return nil
	}
	for _, target := range c.targets {
		if target.table.Table == "" {
			return nil
		}
		names = append(names, strings.ToLower(target.table.Table))
	}
	return names
}

// mayWrite is false for the symbols of a statement that writes only if the registry says so.
func (target writeTarget) mayWrite() bool { return target.symbols == nil || target.op != 0 }
