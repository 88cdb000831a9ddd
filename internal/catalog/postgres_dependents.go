package catalog

import (
	"context"
	"slices"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// pgMayAccessTables selects the functions p, in language l, that may read or write a table.
// It omits built-in ones (oids below 16384), immutable ones that are compiled or
// belong to an extension, and those of some well-known extensions.
const pgMayAccessTables = `p.oid >= 16384 AND p.prokind IN ('f', 'w') AND p.prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
	AND (p.provolatile <> 'i' OR l.lanname NOT IN ('c', 'internal'))
	AND NOT EXISTS (SELECT FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
		WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.refclassid = 'pg_extension'::regclass AND d.deptype = 'e'
		AND (p.provolatile = 'i' OR e.extname IN ('uuid-ossp', 'pgcrypto', 'pg_trgm', 'citext', 'hstore', 'ltree', 'vector',
			'pg_stat_statements', 'pg_uuidv7', 'intarray', 'btree_gin', 'btree_gist', 'unaccent')))`

// pgDependents follows pg_depend from those functions to all that evaluates them. Each
// row is an object's own symbol, if it has one, the symbol that it uses, and the
// relation whose writes evaluate it, if any. It takes no lock on a table.
//
// A relation's symbol represents reading it, so only views and policies follow it.
const pgDependents = `WITH RECURSIVE dependent(classid, objid, symbol, used, written, events) AS (
	SELECT 'pg_proc'::regclass::oid, p.oid, lower(p.proname::text) COLLATE "default", NULL::text, NULL::oid, 0
	FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang WHERE ` + pgMayAccessTables + `
	UNION
	SELECT o.classid::oid, o.objid, o.symbol COLLATE "default", dependent.symbol, o.written, o.events
	FROM dependent JOIN pg_depend d ON d.refclassid = dependent.classid AND d.refobjid = dependent.objid
	CROSS JOIN LATERAL (
		SELECT d.classid::regclass, oid, lower(proname::text), NULL::oid, 0 FROM pg_proc
		WHERE d.classid = 'pg_proc'::regclass AND oid = d.objid
		UNION ALL SELECT d.classid, oid, '` + sqltext.OperatorPrefix + `' || oprname, NULL, 0 FROM pg_operator
		WHERE d.classid = 'pg_operator'::regclass AND oid = d.objid AND dependent.classid = 'pg_proc'::regclass
		UNION ALL SELECT 'pg_type', oid, '` + sqltext.TypePrefix + `' || lower(typname::text), NULL, 0 FROM pg_type
		WHERE oid = CASE d.classid WHEN 'pg_type'::regclass THEN d.objid
			WHEN 'pg_constraint'::regclass THEN (SELECT contypid FROM pg_constraint WHERE oid = d.objid)
			WHEN 'pg_class'::regclass THEN (SELECT reltype FROM pg_class WHERE oid = d.objid AND relkind = 'c') END
		UNION ALL SELECT NULL, NULL, unnest(ARRAY['` + sqltext.TypePrefix + `' || lower(t.typname::text),
			CASE WHEN c.castcontext = 'i' OR c.castcontext = 'a' AND t.typname IN ('bool', 'int4', 'int8') -- of WHERE, a subscript, LIMIT
				THEN '` + sqltext.ImplicitCast + `' WHEN c.castcontext = 'a' THEN '` + sqltext.AssignmentCast + `' END]), NULL, 0
		FROM pg_cast c JOIN pg_type t ON t.oid = c.casttarget
		WHERE d.classid = 'pg_cast'::regclass AND c.oid = d.objid AND dependent.classid = 'pg_proc'::regclass
		UNION ALL SELECT 'pg_class', oid, '` + sqltext.TablePrefix + `' || lower(relname::text), oid, 4 | 8 | 16 FROM pg_class
		WHERE oid = CASE d.classid WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class FROM pg_rewrite WHERE oid = d.objid AND ev_type = '1')
			WHEN 'pg_policy'::regclass THEN (SELECT polrelid FROM pg_policy WHERE oid = d.objid) END
		UNION ALL SELECT NULL, NULL, '` + sqltext.TemplatePrefix + `' || lower(relname::text), oid,
			CASE d.classid WHEN 'pg_trigger'::regclass THEN 4 | 8 | 16 ELSE 4 | 16 END FROM pg_class
		WHERE dependent.classid <> 'pg_class'::regclass AND relkind <> 'c' AND oid = CASE d.classid
			WHEN 'pg_attrdef'::regclass THEN (SELECT adrelid FROM pg_attrdef WHERE oid = d.objid)
			WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = d.objid)
			WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = d.objid)
			WHEN 'pg_class'::regclass THEN coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = d.objid), d.objid) END
	) o(classid, objid, symbol, written, events)
	WHERE dependent.classid <> 'pg_class'::regclass OR d.classid IN ('pg_rewrite'::regclass, 'pg_policy'::regclass))
SELECT symbol, used, n.nspname, c.relname, events, classid = 'pg_proc'::regclass AND EXISTS (SELECT FROM pg_proc WHERE oid = objid AND prokind = 'a')
FROM dependent LEFT JOIN pg_class c ON c.oid = written LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE symbol <> used`

// pgTypes says of each user-defined enum, base type and domain whether a cast to it
// is independent of the clock, and whether a user-defined cast converts text to a time implicitly.
const pgTypes = `SELECT lower(typname::text), bool_and(typtype IN ('e', 'b', 'd') AND typcategory NOT IN ('A', 'C', 'D', 'R'))
FROM pg_type WHERE oid >= 16384 AND typtype IN ('e', 'b', 'd', 'r', 'm') AND (typtype <> 'b' OR typcategory <> 'A') GROUP BY 1
UNION ALL
SELECT NULL, NULL FROM pg_cast c JOIN pg_type t ON t.oid = c.casttarget
WHERE c.oid >= 16384 AND c.castcontext = 'i' AND c.castmethod = 'i' AND t.typcategory = 'D'`

// addDependents adds the operators, casts, aggregates, domains, views, policies,
// defaults, constraints and indexes that call user-defined functions.
func (p postgres) addDependents(ctx context.Context, g *graph) error {
	rows, err := queryText(ctx, p.q, pgDependents)
	if err != nil {
		return err
	}
	aliases := map[string]*routine{}
	for _, r := range rows {
		if aliases[r[1]] == nil {
			aliases[r[1]] = newAlias(r[1])
		}
		code := aliases[r[1]]
		g.addFunction(r[0], code)
		if r.getBool(5) {
			g.addFunction(sqltext.FieldPrefix+r[0], code)
		}
		if r[3] != "" {
			g.triggers = append(g.triggers, trigger{table: r.getName(2), on: decodeTriggerEvents(r.getInt(4)), code: code})
		}
	}
	if rows, err = queryText(ctx, p.q, pgTypes); err != nil {
		return err
	}
	for _, r := range rows {
		if r[0] == "" {
			g.addFunction(sqltext.ImplicitCast, &routine{script: &sqltext.Script{}})
		} else if r.getBool(1) {
			g.expressions.plainTypes[r[0]] = true
		}
	}
	return nil
}

// pgOverloadedColumns lists the columns whose type has no built-in equality, such as
// varchar or a domain, and is an operand of an = that calls a function of pgMayAccessTables.
const pgOverloadedColumns = `SELECT a.attname FROM pg_attribute a WHERE a.attrelid = ` + pgRelationOID + ` AND a.attnum > 0
	AND (SELECT bool_or(o.oid >= 16384 AND EXISTS (SELECT FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
			WHERE p.oid = o.oprcode AND ` + pgMayAccessTables + `))
		AND NOT bool_or(o.oid < 16384 AND o.oprright = a.atttypid)
		FROM pg_operator o WHERE o.oprname = '=' AND o.oprleft = a.atttypid)`

// markOverloadedColumns makes Opaque the columns whose equality user-defined code decides.
func (p postgres) markOverloadedColumns(ctx context.Context, g *graph, table relationName, columns []keying.Column) error {
	if g.functions[sqltext.OperatorPrefix+"="] == nil {
		return nil
	}
	rows, err := queryText(ctx, p.q, pgOverloadedColumns, table.Schema, table.Table)
	for i := range columns {
		if slices.ContainsFunc(rows, func(r textRow) bool { return r[0] == columns[i].Name }) {
			columns[i].Kind = keying.Opaque
		}
	}
	return err
}
