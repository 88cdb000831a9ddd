package catalog

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// sqliteMasterIndex finds an ordinary table's row in sqlite_master, which has no index of its own.
// Its row ids are only hints: each lookup verifies the name.
type sqliteMasterIndex struct {
	rowIDs atomic.Pointer[map[string]int]
}

// isOrdinaryTable reports whether the index shows that name, as it is spelled, means an
// ordinary table of the main database. It avoids pragma_table_list's scan of all tables.
func (index *sqliteMasterIndex) isOrdinaryTable(ctx context.Context, q Queryer, name sqltext.Name) (bool, error) {
	if index == nil || name.Schema != "" && name.Schema != sqliteMain {
		return false, nil
	}
	rowIDs := index.rowIDs.Load()
	if rowIDs == nil {
		return false, nil
	}
	rows, err := queryText(ctx, q, `SELECT 1 FROM main.sqlite_master m WHERE m.rowid = ? AND m.type = 'table' AND m.name = ? AND m.rootpage > 0
		AND NOT EXISTS (SELECT 1 FROM sqlite_temp_master t WHERE t.name = m.name COLLATE NOCASE)`, (*rowIDs)[name.Table], name.Table)
	return len(rows) > 0, err
}

// readDDL returns the CREATE TABLE statement of a table in the main database.
func (index *sqliteMasterIndex) readDDL(ctx context.Context, q Queryer, table string) (textRow, error) {
	const selectDDL = `SELECT sql FROM main.sqlite_master WHERE rowid = ? AND type = 'table' AND name = ?`
	if rowIDs := index.rowIDs.Load(); rowIDs != nil {
		if ddl, err := queryOne(ctx, q, selectDDL, (*rowIDs)[table], table); !errors.Is(err, sql.ErrNoRows) {
			return ddl, err
		}
	}
	rows, err := queryText(ctx, q, `SELECT name, rowid FROM main.sqlite_master
		WHERE type = 'table' AND name IN (SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table')`)
	if err != nil {
		return nil, err
	}
	rowIDs := make(map[string]int, len(rows))
	for _, r := range rows {
		rowIDs[r[0]] = r.getInt(1)
	}
	index.rowIDs.Store(&rowIDs)
	return queryOne(ctx, q, selectDDL, rowIDs[table], table)
}
