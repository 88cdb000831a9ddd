package catalog

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
)

// QueryMarker starts every query of this package, so that logs and tests can tell them apart.
const QueryMarker = "/* gormcache:catalog */"

// Queryer runs queries. Each result is closed before the next query is sent,
// so a pool of one connection will do.
type Queryer interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// textRow is a row as text, the one form that every driver and DSN can give. NULL is "".
type textRow []string

func (r textRow) getBool(i int) bool { return isTrue(r[i]) }

// isTrue parses a boolean in any spelling that a server or a driver uses.
func isTrue(text string) bool {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "on", "yes", "y", "\x01":
		return true
	}
	number, err := strconv.ParseInt(text, 10, 64)
	return err == nil && number != 0
}

// getInt returns 0 for NULL.
func (r textRow) getInt(i int) int {
	n, _ := strconv.Atoi(r[i])
	return n
}

// getName reads a schema and a name, starting at i.
func (r textRow) getName(i int) relationName { return relationName{Schema: r[i], Table: r[i+1]} }

// queryText returns all rows as text.
func queryText(ctx context.Context, q Queryer, text string, args ...any) ([]textRow, error) {
	_, rows, err := queryValues[sql.NullString](ctx, q, text, args...)
	records := make([]textRow, len(rows))
	for i, row := range rows {
		records[i] = make(textRow, len(row))
		for j, v := range row {
			records[i][j] = v.String
		}
	}
	return records, err
}

// queryNames runs a query for schemas and names.
func queryNames(ctx context.Context, q Queryer, text string) ([]relationName, error) {
	rows, err := queryText(ctx, q, text)
	refs := make([]relationName, len(rows))
	for i, r := range rows {
		refs[i] = r.getName(0)
	}
	return refs, err
}

// queryOne runs a query that must give a row.
func queryOne(ctx context.Context, q Queryer, text string, args ...any) (textRow, error) {
	rows, err := queryText(ctx, q, text, args...)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, sql.ErrNoRows
	}
	return rows[0], nil
}

func queryValues[T any](ctx context.Context, q Queryer, text string, args ...any) (columns []string, all [][]T, err error) {
	rows, err := q.QueryContext(ctx, QueryMarker+" "+text, args...)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = rows.Close() }() // rows.Err has reported any failure
	if columns, err = rows.Columns(); err != nil {
		return nil, nil, err
	}
	dest := make([]any, len(columns))
	for rows.Next() {
		row := make([]T, len(columns))
		for i := range row {
			dest[i] = &row[i]
		}
		if err := rows.Scan(dest...); err != nil {
			return nil, nil, err
		}
		all = append(all, row)
	}
	return columns, all, rows.Err()
}
