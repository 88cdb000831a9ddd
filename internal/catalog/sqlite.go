package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// sqlite reads the pragmas of SQLite 3.37 and later, and the stored DDL for what they leave out.
type sqlite struct {
	q      Queryer
	master *sqliteMasterIndex
}

const sqliteMain = "main"

// rowidNames are the other names of an INTEGER PRIMARY KEY.
var rowidNames = []string{"_rowid_", "oid", "rowid"}

// sqliteRelation searches in SQLite's order: temp, main, then as attached.
const sqliteRelation = `SELECT t.schema, t.name, t.type,
	CASE t.type WHEN 'view' THEN (SELECT sql FROM main.sqlite_master WHERE name = t.name AND type = 'view') END
FROM pragma_table_list(?) t JOIN pragma_database_list d ON d.name = t.schema
WHERE ? COLLATE NOCASE IN ('', t.schema) ORDER BY t.schema <> 'temp', d.seq`

func (s sqlite) findRelation(ctx context.Context, name sqltext.Name) (*relation, error) {
	if name.Table == "" {
		return nil, nil
	}
	if table := sqltext.LowerASCII(name.Table); strings.HasPrefix(table, "sqlite_") { // a reserved prefix
		return &relation{relationName: relationName{Schema: sqliteMain, Table: table}, uncacheableReason: reasonSystem}, nil
	}
	if isOrdinary, err := s.master.isOrdinaryTable(ctx, s.q, name); err != nil {
		return nil, err
	} else if isOrdinary {
		return &relation{relationName: relationName{Schema: sqliteMain, Table: name.Table}}, nil
	}
	rows, err := queryText(ctx, s.q, sqliteRelation, name.Table, name.Schema)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	r := &relation{relationName: rows[0].getName(0), isView: rows[0][2] == "view"}
	switch {
	case r.Schema == "temp":
		r.uncacheableReason = reasonTemporary
	case r.Schema != sqliteMain:
		r.uncacheableReason = "it is in an attached database, which others know by another name"
	case r.isView:
		r.definition = extractViewQuery(rows[0][3])
	case rows[0][2] != "table":
		r.uncacheableReason = "it is, or belongs to, a virtual table"
	}
	return r, nil
}

// sqliteColumns omits the hidden columns of virtual tables; generated ones are 2 and 3.
const sqliteColumns = `SELECT name, type, hidden > 1, pk FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1 ORDER BY cid`

const sqliteIndexes = `SELECT l.name, x.name, l.origin = 'pk', NOT l.partial, x.coll
FROM pragma_index_list(?, 'main') l, pragma_index_xinfo(l.name, 'main') x WHERE l."unique" AND x."key" ORDER BY l.name, x.seqno`

func (s sqlite) readColumnsAndIndexes(ctx context.Context, r *relation) ([]keying.Column, []index, error) {
	rows, err := queryText(ctx, s.q, sqliteColumns, r.Table, r.Schema)
	if err != nil {
		return nil, nil, err
	}
	columns := make([]keying.Column, len(rows))
	for i, row := range rows {
		columns[i] = keying.Column{Name: row[0], Computed: row.getBool(2)}
		r.classes.add(row[0], classifySQLiteType(row[1]))
	}
	if r.isView || r.uncacheableReason != "" { // neither declares its collations
		return columns, nil, nil
	}
	ddl, err := s.master.readDDL(ctx, s.q, r.Table)
	if err != nil {
		return nil, nil, err
	}
	collations := parseColumnCollations(ddl[0])
	for i, row := range rows {
		setSQLiteKind(&columns[i], strings.ToUpper(row[1]), collations[row[0]])
	}
	parts, err := queryText(ctx, s.q, sqliteIndexes, r.Table)
	for _, part := range parts {
		if !strings.EqualFold(part[4], collations[part[1]]) {
			part[3] = ""
		}
	}
	indexes := groupIndexes(parts)
	// A primary key that has no index is the rowid.
	if i := slices.IndexFunc(rows, func(r textRow) bool { return r.getBool(3) }); i >= 0 && !slices.ContainsFunc(indexes, func(ix index) bool { return ix.isPrimary }) {
		columns[i].AutoIncrement = true
		indexes = append(indexes, index{columns: []string{columns[i].Name}, isPrimary: true, isExact: true})
	}
	return columns, indexes, err
}

var sqliteTextKinds = map[string]keying.Kind{"BINARY": keying.Text, "RTRIM": keying.PaddedText, "NOCASE": keying.FoldedText}

