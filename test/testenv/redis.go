package testenv

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/gormcache/gormcache/internal/embeddedredis"
)

// Redis is a temporary Redis on a loopback port. Only a real one, from
// [NewRealRedis] or [StartRedis], can be signalled, killed and restarted.
type Redis struct {
	Addr string
	Port int
	// Dir is the server's working directory, where SAVE puts its snapshot.
	Dir string

	program string
	args    []string
	process *process
}

var errNotRunning = errors.New("no redis-server is running")

// NewRedis starts a redis-server for this test, or miniredis if none is installed.
func NewRedis(t testing.TB) *Redis {
	t.Helper()
	if _, err := findRedis(); shouldSkip(err) {
		recordSkip(err.Error() + "; miniredis was used instead")
		mini, err := embeddedredis.Run()
		Check(t, err)
		t.Cleanup(mini.Close)
		return &Redis{Addr: mini.Addr(), Port: mini.Server().Addr().Port}
	}
	return NewRealRedis(t)
}

// NewRealRedis is StartRedis for this test, which is skipped if none is installed.
func NewRealRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	r, err := StartRedis(args...)
	Check(t, err)
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

func findRedis() (string, error) {
	return findProgram("GORMCACHE_TEST_REDIS_SERVER", "redis-server", "valkey-server")
}

// StartRedis starts a redis-server that saves nothing by itself, with extra
// arguments such as "--maxmemory", "2mb" or "--sentinel". The caller must Close
// it. The error wraps [ErrNotInstalled] if there is none to run.
func StartRedis(args ...string) (*Redis, error) {
	program, err := findRedis()
	if err != nil {
		return nil, err
	}
	r := &Redis{program: program, args: args}
	if r.Dir, err = os.MkdirTemp("", "gormcache-redis-"); err != nil {
		return nil, err
	}
	err = startOnFreePort(func(port int) error {
		r.Port, r.Addr = port, formatLoopbackAddr(port)
		// Sentinel needs a file that it can rewrite.
		config := fmt.Sprintf("port %d\nbind 127.0.0.1\n", port)
		if err := os.WriteFile(filepath.Join(r.Dir, "redis.conf"), []byte(config), 0o600); err != nil {
			return err
		}
		return r.Start()
	})
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Client returns a new client with default options, closed when the test ends.
func (r *Redis) Client(t testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.Addr})
	t.Cleanup(func() { _ = client.Close() }) // the test may have closed it
	return client
}

// Start restarts a killed server on its port, from the snapshot in Dir if there is one. args are appended
// to the original arguments.
func (r *Redis) Start(args ...string) error {
	if r.program == "" {
		return errors.New("miniredis cannot be restarted: use NewRealRedis")
	}
	if r.process != nil {
		return nil
	}
	cmd := exec.Command(r.program, filepath.Join(r.Dir, "redis.conf"), "--save", "")
	cmd.Args = append(append(cmd.Args, r.args...), args...)
	p, err := spawn(cmd, filepath.Join(r.Dir, "server.log"), os.Kill)
	if err != nil {
		return err
	}
	if err := p.waitUntilReady(func(ctx context.Context) error { return r.checkReady(ctx, cmd.Process.Pid) }); err != nil {
		return err
	}
	r.process = p
	return nil
}

// checkReady returns nil once the process pid, and not another server that bound the port first, replies
// and has loaded its snapshot. It uses a raw connection because go-redis logs each failed dial and then
// backs off.
func (r *Redis) checkReady(ctx context.Context, pid int) error {
	c, err := new(net.Dialer).DialContext(ctx, "tcp", r.Addr)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	if _, err := io.WriteString(c, "INFO\r\n"); err != nil {
		return err
	}
	reader := bufio.NewReader(c)
	header, err := reader.ReadString('\n')
	if err != nil || strings.HasPrefix(header, "-NOAUTH") {
		return err
	}
	size, err := strconv.ParseUint(strings.Trim(header, "$\r\n"), 10, 20)
	if err != nil {
		return fmt.Errorf("INFO answered %q", header)
	}
	info := make([]byte, size)
	if _, err := io.ReadFull(reader, info); err != nil {
		return err
	}
	if !strings.Contains(string(info), fmt.Sprintf("\nprocess_id:%d\r", pid)) {
		return errors.New("another server has the port")
	}
	if strings.Contains(string(info), "\nloading:1") {
		return errors.New("still loading")
	}
	return nil
}

// Signal sends sig to the server.
func (r *Redis) Signal(sig os.Signal) error {
	if r.process == nil {
		return errNotRunning
	}
	return r.process.cmd.Process.Signal(sig)
}

// Suspend sends SIGSTOP to the server. Its connections stay open.
func (r *Redis) Suspend() error { return r.Signal(suspendSignal) }

// Resume sends SIGCONT to a suspended server.
func (r *Redis) Resume() error { return r.Signal(resumeSignal) }

// Kill ends the server as a crash would, and waits until it is gone.
func (r *Redis) Kill() {
	r.process.kill()
	r.process = nil
}

// Restart is Kill and then Start.
func (r *Redis) Restart(args ...string) error {
	r.Kill()
	return r.Start(args...)
}

// Close kills the server and deletes its files.
func (r *Redis) Close() error {
	r.Kill()
	return os.RemoveAll(r.Dir)
}
