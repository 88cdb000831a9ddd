//go:build unix

// Package faults runs several instances of an application as processes, on a real database and real Redis
// servers, injects faults, and checks that no read was stale and no call failed. It is test support, not
// public API.
//
// The faults stay within the guarantee: a network fault affects all instances together, there are never
// two masters, and no writer is killed at the moment when Redis loses its fence. The seed determines the
// faults and the choice of calls, but not how the processes interleave.
package faults

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/faults/history"
	"github.com/gormcache/gormcache/test/testenv"
)

const (
	// delta is the default of Config.Delta, which the instances use.
	delta = 5 * time.Millisecond
	// defaultSlowLoadPercent is the percentage of slow loads between faults.
	defaultSlowLoadPercent = 2
)

// Options describe one run on one topology.
type Options struct {
	// Topology is one of testenv.Topologies.
	Topology string
	// Database is testenv.Postgres or testenv.MariaDB.
	Database string
	Seed     uint64
	// Faults names the faults to inject. The default is all that suit the topology.
	Faults []string
	// Duration is how long faults go on. With 0, each is injected once.
	Duration time.Duration
	// Calm is the delay after each fault, during which any stale entry can be read. The default is 300 ms.
	Calm time.Duration
	// Instances is 3 by default, and at most 16.
	Instances int
	// ReadsPerSecond limits the total read rate of all instances. The default is 30,000.
	ReadsPerSecond int
	// Program is run for each instance. The default is this one.
	Program string
	// Progress gets a line for each fault.
	Progress io.Writer
}

// harness is the supervisor of one run.
type harness struct {
	Options
	owner   testenv.Owner
	ownRows bool
	random  *rand.Rand
	dir     string
	log     *os.File // of all instances

	server   *testenv.Server
	database *testenv.Database
	plainDB  *gorm.DB // without the plugin
	redis    *testenv.Topology
	shared   *sharedState

	running, allProcesses []*process
	injections            []injection
	// cleanups are the current fault's steps to run once caching has resumed.
	cleanups []func()
}

// injection is one fault that took place.
type injection struct {
	fault
	// interval ends when caching has resumed.
	interval
	// resume is the part of it after the fault had ended.
	resume time.Duration
}

// Run injects faults under load and reports the results. An error in the harness itself calls owner.Fatal.
func Run(owner testenv.Owner, options Options) *Report {
	chosen, err := chooseFaults(options.Topology, options.Faults)
	testenv.Must(owner, err)
	h := startHarness(owner, options, false)
	end := time.Now().Add(h.Duration)
	for len(h.injections) == 0 || time.Now().Before(end) {
		h.random.Shuffle(len(chosen), reflect.Swapper(chosen))
		for _, f := range chosen {
			if h.injectFault(f); h.Duration > 0 && time.Now().After(end) {
				break
			}
		}
	}
	return h.finish()
}

