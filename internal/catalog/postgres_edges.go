package catalog

import (
	"context"
	"encoding/json"

	"github.com/gormcache/gormcache/internal/sqltext"
)

const pgInheritance = `SELECT pn.nspname, p.relname, cn.nspname, c.relname, c.relispartition FROM pg_inherits i
JOIN pg_class p ON p.oid = i.inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
JOIN pg_class c ON c.oid = i.inhrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
WHERE p.relkind IN ('r', 'p', 'f')`

func (p postgres) addInheritance(ctx context.Context, g *graph) error {
	rows, err := queryText(ctx, p.q, pgInheritance)
	for _, r := range rows {
		g.addChild(r.getName(0), r.getName(2), r.getBool(4))
	}
	return err
}

// pgTableEdges lists, for the tables in the JSON array $1, their foreign keys that act and
// the views that read them. Every view counts as updatable: asking would lock it, and
// a write to one that is not merely fails. Oids below 16384 belong to the system.
// Scalar subqueries and OFFSET 0 keep every step an index lookup, whatever the statistics.
const pgTableEdges = `SELECT l.kind, (SELECT nspname FROM pg_namespace WHERE oid = f.relnamespace), f.relname,
	t.schema, t.name, l.on_delete, l.on_update,
	CASE WHEN l.on_delete IN ('n', 'd') OR l.on_update IN ('c', 'n', 'd') THEN
		(SELECT json_agg(attname ORDER BY attnum)::text FROM pg_attribute WHERE attrelid = t.oid AND attnum = ANY (l.sets)) END,
	CASE WHEN l.on_update IN ('c', 'n', 'd') THEN
		(SELECT CASE WHEN bool_and(attgenerated = '') THEN json_agg(attname ORDER BY attnum)::text END
		FROM pg_attribute WHERE attrelid = l.source AND attnum = ANY (l.keys)) END
FROM (
	SELECT j->>'Schema', j->>'Table', (SELECT oid FROM pg_class WHERE relname = (j->>'Table')::name
		AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = (j->>'Schema')::name))
	FROM json_array_elements($1::text::json) j OFFSET 0
) t(schema, name, oid), LATERAL (
	SELECT 'key', confrelid, confdeltype::text, confupdtype::text, conkey, confkey FROM pg_constraint
	WHERE conrelid = t.oid AND contype = 'f' AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))
	UNION ALL
	SELECT 'view', (SELECT ev_class FROM pg_rewrite WHERE oid = d.objid AND ev_type = '1' AND ev_class >= 16384 AND ev_class <> t.oid),
		NULL, NULL, NULL, NULL
	FROM (SELECT DISTINCT objid FROM pg_depend
		WHERE refclassid = 'pg_class'::regclass AND refobjid = t.oid AND classid = 'pg_rewrite'::regclass) d
	OFFSET 0
) l(kind, source, on_delete, on_update, sets, keys), LATERAL (
	SELECT relnamespace, relname FROM pg_class WHERE oid = l.source AND relkind IN ('r', 'p', 'v', 'f') OFFSET 0
) f`

// addTableEdges reads foreign keys and views only as the search reaches their tables, so
// they are current however old the snapshot is.
func (p postgres) addTableEdges(ctx context.Context, g *graph, tables []relationName) error {
	if len(tables) == 0 {
		return nil
	}
	encoded, err := json.Marshal(tables)
	if err != nil {
		return err
	}
	rows, err := queryText(ctx, p.q, pgTableEdges, string(encoded))
	if err != nil {
		return err
	}
	for _, r := range rows {
		from, to := r.getName(1), r.getName(3)
		if r[0] == "view" {
			g.addSameOpEdges(from, to, sqltext.AnyRowOp, additionalWrite)
			continue
		}
		k := foreignKey{parent: from, child: to, onDelete: pgActions[r[5]], onUpdate: pgActions[r[6]]}
		if k.columns, err = parseJSONList(r[7]); err != nil {
			return err
		}
		if k.parentColumns, err = parseJSONList(r[8]); err != nil {
			return err
		}
		g.addForeignKey(k)
	}
	return nil
}
