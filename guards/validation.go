package guards

import (
	"slices"
	"unsafe"

	"github.com/gormcache/gormcache/internal/planner"
)

// RemoveInvalidKeys takes out of a lookup the primary keys that the range tag or the
// model rules out. That needs no I/O, and no knowledge of writes.
func (t *Table) RemoveInvalidKeys(l *planner.Lookup) {
	if l.UniqueIndex >= 0 || t.Policy.Range == nil && t.IsValidKey == nil {
		return
	}
	requested := len(l.Keys)
	l.Keys = slices.DeleteFunc(l.Keys, func(key []byte) bool {
		// Contains keeps nothing of its argument, so a hit need not copy the key.
		if r := t.Policy.Range; r != nil && !r.Contains(l.Keyer.FormatKey(unsafe.String(unsafe.SliceData(key), len(key)))) {
			return true
		}
		return t.IsValidKey != nil && !t.IsValidKey(l.Keyer.FormatKey(string(l.Literals.FindLiteral(key))))
	})
	if dropped := requested - len(l.Keys); dropped > 0 {
		t.Stats.RangeRejections.Add(uint64(dropped))
	}
}
