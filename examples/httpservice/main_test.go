package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/examples/internal/demo"
)

func TestRoutes(t *testing.T) {
	require.NoError(t, demo.WithDatabase(func(db *gorm.DB) error {
		cache := gormcache.New(gormcache.Config{SingleProcess: true})
		require.NoError(t, db.Use(cache))
		handler := newHandler(db, cache)
		for _, step := range []struct {
			method, path, body string
			status             int
			expectedBody       string
		}{
			{http.MethodGet, "/products/1", "", http.StatusOK, `"price":2500`},
			{http.MethodGet, "/products/1", "", http.StatusOK, `"price":2500`},
			{http.MethodGet, "/metrics", "", http.StatusOK, `products"} 1`},
			{http.MethodPut, "/products/1/price", "1900", http.StatusOK, ""},
			{http.MethodGet, "/products/1", "", http.StatusOK, `"price":1900`},
			{http.MethodGet, "/products/2", "", http.StatusNotFound, "no such product"},
			{http.MethodPut, "/products/2/price", "1", http.StatusNotFound, "no such product"},
			{http.MethodGet, "/products/kettle", "", http.StatusBadRequest, "integer"},
			{http.MethodPut, "/products/1/price", "-1", http.StatusBadRequest, "price"},
			{http.MethodGet, "/debug/gormcache", "", http.StatusOK, "<title>gormcache"},
		} {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(step.method, step.path, strings.NewReader(step.body)))
			require.Equal(t, step.status, w.Code, step)
			require.Contains(t, w.Body.String(), step.expectedBody, step)
		}
		return cache.Close()
	}))
}
