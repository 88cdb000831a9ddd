package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testenv.Main(m)
}

func newShop(t *testing.T, o options) *shop {
	s, err := openShop(t.Context(), o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.close()) })
	return s
}

func TestComparisonLeavesRealServersUnchanged(t *testing.T) {
	for _, kind := range []string{testenv.Postgres, testenv.MariaDB} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			database, server := testenv.NewDatabase(t, kind), testenv.NewRealRedis(t)
			db, _ := database.Open(t)
			client := server.Client(t)
			require.NoError(t, db.Exec("CREATE TABLE products (id int)").Error)
			require.NoError(t, client.Set(t.Context(), "theirs", "kept", 0).Err())

			o := options{redis: "redis://" + server.Addr, postgres: database.DSN}
			if kind == testenv.MariaDB {
				o.postgres, o.mysql = "", database.DSN
			}
			s, err := openShop(t.Context(), o)
			require.NoError(t, err)
			var out strings.Builder
			require.NoError(t, compare(t.Context(), printer{&out}, s, 1000))
			require.NoError(t, s.close())

			counts := regexp.MustCompile(`(?s)same (\d+) reads.*database queries +(\d+) +(\d+)`).FindStringSubmatch(out.String())
			require.NotNil(t, counts, out.String())
			require.Equal(t, counts[1], counts[2], "without the plugin each read is a query")
			cached, err := strconv.Atoi(counts[3])
			require.NoError(t, err)
			require.Less(t, cached, 500)

			tables, err := db.Migrator().GetTables()
			require.NoError(t, err)
			require.Equal(t, []string{"products"}, tables)
			require.Equal(t, []string{"theirs"}, client.Keys(t.Context(), "*").Val())
		})
	}
}

func TestAFailedDrillIsAnError(t *testing.T) {
	t.Parallel()
	failing := drills[1]
	failing.check = func(*result) (string, bool) { return "too many queries", false }
	var out strings.Builder
	err := runDrills(t.Context(), printer{&out}, newShop(t, options{}), []drill{failing}, loadProfile{callers: 1, period: tick})
	require.ErrorContains(t, err, failing.name)
	require.Contains(t, out.String(), "FAIL: too many queries")
}

func TestServe(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	output, w := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- run(ctx, printer{w}, options{serve: true})
		w.Close()
	}()
	var address string
	for lines := bufio.NewScanner(output); address == "" && lines.Scan(); {
		address = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(lines.Text())
	}
	output.Close()
	require.NotEmpty(t, address)

	response, err := http.Get(address + "?format=json")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Contains(t, string(body), "products")

	stop()
	require.NoError(t, <-done)
}

func TestBadFlags(t *testing.T) {
	for expected, o := range map[string]options{
		"not both":           {postgres: "a", mysql: "b"},
		"-postgres:":         {postgres: "nonsense"},
		"-mysql:":            {mysql: "nonsense"},
		"-redis needs a URL": {redis: "redis://user:secret@127.0.0.1:port"},
	} {
		err := run(t.Context(), printer{io.Discard}, o)
		require.ErrorContains(t, err, expected)
		require.NotContains(t, err.Error(), "secret")
	}
}
