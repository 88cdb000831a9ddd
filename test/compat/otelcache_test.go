package compat

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/otelcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestSpanRecordsTheServingTier(t *testing.T) {
	type Product struct {
		ID int64 `cache:"on"`
	}
	db, _ := testenv.NewDatabase(t, testenv.SQLite).Open(t)
	require.NoError(t, db.AutoMigrate(&Product{}))
	require.NoError(t, db.Create(&Product{ID: 1}).Error)
	cache := testenv.UseCache(t, db, gormcache.Config{SingleProcess: true})
	stop, err := otelcache.Instrument(cache)
	require.NoError(t, err)

	spans := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("shop")
	read := func(ctx context.Context) []attribute.KeyValue {
		ctx, span := tracer.Start(ctx, "read")
		require.NoError(t, db.WithContext(ctx).First(&Product{}, 1).Error)
		span.End()
		ended := spans.Ended()
		return ended[len(ended)-1].Attributes()
	}
	require.Equal(t, []attribute.KeyValue{otelcache.SourceKey.String("database")}, read(t.Context()))
	require.Equal(t, []attribute.KeyValue{otelcache.SourceKey.String("memory")}, read(t.Context()))
	require.Equal(t, []attribute.KeyValue{otelcache.SourceKey.String("bypass")}, read(gormcache.Bypass(t.Context())))

	require.NoError(t, stop())
	require.Empty(t, read(t.Context()))
}
