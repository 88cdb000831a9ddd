package callbacks

import (
	"context"
	"sync/atomic"
)

type (
	bypassKey   struct{}
	degradedKey struct{}
	explainKey  struct{}
)

// Bypass returns a context whose reads go to the database.
func Bypass(ctx context.Context) context.Context {
	return context.WithValue(ctx, bypassKey{}, true)
}

type degradedFlag struct {
	isSet atomic.Bool
	outer *degradedFlag
}

// WatchDegraded returns a context, and a function that reports whether a read
// under it got a stale row or the fallback's answer.
func WatchDegraded(ctx context.Context) (context.Context, func() bool) {
	flag := new(degradedFlag)
	flag.outer, _ = ctx.Value(degradedKey{}).(*degradedFlag)
	return context.WithValue(ctx, degradedKey{}, flag), flag.isSet.Load
}

func markDegraded(ctx context.Context) {
	for flag, _ := ctx.Value(degradedKey{}).(*degradedFlag); flag != nil; flag = flag.outer {
		flag.isSet.Store(true)
	}
}
