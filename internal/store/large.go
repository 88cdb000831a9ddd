package store

import (
	"context"
	"strconv"
	"strings"
)

// An entry's data of over maxInlineBytes is stored under a second key, and the
// entry holds a dataReference. The reply to any batch of entries is then bounded,
// and the size of the rest is known before it is requested.
const (
	maxInlineBytes = 8 << 10
	maxBatchBytes  = maxBatchKeys * maxInlineBytes
	// maxTransferBytes bounds the large data in transit, so that it cannot make
	// other calls time out.
	maxTransferBytes = 2 * maxBatchBytes
	dataKeySuffix    = "::data"
)

// A dataReference identifies the value under an entry's data key. That value
// starts with the lease of the load that stored it, so the data key needs no
// invalidation: another load's data does not match.
type dataReference struct {
	lease Lease
	size  int
}

func (d dataReference) String() string { return strconv.Itoa(d.size) + " " + string(d.lease) }

func parseDataReference(text string) (_ dataReference, ok bool) {
	digits, lease, _ := strings.Cut(text, " ")
	size, _ := strconv.Atoi(digits)
	reference := dataReference{Lease(lease), size}
	return reference, size > maxInlineBytes && size <= MaxEntryBytes && lease != "" && reference.String() == text
}

// A largeEntry is an entry whose data is yet to be fetched.
type largeEntry struct {
	dataReference
	entry *Entry
	kind  EntryKind
	key   string
	index int // in the caller's keys
}

// chunkBySize yields consecutive parts of items whose sizes total at most maxBatchBytes.
func chunkBySize[T any](items []T, getSize func(T) int) func(yield func([]T, int) bool) {
	return func(yield func([]T, int) bool) {
		start, total := 0, 0
		for i, item := range items {
			size := getSize(item)
			if total+size > maxBatchBytes {
				if !yield(items[start:i], total) {
					return
				}
				start, total = i, 0
			}
			total += size
		}
		if start < len(items) {
			yield(items[start:], total)
		}
	}
}

// transfer runs calls that carry byteCount bytes of large data.
func (r *redisTier) transfer(ctx context.Context, calls []*scriptCall, byteCount int) error {
	if err := r.transfers.Acquire(ctx, int64(byteCount)); err != nil {
		return err
	}
	defer r.transfers.Release(int64(byteCount))
	return r.runCalls(ctx, calls)
}

// fetchLarge sets the data of each entry, and calls onFound for those whose data
// key still has it.
func (r *redisTier) fetchLarge(ctx context.Context, entries []largeEntry, onFound func(largeEntry)) error {
	for part, byteCount := range chunkBySize(entries, func(e largeEntry) int { return e.size }) {
		calls := make([]*scriptCall, len(part))
		for i, e := range part {
			calls[i] = &scriptCall{command: "mget", keys: []string{r.prefix + e.key + dataKeySuffix}, weight: e.size / maxInlineBytes}
		}
		if err := r.transfer(ctx, calls, byteCount); err != nil {
			return err
		}
		for i, e := range part {
			if data, ok := strings.CutPrefix(calls[i].getValue(), string(e.lease)); ok && len(data) == e.size {
				e.entry.Data = data
				onFound(e)
			}
		}
	}
	return nil
}

// storeLarge writes the data keys of the large entries among releases.
func (r *redisTier) storeLarge(ctx context.Context, releases []LeaseRelease, byteCount int) error {
	var calls []*scriptCall
	for _, release := range releases {
		if size := release.getDataSize(); size > maxInlineBytes {
			calls = append(calls, &scriptCall{
				command: "set", keys: []string{r.prefix + release.Key + dataKeySuffix}, weight: size / maxInlineBytes,
				args: []any{string(release.Lease) + release.Entry.Data, "px", release.getTTLMillis()},
			})
		}
	}
	if len(calls) == 0 {
		return nil
	}
	if err := r.transfer(ctx, calls, byteCount); err != nil {
		return err
	}
	for _, call := range calls {
		if call.result.Err() != nil {
			return ErrNotStored
		}
	}
	return nil
}
