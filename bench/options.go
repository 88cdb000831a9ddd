package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

type scenario struct {
	name    string
	measure func(*trial)
}

// targets are the scenarios that have a target, and untargetedScenarios the rest.
var (
	targets = []scenario{
		{"memory", measureMemoryHit}, {"redis", measureRedisHit}, {"list", measureMemoryList}, {"redis-list", measureRedisList},
		{"mixed", measureMixedLoad}, {"cold", measureColdMiss}, {"write", measureSingleInstanceWrite}, {"fleet-write", measureMultiInstanceWrite},
		{"uncached", measureUncachedRead}, {"unique", measureUniqueHit}, {"queries", measureQueryHit},
	}
	untargetedScenarios = []scenario{
		{"bytes", measureBytesPerRow}, {"tail", measureTailLatency}, {"hot-row", measureHotRow},
		{"transaction", measureLargeTransaction}, {"load", measureRedisLoad},
	}
)

const (
	minSize = 2 * listKeys
	maxSize = 10_000_000
)

type options struct {
	scenarios      []scenario
	widths, sizes  []int
	keys           []string
	latencies      []time.Duration
	rounds, hot    int
	duration       time.Duration
	chart, profile string
}

// fullRun is what -full sets, unless another flag does.
var fullRun = []string{
	"-only=targets", "-widths=3,12,50", "-keys=int,uuid", "-sizes=10000,1000000", "-latency=0", "-rounds=3", "-duration=200ms",
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	groups := map[string][]scenario{"targets": targets, "figures": untargetedScenarios}
	names := []string{"targets", "figures"}
	for _, s := range slices.Concat(targets, untargetedScenarios) {
		groups[s.name], names = []scenario{s}, append(names, s.name)
	}

	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	only := flags.String("only", "targets,figures", "scenarios to run: "+strings.Join(names, ", "))
	widths := flags.String("widths", "12", "columns in a row: 3, 12, 50")
	keys := flags.String("keys", "int", "types of primary key: int, uuid")
	sizes := flags.String("sizes", "10000", "rows in the table")
	latencies := flags.String("latency", "0,1ms", "time added to each Redis and database round trip")
	full := flags.Bool("full", false, "short for "+strings.Join(fullRun, " "))
	flags.IntVar(&o.hot, "hot", 100_000, "the most keys that are cached beforehand, and that hits are drawn from")
	flags.IntVar(&o.rounds, "rounds", 5, "rounds in each comparison")
	flags.DurationVar(&o.duration, "duration", 250*time.Millisecond, "how long each candidate runs in a round")
	flags.StringVar(&o.chart, "svg", "", "write a chart of the first table's headline ratios to this `file`")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile to this `file`; samples carry a \"candidate\" tag")
	if err = flags.Parse(args); err == nil && *full {
		err = flags.Parse(slices.Concat(fullRun, args))
	}
	switch {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: see -help", flags.Arg(0))
	case o.rounds < 1 || o.duration <= 0 || o.hot < minSize:
		return o, fmt.Errorf("-rounds and -duration must be positive, and -hot at least %d", minSize)
	}

	var errs []error
	for _, group := range parseList(&errs, "only", *only, "one of "+strings.Join(names, ", "), func(s string) ([]scenario, bool) {
		return groups[s], groups[s] != nil
	}) {
		o.scenarios = append(o.scenarios, group...)
	}
	o.widths = parseList(&errs, "widths", *widths, "3, 12 or 50", func(s string) (int, bool) {
		n, _ := strconv.Atoi(s)
		return n, n == 3 || n == 12 || n == 50
	})
	o.keys = parseList(&errs, "keys", *keys, "int or uuid", func(s string) (string, bool) {
		return s, s == "int" || s == "uuid"
	})
	o.sizes = parseList(&errs, "sizes", *sizes, fmt.Sprintf("a number from %d to %d", minSize, maxSize), func(s string) (int, bool) {
		n, _ := strconv.Atoi(s)
		return n, minSize <= n && n <= maxSize
	})
	o.latencies = parseList(&errs, "latency", *latencies, "a duration from 0 to 100ms", func(s string) (time.Duration, bool) {
		d, err := time.ParseDuration(s)
		return d, err == nil && 0 <= d && d <= 100*time.Millisecond
	})
	return o, errors.Join(errs...)
}

func parseList[T any](errs *[]error, name, list, expected string, parse func(string) (T, bool)) (values []T) {
	for item := range strings.SplitSeq(list, ",") {
		value, ok := parse(strings.ToLower(strings.TrimSpace(item)))
		if !ok {
			*errs = append(*errs, fmt.Errorf("-%s: %q is not %s", name, item, expected))
		}
		values = append(values, value)
	}
	return values
}
