package otelcache_test

import (
	"log"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/otelcache"
)

func ExampleInstrument() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})

	if _, err := otelcache.Instrument(cache); err != nil {
		log.Fatal(err)
	}
}

func ExampleHistograms() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})

	// A periodic reader takes the same option.
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(otelcache.Histograms(cache)))
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
}
