package guards

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/store"
)

const (
	auditMarker = "/* gormcache:audit */ "
	// maxAudits bounds the hits that wait to be audited; further ones are not.
	maxAudits = 256
	// auditGracePeriod lets a writer that had not yet applied the table's registration publish its change.
	auditGracePeriod = 100 * time.Millisecond
)

type audit struct {
	keyspace     *keyspace
	key, literal string
}

// StartAudit has a fraction of the hits by key compared with the database, one at a
// time. Call it before any read.
func (c *Cache) StartAudit(rate float64) {
	if c.auditRate = rate; rate == 0 {
		return
	}
	c.audits = make(chan audit, maxAudits)
	c.StartWorker(func(ctx context.Context) {
		for {
			select {
			case a := <-c.audits:
				a.run(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
}

// sampleAudits queues a random sample of a read's hits.
func (k *keyspace) sampleAudits(r *Read, keys [][]byte, answers []answer) {
	t := k.table
	for i, a := range answers {
		if a.tier > FromRedis || rand.Float64() >= t.cache.auditRate {
			continue
		}
		next := audit{k, string(keys[i]), r.findLiteral(string(keys[i]))}
		if a.entry.Kind == store.Row && k != t.primary {
			key, _ := t.primary.keyer.AppendRow(nil, row.Row(a.entry.Data))
			next = audit{t.primary, string(t.primary.keyer.AppendEntryKey(nil, key)), string(key)}
		}
		select {
		case t.cache.audits <- next:
		default:
		}
	}
}

func (a audit) run(ctx context.Context) {
	k, t := a.keyspace, a.keyspace.table
	r := &Read{Context: ctx, Token: t.cache.Client.BeginRead()}
	if a.key == "" || !r.Token.WaitForPoll(ctx) {
		return
	}
	token, keys, answers := r.Token.Observe(&k.invalidationKeyspace), [][]byte{[]byte(a.key)}, make([]answer, 1)
	if k.lookupMemory(&token, keys, answers); k.bloom != nil {
		k.bloom.answerAbsent(&token, keys, answers)
	}
	if !k.policy.Local {
		k.lookupRedis(r, token, keys, answers)
	}
	if answers[0].entry == nil || answers[0].entry.Kind == store.Pointer {
		return
	}
	cached := answers[0].entry.Data
	stored, ok := a.fetch(ctx)
	if !ok {
		return
	}
	if t.Stats.Audits.Add(1); stored == cached {
		return
	}
	// A write that the query saw had put its fence in the log before it committed.
	if sleep(ctx, auditGracePeriod) != nil || !token.WaitForNewPoll(ctx) || token.IsBlockedByFence(a.key, true) || token.IsOutdated(a.key) {
		return
	}
	attributes := []any{slog.String("table", t.Definition.Name), slog.Any("columns", t.listDifferingColumns(cached, stored))}
	if hasIntegerKeys(k.keyer) {
		attributes = append(attributes, slog.String("key", k.keyer.FormatKey(a.key)))
	}
	t.cache.Logger.Warn("gormcache: the audit found an entry that differs from the database, and invalidated it; a write bypassed the plugin", attributes...)
	t.invalidation.InvalidateEntry(a.key, k == t.primary)
	t.Stats.AuditMismatches.Add(1)
}

// fetch returns the key's row, "" if it has none, unless loads need the slot.
func (a audit) fetch(ctx context.Context) (data string, ok bool) {
	t := a.keyspace.table
	if !t.Database.limiter.tryAcquireSlot() {
		return "", false
	}
	defer t.Database.limiter.releaseSlot()
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	text, args := t.buildSelect(a.keyspace.keyer, []string{a.literal})
	columns, rows, err := t.readRows(ctx, auditMarker+text, args)
	if len(rows) > 0 {
		data = string(rows[0])
	}
	return data, err == nil && t.hasColumns(columns)
}

// listDifferingColumns names the columns in which two rows differ; all if one is missing.
func (t *Table) listDifferingColumns(a, b string) (columns []string) {
	if a == "" || b == "" {
		return []string{"*"}
	}
	for i, name := range t.Definition.Columns {
		if !reflect.DeepEqual(row.Row(a).Value(i), row.Row(b).Value(i)) {
			columns = append(columns, name)
		}
	}
	return columns
}
