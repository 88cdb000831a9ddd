// Package invalidation keeps every instance's copies current. Readers ask a [Token]
// (read.go), writers use a [Write] (write.go), and the [Client] connects both to the state
// machine in internal/protocol. docs/consistency.md describes the protocol. It is not
// public API.
package invalidation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache/internal/stats"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation/internal/protocol"
)

// The protocol's limits that callers must know.
const (
	MaxDelta       = protocol.MaxDelta
	MaxInDoubtTime = protocol.MaxInDoubtTime
	MaxRegistryAge = protocol.MaxRegistryAge
)

const (
	// MaxReadWait bounds the time that one read spends on all its round trips to Redis.
	// After it, the read goes to the database.
	MaxReadWait = 800 * time.Millisecond
	// checkTimeout bounds each attempt of Open to check Redis.
	checkTimeout = 480 * time.Millisecond
	// maxCheckAttempts covers a failover, which fails a check as a closed client does.
	maxCheckAttempts = 5
	closeTimeout     = 900 * time.Millisecond
)

// ErrClosed is returned once the cache or its Redis client has been closed.
var ErrClosed = errors.New("the cache or its Redis client is closed")

// Options configures a Client.
type Options struct {
	Redis  store.Redis // nil for a single process
	Memory *store.Memory
	Delta  time.Duration
	Logger *slog.Logger
	Stats  *stats.Set
	// OpenTimeout, if set, shortens Open's wait for Redis, for a caller that has a write to make.
	OpenTimeout time.Duration
}

// A Client drives one instance's protocol.Machine, with the clock, the timers and the
// goroutine that the machine lacks.
type Client struct {
	options   Options
	startTime time.Time
	view      *protocol.View
	isClosed  atomic.Bool
	// wake ends the sync loop's wait.
	wake            chan struct{}
	registryRefresh registryRefresh

	// mu serializes the machine. The View's lock may be taken under it.
	mu      sync.Mutex
	machine *protocol.Machine
	// completions has a channel for each write whose caller waits for a Complete.
	completions map[*protocol.Write]chan<- protocol.Complete
	timers      map[*protocol.Write]*time.Timer
	// syncFinished is closed and replaced after each sync.
	syncFinished chan struct{}
	unsubscribe  context.CancelFunc
}

// Open starts a Client. It fails only if Redis refuses the credentials or a command. If
// Redis is unreachable, the Client starts in an outage.
func Open(options Options) (*Client, error) {
	c := newClient(options, rand.Uint64())
	if options.Redis == nil {
		return c, nil
	}
	err := options.Redis.Check(cmp.Or(options.OpenTimeout, checkTimeout))
	for attempt := 1; store.IsClosedError(err) && attempt < maxCheckAttempts; attempt++ {
		err = options.Redis.Check(cmp.Or(options.OpenTimeout, checkTimeout))
	}
	if store.IsConfigurationError(err) || store.IsClosedError(err) {
		options.Redis.StopWorkers()
		return nil, fmt.Errorf("redis: %w", err)
	}
	if err != nil && options.OpenTimeout == 0 { // a shortened timeout proves no outage
		c.step(protocol.Open{CheckErr: err})
	} else {
		c.step(protocol.Open{})
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(options.OpenTimeout, MaxReadWait))
		defer cancel()
		c.Sync(ctx)
	}
	return c, nil
}

func newClient(options Options, seed uint64) *Client {
	machine := protocol.New(protocol.Config{
		IsLocal: options.Redis == nil, DeletesInSync: options.Redis != nil && !options.Redis.IsCluster(),
		Delta: options.Delta, Seed: seed, Evict: options.Memory.Delete,
	})
	return &Client{
		options: options, startTime: time.Now(), machine: machine, view: machine.GetView(),
		wake: make(chan struct{}, 1), syncFinished: make(chan struct{}),
		completions: map[*protocol.Write]chan<- protocol.Complete{}, timers: map[*protocol.Write]*time.Timer{},
	}
}

// Now returns the Client's monotonic clock. All times in this package are on it.
func (c *Client) Now() time.Duration { return time.Since(c.startTime) }

// State is how far an instance can rely on Redis; Status holds one.
type (
	State  = protocol.State
	Status = protocol.Status
)

// StateLocal is the State of a single process.
const StateLocal = protocol.Local

// GetStatus returns the Client's status.
func (c *Client) GetStatus() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.getStatusLocked()
}

func (c *Client) getStatusLocked() Status {
	return c.machine.GetStatus(c.options.Redis == nil || c.options.Redis.AreEntriesReachable())
}

// WaitUntilReady waits until Redis is in use.
func (c *Client) WaitUntilReady(ctx context.Context) error {
	for {
		c.mu.Lock()
		status, syncFinished := c.getStatusLocked(), c.syncFinished
		c.mu.Unlock()
		switch {
		case status.State == protocol.Closed:
			return ErrClosed
		case store.IsConfigurationError(status.Cause):
			return fmt.Errorf("redis: %w", status.Cause)
		case status.IsPaused:
			return nil // a rolling deployment stops the older version only once this one is ready
		case status.State == protocol.Local || status.State == protocol.Up && c.Sync(ctx):
			return nil
		}
		select {
		case <-syncFinished:
		case <-ctx.Done():
			return fmt.Errorf("waiting for Redis: %w", errors.Join(ctx.Err(), status.Cause))
		}
	}
}

// IsIdle reports whether Close would abandon no fence and no unpublished write.
func (c *Client) IsIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machine.IsIdle()
}

// IsClosed reports whether Close has been called.
func (c *Client) IsClosed() bool { return c.isClosed.Load() }

// Close ends the membership once the writes in progress have ended, and waits at most
// closeTimeout for the goroutines to stop. A later write still reaches the other
// instances: the Client is a member again for as long as it lasts.
func (c *Client) Close() {
	if c.isClosed.Swap(true) {
		return
	}
	c.step(protocol.Close{})
	for deadline := c.Now() + closeTimeout; !c.hasStopped() && c.Now() < deadline; {
		time.Sleep(time.Millisecond)
	}
}

func (c *Client) hasStopped() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machine.IsStopped() && (c.options.Redis == nil || !c.options.Redis.HasWorkers())
}
