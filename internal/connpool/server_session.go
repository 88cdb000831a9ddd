package connpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"

	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/metadata"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// maxSessionIDs bounds the connections whose session IDs are remembered.
const maxSessionIDs = 1024

// serverSessions remembers the server's ID for each connection.
type serverSessions struct {
	dialect sqltext.Dialect

	mu  sync.Mutex
	ids map[any]int64 // by driver connection
	// lastID numbers the connections of SQLite, which has no session IDs.
	lastID int64
}

func (s *serverSessions) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ids = nil
}

// A serverSession is the connection that runs a statement, with the server's ID for it.
type serverSession struct {
	conn *sql.Conn
	id   int64
	stmt *sql.Stmt // prepared on conn, or nil
	// isBorrowed is set if the connection is the caller's and must stay open.
	isBorrowed bool
}

// pin takes a connection from pool. It returns the zero value on failure, and
// the statement then reports the cause.
func (s *serverSessions) pin(ctx context.Context, pool *sql.DB) serverSession {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return serverSession{}
	}
	id, err := s.getID(ctx, pool, conn)
	if mayStillCommit(err) {
		_ = conn.Close()
		return serverSession{}
	}
	return serverSession{conn: conn, id: id}
}

// getID asks the server once for each connection.
func (s *serverSessions) getID(ctx context.Context, pool *sql.DB, conn *sql.Conn) (id int64, err error) {
	key, err := metadata.IdentifyConnection(conn)
	s.mu.Lock()
	id, isKnown := s.ids[key]
	s.mu.Unlock()
	if isKnown || key == nil {
		return id, err
	}
	if s.dialect != sqltext.SQLite {
		if id, err = catalog.ReadSessionID(ctx, s.dialect, conn); err != nil {
			return 0, err
		}
	}
	// Closed connections are not reported, so the map is reset when they dominate it.
	limit := min(maxSessionIDs, 4*pool.Stats().OpenConnections+64)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dialect == sqltext.SQLite {
		s.lastID++
		id = s.lastID
	}
	if s.ids == nil || len(s.ids) >= limit {
		s.ids = map[any]int64{}
	}
	s.ids[key] = id
	return id, nil
}

func (s serverSession) release() {
	if s.conn != nil && !s.isBorrowed {
		if s.stmt != nil {
			_ = s.stmt.Close()
		}
		_ = s.conn.Close()
	}
}

// closeIfInDoubt reports whether the connection's last statement may still be running. If
// so the connection is closed, and its session ends with that statement.
func (s serverSession) closeIfInDoubt() (isInDoubt bool) {
	if s.isBorrowed {
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		defer cancel()
		return s.conn.PingContext(ctx) != nil
	}
	if s.conn != nil {
		_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	return true
}
