package testenv

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// postgresEngine is the directory that holds PostgreSQL's programs.
type postgresEngine string

func findPostgres() (engine, error) {
	path, err := findProgram("GORMCACHE_TEST_POSTGRES", "postgres",
		"/usr/lib/postgresql/*/bin/postgres", "/usr/pgsql-*/bin/postgres", "/opt/homebrew/opt/postgresql*/bin/postgres")
	if err != nil {
		return nil, err
	}
	path, err = filepath.EvalSymlinks(path)
	return postgresEngine(filepath.Dir(path)), err
}

func (e postgresEngine) newCommand(name, dir string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(filepath.Join(string(e), name), append([]string{"-D", filepath.Join(dir, "data")}, args...)...)
	return cmd, dropPrivileges(cmd, dir)
}

func (e postgresEngine) install(dir string) error {
	cmd, err := e.newCommand("initdb", dir, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
	if err != nil {
		return err
	}
	return runToCompletion(cmd, filepath.Join(dir, "install.log"))
}

func (e postgresEngine) newServerCommand(dir string, port int) (*exec.Cmd, os.Signal, error) {
	cmd, err := e.newCommand("postgres", dir, "-p", strconv.Itoa(port),
		"--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--max_connections=300", "--shared_buffers=32MB",
		"--fsync=off", "--full_page_writes=off", "--autovacuum=off", "--jit=off", "--timezone=UTC")
	// SIGQUIT, unlike SIGKILL, also ends the backends and frees shared memory.
	return cmd, syscall.SIGQUIT, err
}

func (postgresEngine) formatDSN(port int, database string) string {
	return fmt.Sprintf("host=127.0.0.1 port=%d user=postgres dbname=%s sslmode=disable", port, cmp.Or(database, "postgres"))
}
