package policy

import (
	"errors"
	"strings"

	"github.com/gormcache/gormcache/keying"
)

// Range is the integer keys that are valid, both ends included.
type Range struct {
	low, high keying.Value // the zero Value where the range is open
}

func parseRange(p *Policy, value string) error {
	low, high, found := strings.Cut(value, "..")
	r := &Range{low: keying.ParseInteger(low), high: keying.ParseInteger(high)}
	if !found || low+high == "" || low != "" && !r.low.IsKnown() || high != "" && !r.high.IsKnown() {
		return errors.New("expected integers such as 1.. or 1..5000")
	}
	if low != "" && high != "" && keying.CompareIntegers(r.low, r.high) > 0 {
		return errors.New("expected the lower bound first")
	}
	p.Range = r
	return nil
}

// Contains reports whether a key, as Keyer.FormatKey gives it, may exist. A nil Range
// contains every key, and no Range rules out a key that is not one integer.
func (r *Range) Contains(keyText string) bool {
	if r == nil {
		return true
	}
	n := keying.ParseInteger(keyText)
	return !n.IsKnown() ||
		(!r.low.IsKnown() || keying.CompareIntegers(r.low, n) <= 0) && (!r.high.IsKnown() || keying.CompareIntegers(n, r.high) <= 0)
}
