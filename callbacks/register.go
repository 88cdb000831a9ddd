// Package callbacks is the adapter between GORM's callbacks and the cache: read.go serves
// queries, and every other statement goes to internal/connpool. It is not public API.
package callbacks

import (
	"errors"
	"fmt"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// A callbackProcessor is one of GORM's callback processors, whose type is unexported.
type callbackProcessor interface {
	Get(name string) func(*gorm.DB)
	Replace(name string, fn func(*gorm.DB)) error
}

// Register wraps the callbacks and the pool of the Reader's gorm.DB. Callbacks are replaced
// rather than added: where GORM sorts an added one depends on its configuration.
func Register(r *Reader) error {
	chains := r.DB.Callback()
	var failures []error
	wrap := func(processor callbackProcessor, name string, wrapper func(db *gorm.DB, original func(*gorm.DB))) {
		if original := processor.Get(name); original != nil {
			failures = append(failures, processor.Replace(name, func(db *gorm.DB) { wrapper(db, original) }))
		}
	}
	interceptWrites := func(closesRows bool) func(*gorm.DB, func(*gorm.DB)) {
		return func(db *gorm.DB, original func(*gorm.DB)) { r.runStatement(db, original, closesRows) }
	}
	wrap(chains.Query(), "gorm:query", r.runQuery)
	wrap(chains.Create(), "gorm:create", interceptWrites(true))
	wrap(chains.Update(), "gorm:update", interceptWrites(true))
	wrap(chains.Delete(), "gorm:delete", interceptWrites(true))
	wrap(chains.Raw(), "gorm:raw", interceptWrites(true))
	wrap(chains.Row(), "gorm:row", interceptWrites(false))
	for _, processor := range []callbackProcessor{chains.Create(), chains.Update(), chains.Delete()} {
		wrap(processor, "gorm:begin_transaction", r.Interceptor.BeginDefaultTransaction)
	}
	r.Interceptor.Install(r.DB)
	return errors.Join(append(failures, r.WrapResolver())...)
}

// runStatement sends a statement to the database, through the Interceptor.
func (r *Reader) runStatement(db *gorm.DB, original func(*gorm.DB), closesRows bool) {
	if db.DryRun || db.Error != nil {
		original(db)
		r.explainStatement(db)
		return
	}
	r.Interceptor.RunCallback(db, original, closesRows)
}

// GetDialect returns the SQL dialect of db.
func GetDialect(db *gorm.DB) (sqltext.Dialect, error) {
	if db.Dialector == nil {
		return 0, errors.New("the gorm.DB has no dialector")
	}
	switch name := db.Name(); name {
	case "postgres":
		return sqltext.Postgres, nil
	case "mysql":
		return sqltext.MySQL, nil
	case "sqlite", "sqlite3":
		return sqltext.SQLite, nil
	default:
		return 0, fmt.Errorf("the dialect %q is not supported: use postgres, mysql or sqlite", name)
	}
}

// ParseModel returns GORM's schema of a model.
func ParseModel(db *gorm.DB, value any) (*schema.Schema, error) {
	stmt := gorm.Statement{DB: db}
	if err := stmt.Parse(value); err != nil {
		return nil, fmt.Errorf("%T is not a model: %w", value, err)
	}
	return stmt.Schema, nil
}
