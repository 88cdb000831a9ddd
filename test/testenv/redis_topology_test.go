package testenv

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestFailoverLosesUnreplicatedWrites(t *testing.T) {
	for _, kind := range []string{Sentinel, Cluster} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			topology := NewTopology(t, kind)
			client := topology.Endpoint().Client()
			t.Cleanup(func() { _ = client.Close() })
			const key = "b" // in the first third of the slots
			shard := topology.Shards[0]
			require.NoError(t, client.Set(t.Context(), key, "old", 0).Err())
			if kind == Cluster {
				shard = topology.Shards[1]
				topology.MoveSlot(key, topology.Shards[0], shard, func() {})
			}
			shard.Replica.waitForReply("keys=1", "INFO", "keyspace")

			shard.Replica.PauseReplication()
			require.NoError(t, client.Set(t.Context(), key, "new", 0).Err())
			topology.Failover(shard)
			topology.Rejoin(shard)
			topology.WaitUntilHealthy()
			require.Eventually(t, func() bool { return client.Get(t.Context(), key).Val() == "old" }, time.Minute, 10*time.Millisecond)
		})
	}
}
