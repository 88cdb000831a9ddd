package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormcache/gormcache/test/testenv"
)

type servers struct {
	postgres *testenv.Server
	redis    *testenv.Redis
	admin    *redis.Client // never through the proxy
}

func startServers() *servers {
	r := must(testenv.StartRedis())
	postgres, err := testenv.StartServer(testenv.Postgres)
	if err != nil {
		_ = r.Close()
	}
	check(err)
	return &servers{postgres: postgres, redis: r, admin: redis.NewClient(&redis.Options{Addr: r.Addr})}
}

func (s *servers) close() {
	_ = s.admin.Close()
	_ = s.redis.Close()
	_ = s.postgres.Close()
}

func (s *servers) describe(ctx context.Context) string {
	db, _, err := must(s.postgres.CreateDatabase()).Connect()
	check(err)
	defer closePool(db)
	var version string
	check(db.Raw("SHOW server_version").Scan(&version).Error)
	version, _, _ = strings.Cut(version, " ")
	cpu := runtime.GOARCH
	if info, err := os.ReadFile("/proc/cpuinfo"); err == nil && infoField(string(info), "model name") != "" {
		cpu = infoField(string(info), "model name")
	}
	return fmt.Sprintf("%s on %s, %d cores of %s, shared with PostgreSQL %s (fsync off) and Redis %s on loopback",
		runtime.Version(), runtime.GOOS, runtime.GOMAXPROCS(0), cpu, version, infoField(must(s.admin.Info(ctx).Result()), "redis_version"))
}

// sumRedisInfo adds up numbers from Redis's INFO.
func (s *servers) sumRedisInfo(ctx context.Context, names ...string) (sum float64) {
	info := must(s.admin.Info(ctx).Result())
	for _, name := range names {
		sum += must(strconv.ParseFloat(infoField(info, name), 64))
	}
	return sum
}

func infoField(info, name string) string {
	for line := range strings.Lines(info) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// network is how candidates reach the servers: directly, or through proxies.
type network struct {
	*servers
	database  testenv.Database
	redisAddr string
	proxies   []*proxy

	latency, measured time.Duration
}

func (s *servers) network(ctx context.Context, d *testenv.Database, latency time.Duration) *network {
	n := &network{servers: s, database: *d, redisAddr: s.redis.Addr, latency: latency}
	if latency == 0 {
		return n
	}
	n.proxies = []*proxy{must(startProxy(s.redis.Addr, latency)), must(startProxy(s.postgres.Addr(), latency))}
	n.redisAddr = n.proxies[0].addr
	_, port, err := net.SplitHostPort(n.proxies[1].addr)
	check(err)
	n.database.DSN += " port=" + port

	delayed := redis.NewClient(&redis.Options{Addr: n.redisAddr})
	defer delayed.Close()
	n.measured = pingTime(ctx, delayed) - pingTime(ctx, s.admin)
	return n
}

func pingTime(ctx context.Context, client *redis.Client) time.Duration {
	times := make([]time.Duration, 51)
	for i := range times {
		start := time.Now()
		check(client.Ping(ctx).Err())
		times[i] = time.Since(start)
	}
	return quantile(times, 0.5)
}

func (n *network) String() string {
	if n.latency == 0 {
		return "no added latency"
	}
	return fmt.Sprintf("%v added to each round trip (measured: %s)", n.latency, formatDuration(float64(n.measured)))
}

func (n *network) close() {
	for _, p := range n.proxies {
		p.close()
	}
}
