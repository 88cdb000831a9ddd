package invalidation_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/glebarez/sqlite"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/internal/embeddedredis"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation/internal/protocol"
)

// Two releases share one Redis during a deployment. Once this file has been
// released, a change to it needs a new format number.
const goldenPath = "testdata/format2.txt"

var update = flag.Bool("update", false, "rewrite "+goldenPath)

const (
	namespace  = "my shop"
	prefix     = "gormcache:my+shop:"
	controlKey = "gormcache:{my+shop}:control"
	nonce      = "fedcba9876543210"
	epoch      = "0123456789abcdef"
)

type product struct {
	ID    int `cache:"queries"`
	Code  string
	Price int
}

type coupon struct {
	ID int `cache:"bloom"`
}

// A fixture is a database and a Redis whose clock is stopped.
type fixture struct {
	*testing.T
	redis  *miniredis.Miniredis
	client *redis.Client
	plain  *gorm.DB
	path   string
	began  time.Time
}

// A slowConn makes time pass, or no poll would be later than the read it serves.
type slowConn struct{ net.Conn }

func (c slowConn) Write(data []byte) (int, error) {
	time.Sleep(100 * time.Microsecond)
	return c.Conn.Write(data)
}

func runWithFixture(t *testing.T, test func(*fixture)) {
	path := filepath.Join(t.TempDir(), "shop.db") + "?_pragma=synchronous(off)"
	synctest.Test(t, func(t *testing.T) {
		server, err := embeddedredis.NewInMemory()
		require.NoError(t, err)
		s := &fixture{T: t, redis: server, path: path, began: time.Now()}
		s.redis.SetTime(s.began)
		s.client = redis.NewClient(&redis.Options{
			Addr: "127.0.0.1:0",
			Dialer: func(context.Context, string, string) (net.Conn, error) {
				conn, err := s.redis.Dial()
				return slowConn{conn}, err
			},
		})
		t.Cleanup(func() {
			_ = s.client.Close()
			s.redis.Close()
		})
		s.plain = s.openDB()
		require.NoError(t, s.plain.Exec(`
			CREATE TABLE coupons (id INTEGER PRIMARY KEY);
			CREATE TABLE products (id INTEGER PRIMARY KEY, code TEXT NOT NULL UNIQUE, price INTEGER,
				coupon_id INTEGER REFERENCES coupons ON DELETE SET NULL);
			INSERT INTO coupons VALUES (1), (2);
			INSERT INTO products VALUES (1, 'hat', 10, NULL), (2, 'red cap', 20, 1), (3, 'bag', 30, NULL)`).Error)
		test(s)
	})
}

func (s *fixture) openDB() *gorm.DB {
	db, err := gorm.Open(sqlite.Open(s.path), &gorm.Config{Logger: logger.Discard})
	require.NoError(s, err)
	pool, err := db.DB()
	require.NoError(s, err)
	s.Cleanup(func() { _ = pool.Close() })
	return db
}

func (s *fixture) startInstance() (*gorm.DB, *gormcache.Cache) {
	db, cache := s.openDB(), gormcache.New(gormcache.Config{Redis: s.client, Namespace: namespace, Logger: slog.New(slog.DiscardHandler)})
	s.Cleanup(func() { _ = cache.Close() })
	require.NoError(s, db.Use(cache))
	return db, cache
}

// readPrices reads a row, a pointer, a null, a query and a row being written.
func (s *fixture) readPrices(db *gorm.DB) (prices []int) {
	for _, conditions := range [][]any{{1}, {"code = ?", "red cap"}, {9}, {"code LIKE ?", "h%"}, {3}} {
		var found product
		require.NoError(s, db.Limit(1).Find(&found, conditions...).Error)
		prices = append(prices, found.Price)
	}
	return prices
}

// dumpRedis lists Redis's content, a value to a line, with fixed text in place of
// what is random.
func (s *fixture) dumpRedis() string {
	var text strings.Builder
	for _, key := range s.redis.Keys() {
		if s.redis.Type(key) == "string" {
			value, _ := s.redis.Get(key)
			fmt.Fprintf(&text, "%s - %+q\n", key, s.normalizeValue(key, []byte(value)))
			continue
		}
		fields, _ := s.redis.HKeys(key)
		for _, field := range fields {
			fmt.Fprintf(&text, "%s %s %+q\n", key, field, s.redis.HGet(key, field))
		}
	}
	return regexp.MustCompile(`"([FL])[0-9a-f]{8}(0000000[0-9])`).ReplaceAllString(text.String(), `"${1}aaaaaaaa$2`)
}

// normalizeValue fixes a lease's token, and an entry's version and jitter.
func (s *fixture) normalizeValue(key string, value []byte) []byte {
	switch {
	case strings.Contains(key, "::bloom:"), strings.Contains(key, "::ledger:"):
	case value[0] == 'L':
		copy(value[13:], "cccccccccccccccc")
	default:
		timing := value[1+12+8+1:]
		assert.WithinDuration(s, s.began, time.UnixMilli(int64(binary.BigEndian.Uint64(timing)>>16)), time.Minute, key)
		binary.BigEndian.PutUint64(timing, uint64(s.began.UnixMilli())<<16)
	}
	return value
}

func (s *fixture) restoreGolden() { s.restoreFile(goldenPath) }

