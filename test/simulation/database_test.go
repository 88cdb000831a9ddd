//go:build unix

package simulation

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gosqlite "github.com/glebarez/go-sqlite"

	"github.com/gormcache/gormcache/internal/catalog"
)

var errDead = errors.New("the instance is dead")

// A database is one SQLite connection on which everything happens in an
// instant: time passes on the way there and back. A transaction's statements
// wait for its COMMIT, so nobody ever waits for a lock, which synctest could
// not see.
type database struct {
	mu   sync.Mutex
	conn driver.Conn
}

type statement struct {
	sql  string
	args []driver.NamedValue
}

func (d *database) apply(statements ...statement) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range statements {
		if _, err := d.conn.(driver.ExecerContext).ExecContext(context.Background(), s.sql, s.args); err != nil {
			return err
		}
	}
	return nil
}

func (d *database) query(s statement) (driver.Rows, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	live, err := d.conn.(driver.QueryerContext).QueryContext(context.Background(), s.sql, s.args)
	if err != nil {
		return nil, err
	}
	defer live.Close()
	all := &rows{columns: live.Columns()}
	for {
		values := make([]driver.Value, len(all.columns))
		if err := live.Next(values); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		all.left = append(all.left, values)
	}
}

type rows struct {
	columns []string
	left    [][]driver.Value
}

func (r *rows) Columns() []string { return r.columns }
func (r *rows) Close() error      { return nil }

func (r *rows) Next(into []driver.Value) error {
	if len(r.left) == 0 {
		return io.EOF
	}
	copy(into, r.left[0])
	r.left = r.left[1:]
	return nil
}

// A connector is one instance's connection to the database.
type connector struct {
	database *database
	random   *lockedRand
	queries  atomic.Int64 // except the catalog's
	dead     atomic.Bool
	// afterCommit and afterQuery run once, before the answer is on its way.
	afterCommit, afterQuery hook
	// beforeCommit runs once, when COMMIT has been sent.
	beforeCommit hook
}

type hook struct{ next atomic.Pointer[func()] }

func (h *hook) set(f func()) { h.next.Store(&f) }

func (h *hook) fire() {
	if f := h.next.Swap(nil); f != nil {
		(*f)()
	}
}

func (c *connector) Connect(context.Context) (driver.Conn, error) { return &conn{connector: c}, nil }
func (c *connector) Driver() driver.Driver                        { return &gosqlite.Driver{} }

func (c *connector) simulateLatency() {
	time.Sleep(c.random.delay(time.Millisecond, 30*time.Millisecond))
}

type conn struct {
	*connector
	inTransaction bool
	pending       []statement
}

func (c *conn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (c *conn) Close() error                        { return nil }

func (c *conn) Begin() (driver.Tx, error) {
	c.inTransaction = true
	return c, nil
}

func (c *conn) Rollback() error {
	c.inTransaction, c.pending = false, nil
	return nil
}

func (c *conn) Commit() error {
	statements := c.pending
	c.inTransaction, c.pending = false, nil
	c.beforeCommit.fire()
	if c.simulateLatency(); c.dead.Load() {
		return errDead
	}
	err := c.database.apply(statements...)
	c.afterCommit.fire()
	c.simulateLatency()
	return err
}

// ExecContext cannot know yet how many rows a statement will change.
func (c *conn) ExecContext(_ context.Context, sql string, args []driver.NamedValue) (driver.Result, error) {
	if c.pending = append(c.pending, statement{sql, args}); !c.inTransaction {
		return driver.ResultNoRows, c.Commit()
	}
	c.simulateLatency()
	return driver.ResultNoRows, nil
}

func (c *conn) QueryContext(_ context.Context, sql string, args []driver.NamedValue) (driver.Rows, error) {
	if strings.HasPrefix(sql, catalog.QueryMarker) {
		return c.database.query(statement{sql, args})
	}
	c.queries.Add(1)
	c.simulateLatency()
	defer c.simulateLatency()
	defer c.afterQuery.fire()
	return c.database.query(statement{sql, args})
}
