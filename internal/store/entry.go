package store

import (
	"encoding/binary"
	"math"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache/internal/row"
)

// EntryKind says what an entry's data is. The values are stored in Redis.
type EntryKind byte

// The kinds of entry.
const (
	Row     EntryKind = 'r' // a row.Row
	Null    EntryKind = 'n' // nothing: there is no such row
	Pointer EntryKind = 'p' // under a unique key, the literal key of the row that had it
	Result  EntryKind = 'q' // a query's row.Set
	Filter  EntryKind = 'b' // the header of a Bloom filter's copy
)

// MaxEntryBytes is the size of the largest data that is cached.
const MaxEntryBytes = 1 << 20

// An Entry is one cached answer. It does not change once it is shared.
type Entry struct {
	Key  string
	Data string
	// Stamp digests the epoch, the generations and the database that the entry
	// was loaded under. It is valid only while they are unchanged.
	Stamp uint64
	// LoadedAt is when its query was sent, on this instance's monotonic clock.
	LoadedAt time.Duration
	// nextRefreshAt is the earliest time, on that clock, to start another reload,
	// or evictedSentinel once the entry has left memory.
	nextRefreshAt atomic.Int64
	// Set is Data decoded, for a Result.
	Set *row.Set
	// NullMask is known for a Row in memory.
	NullMask row.NullMask
	// LoadedAtUnixMilli is LoadedAt as Unix milliseconds on the loader's clock.
	LoadedAtUnixMilli int64
	// DescriptionDigest is the low 32 bits of the table's, which Token.CanServeStale compares.
	DescriptionDigest uint32
	// Jitter is the share, out of 65536, of the maximum extra lifetime, chosen at random.
	// Each reader derives the lifetime from its own model's tag.
	Jitter uint16
	Kind   EntryKind
}

const evictedSentinel = math.MaxInt64

// ClaimRefresh reports whether the caller may reload the entry. The next one may after interval.
func (e *Entry) ClaimRefresh(now, interval time.Duration) bool {
	next := e.nextRefreshAt.Load()
	return int64(now) >= next && e.nextRefreshAt.CompareAndSwap(next, int64(now+interval))
}

func (e *Entry) isEvicted() bool { return e.nextRefreshAt.Load() == evictedSentinel }

// In Redis an entry is stamp(8) kind(1) loadedAtUnixMilli(6) jitter(2), big-endian,
// and then inlineMarker and its data, or referenceMarker and a dataReference.
const (
	prefixLen = 9
	headerLen = 17

	inlineMarker, referenceMarker = 'i', 'x'
)

// ExpectedStamps names the entries that a reader can use.
type ExpectedStamps struct {
	Kind EntryKind
	// A zero stamp accepts nothing.
	Stamp, NullStamp uint64
}

// GetStamp returns the stamp that an entry of the kind must have.
func (s ExpectedStamps) GetStamp(kind EntryKind) uint64 {
	if kind == Null {
		return s.NullStamp
	}
	return s.Stamp
}

func (s ExpectedStamps) appendPrefix(dst []byte, kind EntryKind) []byte {
	return append(binary.BigEndian.AppendUint64(dst, s.GetStamp(kind)), byte(kind))
}

func (s ExpectedStamps) appendHeader(dst []byte, e *Entry) []byte {
	return binary.BigEndian.AppendUint64(s.appendPrefix(dst, e.Kind), uint64(e.LoadedAtUnixMilli)<<16|uint64(e.Jitter))
}

// encode returns the entry as it is stored under lease.
func (s ExpectedStamps) encode(e *Entry, lease Lease) []byte {
	marker, payload := byte(inlineMarker), e.Data
	if len(e.Data) > maxInlineBytes {
		marker, payload = referenceMarker, dataReference{lease, len(e.Data)}.String()
	}
	return append(append(s.appendHeader(make([]byte, 0, headerLen+1+len(payload)), e), marker), payload...)
}

// decode fills e from text if that is an entry that matches s, and leaves the
// data unchecked. If reference has a size, the data is yet to be fetched.
func (s ExpectedStamps) decode(text string, e *Entry) (reference dataReference, ok bool) {
	if len(text) <= headerLen {
		return reference, false
	}
	stamp, kind := binary.BigEndian.Uint64([]byte(text[:8])), EntryKind(text[8])
	if stamp == 0 || stamp != s.GetStamp(kind) || kind != s.Kind && kind != Null {
		return reference, false
	}
	loadTimeAndJitter := binary.BigEndian.Uint64([]byte(text[prefixLen:headerLen]))
	e.Kind, e.LoadedAtUnixMilli, e.Jitter = kind, int64(loadTimeAndJitter>>16), uint16(loadTimeAndJitter)
	marker, payload := text[headerLen], text[headerLen+1:]
	if marker == referenceMarker {
		return parseDataReference(payload)
	}
	e.Data = payload
	return reference, marker == inlineMarker && len(payload) <= maxInlineBytes
}
