package testenv

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
)

// The kinds of database. The MariaDB kind also covers MySQL.
const (
	SQLite   = "sqlite"
	Postgres = "postgres"
	MariaDB  = "mariadb"
)

// Kinds lists every kind of database.
var Kinds = []string{SQLite, Postgres, MariaDB}

func newUnknownKindError(kind string) error {
	return fmt.Errorf("unknown kind of database %q: expected one of %v", kind, Kinds)
}

// engine is what differs between database servers.
type engine interface {
	// install fills dir with an empty server's files.
	install(dir string) error
	// newServerCommand returns the server's command, and the signal that ends it at once.
	newServerCommand(dir string, port int) (*exec.Cmd, os.Signal, error)
	// formatDSN reaches a database, or with "" one from which to create others.
	formatDSN(port int, database string) string
}

// Server is a temporary database server on a loopback port. For SQLite it is
// only a directory, which Stop and Start leave as it is.
type Server struct {
	Kind string

	engine    engine // nil for SQLite
	dir       string
	port      int
	process   *process
	databases atomic.Int64
}

// StartServer starts an empty server, which the caller must Close. The error
// wraps [ErrNotInstalled] if there is none of that kind to run.
func StartServer(kind string) (*Server, error) {
	s := &Server{Kind: kind}
	var err error
	switch kind {
	case SQLite:
	case Postgres:
		s.engine, err = findPostgres()
	case MariaDB:
		s.engine, err = findMySQL()
	default:
		err = newUnknownKindError(kind)
	}
	if err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "gormcache-"+kind+"-"); err != nil {
		return nil, err
	}
	if s.engine == nil {
		return s, nil
	}
	if err = s.engine.install(s.dir); err == nil {
		err = startOnFreePort(func(port int) error { s.port = port; return s.Start() })
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Addr is the server's host and port.
func (s *Server) Addr() string { return formatLoopbackAddr(s.port) }

// Start brings a stopped server back, with its data and on its port.
func (s *Server) Start() error {
	if s.engine == nil || s.process != nil {
		return nil
	}
	cmd, killSignal, err := s.engine.newServerCommand(s.dir, s.port)
	if err != nil {
		return err
	}
	p, err := spawn(cmd, filepath.Join(s.dir, "server.log"), killSignal)
	if err != nil {
		return err
	}
	if err := p.waitUntilReady(func(ctx context.Context) error { return s.exec(ctx, "SELECT 1") }); err != nil {
		return err
	}
	s.process = p
	return nil
}

// Stop ends the server as a crash would. What was committed survives.
func (s *Server) Stop() {
	s.process.kill()
	s.process = nil
}

// Restart is Stop and then Start.
func (s *Server) Restart() error {
	s.Stop()
	return s.Start()
}

// Close stops the server and deletes its files.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}

// CreateDatabase adds an empty database. It may be called concurrently.
func (s *Server) CreateDatabase() (*Database, error) {
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	if s.engine == nil {
		return &Database{Kind: s.Kind, DSN: sqliteDSN(filepath.Join(s.dir, name+".db"))}, nil
	}
	if err := s.exec(context.Background(), "CREATE DATABASE "+name); err != nil {
		return nil, err
	}
	return &Database{Kind: s.Kind, DSN: s.engine.formatDSN(s.port, name)}, nil
}

func (s *Server) exec(ctx context.Context, statement string) error {
	c, err := newConnector(s.Kind, s.engine.formatDSN(s.port, ""))
	if err != nil {
		return err
	}
	pool := sql.OpenDB(c)
	_, err = pool.ExecContext(ctx, statement)
	return errors.Join(err, pool.Close())
}

func sqliteDSN(path string) string {
	return path + "?_pragma=busy_timeout(20000)&_pragma=journal_mode(WAL)&_pragma=foreign_keys(1)&_pragma=synchronous(OFF)"
}
