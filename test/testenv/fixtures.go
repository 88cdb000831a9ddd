package testenv

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"uuid"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
)

// WaitTimeout bounds the wait for an event that must happen. It only detects hangs.
const WaitTimeout = 30 * time.Second

// WaitUntil polls condition on the calling goroutine, so that it may use require,
// and fails the test after [WaitTimeout].
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(WaitTimeout); !condition(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting for %s", description)
	}
}

// NewCache returns a cache that is closed when the test ends.
func NewCache(t testing.TB, config gormcache.Config) *gormcache.Cache {
	cache := gormcache.New(config)
	t.Cleanup(func() { require.NoError(t, cache.Close()) })
	return cache
}

// UseCache is [NewCache] followed by db.Use.
func UseCache(t testing.TB, db *gorm.DB, config gormcache.Config) *gormcache.Cache {
	t.Helper()
	cache := NewCache(t, config)
	require.NoError(t, db.Use(cache))
	return cache
}

// WaitForReady returns the result of cache.Ready, with a timeout of a minute.
func WaitForReady(t testing.TB, cache *gormcache.Cache) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return cache.Ready(ctx)
}

// Execute runs statements in order, and fails the test at the first error.
func Execute(t testing.TB, db *gorm.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		require.NoError(t, db.Exec(statement).Error, statement)
	}
}

// GetPool returns the connection pool of db.
func GetPool(t testing.TB, db *gorm.DB) *sql.DB {
	t.Helper()
	pool, err := db.DB()
	require.NoError(t, err)
	return pool
}

// LogBuffer collects log output. It is safe for concurrent use.
type LogBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *LogBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *LogBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// TakeLines returns the lines written so far, and empties the buffer.
func (b *LogBuffer) TakeLines() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.text.Reset()
	return slices.Collect(strings.Lines(b.text.String()))
}

// ValuerUUID is a Scanner and a Valuer over [16]byte, like the type of github.com/google/uuid.
type ValuerUUID uuid.UUID

func (u ValuerUUID) String() string { return uuid.UUID(u).String() }

// Value returns the UUID as text.
func (u ValuerUUID) Value() (driver.Value, error) { return u.String(), nil }

// Scan accepts what database/sql can convert to a uuid.UUID.
func (u *ValuerUUID) Scan(value any) error {
	return sql.ConvertAssign(driver.ScanContext{}, (*uuid.UUID)(u), value)
}
