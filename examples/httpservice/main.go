// Httpservice is a product API with the cache, its metrics and its live page.
//
//	go run ./examples/httpservice
//	curl 127.0.0.1:8080/products/1
//	curl -X PUT -d 1900 127.0.0.1:8080/products/1/price
//	curl 127.0.0.1:8080/metrics
//
// The live page is at http://127.0.0.1:8080/debug/gormcache.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/examples/internal/demo"
	"github.com/gormcache/gormcache/monitoring/livepage"
	"github.com/gormcache/gormcache/monitoring/promcache"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	redisAddress := flag.String("redis", "", "the `address` of Redis; without one the cache is for this process alone")
	flag.Parse()

	config := gormcache.Config{SingleProcess: true, MaxQueued: 1000}
	if *redisAddress != "" {
		config.SingleProcess = false
		config.Redis = redis.NewClient(&redis.Options{Addr: *redisAddress, Password: os.Getenv("REDIS_PASSWORD")})
	}
	err := demo.WithDatabase(func(db *gorm.DB) error {
		cache := gormcache.New(config)
		if err := db.Use(cache); err != nil {
			return err
		}
		return errors.Join(serve(*listen, newHandler(db, cache)), cache.Close())
	})
	if err != nil {
		log.Fatal(err)
	}
}

// serve returns after an interrupt, once the requests under way are answered.
func serve(address string, handler http.Handler) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: address, Handler: handler, ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	log.Printf("serving http://%s/products/1", address)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background())
	}
}

func newHandler(db *gorm.DB, cache *gormcache.Cache) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", withProduct(func(w http.ResponseWriter, r *http.Request, id int64) error {
		var p demo.Product
		if err := db.WithContext(r.Context()).First(&p, id).Error; err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(p)
	}))
	mux.Handle("PUT /products/{id}/price", withProduct(func(w http.ResponseWriter, r *http.Request, id int64) error {
		var price *uint32
		if json.NewDecoder(http.MaxBytesReader(w, r.Body, 64)).Decode(&price) != nil || price == nil {
			http.Error(w, "the body must be a price in cents", http.StatusBadRequest)
			return nil
		}
		// Nothing to invalidate by hand: when Update returns, no instance has the old row.
		update := db.WithContext(r.Context()).Model(&demo.Product{}).Where("id = ?", id).Update("price", *price)
		if update.Error == nil && update.RowsAffected == 0 {
			return gorm.ErrRecordNotFound
		}
		return update.Error
	}))

	// In production these two belong on a port that only operators can reach.
	registry := prometheus.NewRegistry()
	registry.MustRegister(promcache.NewCollector(cache))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/debug/gormcache", livepage.Handler(cache))
	return mux
}

// withProduct parses the id for handle, and turns its error into a status.
func withProduct(handle func(w http.ResponseWriter, r *http.Request, id int64) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil {
			http.Error(w, "the id must be an integer", http.StatusBadRequest)
			return
		}
		switch err := handle(w, r, id); {
		case errors.Is(err, gorm.ErrRecordNotFound):
			http.Error(w, "no such product", http.StatusNotFound)
		case errors.Is(err, gormcache.ErrOverloaded):
			w.Header().Set("Retry-After", "1")
			http.Error(w, "too busy; try again", http.StatusServiceUnavailable)
		case err != nil:
			log.Printf("product %d: %v", id, err)
			http.Error(w, "internal error", http.StatusInternalServerError)
		}
	}
}
