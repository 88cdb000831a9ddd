package store

import (
	"context"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// QueryInfix separates a table's ID from a query's digest in the key of a Result.
const QueryInfix = "::query:"

// The results of one table's queries are listed in size indexes, which evict their
// oldest results to stay within a budget. Inline and large results have 24 MiB
// each, which stays under 64 MiB after the allocator's rounding. An index is
// rewritten whole, so each budget is split over indexes of at most 200 results.
const (
	classBudgetBytes                  = 24 << 20
	inlineIndexCount, largeIndexCount = 512, 16
	// resultOverheadBytes covers a result's keys, header and line in the size index.
	resultOverheadBytes = 768
)

// reserveResultBytes reserves space for the result in release within its table's budget.
func (r *redisTier) reserveResultBytes(ctx context.Context, release LeaseRelease) error {
	table, digest, _ := strings.Cut(release.Key, QueryInfix)
	class, indexCount, isLarge := "inline", inlineIndexCount, release.getDataSize() > maxInlineBytes
	if isLarge {
		class, indexCount = "large", largeIndexCount
	}
	sizeIndexKey := table + "::ledger:" + class + ":" + strconv.FormatUint(xxhash.Sum64String(digest)%uint64(indexCount), 10)
	calls, err := r.callOnEntries(ctx, scriptCall{script: sizeIndexScript}, []string{sizeIndexKey}, func(int, int) []any {
		return []any{digest, release.getDataSize() + resultOverheadBytes, classBudgetBytes / indexCount, release.getTTLMillis()}
	})
	if err != nil {
		return err
	}
	evicted, err := calls[0].result.StringSlice()
	if err != nil {
		return err
	}
	var keys []string
	for _, digest := range evicted {
		if keys = append(keys, table+QueryInfix+digest); isLarge {
			keys = append(keys, table+QueryInfix+digest+dataKeySuffix)
		}
	}
	return r.Delete(keys)
}
