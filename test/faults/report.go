//go:build unix

package faults

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gormcache/gormcache/test/faults/history"
)

// Report is what the instances saw in one or more runs.
type Report struct {
	Reads, Writes int
	// OrphanedWrites were committed by an instance that died before they returned.
	OrphanedWrites int
	// Stale describes the reads that broke promise 2. Of those that broke it in
	// the same way, one is listed.
	Stale []string
	// Errors counts the failed calls that the database did not cause.
	Errors uint64
	// Misses include the reads that bypassed the cache.
	Hits, Misses            uint64
	Audits, AuditMismatches uint64
	Faults                  map[string]FaultReport
	// Log is what the instances logged, with a line for each fault.
	Log string
}

// FaultReport sums up the injections of one kind of fault.
type FaultReport struct {
	Count int
	// SlowestCall leaves out the calls of an instance while it was frozen.
	SlowestCall time.Duration
	// SlowestResume is the longest from the fault's end until every instance had hits.
	SlowestResume time.Duration

	blocksDatabase bool
}

func (f FaultReport) merge(o FaultReport) FaultReport {
	return FaultReport{f.Count + o.Count, max(f.SlowestCall, o.SlowestCall), max(f.SlowestResume, o.SlowestResume), o.blocksDatabase}
}

func (h *harness) buildReport() *Report {
	r := &Report{Faults: map[string]FaultReport{}, Log: h.readLog()}
	slowest := make([]time.Duration, len(h.injections))
	var journals [][]history.Record
	for _, p := range h.allProcesses {
		r.Add(&Report{
			Errors: p.errors.Load(), Hits: p.hits.Load(), Misses: p.misses.Load(),
			Audits: p.audits.Load(), AuditMismatches: p.mismatches.Load(),
		})
		records := p.journal.Records()
		journals = append(journals, records)
		for i := range records {
			record := &records[i]
			h.resolveGeneratedKey(record)
			r.count(record)
			if at := h.findInjection(record.Return); at >= 0 && record.Return-record.Call > slowest[at] && p.isLatencyRelevant(record) {
				slowest[at] = record.Return - record.Call
			}
		}
	}
	for i, in := range h.injections {
		r.Faults[in.name] = r.Faults[in.name].merge(FaultReport{1, slowest[i], in.resume, in.blocksDatabase})
	}
	for _, v := range history.Check(getInitialValue, journals...) {
		r.Stale = append(r.Stale, h.describeViolation(v))
	}
	return r
}

func (r *Report) count(record *history.Record) {
	switch {
	case record.IsContinuation || record.Outcome == 0:
	case record.Wrote():
		r.Writes++
		if record.Outcome == history.Settled {
			r.OrphanedWrites++
		}
	default:
		r.Reads++
	}
}

// isLatencyRelevant reports whether r completed normally while p was not suspended.
func (p *process) isLatencyRelevant(r *history.Record) bool {
	return r.Outcome != history.Settled && !slices.ContainsFunc(p.suspensions, func(s interval) bool { return r.Call <= s.to && r.Return >= s.from })
}

// findInjection finds the last fault that began before an instant, or -1.
func (h *harness) findInjection(at time.Duration) int {
	return sort.Search(len(h.injections), func(i int) bool { return h.injections[i].from > at }) - 1
}

func (h *harness) describeViolation(v history.Violation) string {
	read, missed := v.Read, v.Missed
	text := fmt.Sprintf("%s: a read of %s %d from %s to %s saw %v", h.Topology,
		keyspaceNames[read.Key.Space], read.Key.ID, formatTime(read.Call), formatTime(read.Return), read.Value())
	if missed.Wrote() {
		ended := "returned"
		if missed.Outcome == history.Settled {
			ended = "was found committed, its instance dead,"
		}
		text += fmt.Sprintf("; the write of %v (%s) began at %s and %s at %s",
			missed.Value(), writeMethodNames[missed.Method], formatTime(missed.Call), ended, formatTime(missed.Return))
	}
	if at := h.findInjection(read.Call); at >= 0 {
		text += fmt.Sprintf("; the last fault was %s at %s", h.injections[at].name, formatTime(h.injections[at].from))
	}
	return text
}

// Add merges another run into r.
func (r *Report) Add(o *Report) {
	r.Reads += o.Reads
	r.Writes += o.Writes
	r.OrphanedWrites += o.OrphanedWrites
	r.Stale = append(r.Stale, o.Stale...)
	r.Errors += o.Errors
	r.Hits += o.Hits
	r.Misses += o.Misses
	r.Audits += o.Audits
	r.AuditMismatches += o.AuditMismatches
	r.Log += o.Log
	if r.Faults == nil {
		r.Faults = map[string]FaultReport{}
	}
	for name, f := range o.Faults {
		r.Faults[name] = r.Faults[name].merge(f)
	}
}

// HitRatio is the share of keys and queries that the cache answered, faults included.
func (r *Report) HitRatio() float64 { return float64(r.Hits) / float64(max(1, r.Hits+r.Misses)) }

// Err says which promise was broken, if any.
func (r *Report) Err() error {
	if len(r.Stale) == 0 && r.Errors == 0 && r.AuditMismatches == 0 {
		return nil
	}
	return fmt.Errorf("%d stale reads, %d errors, %d audit mismatches", len(r.Stale), r.Errors, r.AuditMismatches)
}

func (r *Report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	var total FaultReport
	line("fault\ttimes\tslowest call\tslowest resume")
	for _, name := range slices.Sorted(maps.Keys(r.Faults)) {
		f := r.Faults[name]
		line("%s\t%d\t%v\t%v", name, f.Count, roundDuration(f.SlowestCall), roundDuration(f.SlowestResume))
		if f.blocksDatabase {
			f.SlowestCall = 0
		}
		total = total.merge(f)
	}
	line("")
	line("operations\t%d (%d reads, %d writes, %d of them committed by a killed instance)", r.Reads+r.Writes, r.Reads, r.Writes, r.OrphanedWrites)
	line("faults\t%d", total.Count)
	line("stale reads\t%d", len(r.Stale))
	line("errors not caused by the database\t%d", r.Errors)
	line("audit mismatches\t%d in %d audits", r.AuditMismatches, r.Audits)
	line("hit ratio\t%.1f%%", 100*r.HitRatio())
	line("slowest call, but for row locks and database restarts\t%v", roundDuration(total.SlowestCall))
	line("slowest return of hits\t%v", roundDuration(total.SlowestResume))
	for _, stale := range r.Stale[:min(len(r.Stale), 10)] {
		line("%s", stale)
	}
	_ = table.Flush() // a strings.Builder does not fail
	return text.String()
}

func roundDuration(d time.Duration) time.Duration {
	if d < 100*time.Millisecond {
		return d.Round(10 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}
