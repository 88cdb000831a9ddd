// Package promtest replays recorded metrics through promtool, for this
// module's tests. It is not public API.
package promtest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/require"
)

// Scrape maps each series, written as Prometheus writes it, to its value.
type Scrape map[string]float64

// ScrapeCollector scrapes c as job "shop".
func ScrapeCollector(t testing.TB, c prometheus.Collector) Scrape {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, prometheus.WrapRegistererWith(prometheus.Labels{"job": "shop"}, registry).Register(c))
	families, err := registry.Gather()
	require.NoError(t, err)
	scrape := Scrape{}
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		require.NoError(t, err)
		for _, sample := range samples {
			scrape[sample.Metric.String()] = float64(sample.Value)
		}
	}
	return scrape
}

// Check says whether a query finds any series at a minute of the replay.
type Check struct {
	Query         string
	Minute        int
	ExpectsSeries bool
}

// Replay feeds promtool one scrape a minute, evaluates the rule files on them,
// and fails the test unless every check holds.
func Replay(t testing.TB, scrapes []Scrape, checks []Check, ruleFiles ...string) {
	t.Helper()
	type object = map[string]any
	var series, queries []object
	for name := range scrapes[len(scrapes)-1] {
		values := make([]string, len(scrapes))
		for i, scrape := range scrapes {
			values[i] = "_"
			if v, ok := scrape[name]; ok {
				values[i] = strconv.FormatFloat(v, 'f', -1, 64)
			}
		}
		series = append(series, object{"series": name, "values": strings.Join(values, " ")})
	}
	for _, check := range checks {
		expected := []object{}
		if check.ExpectsSeries {
			expected = append(expected, object{"labels": "{}", "value": 1})
		}
		queries = append(queries, object{
			"expr": "group(" + check.Query + ")", "eval_time": fmt.Sprint(check.Minute, "m"), "exp_samples": expected,
		})
	}
	rules := []string{}
	for _, file := range ruleFiles {
		path, err := filepath.Abs(file)
		require.NoError(t, err)
		require.FileExists(t, path)
		rules = append(rules, path)
	}
	// JSON is YAML.
	text, err := json.Marshal(object{
		"rule_files": rules, "evaluation_interval": "1m",
		"tests": []object{{"interval": "1m", "input_series": series, "promql_expr_test": queries}},
	})
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "replay.yml")
	require.NoError(t, os.WriteFile(file, text, 0o600))
	RunPromtool(t, "test", "rules", file)
}

// RunPromtool runs promtool and fails the test if it does. Where promtool is not
// installed the test is skipped, except under CI.
func RunPromtool(t testing.TB, args ...string) {
	t.Helper()
	path, err := exec.LookPath("promtool")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is not installed")
	}
	require.NoError(t, err)
	out, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
