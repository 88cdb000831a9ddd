// Package compat tests the cache with other GORM plugins and tools. It is not public API.
package compat

//go:generate go run ./internal/generate
