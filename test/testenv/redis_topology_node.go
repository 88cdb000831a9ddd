package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Owner is the subset of testing.TB that a command can also implement. Fatal does not return.
type Owner interface {
	Cleanup(func())
	Fatal(args ...any)
}

// Must calls owner.Fatal if err is not nil. For a test it calls [Check].
func Must(owner Owner, err error) {
	if t, ok := owner.(testing.TB); ok {
		t.Helper()
		Check(t, err)
	} else if err != nil {
		owner.Fatal(err)
	}
}

// RedisNode is one server of a [Topology].
type RedisNode struct {
	*Redis
	// Proxy lies between the node and the topology's clients.
	Proxy *Proxy

	owner   Owner
	admin   *redis.Client // reaches the node directly
	config  []byte
	busPort int // in a cluster
}

func newRedisNode(owner Owner, args ...string) *RedisNode {
	server, err := StartRedis(args...)
	Must(owner, err)
	n := &RedisNode{Redis: server, owner: owner}
	n.admin = redis.NewClient(&redis.Options{Addr: n.Addr, ReadTimeout: time.Minute})
	owner.Cleanup(func() { _, _ = n.admin.Close(), server.Close() })
	n.Proxy = NewProxy(owner, n.Addr)
	n.config, err = os.ReadFile(filepath.Join(n.Dir, "redis.conf"))
	Must(owner, err)
	return n
}

// StartFromSnapshot starts a killed node from its snapshot, if it has one, and with its original
// configuration file.
func (n *RedisNode) StartFromSnapshot(args ...string) {
	Must(n.owner, os.WriteFile(filepath.Join(n.Dir, "redis.conf"), n.config, 0o600))
	n.retryUntilSuccess("a start", func() error { return n.Start(args...) })
}

// RemoveSnapshot makes the next start an empty one.
func (n *RedisNode) RemoveSnapshot() { Must(n.owner, os.RemoveAll(filepath.Join(n.Dir, "dump.rdb"))) }

// Do retries command until it succeeds, and returns the reply.
func (n *RedisNode) Do(command ...any) (reply any) {
	n.retryUntilSuccess(fmt.Sprintf("%v", command), func() (err error) {
		reply, err = n.admin.Do(context.Background(), command...).Result()
		return err
	})
	return reply
}

// Info returns one field of INFO.
func (n *RedisNode) Info(field string) string {
	_, rest, _ := strings.Cut(fmt.Sprint(n.Do("INFO")), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// PauseReplication disconnects a replica from its master. An invalid password prevents reconnection.
func (n *RedisNode) PauseReplication() {
	n.Do("CONFIG", "SET", "masterauth", "held")
	n.Do("CLIENT", "KILL", "TYPE", "master")
}

// waitForReply repeats command until its reply contains expected.
func (n *RedisNode) waitForReply(expected string, command ...any) {
	n.retryUntilSuccess(fmt.Sprintf("%q from %v", expected, command), func() error {
		if reply := fmt.Sprint(n.Do(command...)); !strings.Contains(reply, expected) {
			return errors.New(reply)
		}
		return nil
	})
}

func (n *RedisNode) retryUntilSuccess(description string, try func() error) {
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(n.Dir, "server.log"))
			n.owner.Fatal(fmt.Errorf("redis-server at %s: waited a minute for %s: %w\n%s", n.Addr, description, err, log[max(0, len(log)-2000):]))
		}
		time.Sleep(10 * time.Millisecond)
	}
}
