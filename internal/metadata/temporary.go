package metadata

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// maxTemporaryNames bounds the names that temporaryTables tracks.
const maxTemporaryNames = 1024

// temporaryTables tracks the temporary tables that this instance has created and not
// dropped. On its own connection each shadows the permanent table of the same name, so
// reads of that name are not cached: any read or load may get that connection.
type temporaryTables struct {
	nameCount atomic.Int32
	byName    sync.Map // lower-case name to *temporaryName

	mu sync.Mutex // orders the changes
}

type temporaryName struct {
	tableCount int // under temporaryTables.mu
	// shadowsModel is set once a read has asked for the name, which is then never evicted.
	shadowsModel atomic.Bool
}

// isShadowed reports whether a temporary table may have this name.
func (t *temporaryTables) isShadowed(table string) bool {
	if t.nameCount.Load() == 0 {
		return false
	}
	name, found := t.byName.Load(strings.ToLower(table))
	if found {
		name.(*temporaryName).shadowsModel.Store(true)
	}
	return found
}

// track is called before each statement. CREATE and DROP count as sqltext.Alter on the name, which
// invalidates whatever a concurrent load stores.
func (t *temporaryTables) track(script *sqltext.Script) {
	if len(script.TemporaryTables) == 0 && (len(script.DroppedTables) == 0 || t.nameCount.Load() == 0) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// Drops come first, as in DROP TABLE IF EXISTS followed by CREATE.
	for _, table := range script.DroppedTables {
		if name, found := t.byName.Load(strings.ToLower(table)); found {
			if name.(*temporaryName).tableCount--; name.(*temporaryName).tableCount == 0 {
				t.deleteLocked(strings.ToLower(table))
			}
		}
	}
	for _, table := range script.TemporaryTables {
		name, found := t.byName.LoadOrStore(strings.ToLower(table), new(temporaryName))
		if name.(*temporaryName).tableCount++; !found && t.nameCount.Add(1) > maxTemporaryNames {
			t.evictLocked(name)
		}
	}
}

// evictLocked removes one name other than retained that no read has asked for.
func (t *temporaryTables) evictLocked(retained any) {
	for key, name := range t.byName.Range {
		if name != retained && !name.(*temporaryName).shadowsModel.Load() {
			t.deleteLocked(key)
			return
		}
	}
}

func (t *temporaryTables) deleteLocked(key any) {
	t.byName.Delete(key)
	t.nameCount.Add(-1)
}
