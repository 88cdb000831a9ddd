package guards

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqltext"
)

const (
	// transactionRoutingTime is how long queries run in transactions once a proxy has
	// sent a plain one to a replica and a transaction to the primary.
	transactionRoutingTime = 10 * time.Minute
	// redescribeInterval limits how often a wrong server has a table described again.
	redescribeInterval = time.Second
)

// errUnverified means that a query did not run on the table's primary server with
// the table's session settings, so its result is of no use.
var errUnverified = fmt.Errorf("%w: the query ran on another server or with other session settings", ErrMustBypass)

// A Verification is how a pool's queries prove where and how they ran.
type Verification int32

// The levels of Verification, from least to most costly.
const (
	// VerifyNothing suits a SQLite pool whose settings have not changed.
	VerifyNothing Verification = iota
	// VerifyInStatement adds the condition of a catalog.Guard to each query.
	VerifyInStatement
	// VerifyInTransaction also sets the isolation level of each query.
	VerifyInTransaction
)

// A verifier is the state that the tables of one pool share.
type verifier struct {
	level atomic.Int32
	// transactionsUntil is a time on the invalidation client's clock.
	transactionsUntil  atomic.Int64
	onSettingsMismatch func()
}

// conditions are those of one table's catalog.Guard.
type conditions struct {
	full string
	// withoutPathAndRole leaves out the search path and the role, which a partition stands for.
	withoutPathAndRole string
	// nextRedescribe is a time on the invalidation client's clock.
	nextRedescribe atomic.Int64
}

// OnSettingsMismatch sets the function to call when a query finds unexpected
// session settings. Call it before any read.
func (db *Database) OnSettingsMismatch(notify func()) { db.verifier.onSettingsMismatch = notify }

// RequireVerification raises the pool's level of verification to at least level.
func (db *Database) RequireVerification(level Verification) {
	for {
		current := db.verifier.level.Load()
		if current >= int32(level) || db.verifier.level.CompareAndSwap(current, int32(level)) {
			return
		}
	}
}

// WithGuard returns the Database for a table that was described on guard's server
// with these settings. It shares db's limiter.
func (db *Database) WithGuard(guard catalog.Guard, settings catalog.Settings) *Database {
	guarded := *db
	guarded.conditions = &conditions{full: guard.BuildCondition(settings), withoutPathAndRole: guard.BuildCondition(catalog.Settings{Format: settings.Format})}
	return &guarded
}

// A statement is a SELECT whose result will be stored or trusted.
type statement struct {
	text string
	args []any
	// isPrepared selects the protocol of prepared statements, whatever the driver would choose.
	isPrepared, isPartitioned bool
	// resolutionCondition holds further conjuncts, each after " AND ".
	resolutionCondition string
}

// A preparer is a *sql.DB, a *sql.Conn or a *sql.Tx.
type preparer interface {
	catalog.Queryer
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// queryPrimary runs s and passes its rows to consume, which must close them. It
// fails with errUnverified unless s ran on the server that described the table,
// with the same session settings. consume may be called again after it has failed.
func (t *Table) queryPrimary(ctx context.Context, s statement, consume func(*sql.Rows) error) error {
	db, now := t.Database, int64(t.cache.now())
	level := Verification(db.verifier.level.Load())
	condition := db.conditions.full
	if s.isPartitioned {
		condition = db.conditions.withoutPathAndRole
	}
	if db.Dialect != sqltext.SQLite {
		var ok bool
		if s.text, ok = sqltext.AddConjunct(db.Dialect, s.text, condition+s.resolutionCondition); !ok {
			return errUnverified
		}
	}
	inTransaction := level == VerifyInTransaction || now < db.verifier.transactionsUntil.Load()
	err := db.runStatement(ctx, s, inTransaction, consume)
	if !inTransaction && catalog.FindMismatch(err) == catalog.ServerMismatch {
		// Proxies that split reads from writes send a transaction to the primary.
		if err = db.runStatement(ctx, s, true, consume); err == nil {
			db.verifier.transactionsUntil.Store(now + int64(transactionRoutingTime))
		}
	}
	switch catalog.FindMismatch(err) {
	case catalog.ServerMismatch:
		t.requestDescription() // the server may have restarted or failed over
		return errUnverified
	case catalog.SettingsMismatch:
		db.verifier.onSettingsMismatch()
		return errUnverified
	}
	if Verification(db.verifier.level.Load()) != level {
		return errUnverified // a statement changed the settings of a connection meanwhile
	}
	return err
}

// requestDescription has the table described again, at most once per redescribeInterval.
func (t *Table) requestDescription() {
	next, now := &t.Database.conditions.nextRedescribe, int64(t.cache.now())
	if earliest := next.Load(); now >= earliest && next.CompareAndSwap(earliest, now+int64(redescribeInterval)) {
		t.needsDescription.Store(true)
	}
}

// readRows is queryPrimary for a statement that is not a load.
func (t *Table) readRows(ctx context.Context, text string, args []any) (columns []string, all []row.Row, err error) {
	err = t.queryPrimary(ctx, statement{text: text, args: args}, func(rows *sql.Rows) (err error) {
		columns, all, err = row.Read(rows)
		return err
	})
	return columns, all, err
}

func (db *Database) runStatement(ctx context.Context, s statement, inTransaction bool, consume func(*sql.Rows) error) error {
	var target preparer = db.Pool
	level := Verification(db.verifier.level.Load())
	if db.Dialect == sqltext.SQLite && level > VerifyNothing {
		conn, err := db.Pool.Conn(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		if err := catalog.VerifyConnection(ctx, conn, db.conditions.full); err != nil {
			return err
		}
		target = conn
	} else if inTransaction {
		var options sql.TxOptions // not ReadOnly, which proxies send to a replica
		if level == VerifyInTransaction {
			options.Isolation = sql.LevelReadCommitted
		}
		tx, err := db.Pool.BeginTx(ctx, &options)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // it wrote nothing
		target = tx
	}
	var rows *sql.Rows
	var err error
	if s.isPrepared {
		var prepared *sql.Stmt
		if prepared, err = target.PrepareContext(ctx, s.text); err != nil {
			return err
		}
		defer func() { _ = prepared.Close() }()
		rows, err = prepared.QueryContext(ctx, s.args...)
	} else {
		rows, err = target.QueryContext(ctx, s.text, s.args...)
	}
	if err != nil {
		return err
	}
	return consume(rows)
}
