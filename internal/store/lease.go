package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// LeaseDuration is how long a lease keeps others waiting unless it is renewed.
const LeaseDuration = 600 * time.Millisecond

// A Lease is the right to store one key's entry, which a write revokes.
type Lease string

// An AcquireResult is Redis's answer for one key. With no field set, Redis had no memory
// for a lease.
type AcquireResult struct {
	Entry *Entry
	// IsIncomplete is set if Entry has only its header: its data was evicted or malformed.
	IsIncomplete bool
	Lease        Lease
	// IsLeasedByOther is set when another load holds the lease, and IsRenewed if that load has
	// renewed it, and so is waiting for the database.
	IsLeasedByOther, IsRenewed bool
}

func (r *redisTier) AcquireLeases(ctx context.Context, keys []string, expected ExpectedStamps, outdated []*Entry) ([]AcquireResult, error) {
	token := fmt.Sprintf("%016x", rand.Uint64())
	calls, err := r.callOnEntries(ctx, scriptCall{script: acquireScript}, keys, func(from, to int) []any {
		args := []any{token, LeaseDuration.Microseconds(), expected.appendPrefix(nil, expected.Kind), expected.appendPrefix(nil, Null)}
		for i := from; i < to && outdated != nil; i++ {
			var header []byte
			if outdated[i] != nil {
				header = expected.appendHeader(nil, outdated[i])
			}
			args = append(args, header)
		}
		return args
	})
	if err != nil {
		return nil, err
	}
	results := make([]AcquireResult, 0, len(keys))
	var large []largeEntry
	for _, call := range calls {
		answers, err := call.result.StringSlice()
		if err != nil {
			return nil, fmt.Errorf("unexpected reply to a lease request: %w", err)
		}
		if len(answers) != len(call.keys) {
			return nil, fmt.Errorf("the reply to a lease request has %d elements, expected %d", len(answers), len(call.keys))
		}
		for _, answer := range answers {
			index := len(results)
			result, reference := parseAcquireResult(keys[index], answer, expected)
			if results = append(results, result); reference.size > 0 {
				large = append(large, largeEntry{reference, result.Entry, result.Entry.Kind, keys[index], index})
			}
		}
	}
	// The leases are granted, so a failure here only leaves IsIncomplete set.
	_ = r.fetchLarge(ctx, large, func(found largeEntry) { results[found.index].IsIncomplete = false })
	return results, nil
}

func parseAcquireResult(key, answer string, expected ExpectedStamps) (AcquireResult, dataReference) {
	switch {
	case len(answer) > 1 && answer[0] == 'G':
		return AcquireResult{Lease: Lease(answer[1:])}, dataReference{}
	case len(answer) > 1 && answer[0] == 'E':
		e := &Entry{Key: key}
		if reference, ok := expected.decode(answer[1:], e); ok {
			return AcquireResult{Entry: e, IsIncomplete: reference.size > 0}, reference
		} else if e.Kind != 0 {
			return AcquireResult{Entry: e, IsIncomplete: true}, dataReference{}
		}
	}
	return AcquireResult{IsLeasedByOther: answer == "W" || answer == "R", IsRenewed: answer == "R"}, dataReference{}
}

// A LeaseRelease ends a lease, storing Entry for TTL unless it is nil.
type LeaseRelease struct {
	Key   string
	Lease Lease
	Entry *Entry
	TTL   time.Duration
}

func (release LeaseRelease) getDataSize() int {
	if release.Entry == nil {
		return 0
	}
	return len(release.Entry.Data)
}

func (release LeaseRelease) getTTLMillis() int64 { return max(release.TTL.Milliseconds(), 1) }

// ErrNotStored means that Redis refused a write, as it does when it is full.
var ErrNotStored = errors.New("redis refused to store an entry; check its maxmemory and eviction policy")

// storeTimeout bounds the wait of one batch for its turn among large transfers.
const storeTimeout = 2 * time.Second

func (r *redisTier) ReleaseLeases(expected ExpectedStamps, releases []LeaseRelease) (err error) {
	for part, byteCount := range chunkBySize(releases, LeaseRelease.getDataSize) {
		dataErr := r.reserveAndStoreLargeData(part, byteCount)
		if dataErr != nil {
			for i := range part {
				part[i].Entry = nil
			}
		}
		err = cmp.Or(err, dataErr, r.updateLeases(0, expected, part))
	}
	return err
}

// reserveAndStoreLargeData reserves a result's bytes, and writes the data keys of large entries.
func (r *redisTier) reserveAndStoreLargeData(releases []LeaseRelease, byteCount int) error {
	first := releases[0] // a result is loaded alone
	isResult := first.Entry != nil && first.Entry.Kind == Result
	if !isResult && byteCount <= maxInlineBytes {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	if isResult {
		if err := r.reserveResultBytes(ctx, first); err != nil {
			return err
		}
	}
	return r.storeLarge(ctx, releases, byteCount)
}

func (r *redisTier) RenewLeases(leases []LeaseRelease) error {
	return r.updateLeases(LeaseDuration, ExpectedStamps{}, leases)
}

func (r *redisTier) updateLeases(renewal time.Duration, expected ExpectedStamps, releases []LeaseRelease) error {
	keys := make([]string, len(releases))
	for i, release := range releases {
		keys[i] = release.Key
	}
	calls, err := r.callOnEntries(context.Background(), scriptCall{script: releaseScript}, keys, func(from, to int) []any {
		args := append(make([]any, 0, 1+3*(to-from)), renewal.Microseconds())
		for _, release := range releases[from:to] {
			var entry []byte
			if release.Entry != nil {
				entry = expected.encode(release.Entry, release.Lease)
			}
			args = append(args, string(release.Lease), entry, release.getTTLMillis())
		}
		return args
	})
	if err != nil {
		return err
	}
	for _, call := range calls {
		if refusedCount, err := call.result.Int(); err != nil || refusedCount > 0 {
			return ErrNotStored
		}
	}
	return nil
}
