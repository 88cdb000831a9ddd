package catalog

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// clockOrRandomPattern matches PostgreSQL's ways to ask the time, or for a random value.
var clockOrRandomPattern = regexp.MustCompile(`(?i)\b(now|clock_timestamp|statement_timestamp|transaction_timestamp|timeofday|age|random|gen_random_uuid|uuidv[47]|nextval)"?\s*\(` +
	`|\b(current_(date|time|timestamp)|localtime|localtimestamp)\b|'\s*(now|today|tomorrow|yesterday)\s*'`)

// inputCollector gathers the tables that decide what a relation shows: a view's base
// tables and those that row-level policies read, at any depth.
type inputCollector struct {
	src   dialectReader
	graph *graph
	desc  *Description

	tables   []relationName
	pending  []*relation
	resolved map[sqltext.Name]*relation
	byName   map[sqltext.Name][]relationName // every relation, by its lookup names; read on first use
}

func (collector *inputCollector) collect(ctx context.Context, target *relation) error {
	if declared, _ := collector.graph.declaredViews.lookUp(target.relationName); target.isView && len(declared) == 0 {
		return ErrUndeclaredView
	}
	collector.resolved = map[sqltext.Name]*relation{target.relationName: target}
	collector.pending = []*relation{target}
	for seen := map[relationName]bool{}; len(collector.pending) > 0; {
		r := collector.pending[0]
		if collector.pending = collector.pending[1:]; seen[r.relationName] {
			continue
		}
		seen[r.relationName] = true
		collector.desc.RowSecurity = collector.desc.RowSecurity || r.rowSecurity
		// A view or a function may read with its owner's rights.
		if r.uncacheableReason != "" && r.uncacheableReason != reasonUnreadable {
			collector.markUncacheable("it reads %s, and %s", formatName(r.relationName), r.uncacheableReason)
		}
		if r.isView {
			if err := collector.addView(ctx, r); err != nil {
				return err
			}
		}
		for _, policy := range r.policies {
			if err := collector.addPolicy(ctx, r, policy); err != nil {
				return err
			}
		}
	}
	return nil
}

func (collector *inputCollector) markUncacheable(format string, args ...any) {
	if collector.desc.UncacheableReason == "" {
		collector.desc.UncacheableReason = fmt.Sprintf(format, args...)
	}
}

func (collector *inputCollector) addView(ctx context.Context, v *relation) error {
	declared, _ := collector.graph.declaredViews.lookUp(v.relationName)
	slices.SortFunc(declared, compareNames)
	for _, name := range declared {
		if err := collector.addDeclaredTable(ctx, v, name); err != nil {
			return err
		}
	}
	if v.definition == "" {
		// The declared tables say nothing of the clock or of the functions that it calls.
		collector.desc.MissingPrivilege = collector.desc.UncacheableReason == ""
		collector.markUncacheable("the definition of the view %s is hidden until you run: %s", formatName(v.relationName), v.missingGrant)
		return nil
	}
	script := sqltext.Parse(collector.graph.dialect, v.definition)
	if !script.Deterministic {
		collector.markUncacheable("the definition of the view %s is not deterministic", formatName(v.relationName))
	}
	if symbol := collector.graph.expressions.findMutableSymbol(script); symbol != "" {
		collector.markUncacheable("the definition of the view %s uses %q, which may not be immutable", formatName(v.relationName), symbol)
	}
	for _, name := range script.Reads {
		found, err := collector.add(ctx, name)
		if err != nil {
			return err
		}
		if !found && name.Schema != "" { // hidden from the user, yet others may write it
			collector.tables = append(collector.tables, name)
		}
	}
	return collector.checkConversions(ctx, script, nil, "the definition of the view "+formatName(v.relationName))
}

// checkConversions marks the relation uncacheable if a conversion in script may read the clock.
// The tables that script reads must have been added; own is one more, or nil.
func (collector *inputCollector) checkConversions(ctx context.Context, script *sqltext.Script, own *relation, subject string) error {
	c := &script.Conversions
	if len(c.TimeOperands)+len(c.DateOperands)+len(c.Names) == 0 {
		return nil
	}
	relations := []*relation{own}
	for _, name := range script.Reads {
		relations = append(relations, collector.resolved[name])
	}
	var tables []*ColumnClasses
	for _, r := range relations {
		if r == nil {
			continue
		}
		if r.classes.byName == nil {
			probe := *r // whether the user may read it does not matter here
			if _, _, err := collector.src.readColumnsAndIndexes(ctx, &probe); err != nil {
				return err
			}
			r.classes = probe.classes
			if probe.uncacheableReason != "" && probe.uncacheableReason != reasonUnreadable {
				collector.markUncacheable("it reads %s, and %s", formatName(r.relationName), probe.uncacheableReason)
			}
		}
		tables = append(tables, &r.classes)
	}
	if readsClock(c, tables) {
		collector.markUncacheable("%s converts a value to a date or time in a way that may read the clock", subject)
	}
	return nil
}

