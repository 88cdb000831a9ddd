package invalidation_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
)

const (
	upgradePause    = 3 * time.Second
	format1MaxDelta = 200 * time.Millisecond
	// format1RetryInterval is how often a refused instance of format 1 calls again.
	format1RetryInterval = 100 * time.Millisecond
)

// pollAsFormat1 runs the released sync script, as an instance of format 1 does.
func (s *fixture) pollAsFormat1() error {
	script, err := os.ReadFile("testdata/format1_sync.lua")
	require.NoError(s, err)
	return s.client.Eval(s.Context(), string(script), []string{controlKey},
		"cccccccc", "", 0, format1MaxDelta.Microseconds(), "poll", "", nonce, "", 1).Err()
}

// advanceClocks moves the test's clock and Redis's by duration, calling onTick at each retry interval.
func (s *fixture) advanceClocks(duration time.Duration, onTick func()) {
	for end := time.Now().Add(duration); time.Now().Before(end); onTick() {
		time.Sleep(format1RetryInterval)
		s.redis.SetTime(time.Now())
	}
}

func (s *fixture) waitUntilUp(cache *gormcache.Cache) {
	s.advanceClocks(upgradePause+time.Second, func() {})
	require.Equal(s, "up", cache.Stats().Redis.State)
}

func TestUpgradeDiscardsFormat1(t *testing.T) {
	runWithFixture(t, func(s *fixture) {
		s.restoreFile("testdata/format1.txt")
		require.NoError(s, s.plain.Exec("UPDATE products SET price = price + 1").Error)
		db, cache := s.startInstance()
		require.NoError(s, cache.Ready(s.Context()), "a rolling deployment must not wait for the pause")
		assert.Equal(s, []int{11, 21, 0, 11, 31}, s.readPrices(db))

		s.waitUntilUp(cache)
		assert.Equal(s, []int{11, 21, 0, 11, 31}, s.readPrices(db))
		require.NoError(s, s.plain.Exec("UPDATE products SET price = price + 1").Error)
		assert.Equal(s, []int{11, 21, 0, 11, 31}, s.readPrices(db), "the rows are cached again")
	})
}

func TestWriteWaitsForFormat1Polls(t *testing.T) {
	runWithFixture(t, func(s *fixture) {
		require.NoError(s, s.pollAsFormat1())
		pollExpiry := time.Now().Add(format1MaxDelta)
		writer, _ := s.startInstance()
		require.NoError(s, writer.Exec("UPDATE products SET price = 12").Error)
		assert.False(s, time.Now().Before(pollExpiry), "the write returned while the older instance could serve the row")
		assert.ErrorContains(s, s.pollAsFormat1(), "UNSUPPORTED")
	})
}

func TestCachingPausesWhileFormat1Runs(t *testing.T) {
	runWithFixture(t, func(s *fixture) {
		db, cache := s.startInstance()
		price := 10
		require.Equal(s, price, s.readPrices(db)[0])
		writeWithoutPlugin := func() {
			price++
			require.NoError(s, s.plain.Exec("UPDATE products SET price = ? WHERE id = 1", price).Error)
		}
		requireCurrentRow := func() {
			writeWithoutPlugin()
			require.Equal(s, price, s.readPrices(db)[0])
		}
		s.advanceClocks(2*upgradePause, func() {
			require.ErrorContains(s, s.pollAsFormat1(), "UNSUPPORTED")
			time.Sleep(10 * time.Millisecond) // a refused writer waits far longer
			requireCurrentRow()
		})

		s.redis.FlushAll()
		s.advanceClocks(upgradePause/2, requireCurrentRow)
		s.waitUntilUp(cache)
		require.Equal(s, price, s.readPrices(db)[0])
	})
}

func TestPauseEndsWithNewEpoch(t *testing.T) {
	runWithFixture(t, func(s *fixture) {
		db, cache := s.startInstance()
		require.Equal(s, 10, s.readPrices(db)[0])
		require.ErrorContains(s, s.pollAsFormat1(), "UNSUPPORTED")
		require.NoError(s, s.plain.Exec("UPDATE products SET price = 11").Error)
		s.waitUntilUp(cache)
		require.Equal(s, 11, s.readPrices(db)[0])
	})
}
