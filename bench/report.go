package main

import (
	"fmt"
	"io"
	"math"
	"runtime/debug"
	"slices"
)

// A unit formats a value. Targets are compared with the value rounded to step.
type unit struct {
	format func(float64) string
	step   float64
}

var (
	times        = unit{func(v float64) string { return fmt.Sprintf("%.2fx", v) }, 0.01}
	wholeNumbers = unit{func(v float64) string { return fmt.Sprint(int(math.Round(v))) }, 1}
	durations    = unit{formatDuration, 1}
)

func formatDuration(ns float64) string {
	switch size := math.Abs(ns); {
	case size < 999.5:
		return fmt.Sprintf("%.0f ns", ns)
	case size < 999_500:
		return fmt.Sprintf("%.3g µs", ns/1e3)
	case size < 999_500_000:
		return fmt.Sprintf("%.3g ms", ns/1e6)
	default:
		return fmt.Sprintf("%.3g s", ns/1e9)
	}
}

// target is a bound from below (sign 1) or above (sign -1).
type target struct{ bound, sign float64 }

var (
	noTarget = target{}
	// withinNoise allows for the noise between two runs of one program.
	withinNoise = atLeast(0.95)
)

func atLeast(bound float64) target { return target{bound, 1} }
func atMost(bound float64) target  { return target{bound, -1} }

func (t target) metBy(value float64, u unit) bool {
	return t.sign*(math.Round(value/u.step)-math.Round(t.bound/u.step)) >= 0
}

// median favours neither side when there is an even number of rounds.
func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func pairwise(a, b result, f func(a, b sample) float64) []float64 {
	values := make([]float64, len(a.rounds))
	for i := range values {
		values[i] = f(a.rounds[i], b.rounds[i])
	}
	return values
}

func ratios(a, b result, metric func(sample) float64) []float64 {
	return pairwise(a, b, func(a, b sample) float64 { return metric(a) / metric(b) })
}

func differences(a, b result, metric func(sample) float64) []float64 {
	return pairwise(a, b, func(a, b sample) float64 { return metric(a) - metric(b) })
}

func formatComparison(a, b result, metric func(sample) float64) string {
	return formatDuration(metric(a.total())) + " against " + formatDuration(metric(b.total()))
}

func formatCosts(a, b result) string {
	return fmt.Sprintf("%s; %.2f against %.2f queries", formatComparison(a, b, sample.perCall), a.total().queriesPerCall(), b.total().queriesPerCall())
}

// comparedModules are the modules whose versions the heading gives.
var comparedModules = []string{"gorm.io/gorm", "github.com/go-gorm/caches/v4", "github.com/asjdf/gorm-cache", "github.com/mgtv-tech/jetcache-go"}

// report prints lines as they come, and keeps what the summary and chart need.
type report struct {
	out io.Writer

	sections        []string
	current         string
	targets, missed int
	bars            []bar
}

func (r *report) printf(format string, args ...any) { must(fmt.Fprintf(r.out, format, args...)) }

func (r *report) printHeading(machine string, o options) {
	r.printf("%s\n", machine)
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if slices.Contains(comparedModules, dep.Path) {
				r.printf("  %s %s\n", dep.Path, dep.Version)
			}
		}
	}
	r.printf("Each figure is the median (lowest to highest) of %d interleaved rounds of %v. Hits are drawn from at most %d keys.\n", o.rounds, o.duration, o.hot)
	r.printf("Times are wall time for each call, over all goroutines, gormcache's first. The targets are set for 12 columns and no added latency.\n")
}

func (r *report) printSection(title string) {
	r.sections = append(r.sections, title)
	r.printf("\n== %s ==\n", title)
}

func (r *report) printWorkload(name string) {
	r.current = name
	r.printf("%s\n", name)
}

func (r *report) printNote(description, format string, args ...any) {
	r.printf("  %-36s %s\n", description, fmt.Sprintf(format, args...))
}

func (r *report) printResult(description string, values []float64, u unit, t target, detail string) {
	middle := median(values)
	metric := u.format(middle)
	if len(values) > 1 {
		metric += fmt.Sprintf(" (%s to %s)", u.format(slices.Min(values)), u.format(slices.Max(values)))
	}
	var goal, status string
	if t != noTarget {
		goal, status = "at least "+u.format(t.bound), "met"
		if t.sign < 0 {
			goal = "at most " + u.format(t.bound)
		}
		r.targets++
		if !t.metBy(middle, u) {
			status = "MISSED"
			r.missed++
		}
	}
	r.printNote(description, "%-29s %-16s %-7s %s", metric, goal, status, detail)
}

func (r *report) printSpeedup(subject, other result, t target) {
	r.printResult("speed against "+other.name, ratios(other, subject, sample.perCall), times, t, formatCosts(subject, other))
}

func (r *report) printSlowdown(subject, other result, t target) {
	r.printResult("time against "+other.name, ratios(subject, other, sample.perCall), times, t, formatCosts(subject, other))
}

// printHeadline is printSpeedup for a result that the chart also shows.
func (r *report) printHeadline(subject, other result, minimum float64) {
	r.printSpeedup(subject, other, atLeast(minimum))
	if len(r.sections) == 1 {
		r.bars = append(r.bars, bar{r.current, other.name, median(ratios(other, subject, sample.perCall))})
	}
}

func (r *report) printRoundTrips(subject result, perCall []float64, maximum float64) {
	total := subject.total()
	r.printResult("Redis round trips, median call", []float64{quantile(perCall, 0.5)}, wholeNumbers, atMost(maximum),
		fmt.Sprintf("%.2f a call with all background work", total.trips/total.calls))
}

func (r *report) printSummary() {
	r.printf("\n%d of %d targets met.\n", r.targets-r.missed, r.targets)
}
