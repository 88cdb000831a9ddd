package protocol

import (
	"sync/atomic"
	"time"
)

// A PollWindow is the period in which the View counts as current. It ends Delta after the last
// poll was sent, and no write returns until every valid poll has its record.
type PollWindow struct {
	validUntil atomic.Int64
	// isRequested makes the next sync a poll.
	isRequested atomic.Bool
}

// Covers reports whether the View has every write that returned before the time began.
func (p *PollWindow) Covers(began time.Duration) bool {
	return time.Duration(p.validUntil.Load()) > began
}

// Check is Covers for a caller that is likely to ask again. It requests the next poll once
// three fifths of delta have passed, and reports whether the driver must be woken for that.
func (p *PollWindow) Check(began, delta time.Duration) (isCovered, needsSync bool) {
	remaining := time.Duration(p.validUntil.Load()) - began
	return remaining > 0, remaining > 0 && remaining < delta*2/5 && p.Request()
}

// Request makes the next sync a poll, and reports whether the driver must be woken for that.
func (p *PollWindow) Request() (needsSync bool) {
	return !p.isRequested.Load() && p.isRequested.CompareAndSwap(false, true)
}

func (p *PollWindow) renew(validUntil time.Duration) {
	p.validUntil.Store(int64(validUntil))
	p.isRequested.Store(false)
}
