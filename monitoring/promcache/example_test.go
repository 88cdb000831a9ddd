package promcache_test

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/promcache"
)

func ExampleNewCollector() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})

	prometheus.MustRegister(promcache.NewCollector(cache))
	http.Handle("/metrics", promhttp.Handler())
}
