package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// extraOptions is an engine whose server gets more command-line options.
type extraOptions struct {
	engine
	options []string
}

func (e extraOptions) newServerCommand(dir string, port int) (*exec.Cmd, os.Signal, error) {
	cmd, killSignal, err := e.engine.newServerCommand(dir, port)
	if err == nil {
		cmd.Args = append(cmd.Args, e.options...)
	}
	return cmd, killSignal, err
}

// NewServer starts a server of the test's own. The options override those of its
// command line.
func NewServer(t testing.TB, kind string, options ...string) *Server {
	t.Helper()
	find := findPostgres
	if kind == MariaDB {
		find = findMySQL
	}
	found, err := find()
	Check(t, err)
	return startWithFiles(t, kind, extraOptions{found, options}, found.install)
}

// startWithFiles starts a server on the files that install creates.
func startWithFiles(t testing.TB, kind string, e engine, install func(dir string) error) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "gormcache-"+kind+"-")
	Check(t, err)
	s := &Server{Kind: kind, engine: e, dir: dir}
	t.Cleanup(func() { _ = s.Close() })
	Check(t, install(dir))
	Check(t, startOnFreePort(func(port int) error { s.port = port; return s.Start() }))
	return s
}

// RouteDatabase returns d, a database of origin, with a DSN that connects through s.
func (s *Server) RouteDatabase(d *Database, origin *Server) *Database {
	if s.Kind == Postgres {
		return &Database{Kind: d.Kind, DSN: d.DSN + " port=" + strconv.Itoa(s.port)}
	}
	return &Database{Kind: d.Kind, DSN: strings.Replace(d.DSN, origin.Addr(), s.Addr(), 1)}
}

// NewStandby starts a streaming standby of a PostgreSQL server from NewServer,
// which applies each commit after delay.
func NewStandby(t testing.TB, primary *Server, delay time.Duration) *Server {
	t.Helper()
	programs := primary.engine.(extraOptions).engine.(postgresEngine)
	e := extraOptions{programs, []string{fmt.Sprintf("--recovery_min_apply_delay=%dms", delay.Milliseconds())}}
	return startWithFiles(t, Postgres, e, func(dir string) error {
		cmd, err := programs.newCommand("pg_basebackup", dir, "--host=127.0.0.1", "--port="+strconv.Itoa(primary.port),
			"--username=postgres", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
		if err != nil {
			return err
		}
		return runToCompletion(cmd, filepath.Join(dir, "install.log"))
	})
}

// RestartCleanly shuts a PostgreSQL server down with a checkpoint, passes its data
// directory to whileStopped, and starts it again.
func (s *Server) RestartCleanly(whileStopped func(dataDirectory string) error) error {
	s.process.killSignal = syscall.SIGINT
	s.Stop()
	return errors.Join(whileStopped(filepath.Join(s.dir, "data")), s.Start())
}

// NewMySQLReplica starts a source and a replica of it that is not read_only.
func NewMySQLReplica(t testing.TB) (source, replica *Server) {
	t.Helper()
	options := func(id string) []string {
		return []string{"--server-id=" + id, "--log-bin=binlog", "--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON"}
	}
	source, replica = NewServer(t, MariaDB, options("1")...), NewServer(t, MariaDB, options("2")...)
	change := "CHANGE MASTER TO MASTER_HOST='127.0.0.1', MASTER_USER='root', MASTER_USE_GTID=slave_pos, MASTER_PORT="
	if replica.engine.(extraOptions).engine.(mysqlEngine).installer == "" {
		change = "CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_USER='root', GET_SOURCE_PUBLIC_KEY=1, SOURCE_AUTO_POSITION=1, SOURCE_PORT="
	}
	Check(t, replica.exec(context.Background(), change+strconv.Itoa(source.port)))
	Check(t, replica.exec(context.Background(), "START REPLICA"))
	return source, replica
}

// NewGaleraNode starts a MariaDB Galera cluster of one node.
func NewGaleraNode(t testing.TB) *Server {
	t.Helper()
	const provider = "/usr/lib/galera/libgalera_smm.so"
	found, err := findMySQL()
	Check(t, err)
	if found.(mysqlEngine).installer == "" {
		t.Skip("MySQL has no Galera support")
	}
	if _, err := os.Stat(provider); err != nil {
		Check(t, fmt.Errorf("%s is %w", provider, ErrNotInstalled))
	}
	port, err := FindFreePort()
	Check(t, err)
	return NewServer(t, MariaDB, "--wsrep-on", "--wsrep-provider="+provider, "--wsrep-cluster-address=gcomm://", "--binlog-format=ROW",
		"--wsrep-node-address="+formatLoopbackAddr(port), "--wsrep-provider-options=gcache.size=8M;gmcast.listen_addr=tcp://"+formatLoopbackAddr(port))
}
