// Package failpoint lets tests disable one safeguard of the protocol, to show that
// they detect the stale reads which follow. It has no effect unless the program is built
// with the tag failpoints. It is not public API.
package failpoint

// A Name identifies a safeguard.
type Name string

// The safeguards that can be disabled.
const (
	// LeaseCheck is the comparison of a load's lease before its entry is stored in Redis.
	LeaseCheck Name = "lease-check"
	// FenceBeforeCommit is the fence that a write adds before it commits.
	FenceBeforeCommit Name = "fence-before-commit"
	// AckWait is a write's wait for the instances that have a valid poll.
	AckWait Name = "ack-wait"
	// ServerIdentity is the comparison of the Redis master's replication ID.
	ServerIdentity Name = "server-identity"
	// BarrierTimeoutEpoch is the new epoch after an instance has missed a recovery barrier.
	BarrierTimeoutEpoch Name = "barrier-timeout-epoch"
)

// Variable is the environment variable that names the disabled safeguard.
const Variable = "GORMCACHE_FAILPOINT"
