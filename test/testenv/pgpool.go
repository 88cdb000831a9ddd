package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// pgpoolEngine runs Pgpool-II in front of a primary and a standby.
type pgpoolEngine struct {
	postgresEngine
	executable       string
	primary, standby *Server
	settings         []string
}

// NewPgpool starts a Pgpool-II that sends every read that it can to standby.
// settings are more lines of its configuration. GORMCACHE_TEST_PGPOOL names
// another binary than the one on the PATH.
func NewPgpool(t testing.TB, primary, standby *Server, settings ...string) *Server {
	t.Helper()
	executable, err := findProgram("GORMCACHE_TEST_PGPOOL", "pgpool", "/usr/sbin/pgpool")
	Check(t, err)
	e := pgpoolEngine{executable: executable, primary: primary, standby: standby, settings: settings}
	return startWithFiles(t, Postgres, e, e.install)
}

func (pgpoolEngine) install(dir string) error {
	return os.WriteFile(filepath.Join(dir, "pcp.conf"), nil, 0o600)
}

func (e pgpoolEngine) newServerCommand(dir string, port int) (*exec.Cmd, os.Signal, error) {
	controlPort, err := FindFreePort()
	if err != nil {
		return nil, nil, err
	}
	// Pgpool ignores the names that its release lacks.
	configuration := fmt.Sprintf(`backend_clustering_mode = 'streaming_replication'
listen_addresses = '127.0.0.1'
port = %[2]d
pcp_listen_addresses = '127.0.0.1'
pcp_port = %[3]d
socket_dir = '%[1]s'
unix_socket_directories = '%[1]s'
pcp_socket_dir = '%[1]s'
wd_ipc_socket_dir = '%[1]s'
logdir = '%[1]s'
pid_file_name = '%[1]s/pgpool.pid'
pool_passwd = ''
num_init_children = 16
max_pool = 2
load_balance_mode = on
sr_check_user = 'postgres'
sr_check_database = 'postgres'
backend_hostname0 = '127.0.0.1'
backend_port0 = %[4]d
backend_weight0 = 0
backend_hostname1 = '127.0.0.1'
backend_port1 = %[5]d
backend_weight1 = 1
%[6]s
`, dir, port, controlPort, e.primary.port, e.standby.port, strings.Join(e.settings, "\n"))
	path := filepath.Join(dir, "pgpool.conf")
	cmd := exec.Command(e.executable, "--dont-detach", "--discard-status", "--config-file="+path, "--pcp-file="+filepath.Join(dir, "pcp.conf"))
	// SIGQUIT, unlike SIGKILL, also ends the children and frees shared memory.
	return cmd, syscall.SIGQUIT, os.WriteFile(path, []byte(configuration), 0o600)
}