// addDeclaredTable adds a base table as the user spelled it, preferring the view's own schema.
func (collector *inputCollector) addDeclaredTable(ctx context.Context, v *relation, name sqltext.Name) error {
	inViewSchema := name
	if inViewSchema.Schema == "" {
		inViewSchema.Schema = v.Schema
	}
	// Listing every relation would cost each view time in proportion to their number.
	for _, n := range []sqltext.Name{inViewSchema, toLower(inViewSchema), name} {
		if found, err := collector.add(ctx, n); found || err != nil {
			return err
		}
	}
	for _, n := range []sqltext.Name{inViewSchema, name} {
		if found, err := collector.addMatches(ctx, n); found || err != nil {
			return err
		}
	}
	if collector.graph.dialect != sqltext.MySQL { // only MySQL hides that a table exists
		return fmt.Errorf("%w: %s, listed for %s, does not exist", ErrUndeclaredView, formatName(name), formatName(v.relationName))
	}
	collector.tables = append(collector.tables, inViewSchema)
	return nil
}

func (collector *inputCollector) addPolicy(ctx context.Context, r *relation, condition string) (err error) {
	code := &routine{source: condition, script: sqltext.Parse(collector.graph.dialect, "SELECT "+condition)}
	for _, f := range collector.graph.listReachableRoutines(code) {
		if p, isPostgres := collector.src.(postgres); isPostgres && f.undeparsedOID != "" {
			if f, err = p.deparse(ctx, collector.graph, f); err != nil {
				return err
			}
		}
		if clockOrRandomPattern.MatchString(f.source) {
			collector.markUncacheable("a row-level policy of %s depends on the clock", formatName(r.relationName))
		}
		if f.script.WritesAnyTable {
			collector.markUncacheable("a row-level policy of %s runs code that cannot be read", formatName(r.relationName))
		}
		if len(f.script.Writes) > 0 {
			collector.markUncacheable("a row-level policy of %s writes a table", formatName(r.relationName))
		}
		for _, name := range f.script.Reads {
			found, err := collector.add(ctx, name)
			if err == nil && (!found || f.hasOwnSearchPath) {
				_, err = collector.addMatches(ctx, name)
			}
			if err != nil {
				return err
			}
		}
		own := r
		if f != code { // in a function, a name that is no column may be a variable
			own = nil
		}
		if err := collector.checkConversions(ctx, f.script, own, "a row-level policy of "+formatName(r.relationName)); err != nil {
			return err
		}
	}
	return nil
}

// add adds the relation that this session resolves the name to.
func (collector *inputCollector) add(ctx context.Context, name sqltext.Name) (found bool, err error) {
	r, isResolved := collector.resolved[name]
	if !isResolved {
		if r, err = collector.src.findRelation(ctx, name); err != nil {
			return false, err
		}
		collector.resolved[name] = r
	}
	if r != nil {
		collector.tables, collector.pending = append(collector.tables, r.relationName), append(collector.pending, r)
	}
	return r != nil, nil
}

// addMatches adds every relation that the name may mean, in any letter case.
func (collector *inputCollector) addMatches(ctx context.Context, name sqltext.Name) (found bool, err error) {
	if collector.byName == nil {
		all, err := collector.src.listRelations(ctx)
		if err != nil {
			return false, err
		}
		slices.SortFunc(all, compareNames)
		collector.byName = map[sqltext.Name][]relationName{}
		for _, r := range all {
			for _, s := range listLookupNames(r) {
				collector.byName[s] = append(collector.byName[s], r)
			}
		}
	}
	matches := collector.byName[toLower(name)]
	for _, r := range matches {
		if _, err := collector.add(ctx, r); err != nil {
			return false, err
		}
	}
	return len(matches) > 0, nil
}
