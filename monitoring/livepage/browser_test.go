package livepage

import (
	"context"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/monitoring/internal/fixture"
)

func findBrowser(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	require.NotEqual(t, "true", os.Getenv("CI"), "chromium is not installed")
	t.Skip("chromium is not installed")
	return ""
}

// renderPage returns the page's markup once its script has run, and the browser's log.
func renderPage(t *testing.T, url string) (dom, log string) {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--enable-logging=stderr", "--user-data-dir=" + t.TempDir(), "--virtual-time-budget=2500", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	browser := exec.CommandContext(ctx, findBrowser(t), append(args, url)...)
	var stderr strings.Builder
	browser.Stderr, browser.WaitDelay = &stderr, 10*time.Second
	out, err := browser.Output()
	require.NoError(t, err, stderr.String())
	_, dom, _ = strings.Cut(string(out), "<body")
	dom, _, _ = strings.Cut(dom, "<script>")
	return dom, stderr.String()
}

func TestPageInABrowser(t *testing.T) {
	const key, table = `<img src=x onerror=alert(1)>`, `<b>products</b>`
	var n uint64
	source := fixture.Source(func() gormcache.Stats {
		n++
		stats := fixture.Stats(n)
		stats.Tables[0].Table, stats.Tables[0].BloomRejections, stats.Tables[0].Shed = table, n*1e6, 0
		stats.Tables[0].HotKeys[1].Key = key
		stats.Tables[0].Bypasses = map[string]uint64{string(bypass.InTransaction): n}
		return stats
	})
	h := Handler(source, ShowKeys()).(*handler)
	h.history.takeSnapshot(time.Now().Add(-2*time.Second), source)
	h.history.takeSnapshot(time.Now().Add(-time.Second), source)

	// The page's own requests must keep its path and its query.
	mux := http.NewServeMux()
	mux.HandleFunc("/some/prefix/cache", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("team") != "shop" {
			http.NotFound(w, r)
			return
		}
		h.ServeHTTP(w, r)
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	dom, log := renderPage(t, server.URL+"/some/prefix/cache?team=shop")
	require.NotContains(t, log, ":CONSOLE", "a script error or a breach of the policy")
	require.Contains(t, dom, `aria-live="polite">penetration</h2>`)
	require.Equal(t, 4, strings.Count(dom, "<polyline"), "the charts' lines")
	require.Contains(t, dom, "<code>9527</code>")
	require.Contains(t, dom, "written without the plugin")
	why, _ := bypass.InTransaction.Explain()
	require.Contains(t, html.UnescapeString(dom), why)
	for _, text := range []string{key, table} {
		require.Contains(t, dom, "<code>"+html.EscapeString(text)+"</code>")
	}
	require.NotContains(t, dom, "<img")
	require.NotContains(t, dom, table)
}
