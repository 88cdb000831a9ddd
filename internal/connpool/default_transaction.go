package connpool

import "gorm.io/gorm"

// BeginDefaultTransaction runs GORM's callback that begins the transaction of one Create,
// Update or Delete. It wraps the transaction if the handle's pool was not wrapped.
func (i *Interceptor) BeginDefaultTransaction(db *gorm.DB, begin func(*gorm.DB)) {
	stmt := db.Statement
	before := Unwrap(stmt.ConnPool)
	if _, isWrapped := db.ConnPool.(*wrappedPool); isWrapped && before.isOtherPluginTx {
		// A pool like gorm.io/sharding's begins no transaction over a *sql.DB. Over a
		// wrappedPool it would, and the statement would bypass its rewriting.
		return
	}
	if before.DB != nil && db.Error == nil && !db.DryRun {
		i.loadPoolMetadata(stmt.Context, before.DB)
	}
	begin(db)
	after := Unwrap(stmt.ConnPool)
	if after.tx != nil && before.tx == nil {
		after.tx.isSingleStatement = isSingleStatement(stmt)
	}
	if before.unwrappedTx != nil || after.unwrappedTx == nil || isForwarded(after) {
		return
	}
	pool, _ := db.DB()
	tx := i.newTransaction(stmt.Context, after.unwrappedTx, pool)
	if prepared, ok := stmt.ConnPool.(*gorm.PreparedStmtTX); ok {
		prepared.Tx = tx
	} else {
		stmt.ConnPool = tx
	}
}

// isSingleStatement reports whether neither associations nor hooks will add to a default transaction.
func isSingleStatement(stmt *gorm.Statement) bool {
	s := stmt.Schema
	return s == nil || len(s.Relationships.Relations) == 0 && (stmt.SkipHooks || !s.AfterSave && !s.AfterCreate && !s.AfterUpdate && !s.AfterDelete)
}
