package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A ControlCall is one run of a script on the control hash.
type ControlCall struct {
	Script *Script
	// EntryKeys follow the control hash in KEYS.
	EntryKeys []string
	Args      []any
	// ChecksTopology makes the call fail on a sharded server, unless the client is a cluster client.
	ChecksTopology bool

	result []any
}

func (r *redisTier) IsCluster() bool { return r.cluster != nil }

func (r *redisTier) Delete(keys []string) error {
	_, err := r.callOnEntries(context.Background(), scriptCall{command: "del"}, keys, func(int, int) []any { return nil })
	return err
}

func (r *redisTier) CallControl(timeout time.Duration, call ControlCall) ([]any, error) {
	batch := r.controlCalls.join(timeout, maxBatchKeys, func(work *ControlCall) { *work = call })
	if <-batch.done; batch.err != nil {
		r.reloadCluster()
		return nil, batch.err
	}
	return batch.work.result, nil
}

func (r *redisTier) runControlCall(ctx context.Context, call *ControlCall) (err error) {
	keys := append([]string{r.controlKey}, r.addPrefixes(call.EntryKeys)...)
	if call.ChecksTopology {
		keys = append(keys, r.getCrossSlotKeys()...)
	}
	call.result, err = call.Script.run(ctx, r.client, keys, call.Args...).Slice()
	return explainMisconfiguration(err)
}

func (r *redisTier) ReadControl(ctx context.Context, needsValue func(field string) bool) (fields map[string]string, now time.Time, err error) {
	var master redis.Cmdable = r.client
	if r.cluster != nil {
		if master, err = r.cluster.MasterForKey(ctx, r.controlKey); err != nil {
			return nil, now, err
		}
	}
	names, err := master.HKeys(ctx, r.controlKey).Result()
	if err != nil || len(names) == 0 {
		return nil, now, err
	}
	fields = map[string]string{}
	selected := []string{"format"} // HMGET needs a field
	for _, name := range names {
		if fields[name] = ""; needsValue(name) {
			selected = append(selected, name)
		}
	}
	values, err := master.HMGet(ctx, r.controlKey, selected...).Result()
	for i, value := range values {
		fields[selected[i]], _ = value.(string)
	}
	if err == nil {
		now, err = master.Time(ctx).Result()
	}
	return fields, now, err
}
