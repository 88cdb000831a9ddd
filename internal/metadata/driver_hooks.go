package metadata

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxRecordedKeys bounds a keyRecorder, and so the lookups that a read makes.
const maxRecordedKeys = 32

// instrumentationPackages look up context values for traces and logs only.
var instrumentationPackages = []string{
	"context", "net", "internal/nettrace", "runtime", "github.com/jackc", "go.opentelemetry.io", "go.opencensus.io", "github.com/opentracing",
	"github.com/DataDog", "gopkg.in/DataDog", "github.com/newrelic", "go.elastic.co", "github.com/getsentry", "github.com/rs/zerolog",
}

// A keyRecorder is an empty context that records the keys looked up in it. Given
// to a driver, it reveals a hook that reads a tenant from the context before that
// hook has switched anything.
type keyRecorder struct {
	mu   sync.Mutex
	keys []any
}

func (*keyRecorder) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*keyRecorder) Done() <-chan struct{}       { return nil }
func (*keyRecorder) Err() error                  { return nil }

func (r *keyRecorder) Value(key any) any {
	if key == nil || !reflect.ValueOf(key).Comparable() || isInstrumentationKey(key) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.keys) < maxRecordedKeys && !slices.Contains(r.keys, key) {
		r.keys = append(r.keys, key)
	}
	return nil
}

// takeKeys returns the keys recorded since its last call.
func (r *keyRecorder) takeKeys() []any {
	r.mu.Lock()
	defer r.mu.Unlock()
	keys := r.keys
	r.keys = nil
	return keys
}

func isInstrumentationKey(key any) bool {
	keyType := reflect.TypeOf(key)
	if keyType.Kind() == reflect.Pointer {
		keyType = keyType.Elem()
	}
	path := keyType.PkgPath() + "/"
	return slices.ContainsFunc(instrumentationPackages, func(prefix string) bool { return strings.HasPrefix(path, prefix+"/") })
}
