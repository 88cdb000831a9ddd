// Package testenv gives tests real databases and Redis servers that are thrown
// away afterwards, and counts the statements that reach a database's driver.
// It is not public API.
//
// A test that needs a server which is not installed is skipped, or fails when
// CI=true. GORMCACHE_TEST_MYSQLD (MySQL 8 or MariaDB), GORMCACHE_TEST_POSTGRES
// and GORMCACHE_TEST_REDIS_SERVER (Redis or Valkey) name other binaries than
// the ones on the PATH.
package testenv

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// ErrNotInstalled is the cause of a start that found no server to run.
var ErrNotInstalled = errors.New("not installed")

var skipped = struct {
	sync.Mutex
	tests map[string]int // by reason
}{tests: map[string]int{}}

// Main is a package's TestMain. It runs the tests, stops the servers that they
// shared and lists what was skipped.
func Main(m *testing.M) { os.Exit(RunTests(m)) }

// RunTests is [Main] for a TestMain that has its own cleanup.
func RunTests(m *testing.M) (exitCode int) {
	exitCode = m.Run()
	stopSharedServers()
	reportSkips()
	return exitCode
}

// NewGoCommand returns "go subcommand args...". It adds -race if this binary has it,
// so that the command finds this binary's packages in the build cache.
func NewGoCommand(subcommand string, args ...string) *exec.Cmd {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append([]string{"-race"}, args...)
	}
	return exec.Command("go", append([]string{subcommand}, args...)...)
}

// Check ends the test if a server did not start: with a skip if it is not
// installed, unless CI is true, and otherwise with a failure.
func Check(t testing.TB, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if !shouldSkip(err) {
		t.Fatal(err)
	}
	recordSkip(err.Error())
	t.Skip(err)
}

func shouldSkip(err error) bool {
	return !IsCI() && errors.Is(err, ErrNotInstalled)
}

// IsCI reports whether CI is true. A missing server then fails its tests, and tests run at full size.
func IsCI() bool {
	isCI, _ := strconv.ParseBool(os.Getenv("CI"))
	return isCI
}

func recordSkip(reason string) {
	skipped.Lock()
	defer skipped.Unlock()
	skipped.tests[reason]++
}

func reportSkips() {
	skipped.Lock()
	defer skipped.Unlock()
	if len(skipped.tests) == 0 {
		return
	}
	// "go test ./..." hides the output of a package that passes, so the list
	// goes straight to the terminal where there is one.
	var out io.Writer = os.Stdout
	if !testing.Verbose() {
		if tty, err := os.OpenFile(terminalPath, os.O_WRONLY, 0); err == nil {
			defer func() { _ = tty.Close() }()
			out = tty
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(skipped.tests)) {
		_, _ = fmt.Fprintf(out, "SKIPPED in %s (%d tests): %s\n", filepath.Base(os.Args[0]), skipped.tests[reason], reason)
	}
}
