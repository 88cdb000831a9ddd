// Package livepage serves a page that shows what a cache is doing, and names
// the failure if there is one. Mount it like pprof, under any path:
//
//	mux.Handle("/debug/gormcache", livepage.Handler(cache))
//
// The page is read-only and loads nothing from elsewhere. It has no access
// control of its own. It never shows a row's values.
package livepage

import (
	"crypto/sha256"
	_ "embed" // for the assets
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gormcache/gormcache"
)

var (
	//go:embed assets/page.html
	markup string
	//go:embed assets/page.css
	style string
	//go:embed assets/page.js
	script string

	// One document with no links works under any path.
	document              = strings.NewReplacer("<style></style>", "<style>"+style+"</style>", "<script></script>", "<script>"+script+"</script>").Replace(markup)
	contentSecurityPolicy = "default-src 'none'; script-src " + hashSource(script) + "; style-src " + hashSource(style) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

func hashSource(text string) string {
	// A browser hashes after folding the line ends that a Windows checkout adds.
	hash := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'"
}

// Source is what the page needs of a [gormcache.Cache].
type Source interface{ Stats() gormcache.Stats }

// Option changes what the page shows.
type Option func(*handler)

// ShowKeys shows hot keys as they are. Without it only integers are shown,
// since other keys may be addresses or tokens.
func ShowKeys() Option { return func(h *handler) { h.showKeys = true } }

// Handler returns the page. With ?format=json it answers with the page's data.
// It samples the cache only when asked, at most about once a second, so the
// charts begin when the page is opened and nothing runs while nobody looks.
func Handler(cache Source, options ...Option) http.Handler {
	h := &handler{source: cache, seed: maphash.MakeSeed()}
	for _, apply := range options {
		apply(h)
	}
	return h
}

type handler struct {
	source   Source
	showKeys bool
	seed     maphash.Seed // secret, so that a masked key cannot be found by guessing

	mu      sync.Mutex
	history history
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "this page is read-only", http.StatusMethodNotAllowed)
		return
	}
	// A failed write means that the client has gone.
	switch strings.ToLower(strings.TrimSpace(r.URL.Query().Get("format"))) {
	case "", "html":
		header.Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, document)
	case "json":
		header.Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(h.currentView())
	default:
		http.Error(w, "format must be html or json", http.StatusBadRequest)
	}
}

func (h *handler) currentView() view {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.history.takeSnapshot(time.Now(), h.source)
	return newView(&h.history, h.formatKey)
}
