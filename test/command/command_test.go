// Package command_test runs the gormcache command as a process, against live caches.
package command_test

import (
	"log"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// executable is the path of the command, which TestMain builds.
var executable string

func TestMain(m *testing.M) {
	directory, err := os.MkdirTemp("", "gormcache-command-")
	if err != nil {
		log.Fatal(err)
	}
	executable = filepath.Join(directory, "gormcache.exe")
	exitCode := 1
	if output, err := testenv.NewGoCommand("build", "-o", executable, "github.com/gormcache/gormcache/cmd/gormcache").CombinedOutput(); err != nil {
		log.Printf("building the command: %v\n%s", err, output)
	} else {
		exitCode = testenv.RunTests(m)
	}
	_ = os.RemoveAll(directory)
	os.Exit(exitCode)
}

type Product struct {
	ID    int64 `cache:"ttl:1h"`
	Price int64
}

type Stock struct {
	Shop  int64  `gorm:"primaryKey;autoIncrement:false" cache:"ttl:1h"`
	Item  string `gorm:"primaryKey;size:20"`
	Count int64
}

type environment map[string]string

// runCommand runs the command with only the variables in e, and returns its exit code and combined output.
func (e environment) runCommand(t *testing.T, args ...string) (exitCode int, output string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), executable, args...)
	command.Env = []string{"GORACE=atexit_sleep_ms=0"}
	for name, value := range e {
		command.Env = append(command.Env, name+"="+value)
	}
	combined, err := command.CombinedOutput()
	require.NotNil(t, command.ProcessState, err)
	return command.ProcessState.ExitCode(), string(combined)
}

func (e environment) requireOutput(t *testing.T, expectedCode int, expectedText string, args ...string) string {
	t.Helper()
	exitCode, out := e.runCommand(t, args...)
	require.Equal(t, expectedCode, exitCode, out)
	require.Contains(t, out, expectedText)
	return out
}

// service is an instance with cached rows, and a handle without the plugin.
type service struct {
	db, plain *gorm.DB
	cache     *gormcache.Cache
}

func startService(t *testing.T, client redis.UniversalClient, namespace string) *service {
	d := testenv.NewDatabase(t, testenv.SQLite)
	s := &service{}
	s.plain, _ = d.Open(t)
	require.NoError(t, s.plain.AutoMigrate(&Product{}, &Stock{}))
	require.NoError(t, s.plain.Create([]Product{{ID: 1}, {ID: 2}}).Error)
	require.NoError(t, s.plain.Create(&Stock{Shop: 7, Item: "hat, red"}).Error)
	s.db, _ = d.Open(t)
	s.cache = testenv.UseCache(t, s.db, gormcache.Config{Redis: client, Namespace: namespace})
	require.NoError(t, testenv.WaitForReady(t, s.cache))
	s.readValues(t)
	return s
}

// readValues returns the prices of products 1 and 2, and the stock.
func (s *service) readValues(t *testing.T) [3]int64 {
	var first, second Product
	var stock Stock
	require.NoError(t, s.db.First(&first, 1).Error)
	require.NoError(t, s.db.First(&second, 2).Error)
	require.NoError(t, s.db.Take(&stock, "shop = ? AND item = ?", 7, "hat, red").Error)
	return [3]int64{first.Price, second.Price, stock.Count}
}

func TestInvalidateAfterExternalWrite(t *testing.T) {
	for _, kind := range testenv.Topologies {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			endpoint := testenv.NewTopology(t, kind).Endpoint()
			client := endpoint.Client()
			t.Cleanup(func() { _ = client.Close() })
			address := "redis://" + endpoint.Addrs[0]
			if kind == testenv.Sentinel {
				environment{}.requireOutput(t, 1, "master_name", "status", "-redis", address)
				address += "?master_name=gormcache&addr=" + endpoint.Addrs[1]
			}
			env := environment{"GORMCACHE_REDIS_URL": address}
			s := startService(t, client, "my shop")
			require.NoError(t, s.plain.Exec("UPDATE products SET price = 5; UPDATE stocks SET count = 5").Error)
			require.Equal(t, [3]int64{0, 0, 0}, s.readValues(t))

			out := env.requireOutput(t, 0, s.cache.Stats().Redis.Epoch, "status", "-namespace", "my shop")
			require.Regexp(t, `instances: 1\n  \w{8}  delta 5ms`, out)
			require.Regexp(t, `tables: 2\n  main.products +key\(id\)\n  main.stocks +key\(shop,item\)`, out)
			env.requireOutput(t, 1, `this Redis has ["my shop"]`, "status", "-namespace", "shop")

			env.requireOutput(t, 0, "2 key(s) of PRODUCTS", "invalidate", "-database", " my shop", ` "PRODUCTS" `, " 1", "-4")
			require.Equal(t, [3]int64{5, 0, 0}, s.readValues(t))
			env.requireOutput(t, 0, "1 key(s)", "invalidate", "-namespace", "my shop", "stocks", `7,"hat, red"`)
			require.Equal(t, [3]int64{5, 0, 5}, s.readValues(t))
			env.requireOutput(t, 0, "every row of main.products", "invalidate", "-namespace", "my shop", "main.products")
			require.Equal(t, [3]int64{5, 5, 5}, s.readValues(t))

			require.NoError(t, s.plain.Exec("UPDATE products SET price = 6; UPDATE stocks SET count = 6").Error)
			env.requireOutput(t, 0, "everything", "invalidate", "-namespace", "my shop", "-everything")
			require.Equal(t, [3]int64{6, 6, 6}, s.readValues(t))
			if kind == testenv.Cluster {
				env["GORMCACHE_REDIS_URL"] += "?addr=" + endpoint.Addrs[1]
			}
			env.requireOutput(t, 0, "instances: 1\n", "status", "-namespace", "my shop")
		})
	}
}

