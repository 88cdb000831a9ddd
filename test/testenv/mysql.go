package testenv

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
)

type mysqlEngine struct {
	server    string
	installer string // MariaDB's; MySQL's server installs itself
}

func findMySQL() (engine, error) {
	server, err := findProgram("GORMCACHE_TEST_MYSQLD", "mariadbd", "mysqld", "/usr/sbin/mariadbd", "/usr/sbin/mysqld")
	if err != nil {
		return nil, err
	}
	version, err := exec.Command(server, "--no-defaults", "--version").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w\n%s", server, err, version)
	}
	if !bytes.Contains(version, []byte("MariaDB")) {
		return mysqlEngine{server: server}, nil
	}
	const name = "mariadb-install-db"
	base := filepath.Dir(filepath.Dir(server))
	installer, ok := findFirstProgram(filepath.Join(base, "bin", name), filepath.Join(base, "scripts", name), name)
	if !ok {
		return nil, fmt.Errorf("%s is %w", name, ErrNotInstalled)
	}
	return mysqlEngine{server, installer}, nil
}

// IsMySQL reports whether db is on MySQL rather than MariaDB. MySQL lacks RETURNING, a UUID type and some
// collations.
func IsMySQL(db *gorm.DB) bool {
	dialect, ok := db.Dialector.(*mysql.Dialector)
	return ok && !strings.Contains(dialect.ServerVersion, "MariaDB")
}

// buildOptions returns the options common to installation and startup, followed by more.
func (e mysqlEngine) buildOptions(dir string, more ...string) []string {
	// A starting server deletes the temporary tables that it finds, so servers
	// must not share a tmpdir.
	options := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir,
		"--innodb-buffer-pool-size=32M", "--loose-innodb-log-file-size=16M", "--innodb-doublewrite=0",
		"--innodb-flush-method=nosync", "--innodb-use-native-aio=0", "--innodb-flush-log-at-trx-commit=2"}
	if e.installer != "" {
		options = append(options, "--debug-no-sync")
	}
	return append(options, more...)
}

func (e mysqlEngine) install(dir string) error {
	cmd := exec.Command(e.server, e.buildOptions(dir, "--initialize-insecure")...)
	if e.installer != "" {
		cmd = exec.Command(e.installer, e.buildOptions(dir, "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")...)
	}
	return runToCompletion(cmd, filepath.Join(dir, "install.log"))
}

func (e mysqlEngine) newServerCommand(dir string, port int) (*exec.Cmd, os.Signal, error) {
	args := e.buildOptions(dir, "--port="+strconv.Itoa(port), "--bind-address=127.0.0.1", "--socket="+filepath.Join(dir, "s"),
		"--max-connections=300", "--performance-schema=0", "--skip-log-bin", "--character-set-server=utf8mb4",
		"--innodb-file-per-table=0", "--loose-mysqlx=0")
	if os.Geteuid() == 0 {
		// Changing to another user would clear the parent-death signal.
		args = append(args, "--user=root")
	}
	return exec.Command(e.server, args...), os.Kill, nil
}

func (mysqlEngine) formatDSN(port int, database string) string {
	return fmt.Sprintf("root@tcp(%s)/%s?parseTime=true", formatLoopbackAddr(port), database)
}
