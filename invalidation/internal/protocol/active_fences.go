package protocol

import (
	"iter"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// bucketCount is how finely a View remembers which keys have changed. Keys that share a
// bucket only cost each other an extra load.
const bucketCount = 1 << 14

// A Revision counts the changes to a View.
type Revision uint64

// fenceState is the part of a View that concerns single keys, under View.mu.
type fenceState struct {
	fences      map[string]Record // by fence ID
	fenceCounts map[string]int    // by key and by scope

	// This instance's own fence does not block its entries in memory, unless the write is in
	// doubt: endOwnWrite evicts them when COMMIT returns. ownWrites has the fence IDs of such
	// writes, ownFences the fences added under one, and ownCounts their part of fenceCounts.
	ownWrites, ownFences map[string]bool
	ownCounts            map[string]int

	// changedAt holds, for each bucket of keys, the revision at which a fence on one was
	// last added or released. Nothing is known from before oldestRevision.
	revision, oldestRevision Revision
	changedAt                [bucketCount]Revision
}

// GetRevision returns the current revision.
func (v *View) GetRevision() Revision { return Revision(v.publishedRevision.Load()) }

// IsFenced reports whether a write to key is in progress. Its entry in Redis must then be
// ignored, because it is deleted only with the release.
func (v *View) IsFenced(key []byte) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.fenceCounts[string(key)] > 0
}

// IsFencedInMemory reports whether a fence on key keeps it out of memory too.
func (v *View) IsFencedInMemory(key string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.fenceCounts[key] > v.ownCounts[key]
}

// IsUnchangedSince reports whether no write to key can have returned since a revision.
func (v *View) IsUnchangedSince(key string, since Revision) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.isUnchangedSinceLocked(key, since)
}

// RunIfUnchanged calls store if IsUnchangedSince holds, with no update in between. Otherwise:
//
//	we check; a fence is applied and finds nothing to evict; we store the old row
func (v *View) RunIfUnchanged(key string, since Revision, store func()) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.isUnchangedSinceLocked(key, since) {
		store()
	}
}

func (v *View) isUnchangedSinceLocked(key string, since Revision) bool {
	return v.oldestRevision <= since && *v.getBucket(key) <= since && v.fenceCounts[key] == v.ownCounts[key]
}

func (v *View) getBucket(key string) *Revision {
	return &v.changedAt[xxhash.Sum64String(key)%bucketCount]
}

func (v *View) resetFencesLocked() {
	v.revision++
	v.oldestRevision = v.revision
	v.fences, v.fenceCounts = map[string]Record{}, map[string]int{}
	v.ownFences, v.ownCounts = map[string]bool{}, map[string]int{}
}

func (v *View) addFenceLocked(fence Record) {
	fenceID := fence.getName()
	isOwn := v.ownWrites[fenceID]
	if v.fences[fenceID] = fence; isOwn {
		v.ownFences[fenceID] = true
	}
	for scope := range fence.listScopes() {
		v.fenceCounts[scope]++
	}
	for key, mayBeCreated := range fence.listKeys() {
		if v.fenceCounts[key]++; isOwn {
			v.ownCounts[key]++
		} else {
			v.evictLocked(key)
		}
		if mayBeCreated {
			v.notifyWatchersLocked(key)
		}
	}
}

func (v *View) evictLocked(key string) {
	*v.getBucket(key) = v.revision
	v.evict(key)
}

// releaseFenceLocked removes the fence with fenceID and returns it, or "" if there is none.
func (v *View) releaseFenceLocked(fenceID string) Record {
	fence, exists := v.fences[fenceID]
	if !exists {
		return ""
	}
	for scope := range fence.listScopes() {
		decrementCount(v.fenceCounts, scope)
	}
	for key := range fence.listKeys() {
		if decrementCount(v.fenceCounts, key); v.ownFences[fenceID] {
			decrementCount(v.ownCounts, key)
		} else {
			*v.getBucket(key) = v.revision
		}
	}
	delete(v.fences, fenceID)
	delete(v.ownFences, fenceID)
	return fence
}

func decrementCount(counts map[string]int, name string) {
	if counts[name]--; counts[name] <= 0 {
		delete(counts, name)
	}
}

// beginOwnWrite says that this instance will see the commit of the write with fenceID return.
func (v *View) beginOwnWrite(fenceID string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ownWrites[fenceID] = true
}

// endOwnWrite evicts a write's keys. They may be loaded again at once, unless the write is
// in doubt: its fence then counts like another instance's.
func (v *View) endOwnWrite(fenceID string, keys iter.Seq2[string, bool], isInDoubt bool) {
	v.mu.Lock()
	defer v.endUpdate()
	if !v.ownWrites[fenceID] {
		return
	}
	delete(v.ownWrites, fenceID)
	v.revision++
	for key := range keys {
		v.evictLocked(key)
	}
	if isInDoubt && v.ownFences[fenceID] {
		v.addFenceLocked(v.releaseFenceLocked(fenceID))
	}
}

func (v *View) hasFence(fenceID string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	_, exists := v.fences[fenceID]
	return exists
}

func (v *View) listFences() []Record {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Collect(maps.Values(v.fences))
}
