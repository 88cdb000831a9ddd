package catalog

import (
	"context"
	"database/sql"

	"github.com/gormcache/gormcache/internal/sqldriver"
)

// LoadTypeMap returns the codecs with which a PostgreSQL pool's driver scans
// columns itself, or nil if it leaves every conversion to database/sql.
func LoadTypeMap(ctx context.Context, pool *sql.DB) (*sqldriver.TypeMap, error) {
	if native, err := scansNatively(ctx, pool); err != nil || !native {
		return nil, err
	}
	return sqldriver.OpenTypeMap(ctx, pool)
}

// scansNatively tests the behaviour, since a wrapper around pgx may or may not
// forward driver.RowsColumnScanner.
func scansNatively(ctx context.Context, q Queryer) (bool, error) {
	rows, err := q.QueryContext(ctx, QueryMarker+` SELECT '{1}'::int4[]`)
	if err != nil {
		return false, err
	}
	defer func() { _ = rows.Close() }() // rows.Err has reported any failure
	native := rows.Next() && rows.Scan(new([]int32)) == nil
	return native, rows.Err()
}
