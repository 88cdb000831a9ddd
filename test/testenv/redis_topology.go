package testenv

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// The kinds of [Topology].
const (
	// Standalone is one server.
	Standalone = "standalone"
	// Sentinel is a master, a replica and 3 sentinels.
	Sentinel = "sentinel"
	// Cluster is 3 masters, each with a replica.
	Cluster = "cluster"
)

// Topologies lists the kinds of [Topology].
var Topologies = []string{Standalone, Sentinel, Cluster}

const (
	sentinelMaster = "gormcache"
	// This timeout disables automatic failover. On a loaded machine it could trigger while the master is
	// alive, which would leave two masters.
	failureTimeoutMillis = "3600000"
)

// Topology is a set of real redis-server processes that a test may break.
type Topology struct {
	Kind   string
	Shards []*Shard

	sentinels []*RedisNode
}

// Shard is a master and, except in a standalone topology, its replica.
type Shard struct{ Master, Replica *RedisNode }

// NewTopology starts the servers, which last as long as their owner.
func NewTopology(owner Owner, kind string) *Topology {
	topology := &Topology{Kind: kind}
	switch kind {
	case Standalone:
		topology.Shards = []*Shard{{Master: newDataNode(owner)}}
	case Sentinel:
		topology.startSentinel(owner)
	case Cluster:
		topology.startCluster(owner)
	default:
		owner.Fatal(fmt.Errorf("unknown topology %q: expected one of %v", kind, Topologies))
	}
	topology.WaitUntilHealthy()
	return topology
}

func newDataNode(owner Owner, args ...string) *RedisNode {
	return newRedisNode(owner, append(args, "--repl-diskless-sync-delay", "0")...)
}

func (o *Topology) startSentinel(owner Owner) {
	master, replica := newDataNode(owner), newDataNode(owner)
	replica.Do("REPLICAOF", "127.0.0.1", master.Port)
	o.Shards = []*Shard{{Master: master, Replica: replica}}
	// A sentinel looks for replicas at once, and then only every 10 s.
	master.waitForReply("state=online", "INFO", "replication")
	for range 3 {
		sentinel := newRedisNode(owner, "--sentinel")
		sentinel.Do("SENTINEL", "MONITOR", sentinelMaster, "127.0.0.1", master.Port, 2)
		sentinel.Do("SENTINEL", "SET", sentinelMaster, "down-after-milliseconds", failureTimeoutMillis)
		o.sentinels = append(o.sentinels, sentinel)
	}
	// A sentinel that has not discovered the replica when the master exits cannot be notified of the
	// failover.
	for _, sentinel := range o.sentinels {
		sentinel.waitForReply("master-link-status:ok", "SENTINEL", "REPLICAS", sentinelMaster)
	}
}

// Nodes lists the masters and replicas.
func (o *Topology) Nodes() (nodes []*RedisNode) {
	for _, shard := range o.Shards {
		nodes = append(nodes, shard.Master)
		if shard.Replica != nil {
			nodes = append(nodes, shard.Replica)
		}
	}
	return nodes
}

// WaitUntilServing waits until every master answers.
func (o *Topology) WaitUntilServing() {
	for _, shard := range o.Shards {
		shard.Master.waitForReply("PONG", "PING")
		if o.Kind == Cluster {
			shard.Master.waitForReply("cluster_state:ok", "CLUSTER", "INFO")
		}
	}
}

// WaitUntilHealthy also waits until every replica follows its master.
func (o *Topology) WaitUntilHealthy() {
	o.WaitUntilServing()
	for _, shard := range o.Shards {
		if shard.Replica != nil {
			shard.Replica.waitForReply("master_link_status:up", "INFO", "replication")
		}
	}
}

// Failover kills the shard's master and promotes its replica, with whatever
// that has received. The old master stays down until Rejoin.
func (o *Topology) Failover(shard *Shard) {
	shard.Master.Kill()
	shard.Master, shard.Replica = shard.Replica, shard.Master
	if o.Kind == Cluster {
		shard.Master.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	} else {
		o.sentinels[0].Do("SENTINEL", "FAILOVER", sentinelMaster)
	}
	shard.Master.waitForReply("role:master", "INFO", "replication")
	shard.Master.Do("CONFIG", "SET", "masterauth", "")
	for _, sentinel := range o.sentinels {
		sentinel.waitForReply(strconv.Itoa(shard.Master.Port), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", sentinelMaster)
	}
}

// Rejoin starts the master that Failover killed, as a replica.
func (o *Topology) Rejoin(shard *Shard) {
	shard.Replica.RemoveSnapshot()
	if o.Kind == Sentinel {
		shard.Replica.StartFromSnapshot("--replicaof", "127.0.0.1", strconv.Itoa(shard.Master.Port))
		return
	}
	// A restarted cluster node acts as the master until it learns of the failover.
	shard.Replica.Proxy.SetFaults(LinkFaults{Refuse: true})
	shard.Replica.StartFromSnapshot()
	shard.Replica.waitForReply("role:slave", "INFO", "replication")
	shard.Replica.Proxy.SetFaults(LinkFaults{})
	o.meetAllNodes()
}

// Endpoint is what a client needs to reach a topology. It can be sent to
// another process as JSON.
type Endpoint struct {
	Kind  string
	Addrs []string
	// Proxies gives the proxy of each node, since nodes announce their own addresses.
	Proxies map[string]string
}

// Endpoint describes the topology as it is now.
func (o *Topology) Endpoint() Endpoint {
	e := Endpoint{Kind: o.Kind, Proxies: map[string]string{}}
	for _, node := range o.Nodes() {
		e.Proxies[node.Addr] = node.Proxy.Addr()
	}
	for _, shard := range o.Shards {
		if o.Kind != Sentinel {
			e.Addrs = append(e.Addrs, shard.Master.Addr)
		}
	}
	for _, sentinel := range o.sentinels {
		e.Addrs = append(e.Addrs, sentinel.Addr)
		e.Proxies[sentinel.Addr] = sentinel.Proxy.Addr()
	}
	return e
}

// Client connects through the proxies, with go-redis's default timeouts and
// retries. The caller closes it.
func (e Endpoint) Client() redis.UniversalClient {
	options := &redis.UniversalOptions{
		Addrs: e.Addrs,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			proxy, ok := e.Proxies[addr]
			if !ok {
				return nil, fmt.Errorf("%s is not part of the topology", addr)
			}
			return new(net.Dialer).DialContext(ctx, network, proxy)
		},
	}
	if e.Kind == Sentinel {
		options.MasterName = sentinelMaster
	}
	return redis.NewUniversalClient(options)
}
