package guards

import (
	"sync"
	"time"
)

const (
	// maxDefinitionErrors covers the loads that fail once after a migration, on a
	// prepared statement from before it.
	maxDefinitionErrors = 4
	// The suspension doubles between these.
	minSuspension, maxSuspension = 100 * time.Millisecond, 4 * time.Second
)

// loadBackoff suspends the loads of a table while the database refuses all of them
// for a reason that its description does not show. Each would cost its read a failed
// query and a new description, before the read's own query.
type loadBackoff struct {
	mu                   sync.Mutex
	definitionErrorCount int // consecutive
	suspension           time.Duration
	suspendedUntil       time.Duration
}

func (b *loadBackoff) isSuspended(now time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return now < b.suspendedUntil
}

func (b *loadBackoff) recordDefinitionError(now time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.definitionErrorCount++; b.definitionErrorCount > maxDefinitionErrors && now >= b.suspendedUntil {
		b.suspension = min(max(2*b.suspension, minSuspension), maxSuspension)
		b.suspendedUntil = now + b.suspension
	}
}

func (b *loadBackoff) recordSuccess() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.definitionErrorCount, b.suspension, b.suspendedUntil = 0, 0, 0
}
