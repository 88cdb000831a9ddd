package testenv

import (
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A loaded machine can pause the test process, or a server, for longer than the cache's timeouts. The
// cache then correctly sends reads to the database, which changes exact query counts.
const (
	pauseThreshold   = 100 * time.Millisecond
	pauseCheckPeriod = 20 * time.Millisecond
	maxAttempts      = 4
)

type attempt struct {
	// lastCheck is when the timer last ran, as the time since start.
	start             time.Time
	lastCheck         atomic.Int64
	paused, isSkipped atomic.Bool
}

var attemptsByTest sync.Map

func (a *attempt) detectPause() bool {
	now := time.Since(a.start)
	if now-time.Duration(a.lastCheck.Swap(int64(now))) > pauseCheckPeriod+pauseThreshold {
		a.paused.Store(true)
	}
	return a.paused.Load()
}

func (a *attempt) monitor(t *testing.T) {
	if a.detectPause(); t.Context().Err() == nil {
		time.AfterFunc(pauseCheckPeriod, func() { a.monitor(t) })
	}
}

// RunWithPauseRetry is t.Run, repeated if [SkipIfPaused] or [SkipAttempt] skips it. The last attempt cannot be skipped.
func RunWithPauseRetry(t *testing.T, name string, f func(t *testing.T)) {
	for number := 1; ; number++ {
		a := &attempt{start: time.Now()}
		passed := t.Run(name, func(t *testing.T) {
			if number < maxAttempts {
				attemptsByTest.Store(t.Name(), a)
				defer attemptsByTest.Delete(t.Name())
				a.monitor(t)
			}
			f(t)
		})
		if !passed || !a.isSkipped.Load() {
			return
		}
	}
}

// SkipIfPaused ends an attempt of [RunWithPauseRetry] during which the process was
// paused. Call it before failing on a query count, and never for a wrong result.
func SkipIfPaused(t *testing.T) {
	t.Helper()
	if a := findAttempt(t); a != nil && a.detectPause() {
		SkipAttempt(t, "the process was paused")
	}
}

// SkipAttempt is SkipIfPaused for a caller that has seen a server's pause.
func SkipAttempt(t *testing.T, cause string) {
	t.Helper()
	if a := findAttempt(t); a != nil {
		a.isSkipped.Store(true)
		t.Skip(cause + "; the test is run again")
	}
}

func findAttempt(t *testing.T) *attempt {
	for name := t.Name(); name != "."; name = path.Dir(name) {
		if a, found := attemptsByTest.Load(name); found {
			return a.(*attempt)
		}
	}
	return nil
}
