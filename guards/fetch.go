package guards

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqldriver"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

const (
	// loadTimeout is a load's own deadline, from when its query is sent.
	loadTimeout = 30 * time.Second
	// maxCompositeKeys keeps a query's OR within SQLite's depth of expressions.
	maxCompositeKeys = 500
)

// A Database is a primary that rows are loaded from.
type Database struct {
	Pool    *sql.DB
	Dialect sqltext.Dialect
	*poolState
	// conditions is nil unless the Database is from WithGuard.
	conditions *conditions
}

// poolState is what all the Databases of one pool share.
type poolState struct {
	limiter  limiter
	verifier verifier
}

// NewDatabase returns a Database whose loads keep within limits.
func NewDatabase(pool *sql.DB, dialect sqltext.Dialect, limits Limits) *Database {
	db := &Database{Pool: pool, Dialect: dialect, poolState: new(poolState)}
	if dialect != sqltext.SQLite {
		db.RequireVerification(VerifyInStatement)
	}
	db.limiter.init(pool, limits)
	return db
}

// buildPlaceholder returns the placeholder of the nth argument, from 1.
func (db *Database) buildPlaceholder(n int) string {
	if db.Dialect == sqltext.Postgres {
		return "$" + strconv.Itoa(n)
	}
	return "?"
}

// fetchRows loads whole rows, soft-deleted ones too, so that one entry serves
// every read of the key.
func (t *Table) fetchRows(ctx context.Context, keyer *keying.Keyer, keys []string) (map[string]string, error) {
	if t.backoff.isSuspended(t.cache.now()) {
		return nil, ErrMustBypass
	}
	size := len(keys)
	if len(keyer.Index()) > 1 {
		size = maxCompositeKeys
	}
	found := make(map[string]string, len(keys))
	for part := range slices.Chunk(keys, size) {
		text, args := t.buildSelect(keyer, part)
		set, err := t.query(ctx, statement{text: text, args: args})
		// Such an error is about the load's own SQL, so the caller's may not fail.
		if sqldriver.IsSchemaMismatch(err) || err == nil && !t.hasColumns(set.Columns) {
			t.needsDescription.Store(true)
			t.backoff.recordDefinitionError(t.cache.now())
			err = ErrMustBypass
		} else if err == nil {
			t.backoff.recordSuccess()
		}
		if err == nil && !assignRowsToKeys(keyer, part, set.Rows, found) {
			err = ErrMustBypass
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// hasColumns reports whether a result has the columns that the table was
// described with, and has it described again if not.
func (t *Table) hasColumns(columns []string) bool {
	same := slices.Equal(columns, t.Definition.Columns)
	if !same {
		t.needsDescription.Store(true)
	}
	return same
}

// assignRowsToKeys stores rows in found under the keys that found them, and reports whether it
// could: under an accent-insensitive collation "abc" also finds "ábc", which has no key.
func assignRowsToKeys(keyer *keying.Keyer, keys []string, rows []row.Row, found map[string]string) bool {
	if len(keys) == 1 && len(rows) == 1 {
		found[keys[0]] = string(rows[0])
		return true
	}
	requested := make(map[string]bool, len(keys))
	for _, key := range keys {
		requested[key] = true
	}
	var key []byte
	for _, r := range rows {
		var ok bool
		if key, ok = keyer.AppendRow(key[:0], r); !ok || !requested[string(key)] {
			return false
		}
		delete(requested, string(key))
		found[string(key)] = string(r)
	}
	return true
}

// buildSelect names the table as callers do. Where a search path resolves that name, the
// key's columns are qualified in full, so the query fails if it has come to mean another table.
func (t *Table) buildSelect(keyer *keying.Keyer, keys []string) (text string, args []any) {
	db, index, qualifier := t.Database, keyer.Index(), ""
	if db.Dialect == sqltext.Postgres && t.CallerTableName != t.QualifiedName {
		qualifier = t.QualifiedName + "."
	}
	terms := make([]string, len(keys))
	for i, key := range keys {
		values, _ := keyer.ParseKey(key) // the Keyer made it
		if len(keys) > 1 && len(index) == 1 {
			args = append(args, values[0])
			terms[i] = db.buildPlaceholder(len(args))
			continue
		}
		parts := make([]string, len(index))
		for n, column := range index {
			args = append(args, values[n])
			parts[n] = qualifier + db.Dialect.Quote(column.Name) + " = " + db.buildPlaceholder(len(args))
		}
		terms[i] = strings.Join(parts, " AND ")
	}
	text = "SELECT * FROM " + t.CallerTableName + " WHERE "
	if len(keys) > 1 && len(index) == 1 {
		return text + qualifier + db.Dialect.Quote(index[0].Name) + " IN (" + strings.Join(terms, ",") + ")", args
	}
	return text + strings.Join(terms, " OR "), args
}

// query runs one load's query and counts it.
func (t *Table) query(ctx context.Context, s statement) (set row.Set, err error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer func() {
		cancel()
		// This is not the caller's goroutine, so nobody else could recover it.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("gormcache: the database driver panicked: %v", cause)
		}
		t.Stats.Loads.Add(1)
		t.Stats.LoadLatency.Observe(time.Since(began))
		if errors.Is(err, row.ErrUnsupported) {
			err = ErrMustBypass
		} else if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, errUnverified) {
			t.Stats.LoadErrors.Add(1)
		}
	}()
	err = t.queryPrimary(ctx, s, func(rows *sql.Rows) (err error) {
		var typesErr error
		if t.Database.Dialect == sqltext.Postgres {
			set.Types, typesErr = row.ReadTypes(rows)
		}
		set.Columns, set.Rows, err = row.Read(rows)
		return cmp.Or(err, typesErr)
	})
	return set, err
}
