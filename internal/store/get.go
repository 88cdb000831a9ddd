package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// The layout of an entry key's value, as lua/lease.lua gives it.
const (
	serverIDLength = 12
	leaseLength    = 32 + 16
)

type getBatch struct {
	text    []byte // the keys, end to end
	ends    []int
	entries []string // "" where there is none
}

func (b *getBatch) listKeys() []string {
	keys, text, start := make([]string, len(b.ends)), string(b.text), 0
	for i, end := range b.ends {
		keys[i], start = text[start:end], end
	}
	return keys
}

func (r *redisTier) GetEntries(ctx context.Context, timeout time.Duration, keys [][]byte, expected ExpectedStamps) ([]Entry, error) {
	entries := make([]Entry, len(keys))
	var large []largeEntry
	deadline := time.Now().Add(timeout)
	if len(keys) > maxBatchKeys || timeout < entryTimeout { // otherwise the batch's own timeout is enough
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	for start := 0; start < len(keys); start += maxBatchKeys {
		if !r.AreEntriesReachable() {
			return entries, ErrUnavailable
		}
		part, offset := keys[start:min(start+maxBatchKeys, len(keys))], 0
		batch := r.gets.join(entryTimeout, len(part), func(b *getBatch) {
			if offset = len(b.ends); offset == 0 {
				capacity := max(len(part), 16)
				b.text, b.ends = make([]byte, 0, capacity*(len(r.prefix)+len(part[0])+2)), make([]int, 0, capacity)
			}
			for _, key := range part {
				b.text = append(append(b.text, r.prefix...), key...)
				b.ends = append(b.ends, len(b.text))
			}
		})
		if cancelled := ctx.Done(); cancelled == nil {
			<-batch.done
		} else {
			select {
			case <-batch.done:
			case <-cancelled:
				return entries, ctx.Err()
			}
		}
		if batch.err != nil {
			return entries, r.recordFailure(batch.err, batch.work.listKeys())
		}
		for i, text := range batch.work.entries[offset : offset+len(part)] {
			e := &entries[start+i]
			if reference, ok := expected.decode(text, e); !ok {
				e.Kind = 0
			} else if reference.size > 0 {
				large, e.Kind = append(large, largeEntry{reference, e, e.Kind, string(part[i]), start + i}), 0
			}
		}
	}
	if len(large) == 0 {
		return entries, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return entries, r.fetchLarge(ctx, large, func(found largeEntry) { found.entry.Kind = found.kind })
}

func (r *redisTier) runGets(ctx context.Context, b *getBatch) error {
	keys := b.listKeys()
	if r.cluster != nil {
		b.entries = make([]string, len(keys))
		return r.getFromShards(ctx, keys, b.entries)
	}
	// Not MGet, which would allocate for each key and each value.
	args := append(make([]any, 0, 1+len(keys)), "mget")
	for i := range keys {
		args = append(args, &keys[i])
	}
	pipe, values := r.client.Pipeline(), redis.NewStringSliceCmd(ctx, args...)
	_ = pipe.Process(ctx, values) // only queues it
	server, err := execOnServer(ctx, pipe)
	if err = errors.Join(err, values.Err()); err != nil {
		return err
	}
	if b.entries = values.Val(); len(b.entries) != len(keys) {
		return errors.New("unexpected reply to MGET")
	}
	for i, value := range b.entries {
		b.entries[i] = extractEntry(value, server)
	}
	return nil
}

// getFromShards asks each master itself: the cluster client may route reads to
// replicas, and would not say which server answered.
func (r *redisTier) getFromShards(ctx context.Context, keys, entries []string) error {
	shards, err := r.groupByShard(ctx, keys)
	if err != nil {
		return err
	}
	var all errgroup.Group
	for master, indexes := range shards {
		all.Go(func() error {
			pipe := master.Pipeline()
			values := make([]*redis.StringCmd, len(indexes))
			for n, i := range indexes {
				values[n] = pipe.Get(ctx, keys[i])
			}
			server, err := execOnServer(ctx, pipe)
			for n, i := range indexes {
				// A key that has moved is a miss, and AcquireLeases follows it.
				entries[i] = extractEntry(values[n].Val(), server)
			}
			return err
		})
	}
	return all.Wait()
}

// execOnServer sends a pipeline and names the master that answered it, as
// lua/prelude.lua does; a replica gets a name that no entry has.
func execOnServer(ctx context.Context, pipe redis.Pipeliner) (string, error) {
	info := pipe.Info(ctx, "replication")
	_, _ = pipe.Exec(ctx) // each command keeps its own error
	text, err := info.Result()
	_, id, _ := strings.Cut(text, "master_replid:")
	if len(id) < serverIDLength || !strings.Contains(text, "role:master") {
		return "", err
	}
	return id[:serverIDLength], nil
}

func extractEntry(value, server string) string {
	if len(value) <= 1+serverIDLength || value[1:1+serverIDLength] != server {
		return ""
	}
	if value[0] == 'L' {
		return value[min(len(value), 1+serverIDLength+leaseLength):]
	}
	return value[1+serverIDLength:]
}
