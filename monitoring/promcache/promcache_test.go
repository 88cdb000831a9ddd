package promcache_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/internal/fixture"
	"github.com/gormcache/gormcache/monitoring/promcache"
	"github.com/gormcache/gormcache/monitoring/promcache/promtest"
)

func newCollector(stats gormcache.Stats) prometheus.Collector {
	return promcache.NewCollector(fixture.Source(func() gormcache.Stats { return stats }))
}

// The golden file pins each name, type, label and value, and has no key in it.
func TestMetrics(t *testing.T) {
	expected, err := os.ReadFile("testdata/metrics.txt")
	require.NoError(t, err)
	require.NotContains(t, string(expected), fixture.SecretKey)
	require.NoError(t, testutil.CollectAndCompare(newCollector(fixture.Stats(1)), strings.NewReader(string(expected))))
}

func TestNamesFollowConventions(t *testing.T) {
	problems, err := testutil.CollectAndLint(newCollector(fixture.Stats(1)))
	require.NoError(t, err)
	require.Empty(t, problems)
}

func TestUnusualSnapshotsAreScraped(t *testing.T) {
	require.Contains(t, promtest.ScrapeCollector(t, newCollector(gormcache.Stats{})), `gormcache_memory_entries{job="shop"}`)

	odd := gormcache.Stats{Tables: []gormcache.TableStats{{Table: "a\"\n\xff"}}}
	require.Contains(t, promtest.ScrapeCollector(t, newCollector(odd)), "gormcache_loads_total{job=\"shop\", table=\"a\\\"\\n\uFFFD\"}")
}

func TestSeveralCachesShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"shop", "billing"} {
		prometheus.WrapRegistererWith(prometheus.Labels{"db": name}, registry).MustRegister(newCollector(fixture.Stats(1)))
	}
	n, err := testutil.GatherAndCount(registry, "gormcache_loads_total")
	require.NoError(t, err)
	require.Equal(t, 2, n)
}

func TestAlertRules(t *testing.T) {
	promtest.RunPromtool(t, "check", "rules", "--lint-fatal", "alerts.yml")
	promtest.RunPromtool(t, "test", "rules", "alerts_test.yml")
}

func TestFilesNameOnlyExportedMetrics(t *testing.T) {
	exported := map[string]bool{}
	for series := range promtest.ScrapeCollector(t, newCollector(fixture.Stats(1))) {
		name, _, _ := strings.Cut(series, "{")
		exported[name] = true
		exported[strings.TrimSuffix(name, "_bucket")] = true
	}
	for _, file := range []string{"alerts.yml", "dashboard.json", "../../docs/operating.md"} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		names := regexp.MustCompile(`gormcache_\w+`).FindAllString(string(text), -1)
		require.NotEmpty(t, names, file)
		for _, name := range names {
			require.True(t, exported[name], "%s names %s", file, name)
		}
	}
}

// Running the queries also catches a wrong label, which would leave a panel
// empty or its legend blank.
func TestDashboardQueriesFindSeries(t *testing.T) {
	text, err := os.ReadFile("dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))

	variables := strings.NewReplacer("$job", "shop", "$table", "products", "$__rate_interval", "5m")
	legendLabel := regexp.MustCompile(`{{(\w+)}}`)
	var checks []promtest.Check
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := variables.Replace(target.Expr)
			// Prometheus itself adds the instance label.
			if m := legendLabel.FindStringSubmatch(target.LegendFormat); m != nil && m[1] != "instance" {
				query = fmt.Sprintf("(%s) unless on (%s) vector(1)", query, m[1])
			}
			checks = append(checks, promtest.Check{Query: "(" + query + ") > 0", Minute: 3, ExpectsSeries: true})
		}
	}
	require.NotEmpty(t, checks)

	var scrapes []promtest.Scrape
	for n := range uint64(4) {
		scrapes = append(scrapes, promtest.ScrapeCollector(t, newCollector(fixture.Stats(n))))
	}
	promtest.Replay(t, scrapes, checks)
}
