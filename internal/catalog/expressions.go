package catalog

import (
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// Expressions holds what the catalog says about the symbols that queries use. It is
// immutable, and shared by all tables of a database.
type Expressions struct {
	// mutable holds the symbols that may resolve to code whose result depends on more than its arguments.
	mutable map[string]bool
	// plainTypes holds the user-defined types to which a cast reads neither the clock nor a table.
	plainTypes map[string]bool

	sessionChanges sessionChanges
}

// timeClass says how a column behaves when it is converted to a date.
type timeClass uint8

const (
	otherClass     timeClass = iota + 1 // may hold 'now'
	dateClass                           // a date, a timestamp or, in SQLite, a number
	timeOfDayClass                      // is completed with the current date
)

// ColumnClasses gives a relation's columns by lower-case name.
type ColumnClasses struct {
	byName        map[string]timeClass
	hasTimesOfDay bool
}

func (c *ColumnClasses) add(name string, class timeClass) {
	if c.byName == nil {
		c.byName = map[string]timeClass{}
	}
	name = strings.ToLower(name)
	if previous := c.byName[name]; previous != 0 && previous != class { // "At" and "at"
		class = otherClass
	}
	c.byName[name], c.hasTimesOfDay = class, c.hasTimesOfDay || class == timeOfDayClass
}

// IsImmutable reports whether a script that is Deterministic by its text is so by the
// catalog too. tables are the columns of the relations that it reads.
func (e *Expressions) IsImmutable(script *sqltext.Script, tables []*ColumnClasses) bool {
	return e.findMutableSymbol(script) == "" && !readsClock(&script.Conversions, tables)
}

// findMutableSymbol returns a symbol of script that may not be immutable, or "".
func (e *Expressions) findMutableSymbol(script *sqltext.Script) string {
	for _, name := range script.Conversions.Types {
		if !e.plainTypes[name] {
			return sqltext.TypePrefix + name
		}
	}
	if len(e.mutable) > 0 {
		for _, symbol := range script.Symbols {
			if e.mutable[symbol] {
				return symbol
			}
		}
	}
	return ""
}

// readsClock reports whether one of the conversions may depend on the current time.
func readsClock(c *sqltext.Conversions, tables []*ColumnClasses) bool {
	for _, name := range c.TimeOperands {
		if hasColumn(tables, name, otherClass) || !hasColumn(tables, name, dateClass) && !hasColumn(tables, name, timeOfDayClass) {
			return true
		}
	}
	if slices.Contains(c.DateOperands, "") || c.HasTimeOfDay && hasAnyColumn(tables, c.Names, dateClass) {
		return true
	}
	if !slices.ContainsFunc(tables, func(t *ColumnClasses) bool { return t.hasTimesOfDay }) {
		return false
	}
	return hasAnyColumn(tables, c.DateOperands, timeOfDayClass) ||
		hasAnyColumn(tables, c.Names, timeOfDayClass) && hasAnyColumn(tables, c.Names, dateClass)
}

func hasColumn(tables []*ColumnClasses, name string, class timeClass) bool {
	return slices.ContainsFunc(tables, func(t *ColumnClasses) bool { return t.byName[name] == class })
}

func hasAnyColumn(tables []*ColumnClasses, names []string, class timeClass) bool {
	return slices.ContainsFunc(names, func(name string) bool { return hasColumn(tables, name, class) })
}

// isSelfContained reports whether f is immutable provided that the symbols it uses are.
// A declaration alone is not enough: PostgreSQL does not verify IMMUTABLE.
func (f *routine) isSelfContained(e *Expressions) bool {
	s := f.script
	return f.immutable && !s.WritesAnyTable && !s.Volatile && len(s.Reads)+len(s.Writes)+len(s.Calls) == 0 &&
		!slices.ContainsFunc(s.Conversions.Types, func(name string) bool { return !e.plainTypes[name] }) && !readsClock(&s.Conversions, nil)
}

// indexMutableSymbols fills g.expressions.mutable. It needs g.writers.
func (g *graph) indexMutableSymbols() {
	var queue []string
	add := func(symbol string) {
		// Views and policies are examined when their relation is described.
		if !g.expressions.mutable[symbol] && !strings.HasPrefix(symbol, sqltext.TablePrefix) {
			g.expressions.mutable[symbol] = true
			queue = append(queue, symbol)
		}
	}
	for symbol, overloads := range g.functions {
		if slices.ContainsFunc(overloads, func(f *routine) bool { return !f.needsQualifier && !f.isSelfContained(g.expressions) }) {
			add(symbol)
		}
	}
	for i := 0; i < len(queue) && g.dialect == sqltext.Postgres; i++ { // elsewhere no routine is immutable
		for _, caller := range g.writers.callers[queue[i]] {
			add(caller)
		}
	}
}

// newAlias returns a routine that does nothing but use the symbols.
func newAlias(symbols ...string) *routine {
	return &routine{script: &sqltext.Script{Symbols: symbols}, immutable: true}
}

// classifyType classifies a built-in type of PostgreSQL or MySQL by its catalog name.
func classifyType(name string) timeClass {
	switch strings.ToLower(name) {
	case "date", "datetime", "timestamp", "timestamptz", "daterange", "tsrange", "tstzrange":
		return dateClass
	case "time", "timetz":
		return timeOfDayClass
	}
	return otherClass
}
