package connpool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/internal/catalog"
)

func TestWriteInFlightEndsWithItsSession(t *testing.T) {
	start, w := time.Now(), &inDoubtWrite{sessionID: 7, maxTransitTime: time.Minute}
	connected := catalog.Activity{7: {}, 8: {}}
	require.False(t, w.hasEnded(connected, start))
	require.False(t, w.hasEnded(connected, start.Add(30*time.Second)))
	require.True(t, w.hasEnded(catalog.Activity{8: {}}, start.Add(31*time.Second)))
}
