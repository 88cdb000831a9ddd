package invalidation

import (
	"context"
	"time"

	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation/internal/protocol"
)

var syncScript = store.NewScript(protocol.Script)

func (c *Client) step(event protocol.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stepLocked(event)
}

// stepLocked performs the actions for event. It returns the one that answers an event of
// the sync loop, or nil.
func (c *Client) stepLocked(event protocol.Event) (loopAction protocol.Action) {
	now := c.Now()
	for _, action := range c.machine.Step(event, now) {
		switch a := action.(type) {
		case protocol.Complete:
			c.completions[a.Write] <- a
			delete(c.completions, a.Write)
		case protocol.SetTimer:
			c.setTimerLocked(a.Write, a.At-now)
		case protocol.CancelTimer:
			c.cancelTimerLocked(a.Write)
		case protocol.SyncNow:
			c.wakeSyncLoop()
		case protocol.SendSync, protocol.ScheduleSync:
			loopAction = action
		case protocol.StartSyncing:
			c.subscribeLocked()
			go c.runSyncLoop()
		case protocol.StopSyncing:
			c.unsubscribe()
			c.options.Redis.StopWorkers()
			loopAction = action
		case protocol.SuspendEntries:
			c.options.Redis.Suspend()
		default:
			c.report(action)
		}
	}
	return loopAction
}

func (c *Client) setTimerLocked(w *protocol.Write, delay time.Duration) {
	c.cancelTimerLocked(w)
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.timers[w] == timer {
			delete(c.timers, w)
			c.stepLocked(protocol.TimerFired{Write: w})
		}
	})
	c.timers[w] = timer
}

func (c *Client) cancelTimerLocked(w *protocol.Write) {
	if timer := c.timers[w]; timer != nil {
		timer.Stop()
		delete(c.timers, w)
	}
}

func (c *Client) wakeSyncLoop() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// subscribeLocked lets other instances wake the sync loop. A closed Client has no readers to wake.
func (c *Client) subscribeLocked() {
	ctx, cancel := context.WithCancel(context.Background())
	if c.unsubscribe = cancel; c.IsClosed() {
		return
	}
	id := c.machine.GetInstanceID()
	c.options.Redis.Subscribe(ctx, func(message string) {
		if protocol.ShouldWake(message, id, c.view.GetPoll().Covers(c.Now())) {
			c.wakeSyncLoop()
		}
	})
}

// runSyncLoop is the only goroutine that calls the control state, for all readers and writers.
func (c *Client) runSyncLoop() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		next, isRunning := c.finishSync(c.sendSync(c.beginSync()))
		if !isRunning {
			return
		}
		if next.Delay == 0 {
			continue
		}
		wake := c.wake
		if next.IsBackoff {
			wake = nil
		}
		timer.Reset(next.Delay)
		select {
		case <-wake:
		case <-timer.C:
		}
	}
}

func (c *Client) beginSync() *protocol.Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.wake: // this sync serves it
	default:
	}
	return c.stepLocked(protocol.SyncDue{AreEntriesReachable: c.options.Redis.AreEntriesReachable()}).(protocol.SendSync).Request
}

func (c *Client) sendSync(request *protocol.Request) protocol.SyncFinished {
	redis := c.options.Redis
	outcome := protocol.SyncFinished{StartedAt: c.Now()}
	call := store.ControlCall{Script: syncScript, ChecksTopology: request.Epoch == "" || request.Mode == protocol.ModeDown}
	if !redis.IsCluster() {
		call.EntryKeys = request.DeleteKeys
	} else if len(request.DeleteKeys) > 0 && redis.Delete(request.DeleteKeys) != nil {
		request.DropDependentReleases()
	}
	call.Args, outcome.SentAt = request.Encode(), c.Now()
	fields, err := redis.CallControl(request.GetTimeoutAfter(outcome.SentAt-outcome.StartedAt), call)
	if err == nil {
		outcome.Reply, err = request.DecodeReply(fields)
	}
	redis.Probe()
	outcome.Err, outcome.IsClientClosed, outcome.AreEntriesReachable = err, store.IsClosedError(err), redis.AreEntriesReachable()
	return outcome
}

func (c *Client) finishSync(outcome protocol.SyncFinished) (next protocol.ScheduleSync, isRunning bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next, isRunning = c.stepLocked(outcome).(protocol.ScheduleSync)
	close(c.syncFinished)
	c.syncFinished = make(chan struct{})
	return next, isRunning
}

// Sync waits for a poll that is sent after the call, and so has the fence of every write
// that has begun to commit. It reports whether one arrived.
func (c *Client) Sync(ctx context.Context) bool {
	return c.options.Redis == nil || c.waitForPoll(ctx, c.Now()+c.options.Delta)
}

// WaitForCompletedWrites waits until the Client knows of every write that has returned, and reports whether it does.
func (c *Client) WaitForCompletedWrites(ctx context.Context) bool {
	return c.waitForWritesBefore(ctx, c.Now())
}

func (c *Client) waitForWritesBefore(ctx context.Context, began time.Duration) bool {
	isCovered, needsSync := c.view.GetPoll().Check(began, c.options.Delta)
	if needsSync {
		c.wakeSyncLoop()
	}
	return isCovered || c.waitForPoll(ctx, began)
}

func (c *Client) waitForPoll(ctx context.Context, began time.Duration) bool {
	poll, timeout := c.view.GetPoll(), time.NewTimer(MaxReadWait)
	defer timeout.Stop()
	for {
		c.mu.Lock()
		syncFinished, isCovered := c.syncFinished, poll.Covers(began)
		canPoll, isInShortBarrier := c.machine.CanPoll(), c.machine.IsInShortBarrier(c.Now())
		if !isCovered && canPoll && poll.Request() {
			c.wakeSyncLoop()
		}
		c.mu.Unlock()
		if isCovered || !canPoll && !isInShortBarrier || c.IsClosed() {
			return isCovered
		}
		select {
		case <-syncFinished:
		case <-timeout.C:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// IsAvailable reports whether WaitForCompletedWrites can succeed: there is no outage and no recovery.
func (c *Client) IsAvailable() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machine.CanPoll()
}