func (s *fixture) restoreFile(path string) {
	text, err := os.ReadFile(path)
	require.NoError(s, err)
	for line := range strings.Lines(string(text)) {
		parts := strings.SplitN(strings.TrimSpace(line), " ", 3)
		value, err := strconv.Unquote(parts[2])
		require.NoError(s, err)
		if parts[1] == "-" {
			require.NoError(s, s.redis.Set(parts[0], value))
		} else {
			s.redis.HSet(parts[0], parts[1], value)
		}
	}
}

func TestThisReleaseWritesFormat2(t *testing.T) {
	runWithFixture(t, func(s *fixture) {
		// Stamps digest the epoch, so an instance that has left fixes it first.
		_, first := s.startInstance()
		require.NoError(s, first.Close())
		require.Regexp(s, "^[0-9a-f]{16}$", s.redis.HGet(controlKey, "epoch"))
		s.redis.HSet(controlKey, "epoch", epoch)

		db, cache := s.startInstance()
		require.NoError(s, db.Take(&product{}, 1).Error)
		require.NoError(s, db.Exec("DELETE FROM products WHERE id = 8").Error)
		assert.Equal(s, []int{10, 20, 0, 10, 30}, s.readPrices(db))

		// Another instance is in the middle of a write and of a load.
		other := store.NewRedis(s.client, namespace)
		defer other.StopWorkers()
		arguments := protocol.Arguments{
			InstanceID: "bbbbbbbb", Mode: protocol.ModePoll, Delta: 5 * time.Millisecond, SequenceNumber: 1, Nonce: nonce,
			Records: []protocol.Record{"Fbbbbbbbb000000ff\n+main.products:3\n"},
		}
		_, err := other.CallControl(time.Second, store.ControlCall{Script: store.NewScript(protocol.Script), Args: arguments.Encode()})
		require.NoError(s, err)
		_, err = other.AcquireLeases(s.Context(), []string{"main.products:4"}, store.ExpectedStamps{Kind: store.Row, Stamp: 1}, nil)
		require.NoError(s, err)

		// Last, since a filter's copy is of use only if it is as recent as the log.
		require.NoError(s, db.Take(&coupon{}, 1).Error)
		require.NoError(s, cache.Ready(s.Context()))
		require.NoError(s, cache.Close())

		if *update {
			require.NoError(s, os.WriteFile(goldenPath, []byte(s.dumpRedis()), 0o644))
		}
		expected, err := os.ReadFile(goldenPath)
		require.NoError(s, err)
		assert.Equal(s, string(expected), s.dumpRedis())
	})
}

func TestThisReleaseReadsFormat2(t *testing.T) {
	runWithFixture(t, func(s *fixture) {
		s.restoreGolden()
		// Changes that bypass the plugin show whether Redis or the database answered.
		require.NoError(s, s.plain.Exec(`UPDATE products SET price = price + 1;
			INSERT INTO products VALUES (9, 'pen', 91, NULL); INSERT INTO coupons VALUES (7)`).Error)
		db, cache := s.startInstance()
		assert.Equal(s, []int{10, 20, 0, 10, 31}, s.readPrices(db))
		assert.Equal(s, gormcache.RedisStats{State: "up", Epoch: epoch, Instances: 2}, cache.Stats().Redis)

		require.NoError(s, db.Take(&coupon{}, 1).Error)
		require.NoError(s, cache.Ready(s.Context()))
		assert.NoError(s, db.Take(&coupon{}, 2).Error)
		assert.ErrorIs(s, db.Take(&coupon{}, 7).Error, gorm.ErrRecordNotFound, "the filter is the stored one")

		other := store.NewRedis(s.client, namespace)
		defer other.StopWorkers()
		results, err := other.AcquireLeases(s.Context(), []string{"main.products:4"}, store.ExpectedStamps{Kind: store.Row, Stamp: 1}, nil)
		require.NoError(s, err)
		assert.Equal(s, []store.AcquireResult{{IsLeasedByOther: true}}, results)
	})
}

func TestWriteInvalidatesFormat2(t *testing.T) {
	runWithFixture(t, func(s *fixture) {
		s.restoreGolden()
		// This instance never sees a model: it has only the stored registrations.
		writer, _ := s.startInstance()
		require.NoError(s, writer.Exec("UPDATE products SET price = 12 WHERE id IN (1, 2, 4)").Error)
		require.NoError(s, writer.Exec("INSERT INTO products (id, code, price) VALUES (9, 'pen', 92)").Error)
		assert.False(s, s.redis.Exists(prefix+"main.products:4"), "the lease is revoked")
		reader, _ := s.startInstance()
		assert.Equal(s, []int{12, 12, 92, 12, 30}, s.readPrices(reader))
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	runWithFixture(t, func(s *fixture) {
		s.restoreGolden()
		s.redis.HSet(controlKey, "format", "3")
		before := s.dumpRedis()
		db, cache := s.openDB(), gormcache.New(gormcache.Config{Redis: s.client, Namespace: namespace, Logger: slog.New(slog.DiscardHandler)})
		defer cache.Close()
		err := db.Use(cache)
		if err == nil {
			ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
			defer cancel()
			err = cache.Ready(ctx)
		}
		assert.ErrorContains(s, err, "format 3, which a newer version wrote")

		require.NoError(s, s.plain.Exec("UPDATE products SET price = price + 1").Error)
		assert.Equal(s, []int{11, 21, 0, 11, 31}, s.readPrices(db))
		assert.Empty(s, s.redis.HGet(controlKey, ""), "the newer version is notified")
		s.redis.HSet(controlKey, "", "1")
		assert.Equal(s, before, s.dumpRedis())
	})
}
