package catalog

import "context"

// CanReturnColumn reports whether RETURNING column may be added to an INSERT into the
// PostgreSQL table, whose name is quoted.
func CanReturnColumn(ctx context.Context, q Queryer, table, column string) (bool, error) {
	rows, err := queryText(ctx, q, `SELECT has_column_privilege(c.oid, a.attnum, 'SELECT') AND NOT c.relhasrules
		FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid WHERE c.oid = to_regclass($1::text) AND a.attname = $2::text`, table, column)
	return len(rows) == 1 && rows[0].getBool(0), err
}
