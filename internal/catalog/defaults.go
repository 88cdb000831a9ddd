package catalog

import (
	"context"
	"fmt"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

const postgresDefaults = `SELECT setconfig::text FROM pg_db_role_setting
	WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
		AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user)) ORDER BY setdatabase, setrole`

// ReadDefaults returns a digest of the settings that a PostgreSQL or MySQL server gives to new connections.
func ReadDefaults(ctx context.Context, d sqltext.Dialect, q Queryer) (string, error) {
	text := postgresDefaults
	if d == sqltext.MySQL {
		text = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('" + strings.Join(mysqlFormatSettings, "', '") + "')"
	}
	rows, err := queryText(ctx, q, text)
	return digest([]string{fmt.Sprint(rows)}), err
}