func startHarness(owner testenv.Owner, options Options, ownRows bool) *harness {
	h := &harness{Options: options, owner: owner, ownRows: ownRows, random: rand.New(rand.NewPCG(options.Seed, 0))}
	self, err := os.Executable()
	h.must(err)
	h.Program, h.Progress = cmp.Or(h.Program, self), cmp.Or(h.Progress, io.Discard)
	h.Instances, h.ReadsPerSecond = cmp.Or(h.Instances, 3), cmp.Or(h.ReadsPerSecond, 30_000)
	switch {
	case h.Database != testenv.Postgres && h.Database != testenv.MariaDB:
		h.must(fmt.Errorf("unknown database %q: expected %s or %s", h.Database, testenv.Postgres, testenv.MariaDB))
	case h.Instances < 2 || h.Instances > hotItems:
		h.must(fmt.Errorf("%d instances: expected 2 to %d", h.Instances, hotItems))
	case h.ReadsPerSecond < 0 || h.Duration < 0:
		h.must(errors.New("the rate and the duration cannot be negative"))
	}

	h.dir, err = os.MkdirTemp("", "gormcache-faults-")
	h.must(err)
	owner.Cleanup(func() { _ = os.RemoveAll(h.dir) })
	h.log, err = os.OpenFile(filepath.Join(h.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	h.must(err)
	shared, err := history.Share[sharedState](filepath.Join(h.dir, "board"))
	h.must(err)
	owner.Cleanup(func() { _, _ = h.log.Close(), shared.Close() })
	h.shared = shared.Value
	h.shared.generatedTicket.Store(firstGenerated)
	h.shared.slowLoadPercent.Store(defaultSlowLoadPercent)

	h.redis = testenv.NewTopology(owner, h.Topology)
	h.startDatabase()
	h.running = make([]*process, h.Instances)
	for i := range h.running {
		h.spawn(i)
	}
	h.waitForHits()
	time.Sleep(500 * time.Millisecond)
	return h
}

func (h *harness) startDatabase() {
	var err error
	h.server, err = testenv.StartServer(h.Database)
	h.must(err)
	h.owner.Cleanup(func() { _ = h.server.Close() })
	h.database, err = h.server.CreateDatabase()
	h.must(err)
	h.plainDB, _, err = h.database.Connect()
	h.must(err)
	pool, err := h.plainDB.DB()
	h.must(err)
	h.owner.Cleanup(func() { _ = pool.Close() })
	h.must(createTables(h.plainDB))
	pool.SetMaxIdleConns(0) // an idle connection would not survive a restart
}

// injectFault runs one fault and waits until everything has recovered from it.
func (h *harness) injectFault(f fault) {
	from := history.Now()
	h.logf("fault %s", f.name)
	f.run(h)
	h.redis.WaitUntilServing()
	over := history.Now()
	h.logf("fault %s is over", f.name)
	h.waitForHits()
	resume := history.Now() - over
	for _, do := range h.cleanups {
		do()
	}
	h.cleanups = nil
	h.redis.WaitUntilHealthy()
	time.Sleep(cmp.Or(h.Calm, 300*time.Millisecond))
	h.injections = append(h.injections, injection{f, interval{from, history.Now()}, resume})
	_, _ = fmt.Fprintf(h.Progress, "%s %s: %s for %v, hits again after %v\n", formatTime(from), h.Topology, f.name, roundDuration(over-from), roundDuration(resume))
}

// logf appends a line to the instances' log.
func (h *harness) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(h.log, "at=%s %s\n", formatTime(history.Now()), fmt.Sprintf(format, args...))
}

// waitForHits waits until every instance has had a hit after this moment.
func (h *harness) waitForHits() {
	now := int64(history.Now())
	h.waitUntil("every instance to have hits", func() bool {
		return !slices.ContainsFunc(h.running, func(p *process) bool {
			h.requireAlive(p)
			return p.hitSince.Load() < now
		})
	})
}

func (h *harness) requireAlive(p *process) {
	if p.hasExited() {
		h.fail("instance %d ended by itself: %v", p.number, p.cmd.ProcessState)
	}
}

func (h *harness) waitUntil(description string, done func() bool) {
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.fail("waited 90 s for %s", description)
		}
	}
}

func (h *harness) must(err error) { testenv.Must(h.owner, err) }

func (h *harness) fail(format string, args ...any) {
	log := h.readLog()
	h.must(fmt.Errorf("%s\n%s", fmt.Sprintf(format, args...), log[max(0, len(log)-8000):]))
}

func (h *harness) readLog() string {
	log, err := os.ReadFile(h.log.Name())
	h.must(err)
	return string(log)
}

// finish stops the instances and checks what they recorded.
func (h *harness) finish() *Report {
	for _, p := range h.running {
		h.requireAlive(p)
		p.stop.Store(true)
	}
	for _, p := range h.running {
		if h.waitUntil("an instance to stop", p.hasExited); !p.cmd.ProcessState.Success() {
			h.fail("instance %d did not stop cleanly: %v", p.number, p.cmd.ProcessState)
		}
	}
	return h.buildReport()
}