func TestStatusNeedsNoPermissionToWrite(t *testing.T) {
	server := testenv.NewRealRedis(t)
	client := server.Client(t)
	startService(t, client, "shop")
	require.NoError(t, client.Do(t.Context(), "acl", "setuser", "viewer", "on", ">look", "~gormcache:*", "+ping", "+info", "+time", "+hkeys", "+hmget").Err())
	env := environment{"GORMCACHE_REDIS_URL": "redis://viewer@" + server.Addr, "GORMCACHE_REDIS_PASSWORD": "look"}
	env.requireOutput(t, 0, "main.products", "status", "-namespace", "shop")
	env.requireOutput(t, 1, "could not be listed", "status", "-namespace", "other")
	env.requireOutput(t, 1, "needs the ACL", "invalidate", "-namespace", "shop", "products")
}

func TestErrorsNameTheInvalidArgument(t *testing.T) {
	server := testenv.NewRedis(t)
	client := server.Client(t)
	env := environment{"GORMCACHE_REDIS_URL": "redis://" + server.Addr}
	env.requireOutput(t, 1, "has no namespace", "status", "-namespace", "shop")
	startService(t, client, "shop")
	for line, expected := range map[string]string{
		"status":                                     `pass -namespace or -database; this Redis has ["shop"]`,
		"invalidate -namespace shpo -everything":     `"shpo"; this Redis has ["shop"]`,
		"invalidate -namespace shop product":         `["main.products" "main.stocks"]`,
		"invalidate -namespace shop other.products":  "is not cached",
		"invalidate -namespace shop products 1 95z7": `key 2: the column "id" takes an integer`,
		"invalidate -namespace shop stocks 7":        "expected 2 parts",
	} {
		env.requireOutput(t, 1, expected, strings.Fields(line)...)
	}
	require.Zero(t, client.Exists(t.Context(), "gormcache:{shpo}:control").Val())
	for line, expected := range map[string]string{
		"":                                    "name a command",
		"flush":                               "unknown command",
		"status products":                     "take no table",
		"status -timeout 0":                   "must be positive",
		"invalidate":                          "name a table",
		"invalidate -everything products":     "take no table",
		"invalidate products -namespace shop": "flags go before",
	} {
		env.requireOutput(t, 2, expected, strings.Fields(line)...)
	}
	environment{}.requireOutput(t, 2, "pass -redis", "status")
	env.requireOutput(t, 0, "Usage:", "status", "-h")

	require.NoError(t, client.HSet(t.Context(), "gormcache:{next}:control", "format", "3").Err())
	env.requireOutput(t, 1, `format "3"`, "status", "-namespace", "next")
}

func TestPasswordsAreNeverPrinted(t *testing.T) {
	const password = "s3cret/&#"
	server := testenv.NewRealRedis(t)
	client := server.Client(t)
	require.NoError(t, client.Do(t.Context(), "acl", "setuser", "ops", "on", ">"+password, "~*", "+@all").Err())
	at := "@" + server.Addr
	environment{}.requireOutput(t, 1, "has no namespace", "status", "-redis", "redis://ops:"+url.QueryEscape(password)+at)
	environment{"GORMCACHE_REDIS_PASSWORD": password}.requireOutput(t, 1, "has no namespace", "status", "-redis", "redis://ops"+at)

	for line, expected := range map[string]string{
		"status -redis redis://ops:s3cret" + at:                                     "WRONGPASS",
		"status -redis redis://ops:" + password + at:                                "URL is not valid",
		"status -redis redis://ops:s3cret%zz" + at:                                  "URL is not valid",
		"status -redis redis://" + server.Addr + "#s3cret" + at:                     "URL is not valid",
		"status -redis redis://" + server.Addr + "?password=s3cret":                 "URL is not valid",
		"status -redis redis://" + server.Addr + "?master_name=m&password=a&s3cret": "URL is not valid",
		"status -redis ops:s3cret" + at:                                             "URL is not valid",
		"redis://ops:s3cret" + at:                                                   "unknown command",
		"status -timeout redis://ops:s3cret\"" + at:                                 "invalid value",
	} {
		code, out := environment{}.runCommand(t, strings.Fields(line)...)
		require.NotZero(t, code, line)
		require.Contains(t, out, expected, line)
		require.NotContains(t, out, "s3cret", line)
	}
}
