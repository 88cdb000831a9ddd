//go:build unix

package simulation

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// lockedRand is a seeded source that goroutines can share.
type lockedRand struct {
	mu     sync.Mutex
	source *rand.Rand
}

func newLockedRand(seed uint64) *lockedRand {
	return &lockedRand{source: rand.New(rand.NewPCG(seed, 0))}
}

func (d *lockedRand) intn(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.source.IntN(n)
}

func (d *lockedRand) fork() *lockedRand { return newLockedRand(uint64(d.intn(1 << 30))) }

func (d *lockedRand) drawDuration(limit time.Duration) time.Duration {
	return time.Duration(d.intn(int(limit/time.Microsecond)+1)) * time.Microsecond
}

// delay is mostly short, and sometimes long enough to reorder messages.
func (d *lockedRand) delay(usual, rare time.Duration) time.Duration {
	if d.intn(10) == 0 {
		return d.drawDuration(rare)
	}
	return d.drawDuration(usual)
}

// linkFaults is how a link treats its traffic. The zero value is a healthy link.
type linkFaults struct {
	refusing bool
	// stalledUntil holds all traffic back. What was sent still arrives, even if
	// its sender has given up.
	stalledUntil time.Time
	lag          time.Duration
	// rowDelay slows the commands about rows, and not the syncs that detect an outage.
	rowDelay time.Duration
	// dropOneIn breaks a connection in place of a request or of its answer, so
	// that the client repeats calls which may have run.
	dropOneIn int
}

// A link is one instance's connection to Redis.
type link struct {
	server *miniredis.Miniredis
	random *lockedRand

	mu     sync.Mutex
	faults linkFaults
	open   map[net.Conn]bool
}

// client has go-redis's default timeouts and retries.
func (l *link) client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: l.dial, PoolSize: 20})
	client.AddHook(l)
	return client
}

func (*link) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*link) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

// ProcessPipelineHook applies rowDelay: only the commands about rows are pipelined.
func (l *link) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		time.Sleep(l.getFaults().rowDelay)
		return next(ctx, commands)
	}
}

func (l *link) set(w linkFaults) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults = w; w.refusing {
		for conn := range l.open {
			_ = conn.Close()
		}
	}
}

func (l *link) dial(context.Context, string, string) (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults.refusing {
		return nil, &net.OpError{Op: "dial", Net: "pipe", Err: syscall.ECONNREFUSED}
	}
	server, err := l.server.Dial()
	if err != nil {
		return nil, err
	}
	client, near := net.Pipe()
	l.open[near] = true
	go l.forward(near, server, l.random.fork())
	go l.forward(server, near, l.random.fork())
	return client, nil
}

// forward delivers one direction of a connection, late but in order.
func (l *link) forward(from, to net.Conn, d *lockedRand) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	go func() {
		defer close(packets)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			due := time.Now().Add(d.delay(300*time.Microsecond, 4*time.Millisecond) + l.getFaults().lag)
			packets <- packet{bytes.Clone(buffer[:n]), due}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		w := l.getFaults()
		time.Sleep(time.Until(w.stalledUntil))
		if w.dropOneIn > 0 && d.intn(w.dropOneIn) == 0 {
			_ = to.Close()
		}
		if _, err := to.Write(p.data); err != nil {
			_ = from.Close()
		}
	}
	_ = to.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, from)
}

func (l *link) getFaults() linkFaults {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.faults
}
