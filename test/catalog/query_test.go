package catalog_test

import (
	"cmp"
	"context"
	"database/sql"

	. "github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// The expected values of Description.UncacheableReason.
const (
	reasonReplica    = "the server is a replica or read-only, so it may lag: open GORM on the primary, and add replicas with dbresolver"
	reasonDirtyReads = "the connection reads uncommitted rows"
	reasonGaleraNode = "a Galera node may lag behind the node that took a write: add wsrep_sync_wait=1 to the DSN"
	reasonUnreadable = "the user may not select all of its columns"
)

var rowOps = [...]sqltext.Op{sqltext.Insert, sqltext.Update, sqltext.Delete}

// queryValues returns the column names and all rows of a query, which the statement counter ignores.
func queryValues[T any](ctx context.Context, q Queryer, text string, args ...any) (columns []string, values [][]T, err error) {
	rows, err := q.QueryContext(ctx, QueryMarker+" "+text, args...)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	columns, err = rows.Columns()
	for err == nil && rows.Next() {
		row, pointers := make([]T, len(columns)), []any{}
		for i := range row {
			pointers = append(pointers, &row[i])
		}
		values, err = append(values, row), rows.Scan(pointers...)
	}
	return columns, values, cmp.Or(err, rows.Err())
}

// query returns all rows as text, with "" for NULL.
func query(ctx context.Context, q Queryer, text string) ([][]string, error) {
	_, rows, err := queryValues[sql.NullString](ctx, q, text)
	records := make([][]string, len(rows))
	for i, row := range rows {
		for _, value := range row {
			records[i] = append(records[i], value.String)
		}
	}
	return records, err
}

// queryOne returns the first row as text.
func queryOne(ctx context.Context, q Queryer, text string) ([]string, error) {
	rows, err := query(ctx, q, text)
	if err != nil || len(rows) == 0 {
		return nil, cmp.Or(err, sql.ErrNoRows)
	}
	return rows[0], nil
}
