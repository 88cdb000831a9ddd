package catalog

import (
	"context"
	"encoding/json"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// postgres reads pg_catalog, all of which every user may see.
type postgres struct{ q Queryer }

// pgRelationOID is the oid of the relation $1.$2. to_regclass would fail on a schema
// that the user may not use, so it only serves to search the path.
//
// The queries of one table use scalar subqueries and LATERAL ... OFFSET 0 instead of joins.
// Those stay index lookups under any statistics, where a join may scan a catalog that grows
// with the number of tables, and a filter may lock other tables by deparsing their defaults.
const pgRelationOID = `(SELECT CASE WHEN $1::text IN ('', 'pg_temp')
	THEN to_regclass(concat_ws('.', nullif($1::text, ''), quote_ident($2::text)))::oid
	ELSE (SELECT oid FROM pg_class WHERE relname = $2::text::name
		AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1::text::name)) END)`

const pgRelation = `SELECT n.nspname, c.relname, c.relkind::text, c.relpersistence = 't',
	n.nspname IN ('pg_catalog', 'information_schema', 'pg_toast'),
	has_schema_privilege(n.oid, 'USAGE') AND NOT EXISTS (SELECT FROM pg_attribute a
		WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND NOT has_column_privilege(c.oid, a.attnum, 'SELECT')),
	c.relrowsecurity,
	CASE WHEN c.relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END,
	(SELECT json_agg(pg_get_expr(p.polqual, p.polrelid) ORDER BY p.polname)::text FROM pg_policy p
		WHERE c.relrowsecurity AND p.polrelid = c.oid AND p.polcmd IN ('r', '*') AND p.polqual IS NOT NULL),
	c.relhassubclass AND EXISTS (
		WITH RECURSIVE tree(oid) AS (SELECT c.oid UNION SELECT i.inhrelid FROM pg_inherits i JOIN tree ON i.inhparent = tree.oid)
		SELECT FROM tree JOIN pg_foreign_table f ON f.ftrelid = tree.oid),
	EXISTS (SELECT FROM pg_subscription_rel s WHERE s.srrelid = c.oid OR s.srrelid IN (SELECT relid FROM pg_partition_tree(c.oid)))
FROM pg_class c, LATERAL (SELECT oid, nspname FROM pg_namespace WHERE oid = c.relnamespace OFFSET 0) n
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND c.oid = ` + pgRelationOID

func (p postgres) findRelation(ctx context.Context, name sqltext.Name) (*relation, error) {
	rows, err := queryText(ctx, p.q, pgRelation, name.Schema, name.Table)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	row, kind := rows[0], rows[0][2]
	r := &relation{relationName: row.getName(0), isView: kind == "v" || kind == "m", rowSecurity: row.getBool(6), definition: row[7]}
	switch {
	case row.getBool(3):
		r.uncacheableReason = reasonTemporary
	case row.getBool(4):
		r.uncacheableReason = reasonSystem
	case kind == "f" || row.getBool(9):
		r.uncacheableReason = "it is or includes a foreign table"
	case row.getBool(10):
		r.uncacheableReason = "it is a logical replica, whose rows arrive after their writers have returned"
	case kind == "S":
		r.uncacheableReason = "it is a sequence"
	case !row.getBool(5):
		r.uncacheableReason = reasonUnreadable
	}
	r.policies, err = parseJSONList(row[8])
	return r, err
}

func parseJSONList(text string) (list []string, err error) {
	if text != "" {
		err = json.Unmarshal([]byte(text), &list)
	}
	return list, err
}

// pgColumns follows domains down to their base type. citext compares like text
// where its operators are off the search path, and folds I otherwise in Turkish.
const pgColumns = `WITH RECURSIVE typed(attnum, type, typmod) AS (
	SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = ` + pgRelationOID + ` AND attnum > 0 AND NOT attisdropped
	UNION ALL
	SELECT attnum, t.typbasetype, t.typtypmod FROM typed, LATERAL (SELECT * FROM pg_type WHERE oid = typed.type OFFSET 0) t WHERE t.typtype = 'd')
SELECT a.attname,
	CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname::text
		WHEN t.typname = 'citext' AND t.typtype = 'b' AND pg_type_is_visible(t.oid) AND lower('I') = 'i' THEN 'citext' END,
	typed.typmod,
	coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation), true),
	a.attidentity <> '' OR coalesce((SELECT pg_get_expr(d.adbin, d.adrelid) LIKE 'nextval(%::regclass)' FROM pg_attrdef d
		WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum), false),
	a.attgenerated <> '',
	current_setting('server_encoding') <> 'UTF8' OR current_setting('client_encoding') <> 'UTF8',
	t.oid::text
FROM typed JOIN LATERAL (SELECT * FROM pg_type WHERE oid = typed.type OFFSET 0) t ON t.typtype <> 'd'
JOIN pg_attribute a ON a.attrelid = ` + pgRelationOID + ` AND a.attnum = typed.attnum
ORDER BY a.attnum`

// pgIndexes finds no index exact on a table that others inherit from, since it
// does not cover their rows, nor one that compares its column as another type.
// A domain has its base type's output function.
const pgIndexes = `SELECT i.indexrelid::text, a.attname, i.indisprimary,
	i.indisunique AND NOT i.indisexclusion AND i.indisvalid AND i.indpred IS NULL AND i.indcollation[k] = a.attcollation
	AND (SELECT (o.opcdefault OR o.opcnamespace = 'pg_catalog'::regnamespace)
			AND (ot.typoutput = t.typoutput OR ot.oid = 'text'::regtype AND t.typoutput = 'varcharout'::regproc)
		FROM pg_opclass o, pg_type ot, pg_type t WHERE o.oid = i.indclass[k] AND ot.oid = o.opcintype AND t.oid = a.atttypid)
	AND ((SELECT relkind FROM pg_class WHERE oid = i.indrelid) <> 'r' OR (SELECT true FROM pg_inherits WHERE inhparent = i.indrelid LIMIT 1) IS NULL)
FROM pg_index i CROSS JOIN LATERAL generate_series(0, i.indnkeyatts - 1) k
LEFT JOIN LATERAL (SELECT * FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = i.indkey[k] OFFSET 0) a ON true
WHERE i.indrelid = ` + pgRelationOID + ` AND (i.indisunique OR i.indisexclusion)
ORDER BY i.indexrelid, k`

func (p postgres) readColumnsAndIndexes(ctx context.Context, r *relation) ([]keying.Column, []index, error) {
	rows, err := queryText(ctx, p.q, pgColumns, r.Schema, r.Table)
	if err != nil {
		return nil, nil, err
	}
	columns := make([]keying.Column, len(rows))
	for i, row := range rows {
		columns[i] = parsePostgresColumn(row)
		r.classes.add(row[0], classifyType(row[1]))
	}
	rows, err = queryText(ctx, p.q, pgIndexes, r.Schema, r.Table)
	return columns, groupIndexes(rows), err
}

var (
	pgIntegerBits = map[string]int{"int2": 16, "int4": 32, "int8": 64}
	pgPlainKinds  = map[string]keying.Kind{"bool": keying.Bool, "uuid": keying.UUID, "bytea": keying.Bytes}
	pgTextKinds   = map[string]keying.Kind{"text": keying.Text, "varchar": keying.Text, "bpchar": keying.PaddedText, "citext": keying.FoldedText}
)

func parsePostgresColumn(row textRow) keying.Column {
	const typmodHeader = 4
	typ := row[1]
	c := keying.Column{Name: row[0], Kind: pgPlainKinds[typ], AutoIncrement: row.getBool(4), Computed: row.getBool(5), TypeOID: row[7]}
	if bits, ok := pgIntegerBits[typ]; ok {
		setIntegerRange(&c, bits, false)
	} else if kind, ok := pgTextKinds[typ]; ok && row.getBool(3) {
		c.Kind, c.Length, c.ASCII = kind, max(row.getInt(2)-typmodHeader, 0), row.getBool(6)
	}
	return c
}

func (p postgres) listRelations(ctx context.Context) ([]relationName, error) {
	return queryNames(ctx, p.q, `SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT pg_is_other_temp_schema(n.oid)`)
}
