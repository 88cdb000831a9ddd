package livepage

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/monitoring/internal/fixture"
)

func sendRequest(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func fetchView(t *testing.T, h http.Handler) (v view) {
	t.Helper()
	require.NoError(t, json.Unmarshal(sendRequest(h, http.MethodGet, "/?format=json").Body.Bytes(), &v))
	return v
}

func newConstantSource() Source {
	return fixture.Source(func() gormcache.Stats { return fixture.Stats(1) })
}

func TestRequests(t *testing.T) {
	for _, c := range []struct {
		method, target string
		status         int
		contentType    string
	}{
		{http.MethodGet, "/any/path", http.StatusOK, "text/html"},
		{http.MethodHead, "/", http.StatusOK, "text/html"},
		{http.MethodGet, "/?format=+JSON", http.StatusOK, "application/json"},
		{http.MethodGet, "/?format=xml", http.StatusBadRequest, "text/plain"},
		{http.MethodPost, "/", http.StatusMethodNotAllowed, "text/plain"},
	} {
		w := sendRequest(Handler(newConstantSource()), c.method, c.target)
		require.Equal(t, c.status, w.Code, c)
		require.Contains(t, w.Header().Get("Content-Type"), c.contentType, c)
		require.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'", c)
		require.NotContains(t, w.Header().Get("Content-Security-Policy"), "unsafe", c)
	}
}

func TestNonIntegerKeysAreMaskedByDefault(t *testing.T) {
	h := Handler(newConstantSource())
	require.NotContains(t, sendRequest(h, http.MethodGet, "/?format=json").Body.String(), fixture.SecretKey)
	keys := fetchView(t, h).HotKeys
	require.Equal(t, keyView{"products", "9527", false, 500}, keys[0])
	require.True(t, keys[1].Masked)
	require.Equal(t, keys, fetchView(t, h).HotKeys, "a mask can be followed from poll to poll")
	require.NotEqual(t, keys[1].Key, fetchView(t, Handler(newConstantSource())).HotKeys[1].Key, "a mask cannot be worked out elsewhere")

	require.Equal(t, fixture.SecretKey, fetchView(t, Handler(newConstantSource(), ShowKeys())).HotKeys[1].Key)
}

func TestTopBypassesAreExplained(t *testing.T) {
	stats := fixture.Stats(1)
	clear(stats.Tables[0].Bypasses)
	for i, reason := range bypass.Reasons {
		stats.Tables[0].Bypasses[string(reason)] = uint64(1000 - i)
	}
	bypasses := fetchView(t, Handler(fixture.Source(func() gormcache.Stats { return stats }))).Bypasses
	require.Len(t, bypasses, maxBypasses)
	why, remedy := bypass.Reasons[0].Explain()
	require.Equal(t, bypassView{"products", string(bypass.Reasons[0]), why, remedy, 1000}, bypasses[0])
}

// synctest also fails the test if the handler leaks a goroutine.
func TestSamplingIsRateLimitedAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, samples := time.Now(), 0
		h := Handler(fixture.Source(func() gormcache.Stats {
			samples++
			return fixture.Stats(uint64(time.Since(start) / time.Second))
		}))
		require.Nil(t, fetchView(t, h).Diagnosis, "one snapshot shows no rate")
		fetchView(t, h)
		require.Equal(t, 1, samples)

		for range 200 {
			time.Sleep(time.Second)
			sendRequest(h, http.MethodGet, "/?format=json")
		}
		v := fetchView(t, h)
		require.Equal(t, window.Seconds(), v.Seconds)
		require.Len(t, v.Points, int(chartSpan.Seconds())+1)
		require.Equal(t, point{time.Now().UnixMilli(), 9047, 27, 10, 17}, v.Points[len(v.Points)-1])
		require.Equal(t, []tableView{{
			Name: "products", Reads: 9047, Memory: 9006, Redis: 2, Stopped: 12, Misses: 27, Coalesced: 8,
			Loads: 10, LoadMillis: 250, Bypasses: 17, Shed: 13, Drops: 37, Mismatches: 3000,
		}}, v.Tables)
		require.NotNil(t, v.Diagnosis)

		time.Sleep(time.Hour)
		v = fetchView(t, h)
		require.Nil(t, v.Diagnosis, "an hour's average says nothing of the present")
		require.Empty(t, v.Points)
	})
}

func TestAnOutageShowsOnTheFirstRequest(t *testing.T) {
	down := fixture.Source(func() gormcache.Stats { return gormcache.Stats{Redis: gormcache.RedisStats{State: "down"}} })
	require.Equal(t, Avalanche, fetchView(t, Handler(down)).Diagnosis.Condition)
}
