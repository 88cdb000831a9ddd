package metadata

import (
	"context"
	"sync"
	"time"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// registeredSymbols records when each implicit symbol was first known to be
// registered, within one schema generation.
type registeredSymbols struct {
	mu           sync.Mutex
	schemaStamp  uint64
	registeredAt map[string]time.Time
}

// waitForPropagation returns once every instance's registry has the implicit symbols of
// a record that was just registered, or ctx is done.
func (ms *Models) waitForPropagation(ctx context.Context, record *keying.Table, schemaStamp uint64) error {
	if ms.Cache.Redis == nil {
		return nil
	}
	var latest time.Time
	symbols := &ms.registeredSymbols
	symbols.mu.Lock()
	if symbols.schemaStamp != schemaStamp || symbols.registeredAt == nil {
		symbols.schemaStamp, symbols.registeredAt = schemaStamp, map[string]time.Time{}
	}
	for _, symbol := range record.Routines {
		if !sqltext.IsImplicitSymbol(ms.Pools.Dialect, symbol) {
			continue
		}
		if symbols.registeredAt[symbol].IsZero() {
			symbols.registeredAt[symbol] = time.Now()
		}
		if symbols.registeredAt[symbol].After(latest) {
			latest = symbols.registeredAt[symbol]
		}
	}
	symbols.mu.Unlock()
	select {
	case <-time.After(time.Until(latest.Add(invalidation.MaxRegistryAge))):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
