//go:build unix

package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Each call of an instance fails the test if it takes over a second.
func TestSlowRedisDelaysNoCallOverASecond(t *testing.T) {
	for _, lagMillis := range []int{60, 100, 150, 190, 250} {
		lag := time.Duration(lagMillis) * time.Millisecond
		t.Run(fmt.Sprint(lag), func(t *testing.T) {
			runSimulation(t, 1, func(w *simulation) {
				in, other := w.start(), w.start()
				for variant := range readVariants {
					in.read(variant, items)
				}
				for variant := range readVariants {
					other.write(updateByCondition, items)
					time.Sleep(100 * time.Millisecond)
					w.setAllLinkFaults(linkFaults{lag: lag})
					in.read(variant, 1+variant)
					other.write(update, 1+variant)
					in.read(variant, 1+variant)
					w.setAllLinkFaults(linkFaults{})
					time.Sleep(time.Second)
					w.waitForRecovery()
				}
			})
		})
	}
}

// The read fetches a pointer, then its row, then a lease, each within its own timeout.
func TestRoundTripsOfOneReadShareADeadline(t *testing.T) {
	runSimulation(t, 1, func(w *simulation) {
		reader, writer := w.start(), w.start()
		reader.read(fromRedis, items)
		writer.read(byUniqueKeyFromRedis, 1)
		time.Sleep(100 * time.Millisecond)
		writer.write(update, 1)
		time.Sleep(100 * time.Millisecond)
		reader.link.set(linkFaults{rowDelay: 380 * time.Millisecond})
		require.False(w.t, reader.isHit(byUniqueKeyFromRedis, 1))
	})
}
