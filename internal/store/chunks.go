package store

import (
	"context"
	"time"
)

func (r *redisTier) PutChunk(key string, data []byte, ttl time.Duration) error {
	calls, err := r.callOnEntries(context.Background(), scriptCall{command: "set"}, []string{key}, func(int, int) []any { return []any{data, "px", ttl.Milliseconds()} })
	if err != nil {
		return err
	}
	return calls[0].result.Err()
}

func (r *redisTier) GetChunk(key string) string {
	calls, err := r.callOnEntries(context.Background(), scriptCall{command: "mget"}, []string{key}, func(int, int) []any { return nil })
	if err != nil {
		return ""
	}
	return calls[0].getValue()
}
