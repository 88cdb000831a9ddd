package otelcache

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/internal/metrics"
)

// Histograms produces gormcache.load.duration and gormcache.write_wait.duration.
// OpenTelemetry has no instrument for a histogram that is already counted, so
// these go to a reader instead, through [sdkmetric.WithProducer].
func Histograms(cache Source, opts ...Option) sdkmetric.Producer {
	return &producer{source: cache, options: newOptions(opts), start: time.Now()}
}

type producer struct {
	source  Source
	options options
	start   time.Time
}

type point = metricdata.HistogramDataPoint[float64]

func (p *producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	stats := p.source.Stats()
	var loads []point
	for i := range stats.Tables {
		t := &stats.Tables[i]
		loads = p.appendPoint(loads, metrics.LoadTime.Read(t), p.options.getTableAttributes(t))
	}
	waits := p.appendPoint(nil, metrics.WriteWait.Read(&stats), p.options.attributes)
	return []metricdata.ScopeMetrics{{
		Scope:   instrumentation.Scope{Name: scopeName},
		Metrics: appendHistogram(appendHistogram(nil, metrics.LoadTime, loads), metrics.WriteWait, waits),
	}}, nil
}

func (p *producer) appendPoint(points []point, h gormcache.Histogram, attributes []attribute.KeyValue) []point {
	if len(h.Counts) == 0 {
		return points
	}
	bounds := make([]float64, len(h.Bounds))
	for i, bound := range h.Bounds {
		bounds[i] = bound.Seconds()
	}
	return append(points, point{
		Attributes: attribute.NewSet(slices.Clone(attributes)...), // NewSet sorts in place
		StartTime:  p.start, Time: time.Now(),
		Bounds: bounds, BucketCounts: h.Counts, Count: metrics.CountSamples(h), Sum: h.Sum.Seconds(),
	})
}

func appendHistogram[T any](all []metricdata.Metrics, histogram metrics.HistogramMetric[T], points []point) []metricdata.Metrics {
	if len(points) == 0 {
		return all
	}
	return append(all, metricdata.Metrics{
		Name: prefix + histogram.Name + ".duration", Description: histogram.Help, Unit: "s",
		Data: metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality, DataPoints: points},
	})
}
