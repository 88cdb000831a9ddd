package catalog

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/gormcache/gormcache/internal/sqldriver"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// Activity is the server's sessions by ID. An unprivileged user sees its own.
type Activity map[int64]SessionActivity

// SessionActivity is what one session is doing.
type SessionActivity struct {
	// transactionID identifies the running transaction or statement; "" if none is visible.
	transactionID string
	// text is the lower-case statement and the names of the tables locked for writing.
	text string
	// running is set during a statement, mayOmitTables if text may omit a table that it writes.
	running, mayOmitTables bool
	// idle is set if the session is certainly in no transaction that can commit.
	idle bool
}

// A transaction's virtual ID is stable for its whole life. A running statement that
// has no table lock yet is matched by its text.
const postgresActivity = `WITH locks AS MATERIALIZED (
		SELECT l.pid, min(l.virtualtransaction) AS work,
			string_agg(c.relname::text, ' ') FILTER (WHERE l.mode NOT IN ('AccessShareLock', 'RowShareLock')) AS tables
		FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation GROUP BY l.pid)
	SELECT a.pid, l.work, concat(l.tables, ' ', CASE WHEN a.state = 'active' AND a.query !~* '^\s*select' THEN a.query END),
		CASE WHEN a.state = 'active' THEN 'running' END,
		CASE WHEN a.state IN ('idle', 'idle in transaction (aborted)') THEN 'idle' END
	FROM pg_stat_activity a LEFT JOIN locks l ON l.pid = a.pid
	WHERE a.datname = current_database() AND a.usename IS NOT NULL`

// MySQL shows the statement of a running trigger or routine in place of the caller's,
// and no table for COMMIT, so its text is incomplete.
const mysqlActivity = `SELECT ID, CASE WHEN COMMAND IN ('Query', 'Execute', 'Prepare', 'Killed') AND ID <> CONNECTION_ID() THEN 'running' END,
		INFO, 'running', '' FROM information_schema.PROCESSLIST` + mysqlNoLimit

// ReadActivity lists the sessions of a PostgreSQL or MySQL server.
func ReadActivity(ctx context.Context, d sqltext.Dialect, q Queryer) (Activity, error) {
	text := postgresActivity
	if d == sqltext.MySQL {
		text = mysqlActivity
	}
	rows, err := queryText(ctx, q, text)
	if err != nil {
		return nil, err
	}
	activity := Activity{}
	for _, r := range rows {
		id, err := strconv.ParseInt(r[0], 10, 64)
		if err != nil {
			return nil, err
		}
		activity[id] = SessionActivity{transactionID: r[1], text: strings.ToLower(r[2]), running: r[3] != "", mayOmitTables: d == sqltext.MySQL, idle: r[4] != ""}
	}
	return activity, nil
}

// GetWriters identifies the work in progress that may write one of tables, which are
// in lower case; nil represents any table. With statementsOnly it lists only the
// running statements that visibly concern them.
func (a Activity) GetWriters(tables []string, statementsOnly bool) (writers []string) {
	const longestMatch = 48 // servers truncate identifiers
	for id, s := range a {
		namesTable := func(table string) bool { return strings.Contains(s.text, table[:min(len(table), longestMatch)]) }
		matches := tables == nil || slices.ContainsFunc(tables, namesTable) || s.mayOmitTables && (!statementsOnly || s.text == "commit")
		if matches && s.transactionID != "" && !s.idle && (s.running || !statementsOnly) {
			writers = append(writers, strconv.FormatInt(id, 10)+" "+s.transactionID)
		}
	}
	return writers
}

// MayBeInTransaction reports whether the session exists and may have a transaction open.
func (a Activity) MayBeInTransaction(sessionID int64) bool {
	s, connected := a[sessionID]
	return connected && !s.idle
}

// ReadSessionID returns the ID under which ReadActivity lists conn.
func ReadSessionID(ctx context.Context, d sqltext.Dialect, conn *sql.Conn) (id int64, err error) {
	text := "SELECT pg_backend_pid()"
	if d == sqltext.MySQL {
		text = "SELECT CONNECTION_ID() LIMIT 1"
	}
	err = conn.QueryRowContext(ctx, text).Scan(&id)
	return id, err
}

// IsOutsideTransaction reports whether a MySQL or SQLite connection is certainly in
// no transaction. For PostgreSQL, ReadActivity tells. It leaves an open one unchanged.
func IsOutsideTransaction(ctx context.Context, d sqltext.Dialect, conn *sql.Conn) bool {
	exec := func(statement string) error {
		_, err := conn.ExecContext(ctx, statement)
		return err
	}
	switch d {
	case sqltext.SQLite:
		return exec("BEGIN") == nil && exec("ROLLBACK") == nil
	case sqltext.MySQL:
		// Outside a transaction a savepoint ends with its statement.
		if exec("SAVEPOINT gormcache_probe") != nil {
			return false
		}
		err := exec("RELEASE SAVEPOINT gormcache_probe")
		return sqldriver.IsMySQLError(err, sqldriver.MySQLUnknownSavepoint)
	}
	return false
}
