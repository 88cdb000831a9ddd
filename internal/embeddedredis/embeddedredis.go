// Package embeddedredis provides an in-process Redis for the examples and tests.
package embeddedredis

import (
	"strings"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// Run starts a server on a loopback port.
func Run() (*miniredis.Miniredis, error) {
	redis, err := miniredis.Run()
	if err == nil {
		redis.Server().SetPreHook(answerInfoReplication)
	}
	return redis, err
}

// NewInMemory returns a server that listens on no port. Connect with its Dial method.
func NewInMemory() (*miniredis.Miniredis, error) {
	redis := miniredis.NewMiniRedis()
	conn, err := redis.Dial() // the first call creates the server
	if err != nil {
		return nil, err
	}
	redis.Server().SetPreHook(answerInfoReplication)
	return redis, conn.Close()
}

// answerInfoReplication adds the INFO section that the cache requires and miniredis lacks.
func answerInfoReplication(peer *server.Peer, command string, args ...string) (handled bool) {
	handled = command == "INFO" && len(args) == 1 && strings.EqualFold(args[0], "replication")
	if handled {
		peer.WriteBulk("role:master\r\nmaster_replid:" + strings.Repeat("0", 40) + "\r\n")
	}
	return handled
}
