package doctest

import (
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

var isReleaseRun = flag.Bool("release", false, "install the modules at HEAD into new modules; downloads an older pgx")

const oldPgx = "github.com/jackc/pgx/v5 v5.7.6"

const pgxProgram = `package main

import _ "github.com/jackc/pgx/v5/stdlib"
`

const adaptersProgram = `package main

import (
	"github.com/prometheus/client_golang/prometheus"

	"` + modulePath + `"
	"` + modulePath + `/monitoring/livepage"
	"` + modulePath + `/monitoring/otelcache"
	"` + modulePath + `/monitoring/promcache"
)

func main() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})
	prometheus.MustRegister(promcache.NewCollector(cache))
	livepage.Handler(cache)
	if _, err := otelcache.Instrument(cache); err != nil {
		panic(err)
	}
}
`

// TestRelease runs the go command outside the checkout, as a user would. The modules come
// from the committed HEAD through a file URL, and their dependencies from the module proxy.
func TestRelease(t *testing.T) {
	if !*isReleaseRun {
		t.Skip("pass -release")
	}
	repository, err := filepath.Abs(repositoryRoot)
	require.NoError(t, err)
	atHead := "@" + strings.TrimSpace(runProgram(t, repository, nil, "git", "rev-parse", "HEAD"))
	binDirectory := t.TempDir()
	env := []string{
		"GOWORK=off", "GOBIN=" + binDirectory, "GOPRIVATE=" + modulePath,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
	}
	// newModule returns a new module's directory, and a function that runs the go command in it.
	newModule := func(t *testing.T) (string, func(args ...string) string) {
		directory := t.TempDir()
		runGo := func(args ...string) string { return strings.TrimSpace(runProgram(t, directory, env, "go", args...)) }
		runGo("mod", "init", "example.com/shop")
		return directory, runGo
	}

	t.Run("the plugin keeps the application's pgx version", func(t *testing.T) {
		directory, runGo := newModule(t)
		writeFile(t, filepath.Join(directory, "pgx.go"), pgxProgram)
		runGo("get", strings.Replace(oldPgx, " ", "@", 1))
		runGo("mod", "tidy")

		example := findSnippets(readFile(t, "README.md"))[0]
		writeFile(t, filepath.Join(directory, "main.go"), example)
		runGo("get", modulePath+atHead)
		runGo("mod", "tidy")
		require.Equal(t, oldPgx, runGo("list", "-m", "github.com/jackc/pgx/v5"))
		require.NotRegexp(t, `prometheus|opentelemetry|go-sql-driver|gorm\.io/driver/(mysql|postgres)`, runGo("list", "-m", "all"))

		runGo("build")
		expectedOutput := findSubmatches(`fmt.Println.* // (.*\n)`, example)[0]
		require.Equal(t, expectedOutput, runProgram(t, directory, nil, filepath.Join(directory, "shop")))
	})

	t.Run("the metrics adapters build against their pin", func(t *testing.T) {
		directory, runGo := newModule(t)
		writeFile(t, filepath.Join(directory, "main.go"), adaptersProgram)
		runGo("get", modulePath+"/monitoring/promcache"+atHead, modulePath+"/monitoring/otelcache"+atHead)
		runGo("mod", "tidy")
		runGo("run", ".")
	})

	t.Run("the command installs and invalidates a live cache", func(t *testing.T) {
		runProgram(t, binDirectory, env, "go", "install", modulePath+"/cmd/gormcache"+atHead)
		server := testenv.NewRedis(t)
		runCommand := func(args ...string) string {
			return runProgram(t, binDirectory, []string{"GORMCACHE_REDIS_URL=redis://" + server.Addr}, filepath.Join(binDirectory, "gormcache"), args...)
		}
		f := newFixture(t, testenv.NewDatabase(t, testenv.SQLite), "on", server.Client(t))
		readPrice := func() int64 {
			var product Product
			require.NoError(t, f.db.First(&product, 1).Error)
			return product.Price
		}
		testenv.WaitUntil(t, "a hit", func() bool { return f.countQueries(func() { readPrice() }) == 0 })
		testenv.Execute(t, f.plain, "UPDATE products SET price = 11")
		require.Contains(t, runCommand("status", "-namespace", namespace), "main.products")
		testenv.WaitUntil(t, "a hit on the old price", func() bool { return readPrice() == 10 })

		require.Contains(t, runCommand("invalidate", "-namespace", namespace, "products", "1"), "invalidated")
		require.EqualValues(t, 11, readPrice())
	})
}
