package otelcache_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/internal/fixture"
	"github.com/gormcache/gormcache/monitoring/otelcache"
)

type source struct{ fixture.Source }

func (source) Observe(func(context.Context, gormcache.Read)) {}

var snapshot = source{func() gormcache.Stats { return fixture.Stats(1) }}

// collectLines writes each data point as a line of text.
func collectLines(t *testing.T, reader sdkmetric.Reader) (lines []string) {
	var all metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &all))
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(attributes attribute.Set, value string) {
				lines = append(lines, fmt.Sprintf("%s [%s] %s %s", m.Name, attributes.Encoded(attribute.DefaultEncoder()), value, m.Unit))
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, fmt.Sprint(map[bool]string{true: "total ", false: "level "}[data.IsMonotonic], p.Value))
				}
			case metricdata.Sum[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, fmt.Sprint("total ", p.Value))
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, fmt.Sprint(p.Bounds, p.BucketCounts, p.Count, p.Sum))
				}
			}
		}
	}
	return lines
}

func TestMetrics(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	stop, err := otelcache.Instrument(snapshot,
		otelcache.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))),
		otelcache.WithAttributes(attribute.String("app", "shop")))
	require.NoError(t, err)

	lines := collectLines(t, reader)
	require.Subset(t, lines, []string{
		"gormcache.reads [app=shop,db.collection.name=products,gormcache.result=memory] total 9000 {read}",
		"gormcache.reads [app=shop,db.collection.name=products,gormcache.result=miss] total 27 {read}",
		"gormcache.bypasses [app=shop,db.collection.name=products,gormcache.reason=in_transaction] total 17 {read}",
		"gormcache.loads [app=shop,db.collection.name=products] total 10 {query}",
		"gormcache.load.time [app=shop,db.collection.name=products] total 2.5 s",
		"gormcache.write_wait.count [app=shop] total 30 {operation}",
		"gormcache.memory.usage [app=shop] level 2200 By",
		"gormcache.redis.state [app=shop,gormcache.state=up] level 1 {instance}",
		"gormcache.redis.state [app=shop,gormcache.state=down] level 0 {instance}",
	})
	for _, line := range lines {
		require.Regexp(t, `^gormcache(\.[a-z_]+)+ `, line)
		require.NotRegexp(t, `total \[|bytes \[|seconds \[|9527|`+fixture.SecretKey, line)
	}

	require.NoError(t, stop())
	require.Empty(t, collectLines(t, reader))
}

func TestHistograms(t *testing.T) {
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(otelcache.Histograms(snapshot)))
	sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	require.Equal(t, []string{
		"gormcache.load.duration [db.collection.name=products] [0.001 1] [7 2 1] 10 2.5 s",
		"gormcache.write_wait.duration [] [0.001 1] [29 1 0] 30 0.5 s",
	}, collectLines(t, reader))
}
