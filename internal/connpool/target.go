package connpool

import (
	"cmp"
	"database/sql"

	"gorm.io/gorm"
)

// A Target is where a statement runs, beneath GORM's wrappers and this package's. If none
// of DB, Conn, tx and unwrappedTx is set, it is another plugin's pool.
type Target struct {
	DB   *sql.DB
	Conn *sql.Conn
	tx   *transaction
	// unwrappedTx is a transaction that was begun on a pool that is not wrapped.
	unwrappedTx *sql.Tx
	// connPool is the pool of Conn, if that is known.
	connPool *sql.DB

	// isOtherPluginTx is set for another plugin's pool that has Commit and Rollback.
	isOtherPluginTx bool
	// IsPrepared is set under GORM's PrepareStmt.
	IsPrepared bool
	// IsFromResolver is set if dbresolver chose it, so that it may be a replica.
	IsFromResolver bool
}

// Unwrap returns the Target of pool.
func Unwrap(pool gorm.ConnPool) (target Target) {
	for {
		switch p := pool.(type) {
		case *wrappedPool:
			pool, target.IsFromResolver = p.inner, target.IsFromResolver || p.isFromResolver
		case *preparedPool:
			pool = p.PreparedStmtDB
		case *gorm.PreparedStmtDB:
			pool, target.IsPrepared = p.ConnPool, true
		case *gorm.PreparedStmtTX:
			pool, target.IsPrepared = p.Tx, true
		case pinnedConn:
			pool, target.connPool = p.Conn, p.pool
		case *interceptingPool:
			pool = p.inner
		default:
			target.DB, _ = pool.(*sql.DB)
			target.Conn, _ = pool.(*sql.Conn)
			target.tx, _ = pool.(*transaction)
			target.unwrappedTx, _ = pool.(*sql.Tx)
			if target.DB == nil && target.tx == nil && target.unwrappedTx == nil {
				_, target.isOtherPluginTx = pool.(gorm.TxCommitter)
			}
			return target
		}
	}
}

// getPool returns the pool that the target belongs to, or nil if that is unknown.
func (t Target) getPool() *sql.DB {
	switch {
	case t.tx != nil:
		return t.tx.pool
	case t.unwrappedTx != nil:
		return getTransactionPool(t.unwrappedTx)
	}
	return cmp.Or(t.DB, t.connPool)
}

func getTransactionPool(tx *sql.Tx) *sql.DB {
	pool, _ := (&gorm.DB{Config: &gorm.Config{ConnPool: tx}}).DB() // cannot fail for a *sql.Tx
	return pool
}
