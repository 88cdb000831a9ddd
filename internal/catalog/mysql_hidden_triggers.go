package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// maxHiddenSchemas bounds the causes that hidden triggers add to each table's record.
// Beyond it, one cause represents every schema.
const maxHiddenSchemas = 16

// hiddenTriggers maps each schema whose triggers the user cannot list, in lower case,
// to the tables in it whose triggers are known nevertheless, from a table-level grant
// or from Config.Triggers. A write to any other table there may change every table.
type hiddenTriggers map[string]map[string]bool

// includes reports whether the table may have a trigger that is neither listed nor declared.
func (h hiddenTriggers) includes(table sqltext.Name) bool {
	table = toLower(table)
	known, isHidden := h[table.Schema]
	return isHidden && !known[table.Table]
}

func (h hiddenTriggers) toCauses() (causes []keying.Cause) {
	cause := keying.Cause{Table: keying.AnyTable, On: sqltext.AnyRowOp, Effect: sqltext.AnyRowOp}
	if len(h) > maxHiddenSchemas {
		return []keying.Cause{cause}
	}
	for _, schema := range slices.Sorted(maps.Keys(h)) {
		cause.Schema, cause.Except = schema, slices.Sorted(maps.Keys(h[schema]))
		causes = append(causes, cause)
	}
	return causes
}

// readTriggerGrants returns where the user can list triggers. That takes TRIGGER on
// MySQL, and on MariaDB any privilege to write.
func (m *mysql) readTriggerGrants(ctx context.Context) (grantSet, error) {
	lines, err := queryText(ctx, m.q, "SHOW GRANTS")
	if err != nil {
		return nil, err
	}
	if m.session.getBool(2) {
		return parseGrants(lines, true, "TRIGGER", "INSERT", "UPDATE", "DELETE"), nil
	}
	setting, err := queryText(ctx, m.q, "SHOW GLOBAL VARIABLES LIKE 'partial_revokes'")
	return parseGrants(lines, len(setting) == 0 || setting[0][1] != "ON", "TRIGGER"), err
}

// addHiddenTriggers accounts for the triggers that information_schema omits, and
// for every declaration in Config.Triggers. The listed triggers must be in g.
func (m *mysql) addHiddenTriggers(ctx context.Context, g *graph) error {
	grants, err := m.readTriggerGrants(ctx)
	if err != nil {
		return err
	}
	schemas, err := queryText(ctx, m.q, mysqlSchemas)
	if err != nil {
		return err
	}
	for _, r := range schemas {
		if grants.coversSchema(r[0]) {
			continue
		}
		if g.hiddenTriggers[strings.ToLower(r[0])] = map[string]bool{}; len(g.hiddenTriggers) <= maxHiddenSchemas {
			g.hiddenDefinitions = append(g.hiddenDefinitions, "whether there are triggers, which needs the TRIGGER privilege; a write to a table "+
				"that is not in Config.Triggers invalidates every table until you run: "+m.formatGrant("TRIGGER", r[0]))
		}
	}
	markKnown := func(table relationName) {
		if table = toLower(table); g.hiddenTriggers[table.Schema] != nil {
			g.hiddenTriggers[table.Schema][table.Table] = true
		}
	}
	for _, table := range grants.getTables() {
		markKnown(table)
	}
	declared, err := m.findDeclaredTables(ctx, g)
	if err != nil {
		return err
	}
	listed := map[sqltext.Name]bool{}
	for _, t := range g.triggers {
		listed[toLower(t.table)] = true
	}
	for _, table := range declared {
		// The declaration holds whatever the grants seem to say.
		if names, _ := g.declaredTriggers.lookUp(table); !listed[toLower(table)] && (len(names) > 0 || g.hiddenTriggers.includes(table)) {
			g.triggers = append(g.triggers, trigger{table: table, on: sqltext.AnyRowOp, before: true, code: g.parseRoutine("", "")})
		}
		markKnown(table)
	}
	return nil
}

// findDeclaredTables resolves the keys of Config.Triggers, including those of tables
// that the user cannot see and another instance may write.
func (m *mysql) findDeclaredTables(ctx context.Context, g *graph) (tables []relationName, err error) {
	if len(g.declaredTriggers) == 0 {
		return nil, nil
	}
	visible, err := m.listRelations(ctx)
	found := map[sqltext.Name]bool{}
	for _, table := range visible {
		if _, declared := g.declaredTriggers.lookUp(table); declared {
			tables, found[toLower(table)] = append(tables, table), true
		}
	}
	for name := range g.declaredTriggers {
		if name.Schema == "" {
			name.Schema = m.session[0]
		}
		if !found[toLower(name)] {
			tables, found[toLower(name)] = append(tables, name), true
		}
	}
	return tables, err
}

func (m *mysql) formatGrant(privilege, schema string) string {
	return formatGrant(privilege, schema, m.session[mysqlAccount])
}

// linkHiddenTriggers notes that a write to from may change every table, if it writes
// one with hidden triggers.
func (g *graph) linkHiddenTriggers(from relationName, on sqltext.Op, written sqltext.Name) {
	if written.Schema == "" {
		written.Schema = from.Schema
	}
	if g.hiddenTriggers.includes(written) && !g.hiddenTriggers.includes(from) {
		g.unknownWriters[from] |= on
	}
}
