// Package otelcache reports a cache's metrics to OpenTelemetry, and marks each
// traced read with the tier that answered it:
//
//	stop, err := otelcache.Instrument(cache)
//
// No attribute holds a key.
package otelcache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/internal/metrics"
)

// SourceKey is the span attribute that holds [gormcache.Read.Source]. It goes
// on the span in the query's context: the query's own under GORM's tracing
// plugin, and otherwise the caller's, where the last read wins.
const SourceKey = attribute.Key("gormcache.source")

const (
	scopeName = "github.com/gormcache/gormcache/monitoring/otelcache"
	prefix    = "gormcache."
	tableKey  = attribute.Key("db.collection.name")
)

// Source is what this package needs of a [gormcache.Cache].
type Source interface {
	Stats() gormcache.Stats
	Observe(func(ctx context.Context, read gormcache.Read))
}

// Option changes what [Instrument] or [Histograms] does.
type Option func(*options)

type options struct {
	provider   metric.MeterProvider
	attributes []attribute.KeyValue
}

// WithMeterProvider replaces the global provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(o *options) { o.provider = provider }
}

// WithAttributes adds attributes to every metric, to tell several caches apart.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	return func(o *options) { o.attributes = append(o.attributes, attributes...) }
}

func newOptions(all []Option) options {
	var o options
	for _, apply := range all {
		apply(&o)
	}
	if o.provider == nil {
		o.provider = otel.GetMeterProvider()
	}
	return o
}

func (o options) getTableAttributes(t *gormcache.TableStats) []attribute.KeyValue {
	return append(slices.Clip(o.attributes), tableKey.String(metrics.GetTableLabel(t)))
}

// Instrument reports cache's metrics and marks spans until stop is called.
// Durations are reported as totals; [Histograms] adds their distributions.
func Instrument(cache Source, opts ...Option) (stop func() error, err error) {
	o := newOptions(opts)
	in := instruments{meter: o.provider.Meter(scopeName)}
	observeTable := registerMetrics(&in, metrics.PerTable, metrics.LoadTime)
	observeInstance := registerMetrics(&in, metrics.PerInstance, metrics.WriteWait)
	if in.err != nil {
		return nil, fmt.Errorf("otelcache: creating instruments: %w", in.err)
	}
	registration, err := in.meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		stats := cache.Stats()
		observeInstance(to, &stats, o.attributes)
		for i := range stats.Tables {
			observeTable(to, &stats.Tables[i], o.getTableAttributes(&stats.Tables[i]))
		}
		return nil
	}, in.all...)
	if err != nil {
		return nil, fmt.Errorf("otelcache: registering the callback: %w", err)
	}

	var stopped atomic.Bool
	cache.Observe(func(ctx context.Context, read gormcache.Read) {
		if span := trace.SpanFromContext(ctx); span.IsRecording() && !stopped.Load() {
			span.SetAttributes(SourceKey.String(read.Source))
		}
	})
	return func() error {
		stopped.Store(true)
		return registration.Unregister()
	}, nil
}

// instruments collects the instruments that one callback observes, and the errors from creating them.
type instruments struct {
	meter metric.Meter
	all   []metric.Observable
	err   error
}

func (in *instruments) add(instrument metric.Observable, err error) {
	in.all = append(in.all, instrument)
	in.err = errors.Join(in.err, err)
}

func (in *instruments) addInteger(name, unit, help string, gauge bool) (instrument metric.Int64Observable) {
	var err error
	if gauge {
		instrument, err = in.meter.Int64ObservableUpDownCounter(prefix+name, metric.WithUnit(unit), metric.WithDescription(help))
	} else {
		instrument, err = in.meter.Int64ObservableCounter(prefix+name, metric.WithUnit(unit), metric.WithDescription(help))
	}
	in.add(instrument, err)
	return instrument
}

// registerMetrics makes the instruments for one T and returns what observes them.
func registerMetrics[T any](in *instruments, all []metrics.Metric[T], histogram metrics.HistogramMetric[T]) func(metric.Observer, *T, []attribute.KeyValue) {
	integers := make([]metric.Int64Observable, len(all))
	for i, f := range all {
		integers[i] = in.addInteger(f.Name, f.Unit, f.Help, f.IsGauge)
	}
	count := in.addInteger(histogram.Name+".count", "{operation}", "Operations timed by "+prefix+histogram.Name+".time.", false)
	total, err := in.meter.Float64ObservableCounter(prefix+histogram.Name+".time",
		metric.WithUnit("s"), metric.WithDescription(histogram.Help))
	in.add(total, err)

	return func(to metric.Observer, from *T, attributes []attribute.KeyValue) {
		common := metric.WithAttributes(attributes...)
		for i, f := range all {
			f.Read(from, func(label string, n uint64) {
				if f.Label == "" {
					to.ObserveInt64(integers[i], int64(n), common)
					return
				}
				to.ObserveInt64(integers[i], int64(n), common, metric.WithAttributes(attribute.String(prefix+f.Label, label)))
			})
		}
		h := histogram.Read(from)
		to.ObserveInt64(count, int64(metrics.CountSamples(h)), common)
		to.ObserveFloat64(total, h.Sum.Seconds(), common)
	}
}
