package guards

import (
	"context"
	"errors"
	"time"
)

// ErrRedisUnreachable means that nothing would be stored.
var ErrRedisUnreachable = errors.New("nothing can be cached while Redis is unreachable")

// overloadRetryDelay is how long Warm yields to live traffic when the limiter sheds.
const overloadRetryDelay = 50 * time.Millisecond

// Warm loads the rows that are not cached yet, as a read of their literal primary keys
// would, and so as safely during concurrent writes. With Redis, it fails unless Redis stored them. It
// counts as no hit or miss.
func (t *Table) Warm(ctx context.Context, keys [][]byte) error {
	for {
		r := &Read{Context: ctx, Token: t.cache.Client.BeginRead()}
		if !r.Token.WaitForPoll(ctx) {
			return errors.Join(ctx.Err(), ErrRedisUnreachable)
		}
		if err := t.warmOnce(r, keys); !errors.Is(err, ErrOverloaded) {
			return err
		}
		if err := sleep(ctx, overloadRetryDelay); err != nil {
			return err
		}
	}
}

// warmOnce shares no call with readers, since theirs do not report what Redis stored.
func (t *Table) warmOnce(r *Read, keys [][]byte) error {
	t.loads.mu.Lock()
	call := t.primary.newCallLocked(r, forWarm, t.cache.now()+loadTimeout)
	t.loads.mu.Unlock()
	seen := make(map[string]bool, len(keys))
	for _, literal := range keys {
		key := t.primary.keyer.AppendEntryKey(nil, literal)
		if !seen[string(key)] && (t.bloom == nil || !t.bloom.excludesKey(&call.tokenAtCreation, key)) {
			seen[string(key)] = true
			call.requests = append(call.requests, &keyRequest{call: call, key: string(key), literal: string(literal)})
		}
	}
	call.start()
	select {
	case <-call.done:
		return call.err
	case <-r.Context.Done():
		call.cancel()
		return r.Context.Err()
	}
}
