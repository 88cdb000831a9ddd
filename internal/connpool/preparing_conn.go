package connpool

import (
	"context"
	"database/sql"
)

// A preparingConn executes statements on a pinned connection as GORM's PrepareStmt mode
// does. MySQL's text protocol would return other values.
type preparingConn struct {
	*sql.Conn
	write          *write
	leavesRowsOpen bool
}

func (c preparingConn) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer stmt.Close()
	return stmt.ExecContext(ctx, args...)
}

func (c preparingConn) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := c.queryPrepared(ctx, query, args)
	if err != nil || !c.leavesRowsOpen {
		return rows, err
	}
	wrapper := sql.OpenDB(rowsConnector{})
	defer wrapper.Close() // open rows outlive their pool
	wrapped, err := wrapper.QueryContext(ctx, "", c.wrapRows(rows))
	if err != nil {
		_ = rows.Close() //nolint:sqlclosecheck // ctx has ended, and nobody else has them
	}
	return wrapped, err
}

func (c preparingConn) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	wrapper := sql.OpenDB(rowsConnector{})
	defer wrapper.Close()
	rows, err := c.queryPrepared(ctx, query, args) //nolint:rowserrcheck // NextRow does
	if err != nil {
		return wrapper.QueryRowContext(context.Background(), "", err)
	}
	row := wrapper.QueryRowContext(ctx, "", c.wrapRows(rows))
	if row.Err() != nil {
		_ = rows.Close() //nolint:sqlclosecheck // as in QueryContext
	}
	return row
}

func (c preparingConn) queryPrepared(ctx context.Context, query string, args []any) (*sql.Rows, error) {
	stmt, err := c.PrepareContext(ctx, query) //nolint:sqlclosecheck // by serverSession.release
	if err != nil {
		return nil, err
	}
	c.write.pinned.stmt = stmt
	return stmt.QueryContext(ctx, args...)
}

// wrapRows reports the end of rows to the write, because their statement must be closed
// after them and before the connection returns to the pool.
func (c preparingConn) wrapRows(rows *sql.Rows) *notifyingRows {
	c.write.rowsClosed = make(chan struct{})
	return &notifyingRows{forwardedRows: forwardedRows{rows: rows}, closed: c.write.rowsClosed}
}

type notifyingRows struct {
	forwardedRows
	closed chan struct{}
}

func (r *notifyingRows) Close() error {
	defer close(r.closed)
	return r.rows.Close()
}
