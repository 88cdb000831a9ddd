package catalog

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

const (
	mysqlTriggers = `SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, ACTION_STATEMENT, SQL_MODE, EVENT_MANIPULATION, ACTION_TIMING, TRIGGER_NAME
		FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA` + mysqlNotSystemSchema + mysqlNoLimit
	mysqlFunctions = `SELECT ROUTINE_SCHEMA, ROUTINE_NAME, CASE WHEN ROUTINE_BODY = 'SQL' THEN ROUTINE_DEFINITION END, SQL_MODE
		FROM information_schema.ROUTINES WHERE ROUTINE_TYPE = 'FUNCTION' AND ROUTINE_SCHEMA` + mysqlNotSystemSchema + mysqlNoLimit
	mysqlSchemas = `SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME` + mysqlNotSystemSchema + mysqlNoLimit
	mysqlViews   = `SELECT TABLE_SCHEMA, TABLE_NAME, VIEW_DEFINITION, IS_UPDATABLE = 'YES'
		FROM information_schema.VIEWS WHERE TABLE_SCHEMA` + mysqlNotSystemSchema + mysqlNoLimit

	// maxMySQLTablesByName is how many tables are asked for by name before their whole schemas are.
	maxMySQLTablesByName = 32
)

// parseTriggerEvents reads the words for what fires a trigger.
func parseTriggerEvents(words string) (on sqltext.Op) {
	for word, op := range map[string]sqltext.Op{"INSERT": sqltext.Insert, "UPDATE": sqltext.Update, "DELETE": sqltext.Delete} {
		if strings.Contains(words, word) {
			on |= op
		}
	}
	return on
}

