package guards

import (
	"time"

	"golang.org/x/time/rate"
)

// maxNulls bounds the nulls that all instances together keep in Redis for one
// table, so that a scan of random ids cannot fill it. In memory nulls have a
// separate size limit.
const maxNulls = 100_000

// allowNull spends half of this instance's part of maxNulls as a burst, and
// the other half evenly over a null's lifetime.
func (t *Table) allowNull() bool {
	half := max(1, maxNulls/2/t.cache.Client.GetStatus().InstanceCount)
	longest := t.Policy.NullTTL.Seconds() * (1 + t.Policy.Jitter)
	now := time.Now()
	if limit := rate.Limit(float64(half) / longest); t.nullLimiter.Limit() != limit {
		t.nullLimiter.SetBurstAt(now, half)
		t.nullLimiter.SetLimitAt(now, limit)
	}
	return t.nullLimiter.AllowN(now, 1)
}
