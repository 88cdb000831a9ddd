package store

import (
	"context"
	"embed"
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/gormcache/gormcache/internal/failpoint"
)

//go:embed lua
var lua embed.FS

var (
	checkScript     = loadScript("check")
	acquireScript   = loadScript("lease", "acquire")
	releaseScript   = loadScript("lease", "release")
	sizeIndexScript = loadScript("size_index")
)

// A Script is Lua source with its SHA-1. It holds no go-redis type; see Redis.
type Script struct{ source, hash string }

// NewScript returns a script that may use the definitions of lua/prelude.lua.
func NewScript(source string) *Script {
	source = "local FAILPOINT = '" + string(failpoint.Disabled) + "'\n" + readLua("prelude") + source
	return &Script{source, redis.NewScript(source).Hash()}
}

func loadScript(names ...string) *Script {
	var source strings.Builder
	for _, name := range names {
		source.WriteString(readLua(name))
	}
	return NewScript(source.String())
}

func readLua(name string) string {
	text, err := lua.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err) // embedded at build time
	}
	return string(text)
}

// run sends the source only if Redis replies NOSCRIPT.
func (s *Script) run(ctx context.Context, client redis.Scripter, keys []string, args ...any) *redis.Cmd {
	if result := client.EvalSha(ctx, s.hash, keys, args...); !redis.HasErrorPrefix(result.Err(), "NOSCRIPT") {
		return result
	}
	return client.Eval(ctx, s.source, keys, args...)
}

// A scriptCall is one run of a script, or else of a command, on entry keys.
type scriptCall struct {
	script  *Script
	command string
	keys    []string
	args    []any
	weight  int // its share of maxBatchKeys
	result  *redis.Cmd
}

// getValue returns the reply to an MGET of one key, or "".
func (c *scriptCall) getValue() string {
	values, _ := c.result.Slice()
	if len(values) != 1 {
		return ""
	}
	value, _ := values[0].(string)
	return value
}

// runScripts sends calls in one pipeline, and again with their source those
// that failed with NOSCRIPT.
func (r *redisTier) runScripts(ctx context.Context, calls *[]*scriptCall) error {
	pipe := r.client.Pipeline()
	for _, call := range *calls {
		if call.script == nil {
			call.result = pipe.Do(ctx, append([]any{call.command, call.keys[0]}, call.args...)...)
		} else {
			call.result = pipe.EvalSha(ctx, call.script.hash, call.keys, call.args...)
		}
	}
	_, err := pipe.Exec(ctx)
	if _, isReply := errors.AsType[redis.Error](err); !isReply {
		return err
	}
	for _, call := range *calls {
		if redis.HasErrorPrefix(call.result.Err(), "NOSCRIPT") {
			call.result = pipe.Eval(ctx, call.script.source, call.keys, call.args...)
		}
	}
	_, _ = pipe.Exec(ctx) // each command keeps its own error
	for _, call := range *calls {
		// A full Redis still answers reads, so only that call has failed.
		if err := call.result.Err(); err != nil && !containsAny(err, "OOM ") {
			return err
		}
	}
	return nil
}

// callOnEntries runs a script on entry keys, as many at a time as the topology
// allows. args gives the arguments for keys[from:to].
func (r *redisTier) callOnEntries(ctx context.Context, template scriptCall, keys []string, args func(from, to int) []any) ([]*scriptCall, error) {
	step := maxBatchKeys
	if r.cluster != nil || template.script == nil {
		step = 1
	}
	calls := make([]*scriptCall, 0, (len(keys)+step-1)/step)
	for from := 0; from < len(keys); from += step {
		to := min(from+step, len(keys))
		calls = append(calls, &scriptCall{script: template.script, command: template.command, keys: r.addPrefixes(keys[from:to]), args: args(from, to), weight: to - from})
	}
	return calls, r.runCalls(ctx, calls)
}

// runCalls sends calls, one batch at a time, until ctx ends. After an error
// their results must not be read.
func (r *redisTier) runCalls(ctx context.Context, calls []*scriptCall) error {
	for len(calls) > 0 {
		if !r.AreEntriesReachable() {
			return ErrUnavailable
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		count, weight := 1, calls[0].weight
		for ; count < len(calls) && weight+calls[count].weight <= maxBatchKeys; count++ {
			weight += calls[count].weight
		}
		part := calls[:count]
		batch := r.scripts.join(entryTimeout, weight, func(all *[]*scriptCall) { *all = append(*all, part...) })
		select {
		case <-batch.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if batch.err != nil {
			var keys []string
			for _, call := range part {
				keys = append(keys, call.keys...)
			}
			return r.recordFailure(batch.err, keys)
		}
		calls = calls[count:]
	}
	return nil
}

func (r *redisTier) addPrefixes(keys []string) []string {
	full := make([]string, len(keys))
	for i, key := range keys {
		full[i] = r.prefix + key
	}
	return full
}

// recordFailure suspends calls for entries, so that later callers do not wait for the same timeout.
func (r *redisTier) recordFailure(err error, keys []string) error {
	if earlier := r.failedKeys.Load(); earlier != nil {
		keys = slices.Concat(keys, *earlier)
	}
	keys = keys[:min(len(keys), maxBatchKeys)]
	r.failedKeys.Store(&keys)
	r.Suspend()
	r.reloadCluster()
	return err
}

func (r *redisTier) reloadCluster() {
	if r.cluster != nil {
		r.cluster.ReloadState(context.Background())
	}
}