// setSQLiteKind follows SQLite's rules for a declared type's affinity, in their order.
func setSQLiteKind(c *keying.Column, typ, collation string) {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(typ, w) })
	}
	switch {
	case has("INT"), typ == "NUMERIC", typ == "BOOL", typ == "BOOLEAN": // GORM declares a bool as numeric
		setIntegerRange(c, 64, false)
	case has("CHAR", "CLOB", "TEXT"):
		c.Kind = sqliteTextKinds[collation]
	case has("BLOB"):
		c.Kind = keying.Bytes
	case typ == "UUID", typ == "GUID":
		// The affinity is numeric: text that looks like a number is stored as one, and any other as it is.
		c.Kind, c.Computed = sqliteTextKinds[collation], true
	}
}

func (s sqlite) listRelations(ctx context.Context) ([]relationName, error) {
	return queryNames(ctx, s.q, `SELECT 'main', name FROM main.sqlite_master WHERE type IN ('table', 'view')`)
}

func (sqlite) addTableEdges(context.Context, *graph, []relationName) error { return nil }

// sqliteTriggersAndReplaces lists the triggers, and the tables that may have a REPLACE constraint.
const sqliteTriggersAndReplaces = `SELECT type, tbl_name, sql FROM main.sqlite_master WHERE type = 'trigger' OR type = 'table' AND instr(upper(sql), 'REPLACE')
UNION ALL SELECT type, tbl_name, sql FROM temp.sqlite_master WHERE type = 'trigger'`

// sqliteKeys ignores PRAGMA foreign_keys, which each connection sets for itself.
// A key that names no column of its parent refers to the primary key.
const sqliteKeys = `SELECT m.name, k.id, k."table", k.on_delete, k.on_update, k."from",
	CASE WHEN k.on_update NOT IN ('NO ACTION', 'RESTRICT') THEN (SELECT CASE WHEN hidden = 0 THEN name END
		FROM pragma_table_xinfo(k."table", 'main') WHERE name = k."to" COLLATE NOCASE OR k."to" IS NULL AND pk = k.seq + 1) END
FROM main.sqlite_master m, pragma_foreign_key_list(m.name, 'main') k
WHERE m.type = 'table' AND instr(upper(m.sql), 'REFERENCES') ORDER BY m.name, k.id, k.seq`

func (s sqlite) addGlobalDefinitions(ctx context.Context, g *graph) error {
	names, err := s.listRelations(ctx)
	if err != nil {
		return err
	}
	if err := s.addFunctions(ctx, g); err != nil {
		return err
	}
	byLowerName := map[string]relationName{} // DDL may name a table in any case
	for _, r := range names {
		byLowerName[sqltext.LowerASCII(r.Table)] = r
	}
	rows, err := queryText(ctx, s.q, sqliteTriggersAndReplaces)
	if err != nil {
		return err
	}
	for _, r := range rows {
		table, ok := byLowerName[sqltext.LowerASCII(r[1])]
		if !ok {
			table = relationName{Schema: "temp", Table: r[1]}
		}
		if r[0] == "trigger" {
			on, body, selfUpdates := parseTrigger(r[2], table.Table)
			g.triggers = append(g.triggers, trigger{table: table, on: on, code: g.parseRoutine(body, sqliteMain), selfUpdates: selfUpdates})
		} else if replacesOnConflict(r[2]) {
			g.replaces[table] = true
			g.addEdge(table, edge{from: table, on: sqltext.Insert | sqltext.Update, effect: sqltext.Delete, kind: sameRows})
		}
	}
	if rows, err = queryText(ctx, s.q, sqliteKeys); err != nil {
		return err
	}
	var k foreignKey
	for i, r := range rows {
		k.columns, k.parentColumns = append(k.columns, r[5]), append(k.parentColumns, r[6])
		if i+1 < len(rows) && slices.Equal(rows[i+1][:2], r[:2]) {
			continue
		}
		k.child, k.parent, k.onDelete, k.onUpdate = byLowerName[sqltext.LowerASCII(r[0])], byLowerName[sqltext.LowerASCII(r[2])], r[3], r[4]
		if slices.Contains(k.parentColumns, "") { // generated, so any update may change it
			k.parentColumns = nil
		} else {
			k.parentColumns = append(k.parentColumns, rowidNames...)
		}
		if k.parent.Table != "" {
			g.addForeignKey(k)
		}
		k = foreignKey{}
	}
	return nil
}
