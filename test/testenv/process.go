package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// startTimeout is long because test binaries start their servers concurrently on machines with few cores.
const startTimeout = 2 * time.Minute

var errPortInUse = errors.New("port taken")

// process is a running server.
type process struct {
	cmd        *exec.Cmd
	logPath    string
	killSignal os.Signal // ends it at once, children included
	done       chan struct{}
}

// spawn starts cmd with its output in the file log.
func spawn(cmd *exec.Cmd, log string, killSignal os.Signal) (*process, error) {
	out, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = out.Close() }()
	cmd.Stdout, cmd.Stderr, cmd.Dir = out, out, filepath.Dir(log)
	setParentDeathSignal(cmd, killSignal)

	p := &process{cmd: cmd, logPath: log, killSignal: killSignal, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that forked it ends, so that
		// thread has to last as long as the child does.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the status is in cmd.ProcessState
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// runToCompletion runs cmd with its output in the file log, and fails unless it exits successfully.
func runToCompletion(cmd *exec.Cmd, log string) error {
	p, err := spawn(cmd, log, os.Kill)
	if err != nil {
		return err
	}
	select {
	case <-p.done:
	case <-time.After(startTimeout):
		p.kill()
	}
	if !cmd.ProcessState.Success() {
		return p.newError(cmd.ProcessState.String())
	}
	return nil
}

// waitUntilReady polls ready until it succeeds. A server that never does is killed.
func (p *process) waitUntilReady(ready func(context.Context) error) error {
	deadline := time.Now().Add(startTimeout)
	for {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		err := ready(ctx)
		cancel()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			p.kill()
			return p.newError("not ready: " + err.Error())
		}
		select {
		case <-p.done:
			return p.newError(p.cmd.ProcessState.String())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (p *process) newError(description string) error {
	text, _ := os.ReadFile(p.logPath)
	err := fmt.Errorf("%s: %s\n%s", p.cmd.Path, description, text[max(0, len(text)-4096):])
	if strings.Contains(strings.ToLower(string(text)), "already in use") {
		return errors.Join(errPortInUse, err)
	}
	return err
}

// kill ends the process without a clean shutdown and waits for it.
func (p *process) kill() {
	if p == nil {
		return
	}
	if p.cmd.Process.Signal(p.killSignal) == nil {
		select {
		case <-p.done:
		case <-time.After(10 * time.Second):
		}
	}
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.done
}

// FindFreePort returns a loopback port that was free a moment ago.
func FindFreePort() (int, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

// startOnFreePort calls start again if another program took the port first.
func startOnFreePort(start func(port int) error) error {
	for attempt := 1; ; attempt++ {
		port, err := FindFreePort()
		if err == nil {
			err = start(port)
		}
		if attempt == 5 || !errors.Is(err, errPortInUse) {
			return err
		}
	}
}

func formatLoopbackAddr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// findProgram returns the program that the environment variable names, or else
// the first candidate that exists. A candidate is a name on the PATH or a glob.
func findProgram(variable string, candidates ...string) (string, error) {
	if name := strings.TrimSpace(os.Getenv(variable)); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("%s: %w", variable, err)
		}
		return filepath.Abs(path)
	}
	if path, ok := findFirstProgram(candidates...); ok {
		return path, nil
	}
	return "", fmt.Errorf("%s is %w (or set %s to its path)", candidates[0], ErrNotInstalled, variable)
}

func findFirstProgram(candidates ...string) (string, bool) {
	for _, name := range candidates {
		if matches, _ := filepath.Glob(name); filepath.IsAbs(name) && len(matches) > 0 {
			name = matches[len(matches)-1]
		}
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}
