package guards

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/planner"
	"github.com/gormcache/gormcache/internal/policy"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/internal/stats"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// TableOptions describes one model's table in one database.
type TableOptions struct {
	Database *Database
	// QualifiedName is the table's name in SQL with its schema, and CallerTableName the one that callers use.
	QualifiedName, CallerTableName string
	Definition                     *keying.Table
	Planner                        *planner.Planner
	Policy                         *policy.Policy
	// IsValidKey is the model's own check of a primary key, or nil.
	IsValidKey func(key string) bool
	// DescriptionDigest is that of invalidation.Client.OpenTable.
	DescriptionDigest uint64
	Stats             *stats.Table
}

// A Table serves the reads of one model's table.
type Table struct {
	TableOptions
	id           string
	cache        *Cache
	invalidation *invalidation.Table
	primary      *keyspace // nil if rows cannot be keyed
	uniques      []*keyspace
	loads        loadGroup
	nullLimiter  *rate.Limiter
	backoff      loadBackoff
	bloom        *bloomGuard // nil without the tag
	// needsDescription is set when a load finds that the description is outdated.
	needsDescription atomic.Bool
	// resolutionCondition is the conjunct that fails once CallerTableName means another relation.
	resolutionCondition string

	ctx context.Context
	// Stop ends the background work of a table that has been replaced.
	Stop context.CancelFunc
}

// NewTable returns a Table. Call Start once it is registered.
func (c *Cache) NewTable(options TableOptions) *Table {
	t := &Table{TableOptions: options, id: options.Definition.ID(), cache: c, nullLimiter: rate.NewLimiter(0, maxNulls/2)}
	t.invalidation = c.Client.OpenTable(t.id, t.DescriptionDigest)
	if t.CallerTableName != t.QualifiedName && t.Database.Dialect == sqltext.Postgres {
		t.resolutionCondition = " AND " + catalog.BuildResolutionCondition(t.CallerTableName, t.QualifiedName)
	}
	t.ctx, t.Stop = context.WithCancel(context.Background())
	if options.Policy.Bloom {
		t.bloom = newBloomGuard(t)
	}
	if keyer := options.Planner.GetPrimaryKeyer(); keyer != nil {
		t.primary = t.newKeyspace(store.Row, keyer, &primaryLoader{t, keyer})
		t.primary.bloom = t.bloom
		for _, keyer := range options.Planner.ListUniqueKeyers() {
			unique := t.newKeyspace(store.Pointer, keyer, &uniqueLoader{t, keyer})
			unique.primaryKeyspace, t.uniques = t.primary, append(t.uniques, unique)
		}
	}
	return t
}

func (t *Table) newKeyspace(kind store.EntryKind, keyer *keying.Keyer, loader loader) *keyspace {
	return &keyspace{
		table: t, policy: t.Policy, keyer: keyer, loader: loader,
		invalidationKeyspace: invalidation.Keyspace{Kind: kind, Tables: []*invalidation.Table{t.invalidation}},
	}
}

// TakeDescriptionRequest reports, once, that a load has found the table's description outdated.
func (t *Table) TakeDescriptionRequest() bool {
	return t.needsDescription.Load() && t.needsDescription.Swap(false)
}

// ReadRows returns the rows that a lookup asks for, which are valid until r is reset.
func (t *Table) ReadRows(r *Read, lookup *planner.Lookup) ([]row.Row, Tier, error) {
	answers := resetAnswers(&r.answers, len(lookup.Keys))
	r.literals = &lookup.Literals
	var err error
	k := t.primary
	if lookup.UniqueIndex < 0 {
		err = k.read(r, lookup.Keys, answers)
	} else {
		k = t.uniques[lookup.UniqueIndex]
		err = k.readUnique(r, lookup.Keys, answers)
	}
	tier := t.countAnswers(answers)
	if err != nil {
		return nil, tier, err
	}
	if t.cache.auditRate > 0 {
		k.sampleAudits(r, lookup.Keys, answers)
	}
	r.rows = r.rows[:0]
	isFiltered := lookup.HasFilters()
	for i, a := range answers {
		if stats.ShouldSample() {
			t.Stats.HotKeys.Add(lookup.Keyer.FormatKey(string(lookup.Keys[i])), hasIntegerKeys(lookup.Keyer))
		}
		if a.entry.Kind == store.Null || len(r.rows) == lookup.Limit {
			continue
		}
		found := row.Row(a.entry.Data)
		if isFiltered {
			isAccepted, isDecided := lookup.EvaluateFilters(found, a.entry.NullMask)
			if !isDecided {
				return nil, tier, ErrMustBypass
			}
			if !isAccepted {
				continue
			}
		}
		r.rows = append(r.rows, found)
	}
	return r.rows, tier, nil
}

// hasIntegerKeys reports whether keys may be shown: other kinds can be personal data.
func hasIntegerKeys(keyer *keying.Keyer) bool {
	return !slices.ContainsFunc(keyer.Index(), func(c keying.Column) bool { return c.Kind != keying.Integer })
}

// countAnswers updates the table's statistics, and returns the read's tier.
func (t *Table) countAnswers(answers []answer) (tier Tier) {
	if len(answers) == 1 && answers[0].tier == FromMemory && answers[0].entry.Kind != store.Null {
		t.Stats.MemoryHits.Add(1)
		return FromMemory
	}
	var rowCounts, nullCounts [tierCount]uint64
	var sharedCount uint64
	isTooLarge := false
	for _, a := range answers {
		switch {
		case a.entry == nil:
			a.tier = FromDatabase
			rowCounts[a.tier]++
		case a.entry.Kind == store.Null:
			nullCounts[a.tier]++
		case len(a.entry.Data) > store.MaxEntryBytes:
			isTooLarge = true
		default:
			rowCounts[a.tier]++
		}
		if a.isShared {
			sharedCount++
		}
		tier = max(tier, a.tier)
	}
	if isTooLarge {
		t.Stats.Bypasses.Add(string(bypass.TooLarge), 1)
	}
	add := func(counter *atomic.Uint64, count uint64) {
		if count > 0 {
			counter.Add(count)
		}
	}
	add(&t.Stats.MemoryHits, rowCounts[FromMemory])
	add(&t.Stats.RedisHits, rowCounts[FromRedis])
	add(&t.Stats.NullHits, nullCounts[FromMemory]+nullCounts[FromRedis])
	add(&t.Stats.BloomRejections, nullCounts[FromFilter])
	add(&t.Stats.StaleHits, rowCounts[FromStale]+nullCounts[FromStale])
	add(&t.Stats.Misses, rowCounts[FromDatabase]+nullCounts[FromDatabase])
	add(&t.Stats.NotFound, nullCounts[FromDatabase])
	add(&t.Stats.Coalesced, sharedCount)
	return tier
}
