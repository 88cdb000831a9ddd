module github.com/gormcache/gormcache/cmd/gormcache

go 1.27.0

require (
	github.com/redis/go-redis/v9 v9.24.1
	github.com/gormcache/gormcache v0.0.0-20270110071453-edb58b42df05
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/maypok86/otter/v2 v2.4.0 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
)
