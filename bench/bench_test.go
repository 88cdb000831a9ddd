package main

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) {
	serveIfProxy()
	testenv.Main(m)
}

func parseSmallOptions(t *testing.T, args ...string) options {
	o, err := parseOptions(append([]string{"-sizes=200", "-rounds=1", "-duration=10ms", "-latency=0"}, args...), io.Discard)
	require.NoError(t, err)
	return o
}

func runBenchmarks(t *testing.T, o options) (string, error) {
	var out bytes.Buffer
	err := run(t.Context(), o, &out)
	if errors.Is(err, testenv.ErrNotInstalled) {
		testenv.Check(t, err)
	}
	return out.String(), err
}

func TestEveryScenario(t *testing.T) {
	chart := filepath.Join(t.TempDir(), "chart.svg")
	out, err := runBenchmarks(t, parseSmallOptions(t, "-svg", chart))
	require.NoError(t, err, out)
	require.Contains(t, out, "of 27 targets met")
	require.Contains(t, out, "200 idle, projected from 16")
	require.NotRegexp(t, `NaN|Inf|%!`, out)

	data, err := os.ReadFile(chart)
	require.NoError(t, err)
	var svg struct {
		Rects []struct{} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal(data, &svg))
	require.Len(t, svg.Rects, 1+8, "the background and the bars")
}

func TestOtherTablesThroughTheProxy(t *testing.T) {
	out, err := runBenchmarks(t, parseSmallOptions(t, "-only=memory,list", "-widths=3,50", "-keys=uuid", "-latency=1ms"))
	require.NoError(t, err, out)
	require.Equal(t, 2, strings.Count(out, "uuid keys, 200 rows, 1ms added"))
}

func TestProxyDelays(t *testing.T) {
	const latency = 20 * time.Millisecond
	p, err := startProxy(testenv.NewRedis(t).Addr, latency)
	require.NoError(t, err)
	defer p.close()
	client := (&testenv.Redis{Addr: p.addr}).Client(t)
	require.NoError(t, client.Ping(t.Context()).Err())
	start := time.Now()
	require.NoError(t, client.Ping(t.Context()).Err())
	require.GreaterOrEqual(t, time.Since(start), latency)
}

func TestWrongResultsAreDetected(t *testing.T) {
	invalidRuns := map[string]func(*trial){
		"wrong answer for row": func(t *trial) { t.compareLoads(t.newHitLoad(t.openBaseline(), 1)) },
		"that are not the 100": func(t *trial) { t.newListLoad(t.openBaseline(), t.table.list) },
		"should all be hits":   func(t *trial) { t.requireHits(t.compareLoads(t.newHitLoad(t.openPlain(), 1))...) },
		"1 stale reads": func(t *trial) {
			c, l := t.warmByRow(t.cachesInMemory()), t.newChecker()
			check(l.write(t.openPlain().db, 7))
			t.requireFresh(l, c)
		},
		"0 rows written of 1": func(t *trial) { must(t.table.updateStock(t.openPlain().db.Session(&gorm.Session{DryRun: true}), 7)) },
	}
	o, errs := parseSmallOptions(t), map[string]*error{}
	o.scenarios = nil
	for expected, invalidRun := range invalidRuns {
		errs[expected] = new(error)
		o.scenarios = append(o.scenarios, scenario{"cheat", func(t *trial) {
			defer catch(errs[expected])
			invalidRun(t)
		}})
	}
	_, err := runBenchmarks(t, o)
	require.NoError(t, err)
	for expected, err := range errs {
		require.ErrorContains(t, *err, expected)
	}
}

func TestTargetResults(t *testing.T) {
	var out bytes.Buffer
	r := &report{out: &out}
	r.printResult("a", []float64{9, 3.4, 1}, times, atLeast(3.5), "")
	r.printResult("b", []float64{3, 4}, times, atLeast(3.5), "")
	r.printResult("c", []float64{2.02}, wholeNumbers, atMost(2), "")
	r.printResult("d", []float64{1.2e6}, durations, atMost(1e6), "")
	r.printResult("e", []float64{1}, times, noTarget, "")
	r.printSummary()
	require.Equal(t, "a 3.40x (1.00x to 9.00x) at least 3.50x MISSED b 3.50x (3.00x to 4.00x) at least 3.50x met c 2 at most 2 met "+
		"d 1.2 ms at most 1 ms MISSED e 1.00x 2 of 4 targets met.", strings.Join(strings.Fields(out.String()), " "))
}

func TestOptions(t *testing.T) {
	o, err := parseOptions([]string{"-keys", " UUID ", "-full"}, io.Discard)
	require.NoError(t, err)
	require.Equal(t, []string{"uuid"}, o.keys)
	require.Equal(t, []int{3, 12, 50}, o.widths)

	for arg, expected := range map[string]string{
		"-only=fast": "one of targets", "-widths=7": "3, 12 or 50", "-keys=": "int or uuid", "-sizes=5": "from 200",
		"-latency=1": "a duration", "-rounds=0": "must be positive", "memory": "unexpected argument",
	} {
		_, err := parseOptions([]string{arg}, io.Discard)
		require.ErrorContains(t, err, expected)
	}
}
