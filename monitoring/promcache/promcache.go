// Package promcache reports a cache's metrics to Prometheus:
//
//	prometheus.MustRegister(promcache.NewCollector(cache))
//
// The metrics are read when Prometheus scrapes, so reads pay nothing for them.
// No label holds a key. This directory also has alert rules, in alerts.yml,
// and a Grafana dashboard, in dashboard.json.
package promcache

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/internal/metrics"
)

// Source is what the collector needs of a [gormcache.Cache].
type Source interface{ Stats() gormcache.Stats }

// NewCollector returns a collector of cache's metrics. To register several
// caches, give each a label with [prometheus.WrapRegistererWith].
func NewCollector(cache Source) prometheus.Collector {
	return &collector{
		source:   cache,
		table:    newGroup(metrics.PerTable, metrics.LoadTime, "table"),
		instance: newGroup(metrics.PerInstance, metrics.WriteWait),
	}
}

type collector struct {
	source   Source
	table    group[gormcache.TableStats]
	instance group[gormcache.Stats]
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	c.table.describe(out)
	c.instance.describe(out)
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	stats := c.source.Stats()
	c.instance.collect(out, &stats)
	for i := range stats.Tables {
		t := &stats.Tables[i]
		c.table.collect(out, t, metrics.GetTableLabel(t))
	}
}

// group is the metrics that are read from one T and share its labels.
type group[T any] struct {
	metrics       []metrics.Metric[T]
	descs         []*prometheus.Desc
	histogram     metrics.HistogramMetric[T]
	histogramDesc *prometheus.Desc
}

func newGroup[T any](all []metrics.Metric[T], histogram metrics.HistogramMetric[T], labels ...string) group[T] {
	g := group[T]{metrics: all, histogram: histogram}
	g.histogramDesc = prometheus.NewDesc("gormcache_"+histogram.Name+"_duration_seconds", histogram.Help, labels, nil)
	for _, f := range all {
		name := "gormcache_" + strings.ReplaceAll(f.Name, ".", "_")
		if f.Unit == "By" {
			name += "_bytes"
		}
		if !f.IsGauge {
			name += "_total"
		}
		g.descs = append(g.descs, prometheus.NewDesc(name, f.Help, withLabel(labels, f, f.Label), nil))
	}
	return g
}

func (g group[T]) describe(out chan<- *prometheus.Desc) {
	out <- g.histogramDesc
	for _, desc := range g.descs {
		out <- desc
	}
}

func (g group[T]) collect(out chan<- prometheus.Metric, from *T, labels ...string) {
	for i, f := range g.metrics {
		kind := prometheus.CounterValue
		if f.IsGauge {
			kind = prometheus.GaugeValue
		}
		f.Read(from, func(label string, n uint64) {
			out <- prometheus.MustNewConstMetric(g.descs[i], kind, float64(n), withLabel(labels, f, label)...)
		})
	}

	h := g.histogram.Read(from)
	buckets := make(map[float64]uint64, len(h.Bounds))
	var cumulativeCount uint64
	for i, bound := range h.Bounds {
		cumulativeCount += h.Counts[i]
		buckets[bound.Seconds()] = cumulativeCount
	}
	out <- prometheus.MustNewConstHistogram(g.histogramDesc, metrics.CountSamples(h), h.Sum.Seconds(), buckets, labels...)
}

// withLabel adds the name or value of f's own label, if it has one.
func withLabel[T any](labels []string, f metrics.Metric[T], label string) []string {
	if f.Label == "" {
		return labels
	}
	return append(labels[:len(labels):len(labels)], label)
}
