// Command bench measures gormcache against plain GORM and other caches, on a temporary PostgreSQL and
// Redis, and reports which targets it meets.
//
// The candidates are interleaved within each round. A result is the median of the rounds' ratios, with the
// minimum and maximum. Every read is verified and queries are counted at the driver. A wrong result ends
// the run; a missed target does not.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
)

func main() {
	serveIfProxy()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	o, err := parseOptions(os.Args[1:], os.Stderr)
	if err == nil {
		err = run(ctx, o, os.Stdout)
	}
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// failure carries an error from must up to run. Nothing in between could do
// more with it than pass it on.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// catch, deferred, turns a failure back into an error.
func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case failure:
		*err = r.error
	default:
		panic(r)
	}
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	defer catch(&err)
	if o.profile != "" {
		file := must(os.Create(o.profile))
		defer file.Close()
		check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	s := startServers()
	defer s.close()
	r := &report{out: out}
	r.printHeading(s.describe(ctx), o)
	for _, size := range o.sizes {
		for _, width := range o.widths {
			for _, key := range o.keys {
				measureTable(ctx, o, s, newTable(width, key, size), r)
			}
		}
	}
	r.printSummary()
	if o.chart != "" {
		check(os.WriteFile(o.chart, must(r.renderChart()), 0o644))
	}
	return nil
}

func measureTable(ctx context.Context, o options, s *servers, rows table, r *report) {
	database := must(s.postgres.CreateDatabase())
	check(rows.load(ctx, database))
	defer dropTable(database)
	for _, latency := range o.latencies {
		func() {
			n := s.network(ctx, database, latency)
			defer n.close()
			r.printSection(fmt.Sprintf("%v, %v", rows, n))
			for _, sc := range o.scenarios {
				t := &trial{ctx: ctx, options: o, network: n, table: rows, report: r, name: sc.name}
				t.runScenario(sc.measure)
			}
		}()
	}
}
