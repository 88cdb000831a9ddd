package catalog

import (
	"context"
	"path/filepath"
)

// SQLiteConnection is what one connection has besides the main database.
type SQLiteConnection struct {
	// Attached holds the Identity.Database of each attached file.
	Attached             []string
	HasTemporaryTriggers bool
}

// ReadSQLiteConnection describes the connection that answers q.
func ReadSQLiteConnection(ctx context.Context, q Queryer) (c SQLiteConnection, err error) {
	rows, err := queryText(ctx, q, `SELECT file FROM pragma_database_list WHERE name <> 'main' AND file <> ''
		UNION SELECT '' FROM sqlite_temp_master WHERE type = 'trigger'`)
	for _, r := range rows {
		if r[0] == "" {
			c.HasTemporaryTriggers = true
		} else if name, err := filepath.EvalSymlinks(r[0]); err == nil {
			c.Attached = append(c.Attached, name)
		}
	}
	return c, err
}
