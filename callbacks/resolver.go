package callbacks

import (
	"gorm.io/gorm"
)

// The names that gorm.io/plugin/dbresolver gives its callback and its setting.
const (
	resolverCallback     = "gorm:db_resolver"
	resolverWriteSetting = "gorm:db_resolver:write"
)

// WrapResolver wraps the pools that dbresolver chooses, once it is registered.
// Clauses(dbresolver.Write) runs the same callback, so its transactions are seen.
func (r *Reader) WrapResolver() error {
	queries := r.DB.Callback().Query()
	resolve := queries.Get(resolverCallback)
	if resolve == nil || !r.resolve.CompareAndSwap(nil, &resolve) {
		return nil
	}
	return queries.Before("*").Replace(resolverCallback, func(db *gorm.DB) {
		resolve(db)
		db.Statement.ConnPool = r.Interceptor.WrapResolvedPool(db.Statement.ConnPool)
	})
}

// resolvePrimary returns the pool that dbresolver would send the statement to if it were a
// write, or nil if no resolver has the table. A replica may lag, so nothing is loaded from one.
func (r *Reader) resolvePrimary(db *gorm.DB) gorm.ConnPool {
	stmt := db.Statement
	pool, ctx := stmt.ConnPool, stmt.Context
	if _, wasSet := stmt.Settings.LoadOrStore(resolverWriteSetting, struct{}{}); !wasSet {
		defer stmt.Settings.Delete(resolverWriteSetting)
	}
	defer func() { stmt.ConnPool, stmt.Context = pool, ctx }()
	stmt.ConnPool = nil
	(*r.resolve.Load())(db)
	return stmt.ConnPool
}
