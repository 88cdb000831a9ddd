package testenv

import (
	"context"
	"fmt"
	"slices"
	"strconv"
)

const (
	clusterSlots  = 16384
	clusterShards = 3
)

func newClusterNode(owner Owner) *RedisNode {
	bus, err := FindFreePort()
	Must(owner, err)
	n := newDataNode(owner, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus),
		"--cluster-node-timeout", failureTimeoutMillis, "--cluster-allow-replica-migration", "no")
	n.busPort = bus
	return n
}

func (o *Topology) startCluster(owner Owner) {
	for i := range clusterShards {
		shard := &Shard{Master: newClusterNode(owner), Replica: newClusterNode(owner)}
		shard.Master.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		shard.Master.Do("CLUSTER", "ADDSLOTSRANGE", i*clusterSlots/clusterShards, (i+1)*clusterSlots/clusterShards-1)
		o.Shards = append(o.Shards, shard)
	}
	o.meetAllNodes()
	for _, shard := range o.Shards {
		shard.Replica.Do("CLUSTER", "REPLICATE", shard.Master.getClusterID())
	}
	o.meetAllNodes()
}

// meetAllNodes runs CLUSTER MEET for every pair of nodes, which converges faster than gossip.
func (o *Topology) meetAllNodes() {
	nodes := o.Nodes()
	for i, node := range nodes {
		for _, other := range nodes[:i] {
			node.Do("CLUSTER", "MEET", "127.0.0.1", other.Port, other.busPort)
		}
	}
	for _, node := range nodes {
		for _, other := range nodes {
			node.waitForReply(other.getClusterID(), "CLUSTER", "NODES")
		}
	}
}

func (n *RedisNode) getClusterID() string { return fmt.Sprint(n.Do("CLUSTER", "MYID")) }

// MoveSlot moves the slot of a key from one shard of a cluster to another, a
// few keys at a time, while clients use it. midway runs after each batch.
func (o *Topology) MoveSlot(key string, from, to *Shard, afterBatch func()) {
	source, target, ctx := from.Master, to.Master, context.Background()
	slot := source.Do("CLUSTER", "KEYSLOT", key)
	target.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", source.getClusterID())
	source.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", target.getClusterID())
	for {
		keys, _ := source.Do("CLUSTER", "GETKEYSINSLOT", slot, 2).([]any)
		if len(keys) == 0 {
			break
		}
		migrate := []any{"MIGRATE", "127.0.0.1", target.Port, "", 0, 30_000, "REPLACE", "KEYS"}
		Must(source.owner, source.admin.Do(ctx, slices.Concat(migrate, keys)...).Err())
		afterBatch()
	}
	target.Do("CLUSTER", "SETSLOT", slot, "NODE", target.getClusterID())
	for _, shard := range o.Shards {
		shard.Master.Do("CLUSTER", "SETSLOT", slot, "NODE", target.getClusterID())
	}
}
