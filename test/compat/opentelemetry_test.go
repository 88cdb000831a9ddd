package compat

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"gorm.io/gorm"
	"gorm.io/plugin/opentelemetry/tracing"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestOpenTelemetryGetsOneSpanForEachCall(t *testing.T) {
	runOnDatabasesInBothOrders(t, func(t *testing.T, d *testenv.Database, r *testenv.Redis, use registerPlugins) {
		seedDatabase(t, d, "old")
		recorder := tracetest.NewSpanRecorder()
		provider := trace.NewTracerProvider(trace.WithSpanProcessor(recorder))
		db, counter := d.Open(t)
		use(db, newCache(t, r), tracing.NewPlugin(tracing.WithTracerProvider(provider), tracing.WithoutMetrics()))
		ctx, request := provider.Tracer("test").Start(t.Context(), "request")
		db = db.WithContext(ctx)

		// traced returns the attributes of the one span that call makes.
		getSpanAttributes := func(rows int64, call func()) map[attribute.Key]string {
			t.Helper()
			recorder.Reset()
			call()
			require.Len(t, recorder.Started(), 1)
			require.Len(t, recorder.Ended(), 1)
			span := recorder.Ended()[0]
			require.Equal(t, request.SpanContext(), span.Parent())
			require.Equal(t, codes.Unset, span.Status().Code)
			require.Contains(t, span.Attributes(), attribute.Int64("db.rows_affected", rows))
			require.Contains(t, span.Attributes(), attribute.String("db.collection.name", "items"))
			attributes := map[attribute.Key]string{}
			for _, a := range span.Attributes() {
				attributes[a.Key] = a.Value.AsString()
			}
			return attributes
		}
		read := func(expected string) func() {
			return func() { getSpanAttributes(1, func() { require.Equal(t, expected, readItemName(t, db)) }) }
		}

		requireCached(t, read("old"), counter)
		requireCached(t, func() {
			getSpanAttributes(0, func() { require.ErrorIs(t, db.First(&Item{}, 2).Error, gorm.ErrRecordNotFound) })
		}, counter)
		update := getSpanAttributes(1, func() { require.NoError(t, renameItem(db, "new")) })
		require.Equal(t, "update", update["db.operation.name"])
		require.Contains(t, update["db.query.text"], "new")
		requireCached(t, read("new"), counter)
	})
}
