package catalog

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/gormcache/gormcache/internal/sqldriver"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// mysql reads information_schema on MySQL and MariaDB, which shows a user only
// what it has privileges on. MariaDB opens every table that a query does not
// rule out by comparing its schema and name with constants, so nothing is joined.
type mysql struct {
	q       Queryer
	session textRow // see mysqlSession
	visible []relationName
}

const (
	mysqlSession = `SELECT DATABASE(), @@lower_case_table_names <> 0, @@version LIKE '%MariaDB%',
		@@character_set_client, @@character_set_connection, @@character_set_results, CURRENT_USER() LIMIT 1`
	// mysqlAccount is the index of CURRENT_USER() in mysqlSession.
	mysqlAccount = 6

	mysqlWhereTable      = ` WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?`
	mysqlNotSystemSchema = ` NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')`
	// mysqlNoLimit overrides a session's sql_select_limit.
	mysqlNoLimit = ` LIMIT 1000000000`
)

func (m *mysql) isSameName(a, b relationName) bool {
	return a == b || m.session.getBool(1) && toLower(a) == toLower(b)
}

func (m *mysql) findRelation(ctx context.Context, name sqltext.Name) (_ *relation, err error) {
	if m.session == nil {
		if m.session, err = queryOne(ctx, m.q, mysqlSession); err != nil {
			return nil, err
		}
	}
	if name.Schema == "" {
		name.Schema = m.session[0]
	}
	if name.Schema == "" || name.Table == "" {
		return nil, nil
	}
	rows, err := queryText(ctx, m.q, `SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE, TABLE_SCHEMA`+mysqlNotSystemSchema+
		` FROM information_schema.TABLES`+mysqlWhereTable+mysqlNoLimit, name.Schema, name.Table)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(rows, func(r textRow) bool { return !r.getBool(4) || m.isSameName(r.getName(0), name) })
	if i < 0 {
		return m.findTemporaryTable(ctx, name)
	}
	row := rows[i]
	r := &relation{relationName: row.getName(0), isView: row[2] == "VIEW", isSystemVersioned: row[2] == "SYSTEM VERSIONED"}
	switch {
	case !row.getBool(4):
		r.uncacheableReason = reasonSystem
	case r.isView:
		rows, err = queryText(ctx, m.q, `SELECT VIEW_DEFINITION FROM information_schema.VIEWS`+mysqlWhereTable+mysqlNoLimit, r.Schema, r.Table)
		if len(rows) > 0 {
			r.definition = rows[0][0]
		}
		r.missingGrant = m.formatGrant("SHOW VIEW, SELECT", r.Schema)
	case row[2] == "SEQUENCE":
		r.uncacheableReason = "it is a sequence"
	case !slices.Contains([]string{"innodb", "rocksdb", "tokudb"}, strings.ToLower(row[3])):
		// The others keep rows elsewhere, or show writes that are never committed.
		r.uncacheableReason = "its engine, " + row[3] + ", is not a local, transactional one"
	default:
		if shadow, err := m.findTemporaryTable(ctx, r.relationName); shadow != nil || err != nil {
			return shadow, err
		}
	}
	return r, err
}

// findTemporaryTable returns the session's temporary table of that name, which information_schema omits.
func (m *mysql) findTemporaryTable(ctx context.Context, name relationName) (*relation, error) {
	row, err := queryOne(ctx, m.q, "SHOW CREATE TABLE "+sqltext.MySQL.QuoteName(name))
	if sqldriver.IsMySQLError(err, sqldriver.MySQLUnknownTable, sqldriver.MySQLTableDenied, sqldriver.MySQLDatabaseDenied,
		sqldriver.MySQLUnknownDatabase, sqldriver.MySQLInvalidDatabaseName, sqldriver.MySQLInvalidTableName) {
		return nil, nil
	}
	if err != nil || !strings.HasPrefix(row[1], "CREATE TEMPORARY") {
		return nil, err
	}
	return &relation{relationName: name, uncacheableReason: reasonTemporary}, nil
}

func (m *mysql) readColumnsAndIndexes(ctx context.Context, r *relation) ([]keying.Column, []index, error) {
	if r.uncacheableReason != "" {
		return nil, nil, nil
	}
	// The catalog omits the columns that the user has no privilege on, so only a query shows
	// whether all are readable.
	_, err := queryText(ctx, m.q, "SELECT * FROM "+sqltext.MySQL.QuoteName(r.relationName)+" LIMIT 0")
	if sqldriver.IsMySQLError(err, sqldriver.MySQLTableDenied, sqldriver.MySQLColumnDenied, sqldriver.MySQLInvalidView) {
		r.uncacheableReason = reasonUnreadable
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	rows, err := queryText(ctx, m.q, `SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, COLLATION_NAME, CHARACTER_MAXIMUM_LENGTH, EXTRA, GENERATION_EXPRESSION
		FROM information_schema.COLUMNS`+mysqlWhereTable+` ORDER BY ORDINAL_POSITION`+mysqlNoLimit, r.Schema, r.Table)
	if err != nil {
		return nil, nil, err
	}
	var columns []keying.Column
	for _, row := range rows {
		if !strings.Contains(strings.ToUpper(row[5]), "INVISIBLE") {
			columns = append(columns, parseMySQLColumn(row, m.session[3:mysqlAccount]))
		}
		r.classes.add(row[0], classifyType(row[1]))
	}
	for _, row := range rows {
		if !strings.Contains(row[5], "VIRTUAL") {
			continue
		}
		// MariaDB lets a column that is computed on each read depend on the clock or the session.
		script := sqltext.Parse(sqltext.MySQL, "SELECT "+row[6])
		if m.session.getBool(2) && !script.Deterministic || readsClock(&script.Conversions, []*ColumnClasses{&r.classes}) {
			r.uncacheableReason = "its virtual column " + strconv.Quote(row[0]) + " may change without a write"
		}
	}
	rows, err = queryText(ctx, m.q, `SELECT INDEX_NAME, COLUMN_NAME, INDEX_NAME = 'PRIMARY', SUB_PART IS NULL
		FROM information_schema.STATISTICS`+mysqlWhereTable+` AND NON_UNIQUE = 0 ORDER BY INDEX_NAME, SEQ_IN_INDEX`+mysqlNoLimit, r.Schema, r.Table)
	return columns, groupIndexes(rows), err
}

func (m *mysql) listRelations(ctx context.Context) (_ []relationName, err error) {
	if m.visible == nil {
		m.visible, err = queryNames(ctx, m.q, `SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA`+mysqlNotSystemSchema+mysqlNoLimit)
	}
	return m.visible, err
}
