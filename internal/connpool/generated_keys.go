package connpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// A generatedInsert is an insert whose keys the database chooses. It is recorded in tx once
// they are known, since without them every null and the Bloom filter would be invalidated.
type generatedInsert struct {
	table    *keying.Table
	rowCount int
	keys     []any // as the database returned them
	// hasAllKeys is set if keys is complete, though a conflict may have left it shorter than rowCount.
	hasAllKeys bool
	tx         *transaction
	// ownsTransaction is set if tx was begun for an autocommit insert, to keep a Bloom filter valid.
	ownsTransaction bool
}

// beginGeneratedInsert sets w.insert if w is an insert whose keys will be known before its commit.
func (w *write) beginGeneratedInsert(ctx context.Context) error {
	target := w.target
	table, rowCount, ok := w.client.GetRegistry().MatchGeneratedInsert(w.statement)
	switch {
	case !ok:
	case target.tx != nil && target.tx.hasNoImplicitCommit():
		w.insert = &generatedInsert{table: table, rowCount: rowCount, tx: target.tx}
	case target.DB != nil && table.HasBloomFilter && !w.interceptor.manual.isOpen(target):
		tx, err := target.DB.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		w.insert = &generatedInsert{table: table, rowCount: rowCount, tx: w.interceptor.newTransaction(ctx, tx, target.DB), ownsTransaction: true}
	}
	return nil
}

func (w *write) finishGeneratedInsert(outcome error) error {
	insert, registry := w.insert, w.client.GetRegistry()
	insert.tx.updatePendingChange(func(change *keying.Change) {
		if outcome == nil {
			change.AddGenerated(registry, w.statement, insert.keys, insert.hasAllKeys)
		} else {
			change.Add(registry, w.statement)
		}
	})
	if !insert.ownsTransaction {
		return outcome
	}
	if errors.Is(outcome, errNotSent) {
		go insert.tx.Rollback() //nolint:errcheck // the panic may have left the transaction locked
		return outcome
	}
	// Whatever the statement did would have been committed without the plugin.
	if err := insert.tx.Commit(); outcome == nil {
		return err
	}
	return outcome
}

// exec runs the statement, and records the keys of a generatedInsert if they are available.
func (w *write) exec(ctx context.Context, pool gorm.ConnPool, query string, args []any) (sql.Result, error) {
	insert, dialect := w.insert, w.interceptor.dialect
	if insert == nil {
		return pool.ExecContext(ctx, query, args...)
	}
	if dialect == sqltext.Postgres && insert.table.HasBloomFilter && acceptsReturning(query) {
		table := dialect.Quote(insert.table.Name)
		if w.statement.Script.Writes[0].Table.Schema != "" {
			table = dialect.Quote(insert.table.Schema) + "." + table
		}
		if isAllowed, err := catalog.CanReturnColumn(ctx, insert.tx.inner, table, insert.table.Key[0].Name); err != nil {
			return nil, err
		} else if isAllowed {
			return insert.execReturning(ctx, pool, query, args)
		}
	}
	var increment int64
	if dialect == sqltext.MySQL && insert.table.HasBloomFilter && insert.rowCount > 1 {
		increment = w.readKeyIncrement(ctx) // afterwards it would reset ROW_COUNT() and the warnings
	}
	result, err := pool.ExecContext(ctx, query, args...)
	if err != nil || !insert.table.Key[0].AutoIncrement {
		return result, err
	}
	id, err := result.LastInsertId()
	switch {
	case err != nil:
	case id <= 0:
		affectedCount, err := result.RowsAffected()
		insert.hasAllKeys = err == nil && affectedCount == 0
	case insert.rowCount == 1:
		insert.keys = []any{id}
	case increment > 0:
		for i := range int64(insert.rowCount) {
			insert.keys = append(insert.keys, uint64(id)+uint64(i*increment))
		}
	}
	return result, nil
}

// readKeyIncrement returns the distance between the keys of a multi-row MySQL insert,
// or 0 if unknown. InnoDB reserves them in one step in every innodb_autoinc_lock_mode,
// since the row count is known. The increment is the session's, so it is asked each time.
func (w *write) readKeyIncrement(ctx context.Context) (increment int64) {
	const query = `SELECT @@auto_increment_increment FROM information_schema.TABLES
		WHERE TABLE_SCHEMA = COALESCE(NULLIF(?, ''), DATABASE()) AND TABLE_NAME = ? AND ENGINE = 'InnoDB' AND @@version NOT LIKE '%TiDB%' LIMIT 1`
	table := w.statement.Script.Writes[0].Table
	_ = w.insert.tx.inner.QueryRowContext(ctx, query, table.Schema, table.Table).Scan(&increment)
	return increment
}

func acceptsReturning(insert string) bool {
	return !strings.Contains(strings.ToLower(insert), "returning") && !strings.Contains(strings.TrimRight(insert, "; \t\r\n"), ";")
}

// execReturning stands in for Exec on PostgreSQL, whose drivers' only result is
// the number of rows.
func (g *generatedInsert) execReturning(ctx context.Context, pool gorm.ConnPool, query string, args []any) (sql.Result, error) {
	column := sqltext.Postgres.Quote(g.table.Key[0].Name)
	rows, err := pool.QueryContext(ctx, strings.TrimRight(query, "; \t\r\n")+"\nRETURNING "+column, args...)
	if err != nil {
		return nil, err
	}
	_, inserted, err := row.Read(rows)
	keys := make([]any, len(inserted))
	for i, r := range inserted {
		keys[i] = r.Value(0)
	}
	g.keys, g.hasAllKeys = keys, true
	return driver.RowsAffected(len(keys)), err
}

// recordKeys returns rows, wrapped to record the key column of GORM's RETURNING clause.
// The models are no source of keys: one may be listed twice, or changed by a Scanner.
func (w *write) recordKeys(db *gorm.DB, rows *sql.Rows) *sql.Rows {
	if w.insert == nil || db == nil {
		return rows
	}
	name := w.insert.table.Key[0].Name
	returning, isReturning := db.Statement.Clauses["RETURNING"].Expression.(clause.Returning)
	columns, _ := rows.Columns()
	index := slices.Index(returning.Columns, clause.Column{Name: name})
	if isReturning && len(returning.Columns) == 0 { // RETURNING *
		index = slices.Index(columns, name)
	} else if len(columns) != len(returning.Columns) {
		return rows
	}
	if index < 0 || columns[index] != name {
		return rows
	}
	recording := &forwardedRows{rows: rows, onRow: func(r *forwardedRows) {
		var key any
		if r.ScanColumn(driver.ScanContext{}, index, &key) == nil {
			w.insert.keys = append(w.insert.keys, key)
		} else {
			w.insert.hasAllKeys = false
		}
	}}
	// The real rows watch the statement's context.
	wrapped, err := w.interceptor.rowsDB.QueryContext(context.Background(), "", recording)
	if err != nil {
		return rows // the cache is closed
	}
	w.insert.hasAllKeys = true
	return wrapped
}
