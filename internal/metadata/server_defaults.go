package metadata

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// serverDefaults notices when ALTER DATABASE, ALTER ROLE or SET GLOBAL has changed the
// settings that new connections get. Each of them changes the schema generation.
type serverDefaults struct {
	latest atomic.Pointer[defaultsSnapshot]
	group  singleflight.Group
}

type defaultsSnapshot struct {
	digest      string // "" if no reading has succeeded
	hasFailed   bool
	schemaStamp uint64 // 0 if hasFailed
	expiresAt   time.Duration
}

// hasVerifiedSearchPath reports whether the defaults were read in this schema generation.
func (t *settingsTracker) hasVerifiedSearchPath() bool {
	latest := t.serverDefaults.latest.Load()
	return t.pools.Dialect != sqltext.Postgres || latest != nil && latest.schemaStamp != 0 && latest.schemaStamp == t.pools.Client.GetSchemaStamp()
}

// verifyDefaults reads the defaults once per schema generation and MaxCatalogAge, and
// after a failure once per catalogRetryInterval. The caller must hold none of the pool's connections.
func (t *settingsTracker) verifyDefaults(ctx context.Context) {
	client, defaults := t.pools.Client, &t.serverDefaults
	schemaStamp, now, previous := client.GetSchemaStamp(), client.Now(), defaults.latest.Load()
	isCurrent := previous != nil && (schemaStamp == 0 || now < previous.expiresAt && (previous.schemaStamp == schemaStamp || previous.hasFailed))
	if t.pools.Dialect == sqltext.SQLite || isCurrent {
		return
	}
	done := defaults.group.DoChan("", func() (any, error) {
		// Other callers share the reading, so this one's cancellation must not fail it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), CatalogTimeout)
		defer cancel()
		digest, err := catalog.ReadDefaults(ctx, t.pools.Dialect, t.root.Pool)
		next := &defaultsSnapshot{digest: digest, schemaStamp: schemaStamp, expiresAt: now + MaxCatalogAge}
		if err != nil {
			next = &defaultsSnapshot{hasFailed: true, expiresAt: client.Now() + catalogRetryInterval}
			if previous != nil {
				next.digest = previous.digest
			}
		} else if previous != nil && previous.digest != digest {
			t.handleMismatch()
		}
		defaults.latest.Store(next)
		return digest, err
	})
	select {
	case <-done:
	case <-ctx.Done():
	}
}
