//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gormcache/gormcache/internal/failpoint"
	"github.com/gormcache/gormcache/test/faults"
	"github.com/gormcache/gormcache/test/testenv"
)

// A mutant is the cache with one safeguard disabled, and the fault which needs that safeguard.
type mutant struct {
	safeguard failpoint.Name
	fault     string
}

var mutants = []mutant{
	{failpoint.LeaseCheck, "slow-loads"},
	{failpoint.FenceBeforeCommit, "kill-at-commit"},
	{failpoint.AckWait, "slow-loads"},
	{failpoint.ServerIdentity, "old-snapshot"},
	{failpoint.BarrierTimeoutEpoch, "kill-in-outage"},
}

const (
	mutantRunTime = 10 * time.Second
	maxMutantRuns = 6
)

// checkMutants shows that the harness can fail: without any one safeguard, it must find a stale read.
func checkMutants(options faults.Options) error {
	directory, err := os.MkdirTemp("", "gormcache-mutant-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	options.Program = filepath.Join(directory, "mutant")
	build := exec.Command("go", "build", "-tags", "failpoints", "-o", options.Program, "github.com/gormcache/gormcache/test/faults/soak")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	var errs []error
	for _, m := range mutants {
		if err := m.check(options); err != nil {
			errs = append(errs, fmt.Errorf("without %s: %w", m.safeguard, err))
		}
	}
	return errors.Join(errs...)
}

func (m mutant) check(options faults.Options) error {
	// The instances inherit the variable. This process is built without failpoints.
	if err := os.Setenv(failpoint.Variable, string(m.safeguard)); err != nil {
		return err
	}
	options.Topology, options.Faults, options.Duration, options.Calm = testenv.Standalone, []string{m.fault}, mutantRunTime, 0
	operationCount := 0
	for range maxMutantRuns {
		var report *faults.Report
		if err := owned(func(owner testenv.Owner) { report = faults.Run(owner, options) }); err != nil {
			return err
		}
		if operationCount += report.Reads + report.Writes; len(report.Stale) > 0 {
			fmt.Printf("without %s: %d stale reads in %d operations, such as\n  %s\n", m.safeguard, len(report.Stale), operationCount, report.Stale[0])
			return nil
		}
		options.Seed++
	}
	return fmt.Errorf("no stale read was found in %d operations", operationCount)
}
