package protocol

import "time"

// Every duration of the protocol is here. Script passes on those that Lua needs.

// Polls and heartbeats.
const (
	// MaxDelta is the greatest Config.Delta, in every version.
	MaxDelta = 200 * time.Millisecond
	// heartbeatInterval is how often an idle instance syncs.
	heartbeatInterval = 200 * time.Millisecond
	// MaxRegistryAge is how long a registration can stay unknown to an instance whose syncs succeed.
	MaxRegistryAge = 2 * heartbeatInterval
	// retryInterval is the delay between syncs during an outage or a recovery.
	retryInterval = 25 * time.Millisecond
	// ackCheckInterval is the delay between syncs while a write waits for acknowledgements.
	ackCheckInterval = 250 * time.Microsecond
	// repairInterval is how often the fences in Redis are compared with the instance's writes.
	repairInterval = heartbeatInterval / 2
	// maxDeferredWriteAge is the age beyond which a write no longer defers its release.
	maxDeferredWriteAge = time.Second
)

// Outages.
const (
	// slowSyncThreshold is the longest that a sync with a healthy Redis takes.
	slowSyncThreshold = 60 * time.Millisecond
	// outageTimeout is the cumulative delay from consecutive failed or slow syncs after
	// which the state becomes Down.
	outageTimeout = 480 * time.Millisecond
	// unpublishedWriteDelay is how much longer writes then wait. By then Redis has either
	// received this instance's ModeDown sync, or has had no call for inactivityTimeout. Both open a
	// recovery barrier before anyone can use what these writes leave unpublished.
	unpublishedWriteDelay = 220 * time.Millisecond
	// inactivityTimeout is the time without any call after which Redis opens a barrier.
	inactivityTimeout = 500 * time.Millisecond
	// outageInactivityThreshold is the shortest gap between syncs in which an instance can
	// start and finish a write without publishing it. Redis then keeps the barrier open for minBarrierTime.
	outageInactivityThreshold = outageTimeout + unpublishedWriteDelay - 10*time.Millisecond
	// processPauseThreshold is the gap in an outage's activity that shows a frozen process.
	processPauseThreshold = 2 * outageTimeout
)

// Recovery.
const (
	// shortBarrierWait is how long readers wait for a barrier among healthy members, which
	// takes a round trip or two.
	shortBarrierWait = 100 * time.Millisecond
	// minBarrierTime lets the instances that started during an outage join its barrier.
	minBarrierTime = 1200 * time.Millisecond
	// barrierTimeout is how long after its first report a barrier waits for the others.
	barrierTimeout = 3 * time.Second
	// upgradePause is how long caching stays off after a call from an older version.
	upgradePause = 3 * time.Second
	// memberTimeout is the time without a sync after which an instance stops being a member.
	memberTimeout = 5 * time.Second
	// orphanTimeout is how long a fence outlives its owner's membership, so that a dead
	// instance's commit can end.
	orphanTimeout = 25 * time.Second
	// MaxInDoubtTime is the greatest ScheduleRelease.Delay. It exceeds the lock wait of a
	// MySQL statement whose client has disconnected.
	MaxInDoubtTime = time.Minute
	// epochLogInterval merges the new epochs of a full Redis, which may evict the control
	// state repeatedly, into one logged warning.
	epochLogInterval = 10 * time.Second
)
