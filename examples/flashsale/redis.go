package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormcache/gormcache/internal/embeddedredis"
)

// redisServer is the user's Redis, or an embedded one.
type redisServer struct {
	name    string
	options redis.Options
	stop    func() // of the embedded one
}

func newRedisServer(ctx context.Context, address string) (*redisServer, error) {
	if address = strings.TrimSpace(address); address == "" {
		return startEmbeddedRedis()
	}
	options, err := redis.ParseURL(address)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // the whole would repeat the password
	}
	if err != nil {
		return nil, fmt.Errorf("-redis needs a URL such as redis://127.0.0.1:6379: %w", err)
	}
	r := &redisServer{name: "Redis at " + options.Addr, options: *options}
	client, _ := r.connect()
	if err := errors.Join(client.Ping(ctx).Err(), client.Close()); err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", r.name, err)
	}
	return r, nil
}

func startEmbeddedRedis() (*redisServer, error) {
	server, err := embeddedredis.Run()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var clock sync.WaitGroup
	// Keys in miniredis age only when told to. Its ClockTTL would visit every
	// key on every command.
	clock.Go(func() {
		for last := time.Now(); sleepContext(ctx, 25*time.Millisecond); {
			now := time.Now()
			server.FastForward(now.Sub(last))
			last = now
		}
	})
	return &redisServer{name: "an embedded Redis", options: redis.Options{Addr: server.Addr()}, stop: func() {
		cancel()
		clock.Wait()
		server.Close()
	}}, nil
}

// connect returns a client, and the dialer of its connections.
func (r *redisServer) connect() (*redis.Client, *faultDialer) {
	options := r.options
	c := &faultDialer{dialer: redis.NewDialer(&options)}
	options.Dialer = c.dial
	return redis.NewClient(&options), c
}

// close stops the embedded Redis, or deletes this run's keys from the user's.
func (r *redisServer) close(shopID string) error {
	if r.stop != nil {
		r.stop()
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, _ := r.connect()
	keys := client.Scan(ctx, 0, "*"+shopID+"_*", 1000).Iterator()
	for key := range keys.Vals(ctx) {
		if err := client.Unlink(ctx, key).Err(); err != nil {
			return errors.Join(err, client.Close())
		}
	}
	return errors.Join(keys.Err(), client.Close())
}

// faultDialer can close and refuse one client's connections, which simulates a Redis outage without
// affecting the server's other clients.
type faultDialer struct {
	dialer func(ctx context.Context, network, address string) (net.Conn, error)

	mu             sync.Mutex
	isDisconnected bool
	conns          []net.Conn
}

var errDisconnected = errors.New("cut off by the drill")

func (c *faultDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	// Dialling under the lock ensures that disconnect closes every connection.
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isDisconnected {
		return nil, &net.OpError{Op: "dial", Net: network, Err: errDisconnected}
	}
	conn, err := c.dialer(ctx, network, address)
	if err == nil {
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

func (c *faultDialer) disconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close() // the client may have closed it already
	}
	c.isDisconnected, c.conns = true, nil
}

func (c *faultDialer) reconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isDisconnected = false
}
