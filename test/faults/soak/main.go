//go:build unix

// Soak runs the fault harness for as long as asked. It is test support, not
// public API, and needs redis-server and PostgreSQL or MariaDB.
//
//	go run ./test/faults/soak [faults|killed|frozen|writes|mutants] [flags]
//
// It exits with 1 if a promise was broken.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/gormcache/gormcache/test/faults"
	"github.com/gormcache/gormcache/test/testenv"
)

const usage = `Usage: soak [command] [flags]

Commands:
  faults   inject faults under load and check every read (the default)
  killed   one outage with Redis killed: memory, goroutines, slowest call, time to resume
  frozen   the same with Redis frozen
  writes   write latency with one of 4 instances frozen, and with none
  mutants  remove each guard in turn, and require a stale read

Flags:
`

// experiment is a run on one topology, with any findings besides its report.
type experiment func(testenv.Owner, faults.Options) (string, *faults.Report)

var experiments = map[string]experiment{
	"faults": func(w testenv.Owner, o faults.Options) (string, *faults.Report) { return "", faults.Run(w, o) },
	"killed": func(w testenv.Owner, o faults.Options) (string, *faults.Report) { return faults.Outage(w, o, false) },
	"frozen": func(w testenv.Owner, o faults.Options) (string, *faults.Report) { return faults.Outage(w, o, true) },
	"writes": faults.FrozenWrites,
}

func main() {
	faults.ServeIfInstance()
	redis.SetLogger(&logging.VoidLogger{})
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	command := "faults"
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		command, args = clean(args[0]), args[1:]
	}
	var options faults.Options
	flags := flag.NewFlagSet("soak", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flags.PrintDefaults()
	}
	flags.DurationVar(&options.Duration, "duration", 3*time.Minute, "how long to run, shared among the topologies; 0 injects each fault once")
	flags.DurationVar(&options.Calm, "calm", 1500*time.Millisecond, "the time from one fault's recovery to the next fault")
	flags.Uint64Var(&options.Seed, "seed", 1, "fixes the faults and the choice of calls")
	flags.IntVar(&options.Instances, "instances", 3, "application processes")
	flags.IntVar(&options.ReadsPerSecond, "rate", 30_000, "the most reads a second, of all instances together")
	database := flags.String("database", testenv.Postgres, testenv.Postgres+" or "+testenv.MariaDB)
	topologies := flags.String("topology", strings.Join(testenv.Topologies, ","), "the Redis topologies, one after another")
	names := flags.String("faults", "", "some of "+strings.Join(faults.Names(), ", ")+" (default all)")
	log := flags.String("log", "", "a `file` for the instances' logs and all stale reads")
	verbose := flags.Bool("v", false, "print a line for each fault")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: the command goes before the flags", flags.Arg(0))
	}
	options.Database, options.Faults = clean(*database), list(*names)
	if *verbose {
		options.Progress = os.Stdout
	}
	if command == "mutants" {
		return checkMutants(options)
	}
	if experiments[command] == nil {
		flags.Usage()
		return fmt.Errorf("unknown command %q", command)
	}
	return runOnEach(experiments[command], list(*topologies), options, *log)
}

func runOnEach(do experiment, topologies []string, options faults.Options, log string) error {
	if len(topologies) == 0 || slices.ContainsFunc(topologies, func(t string) bool { return !slices.Contains(testenv.Topologies, t) }) {
		return fmt.Errorf("-topology is %q: expected some of %v", topologies, testenv.Topologies)
	}
	options.Duration /= time.Duration(len(topologies))
	var total faults.Report
	var errs []error
	for _, options.Topology = range topologies {
		errs = append(errs, owned(func(owner testenv.Owner) {
			findings, report := do(owner, options)
			fmt.Printf("== %s, %s, seed %d\n%s%s\n", options.Topology, options.Database, options.Seed, findings, report)
			total.Add(report)
		}))
		options.Seed++
	}
	if len(topologies) > 1 && total.Reads > 0 {
		fmt.Printf("== together\n%s", &total)
	}
	if log != "" {
		errs = append(errs, os.WriteFile(log, []byte(total.Log+strings.Join(total.Stale, "\n")), 0o600))
	}
	return errors.Join(append(errs, total.Err())...)
}

func clean(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

func list(text string) []string { return strings.Fields(strings.ReplaceAll(clean(text), ",", " ")) }
