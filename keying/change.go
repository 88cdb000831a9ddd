package keying

import (
	"maps"
	"slices"
)

// Scope is a set of the kinds of entry that a table has.
type Scope uint8

// The members of a Scope.
const (
	Rows         Scope = 1 << iota // every row and pointer entry
	PrimaryNulls                   // primary-key nulls and the Bloom filter
	UniqueNulls                    // unique-key nulls
	Queries                        // whole query results

	keyedScopes = Rows | PrimaryNulls | UniqueNulls
)

// The limits on a change's keys, over all its tables. Beyond either, the tables with the
// most keys are invalidated by scope.
const (
	maxChangedKeys     = 10_000
	maxChangedKeyBytes = 1 << 20
)

// keyTotals counts the keys of a change's tables.
type keyTotals struct {
	count, byteCount int
	tables           map[string]*TableChange
}

// enforceBounds replaces keys with scopes down to half of the limits, so that it seldom has to sort.
func (k *keyTotals) enforceBounds() {
	if k.count <= maxChangedKeys && k.byteCount <= maxChangedKeyBytes {
		return
	}
	largestFirst := func(a, b *TableChange) int { return b.keyBytes - a.keyBytes }
	for _, t := range slices.SortedFunc(maps.Values(k.tables), largestFirst) {
		if k.count <= maxChangedKeys/2 && k.byteCount <= maxChangedKeyBytes/2 {
			return
		}
		t.replaceKeysWithScopes()
	}
}

// TableChange is the entries of one table that a write may invalidate.
type TableChange struct {
	// Keys maps a key to true if it is a primary key that may be created.
	Keys   map[string]bool
	Scopes Scope
	// unaffected holds the scopes that contain none of Keys. It includes Rows after an insert,
	// so that a bulk load does not invalidate the cached rows.
	unaffected Scope

	keyBytes int
	totals   *keyTotals // nil unless a Change created it
}

// addKey invalidates the entry under key, which belongs to one of keyScopes.
func (t *TableChange) addKey(key []byte, keyScopes Scope) {
	if keyScopes&^t.Scopes == 0 {
		return
	}
	t.prepareKeys(keyScopes)
	t.setKey(string(key), keyScopes&PrimaryNulls != 0)
	t.totals.enforceBounds()
}

func (t *TableChange) setKey(key string, mayBeCreated bool) {
	wasMarked, exists := t.Keys[key]
	if t.Keys[key] = mayBeCreated || wasMarked; !exists {
		t.keyBytes += len(key)
		t.totals.count++
		t.totals.byteCount += len(key)
	}
}

// prepareKeys allocates Keys and removes keyScopes from unaffected.
func (t *TableChange) prepareKeys(keyScopes Scope) {
	if len(t.Keys) == 0 {
		t.Keys, t.unaffected = map[string]bool{}, keyedScopes
	}
	t.unaffected &^= keyScopes
}

// getKeyScopes returns the scopes that hold the entries under Keys.
func (t *TableChange) getKeyScopes() Scope {
	if len(t.Keys) == 0 {
		return 0
	}
	return keyedScopes &^ t.unaffected
}

func (t *TableChange) addScopes(scopes Scope) {
	if t.Scopes |= scopes; t.getKeyScopes()&^t.Scopes == 0 {
		if t.totals != nil {
			t.totals.count -= len(t.Keys)
			t.totals.byteCount -= t.keyBytes
		}
		t.Keys, t.unaffected, t.keyBytes = nil, 0, 0
	}
}

func (t *TableChange) replaceKeysWithScopes() { t.addScopes(t.getKeyScopes()) }

func (t *TableChange) merge(other *TableChange) {
	t.addScopes(other.Scopes)
	if other.getKeyScopes()&^t.Scopes == 0 {
		return
	}
	t.prepareKeys(other.getKeyScopes())
	for key, mayBeCreated := range other.Keys {
		t.setKey(key, mayBeCreated)
	}
	t.totals.enforceBounds()
}

// Change is what one or more statements may invalidate. The zero value is ready.
type Change struct {
	// Tables is by Table.ID.
	Tables map[string]*TableChange
	// ChangesSchema is set when the definitions of cached tables may change.
	ChangesSchema bool

	totals  *keyTotals
	targets []writeTarget
}

func (c *Change) getTableChange(id string) *TableChange {
	t := c.Tables[id]
	if t == nil {
		if c.Tables == nil {
			c.Tables = map[string]*TableChange{}
			c.totals = &keyTotals{tables: c.Tables}
		}
		t = &TableChange{totals: c.totals}
		c.Tables[id] = t
	}
	return t
}

// addScopes reports whether the change grew.
func (c *Change) addScopes(id string, scopes Scope) bool {
	if scopes == 0 {
		return false
	}
	t := c.getTableChange(id)
	hasGrown := scopes&^t.Scopes != 0
	t.addScopes(scopes)
	return hasGrown
}

// AddEverything records that anything may have changed, definitions included.
func (c *Change) AddEverything() { c.ChangesSchema = true }

// ReplaceKeysWithScopes replaces every key with the scopes that cover it.
func (c *Change) ReplaceKeysWithScopes() {
	for _, t := range c.Tables {
		t.replaceKeysWithScopes()
	}
}

// Merge adds all of other to c. They share no memory afterwards.
func (c *Change) Merge(other *Change) {
	if other == nil || other == c {
		return
	}
	c.ChangesSchema = c.ChangesSchema || other.ChangesSchema
	for id, t := range other.Tables {
		c.getTableChange(id).merge(t)
	}
	for _, target := range other.targets {
		c.addTarget(target)
	}
}

// Clone returns a copy that shares no memory with c.
func (c *Change) Clone() *Change {
	clone := &Change{ChangesSchema: c.ChangesSchema, targets: slices.Clone(c.targets)}
	for id, t := range c.Tables {
		clone.getTableChange(id).merge(t)
	}
	return clone
}

// IsEmpty reports whether there is nothing to publish. ExtendToRegistry may still find something.
func (c *Change) IsEmpty() bool {
	for _, t := range c.Tables {
		if t.Scopes != 0 || len(t.Keys) > 0 {
			return false
		}
	}
	return !c.ChangesSchema
}

// HasWrites reports whether anything was added that may write, including a write to an
// unregistered table and a call of a user-defined function.
func (c *Change) HasWrites() bool {
	return !c.IsEmpty() || slices.ContainsFunc(c.targets, writeTarget.mayWrite)
}
