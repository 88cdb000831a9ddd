package scan

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/row"
)

// scanByReplay has GORM scan the rows from an in-memory driver. It reports
// false if only the real driver can fill the destination.
func (l *Layout) scanByReplay(db *gorm.DB, pool *sql.DB, rows []row.Row, projection []int) bool {
	r, _ := l.scanner.replays.Get().(*replayConn)
	if r == nil {
		var err error
		if r, err = newReplayConn(); err != nil {
			_ = db.AddError(fmt.Errorf("gormcache: replaying rows: %w", err))
			return true
		}
	}
	r.result = &replayRows{columns: l.projectColumns(projection), rows: append([]row.Row(nil), rows...)}
	replayed, err := r.conn.QueryContext(context.Background(), "")
	if err != nil {
		_ = db.AddError(fmt.Errorf("gormcache: replaying rows: %w", err))
		return true
	}
	supported := scanRows(db, &checkedRows{Rows: replayed, ctx: db.Statement.Context, scanner: l.scanner, pool: pool, result: r.result})
	// Not deferred: a Scanner that panics leaves database/sql holding a lock
	// that Close would wait for. The connection is then garbage-collected.
	_ = db.AddError(replayed.Close())
	r.result = nil
	l.scanner.replays.Put(r)
	return supported
}

// scanRows runs gorm.Scan, and reports false if rows stopped it.
func scanRows(db *gorm.DB, rows *checkedRows) (supported bool) {
	defer func() {
		if rows.unsupported {
			_ = recover()
			db.RowsAffected = 0
		}
	}()
	gorm.Scan(rows, db, 0)
	return true
}

// replayConn is a database/sql connection that answers any query with result.
type replayConn struct {
	conn   *sql.Conn
	result *replayRows
}

var errReplayOnly = errors.New("the connection only replays rows")

// newReplayConn closes the pool at once. A connection in use outlives its pool, and
// then owns no goroutine and nothing else that would need releasing.
func newReplayConn() (*replayConn, error) {
	r := &replayConn{}
	pool := sql.OpenDB(r)
	var err error
	r.conn, err = pool.Conn(context.Background())
	return r, errors.Join(err, pool.Close())
}

func (r *replayConn) Connect(context.Context) (driver.Conn, error) { return r, nil }
func (r *replayConn) Open(string) (driver.Conn, error)             { return r, nil }
func (r *replayConn) Driver() driver.Driver                        { return r }
func (r *replayConn) Prepare(string) (driver.Stmt, error)          { return nil, errReplayOnly }
func (r *replayConn) Begin() (driver.Tx, error)                    { return nil, errReplayOnly }
func (r *replayConn) Close() error                                 { return nil }

func (r *replayConn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return r.result, nil
}

// replayRows is the driver.Rows of one replay.
type replayRows struct {
	columns []column
	rows    []row.Row
	names   []string
	next    int            // index in rows
	values  []driver.Value // of the current row
}

// Columns returns the same copy each time, as real drivers do: GORM renames
// columns in place, and database/sql quotes the new names in its errors.
func (r *replayRows) Columns() []string {
	if r.names == nil {
		r.names = make([]string, len(r.columns))
		for i, c := range r.columns {
			r.names[i] = c.name
		}
	}
	return r.names
}

func (r *replayRows) Next(dest []driver.Value) error {
	if r.next == len(r.rows) {
		return io.EOF
	}
	fields := newCursor(r.rows[r.next])
	r.next++
	for i, c := range r.columns {
		dest[i] = fields.readField(c.position).Value()
	}
	return nil
}

// NextRow implements driver.RowsColumnScanner.
func (r *replayRows) NextRow() error {
	if r.values == nil {
		r.values = make([]driver.Value, len(r.columns))
	}
	return r.Next(r.values)
}

// ScanColumn implements driver.RowsColumnScanner.
func (r *replayRows) ScanColumn(ctx driver.ScanContext, index int, dest any) error {
	if decoder := r.columns[index].decoder; decoder != nil {
		return decoder.Scan(r.values[index], dest)
	}
	return sql.ConvertAssign(ctx, dest, r.values[index])
}

func (r *replayRows) Close() error { return nil }