// parseRoutine reads a TRIGGER, FUNCTION or PROCEDURE from a row that starts (schema, name, body, sql_mode).
func (m *mysql) parseRoutine(ctx context.Context, g *graph, kind, name string, r textRow) (*routine, error) {
	schema, body := r[0], r[2]
	if strings.Contains(r[3], "ORACLE") { // another language
		body = ""
	}
	if !m.session.getBool(2) && mayHaveLostEscapes(body) {
		createRow, err := queryOne(ctx, m.q, "SHOW CREATE "+kind+" "+sqltext.MySQL.QuoteName(relationName{Schema: schema, Table: name}))
		if err != nil {
			return nil, err
		}
		start := body[:strings.IndexAny(body, `'"\`)]
		if body = ""; strings.Contains(createRow[2], start) {
			body = createRow[2][strings.Index(createRow[2], start):]
		}
	}
	code := g.parseRoutine(body, schema)
	code.database = schema
	return code, nil
}

var codePattern = regexp.MustCompile(`(?i)[;(]|\bnew\b`)

// mayHaveLostEscapes reports whether part of body may look like a string literal. MySQL's catalog
// drops the escapes from a body's strings, so a quote within one seems to end it.
func mayHaveLostEscapes(body string) bool {
	for _, quote := range []string{"'", `"`} {
		parts := strings.Split(body, quote)
		for i := 1; i < len(parts); i += 2 {
			if i == len(parts)-1 || codePattern.MatchString(parts[i]) {
				return true
			}
		}
	}
	return strings.Contains(body, `\`)
}

func (m *mysql) addGlobalDefinitions(ctx context.Context, g *graph) error {
	rows, err := queryText(ctx, m.q, mysqlTriggers)
	if err != nil {
		return err
	}
	for _, r := range rows {
		code, err := m.parseRoutine(ctx, g, "TRIGGER", r[6], r)
		if err != nil {
			return err
		}
		g.triggers = append(g.triggers, trigger{table: r.getName(0), on: parseTriggerEvents(r[4]), before: r[5] == "BEFORE", code: code})
		if _, declared := g.declaredTriggers.lookUp(r.getName(0)); r[2] == "" && !declared {
			g.hiddenDefinitions = append(g.hiddenDefinitions, "the source of some triggers, which needs the TRIGGER privilege; a write that fires one "+
				"invalidates every table until you run: "+m.formatGrant("TRIGGER", r[0]))
		}
	}
	if err := m.addHiddenTriggers(ctx, g); err != nil {
		return err
	}
	if rows, err = queryText(ctx, m.q, mysqlFunctions); err != nil {
		return err
	}
	for _, r := range rows {
		code, err := m.parseRoutine(ctx, g, "FUNCTION", r[1], r)
		if err != nil {
			return err
		}
		code.needsQualifier = !strings.EqualFold(r[0], m.session[0])
		g.addFunction(r[1], code)
	}
	return m.addViews(ctx, g)
}

// mysqlKeyParts are the parts of a union that gives tables' columns, their
// foreign keys' columns and those keys' actions, with each part's schema column.
var mysqlKeyParts = []struct{ kind, columns, from, schema string }{
	{"column", "COLUMN_NAME, EXTRA, NULL, NULL, NULL", "COLUMNS WHERE", "TABLE_SCHEMA"},
	{"key", "CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME",
		"KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL AND", "TABLE_SCHEMA"},
	{"action", "CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE, NULL, NULL", "REFERENTIAL_CONSTRAINTS WHERE", "CONSTRAINT_SCHEMA"},
}

func buildMySQLKeysQuery(tables []relationName) (text string, args []any) {
	if len(tables) > maxMySQLTablesByName {
		schemas := make([]relationName, len(tables))
		for i, t := range tables {
			schemas[i].Schema = t.Schema
		}
		slices.SortFunc(schemas, compareNames)
		if tables = slices.Compact(schemas); len(tables) > maxMySQLTablesByName {
			tables = []relationName{{}}
		}
	}
	var selects []string
	for _, t := range tables {
		for _, p := range mysqlKeyParts {
			// The casts give the union one collation.
			columns := strings.ReplaceAll(p.schema+", TABLE_NAME, "+p.columns, ", ", " AS CHAR), CAST(")
			s := "SELECT '" + p.kind + "', CAST(" + columns + " AS CHAR) FROM information_schema." + p.from + " " + p.schema
			switch {
			case t.Schema == "":
				s += mysqlNotSystemSchema
			case t.Table == "":
				s, args = s+" = ?", append(args, t.Schema)
			default:
				s, args = s+" = ? AND TABLE_NAME = ?", append(args, t.Schema, t.Table)
			}
			selects = append(selects, s)
		}
	}
	return strings.Join(selects, " UNION ALL ") + mysqlNoLimit, args
}

// addTableEdges reads foreign keys only as the search reaches their tables, since
// listing them all makes MariaDB open every table.
func (m *mysql) addTableEdges(ctx context.Context, g *graph, tables []relationName) error {
	if len(tables) == 0 {
		return nil
	}
	text, args := buildMySQLKeysQuery(tables)
	rows, err := queryText(ctx, m.q, text, args...)
	if err != nil {
		return err
	}
	byTable := map[sqltext.Name][]textRow{}
	for _, r := range rows {
		byTable[toLower(r.getName(1))] = append(byTable[toLower(r.getName(1))], r)
	}
	for _, table := range tables {
		if own := byTable[toLower(table)]; own != nil {
			m.addKeys(g, table, own)
			continue
		}
		// The table is hidden, so any other may cascade into it.
		g.hiddenDefinitions = append(g.hiddenDefinitions, "the foreign keys and triggers of "+formatName(table)+", on which the user has no privilege")
		others, err := m.listRelations(ctx)
		if err != nil {
			return err
		}
		for _, other := range others {
			g.addForeignKey(foreignKey{child: table, parent: other})
		}
	}
	return nil
}

func (m *mysql) addKeys(g *graph, table relationName, rows []textRow) {
	keys := map[string]*foreignKey{}
	for _, r := range rows {
		if !m.isSameName(r.getName(1), table) {
			continue
		}
		if r[0] == "column" {
			if mysqlComputed.MatchString(r[4]) {
				g.addComputedColumns(table, r[3:4])
			}
			continue
		}
		if keys[r[3]] == nil {
			keys[r[3]] = &foreignKey{child: table}
		}
		if k := keys[r[3]]; r[0] == "action" {
			k.onDelete, k.onUpdate = r[4], r[5]
		} else {
			k.parent, k.columns, k.parentColumns = r.getName(5), append(k.columns, r[4]), append(k.parentColumns, r[7])
		}
	}
	for _, k := range keys {
		if k.onDelete == "" {
			g.hiddenDefinitions = append(g.hiddenDefinitions, "what the foreign keys of "+formatName(table)+" do, which needs a privilege besides SELECT on it")
		}
		if k.parent.Table != "" {
			slices.Sort(k.parentColumns)
			g.addForeignKey(*k)
		}
	}
}
