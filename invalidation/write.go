package invalidation

import (
	"time"

	"github.com/gormcache/gormcache/invalidation/internal/protocol"
	"github.com/gormcache/gormcache/keying"
)

// ErrUnpublished means that Redis was unreachable. The other instances learn of the change
// when it recovers.
var ErrUnpublished = protocol.ErrUnpublished

// A Write is one change on its way to every instance. Prepare precedes the database's
// commit, and Finish or MarkInDoubt follows it, so a crash in between leaves a fence and
// no stale row. One goroutine at a time may use a Write.
type Write struct {
	client      *Client
	state       protocol.Write
	completions chan protocol.Complete
	// isPending is set between an event and its completion.
	isPending bool
	waitTime  time.Duration
}

func (c *Client) newWrite() *Write {
	return &Write{client: c, completions: make(chan protocol.Complete, 1)}
}

// Prepare adds a fence, and takes ownership of change. Until the write ends, no instance
// that has the fence uses or stores an entry for what change names.
func (c *Client) Prepare(change *keying.Change) *Write {
	w := c.BeginPrepare(change)
	w.WaitForFence()
	return w
}

// BeginPrepare is Prepare without the wait, so that the round trip can overlap a statement.
// WaitForFence must precede the commit and every other method.
func (c *Client) BeginPrepare(change *keying.Change) *Write {
	w := c.newWrite()
	w.send(protocol.Prepare{Write: &w.state, Change: change})
	return w
}

// WaitForFence returns once the fence is in the log, or Redis is found to be down.
func (w *Write) WaitForFence() {
	if w.isPending {
		w.waitForCompletion()
	}
}

// Extend adds change to a write that is prepared or in doubt, and waits for the new fence.
func (w *Write) Extend(change *keying.Change) {
	w.send(protocol.Extend{Write: &w.state, Change: change})
	w.waitForCompletion()
}

// Finish ends a write that has committed or has been rolled back. When it returns, no read
// on any instance can get what the write replaced. Its only error is ErrUnpublished.
func (w *Write) Finish() error { return w.end(protocol.Finish{Write: &w.state}) }

// MarkInDoubt replaces Finish for a write that may commit after its caller has returned. It
// returns once every instance has the fence, which stays until ScheduleRelease. Each later
// Extend needs another MarkInDoubt.
func (w *Write) MarkInDoubt() {
	_ = w.end(protocol.MarkInDoubt{Write: &w.state}) // the fence is restored after an outage
}

// ScheduleRelease finishes an in-doubt write after delay, which is at most MaxInDoubtTime.
func (w *Write) ScheduleRelease(delay time.Duration) {
	w.client.step(protocol.ScheduleRelease{Write: &w.state, Delay: delay})
}

// CloneChange returns a copy of what the write invalidates.
func (w *Write) CloneChange() *keying.Change {
	w.client.mu.Lock()
	defer w.client.mu.Unlock()
	return w.state.CloneChange()
}

// Publish invalidates a change that has already been committed, as Finish does.
func (c *Client) Publish(change *keying.Change) error {
	w := c.newWrite()
	return w.end(protocol.Publish{Write: &w.state, Change: change})
}

// HasConcurrentWrites reports whether a write of this instance is in progress.
func (c *Client) HasConcurrentWrites() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machine.HasActiveWrites()
}

// IsLocal reports whether the Client serves a single process, where a fence takes no round trip.
func (c *Client) IsLocal() bool { return c.options.Redis == nil }

func (w *Write) send(event protocol.Event) {
	c := w.client
	c.mu.Lock()
	defer c.mu.Unlock()
	w.isPending, c.completions[&w.state] = true, w.completions
	c.stepLocked(event)
}

func (w *Write) waitForCompletion() protocol.Complete {
	began := w.client.Now()
	completion := <-w.completions
	w.isPending, w.waitTime = false, w.waitTime+w.client.Now()-began
	return completion
}

func (w *Write) end(event protocol.Event) error {
	w.send(event)
	completion := w.waitForCompletion()
	if completion.HasChange {
		w.client.options.Stats.WriteWaits.Observe(w.waitTime)
	}
	w.waitTime = 0
	return completion.Err
}
