package differential

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

const (
	// Most reads repeat one of the last few, because only a read that was cached
	// before a write can show that the write missed it.
	recentReads = 12
	// One operation in writeOdds is a write or a transaction.
	operationsPerWrite = 25
	// hitAttempts limits the extra reads of a template that has had no hit.
	hitAttempts = 150
)

// handle is a pool and its count of queries.
type handle struct {
	db      *gorm.DB
	counter *testenv.Counter
}

// instance is a cache with the two plain handles that are configured like it:
// a driver may return other types for a prepared statement.
type instance struct {
	cache                    *gormcache.Cache
	cached, plain, reference handle
}

// operation is a callTemplate with the seed of its random choices.
type operation struct {
	callTemplate
	seed uint64
}

// callResult is the result of one run of an operation.
type callResult struct {
	transcript string
	queries    int
	found      bool
}

type worker struct {
	*rand.Rand
	sharedState
	t               *testing.T
	seed            uint64
	isSingleProcess bool
	instances       []*instance
	groups          []*tableGroup
	group           *tableGroup
	history         history

	// expectedResults memoizes plain GORM's results until the next write.
	expectedResults                      map[resultKey]callResult
	hasHit                               map[string]bool // by template name and by table
	operationCount, writeCount, hitCount int
}

type resultKey struct {
	seed     uint64
	instance *instance
}

func newWorker(t *testing.T, kind string, seed uint64, config func(*testing.T) gormcache.Config) *worker {
	w := &worker{
		Rand: rand.New(rand.NewPCG(seed, 0)), t: t, seed: seed, groups: append(listTableGroups(), listNativeGroups(kind)...),
		sharedState:     sharedState{kind: kind, lastKeys: map[string]uint{}},
		expectedResults: map[resultKey]callResult{}, hasHit: map[string]bool{},
	}
	database, reference := testenv.NewDatabase(t, kind), testenv.NewDatabase(t, kind)
	for _, prepare := range []bool{false, true} {
		open := func(d *testenv.Database) handle {
			db, counter := d.Open(t, &gorm.Config{PrepareStmt: prepare, PrepareStmtMaxSize: 300, NowFunc: w.now, Logger: &w.history})
			return handle{db, counter}
		}
		settings := config(t)
		inst := &instance{cached: open(database), plain: open(database), reference: open(reference)}
		if !prepare {
			createTables(t, inst.plain.db, kind)
			createTables(t, inst.reference.db, kind)
			w.names = strings.NewReplacer("`"+inst.plain.db.Migrator().CurrentDatabase()+"`", "db", "`"+inst.reference.db.Migrator().CurrentDatabase()+"`", "db",
				inst.plain.db.Migrator().CurrentDatabase()+".", "db.", inst.reference.db.Migrator().CurrentDatabase()+".", "db.")
		}
		inst.cache = testenv.UseCache(t, inst.cached.db, settings)
		w.instances = append(w.instances, inst)
		if w.isSingleProcess = settings.SingleProcess; w.isSingleProcess {
			break
		}
	}
	return w
}

// now is GORM's clock. It is the same for both runs of an operation.
func (w *worker) now() time.Time { return time.Unix(1711840000+int64(w.writeCount), 5e6).In(zones[2]) }

// run cycles through the table groups, with more operations in each round.
func (w *worker) run(operations int) {
	for round := 0; w.operationCount < operations; round++ {
		if round > 0 && round%100 == 0 {
			w.t.Logf("%d of %d operations done", w.operationCount, operations)
		}
		w.switchGroup(w.groups[round%len(w.groups)])
		var recent []operation
		for end := min(operations, w.operationCount+min(120+10*round, 500)); w.operationCount < end; {
			switch {
			case w.IntN(getOperationsPerMigration(w.operationCount)) == 0:
				w.migrate(recent)
			case w.IntN(operationsPerWrite) == 0:
				w.write(w.pickOperation(w.group.writes))
			case len(recent) > 0 && w.IntN(4) > 0:
				w.read(recent[w.IntN(len(recent))], w.pickInstance())
			default:
				op := w.pickOperation(w.group.reads)
				if w.IntN(8) == 0 {
					op = w.pickOperation(w.group.keyScans)
				}
				recent = append(recent[max(0, len(recent)-recentReads+1):], op)
				w.read(op, w.pickInstance())
			}
		}
		w.compareContents()
	}
}

func (w *worker) switchGroup(f *tableGroup) {
	w.group = f
	for _, s := range f.reseeds {
		w.compareWrite(operation{s, w.Uint64()})
	}
	w.updateLastKeys()
}

func (w *worker) pickOperation(shapes []callTemplate) operation {
	return operation{shapes[w.IntN(len(shapes))], w.Uint64()}
}

func (w *worker) pickInstance() *instance { return w.instances[w.IntN(len(w.instances))] }

// write runs op or a transaction, often between two key scans: the first fills the cache, and the second
// detects stale entries.
func (w *worker) write(op operation) {
	if w.IntN(5) == 0 {
		op = w.pickOperation(transactions)
	}
	keyScan, reader := w.pickOperation(w.group.keyScans), w.pickInstance()
	for tries := 0; keyScan.table != op.table && tries < 3; tries++ {
		keyScan = w.pickOperation(w.group.keyScans)
	}
	isScanned := w.IntN(2) == 0
	if isScanned {
		w.read(keyScan, reader)
	}
	w.compareWrite(op)
	if isScanned {
		w.read(keyScan, reader)
	}
	w.updateLastKeys()
}

func (w *worker) compareWrite(op operation) {
	w.operationCount++
	w.writeCount++
	clear(w.expectedResults)
	inst := w.pickInstance()
	w.history.add(w.newHistoryEntry(op, inst))
	var expected callResult
	w.history.withSQL(func() { expected = w.call(op, inst, inst.reference) })
	w.compare(expected, w.call(op, inst, inst.cached))
}

func (w *worker) read(op operation, inst *instance) {
	w.operationCount++
	w.history.add(w.newHistoryEntry(op, inst))
	expected, ok := w.expectedResults[resultKey{op.seed, inst}]
	if !ok {
		expected = w.call(op, inst, inst.plain)
		w.expectedResults[resultKey{op.seed, inst}] = expected
	}
	actual := w.call(op, inst, inst.cached)
	if actual.transcript != expected.transcript {
		w.history.withSQL(func() { w.call(op, inst, inst.plain) })
		w.compare(expected, actual)
	}
	savedQueries := expected.queries - actual.queries
	if savedQueries <= 0 {
		return
	}
	if op.mustBypass {
		w.fail("this read did not reach the database")
	}
	w.hitCount++
	if actual.found && savedQueries >= op.minSavedQueries {
		w.hasHit[op.name], w.hasHit[op.table] = true, true
	}
}

// call runs op through h, which is one of in's handles.
func (w *worker) call(op operation, inst *instance, h handle) callResult {
	c := &call{
		Rand: rand.New(rand.NewPCG(op.seed, 0)), sharedState: &w.sharedState, group: w.group,
		ctx: context.Background(), db: h.db, other: w.getOtherInstance(inst).reference.db, external: h.db,
	}
	if h == inst.cached {
		c.cache, c.other, c.external = inst.cache, w.getOtherInstance(inst).cached.db, inst.plain.db
	}
	if c.oneIn(2) {
		c.ctx = context.WithValue(c.ctx, viewerKey{}, pick(c, "ann", "bob"))
		c.db = c.db.Session(&gorm.Session{Context: c.ctx, SkipDefaultTransaction: c.oneIn(2), PrepareStmt: c.oneIn(4), SkipHooks: c.oneIn(8)})
	}
	h.counter.Reset()
	func() {
		// GORM itself panics on a few odd calls, and then so must the cache.
		defer func() {
			if p := recover(); p != nil {
				c.recordReturn("panic", fmt.Errorf("%v", p))
			}
		}()
		op.run(c)
	}()
	return callResult{string(c.transcript), h.counter.Queries(), c.found}
}

func (w *worker) getOtherInstance(inst *instance) *instance {
	return w.instances[(slices.Index(w.instances, inst)+1)%len(w.instances)]
}

// updateLastKeys records the highest key that the database has generated in each table.
func (w *worker) updateLastKeys() {
	for _, s := range w.group.contents {
		if slices.Contains(serialTables, s.table) {
			var last uint
			require.NoError(w.t, w.instances[0].reference.db.Raw("SELECT COALESCE(max(id), 0) FROM "+s.table).Row().Scan(&last))
			if last = max(last, firstGenerated-1); last > w.lastKeys[s.table] {
				w.lastKeys[s.table] = last
				clear(w.expectedResults)
			}
		}
	}
}

// compareContents shows that the cache has not changed what the writes did.
func (w *worker) compareContents() {
	inst := w.instances[0]
	for _, s := range w.group.contents {
		op := operation{callTemplate: s}
		w.history.add(w.newHistoryEntry(op, inst))
		w.compare(w.call(op, inst, inst.reference), w.call(op, inst, inst.plain))
	}
}

// requireHits fails unless each cacheable template, and each table, has returned rows with fewer queries.
// Templates without a hit so far are retried first.
func (w *worker) requireHits() {
	missing := map[string]bool{}
	for _, f := range w.groups {
		shapes := slices.Concat(f.reads, f.keyScans)
		lacksHit := func(s callTemplate) bool {
			// Without Redis, a local:false table has no tier to be cached in.
			return s.minSavedQueries > 0 && (!w.hasHit[s.name] || !w.hasHit[s.table]) && (!w.isSingleProcess || s.table != coupons.name)
		}
		w.group = f
		for _, s := range shapes {
			for try := 0; lacksHit(s) && try < hitAttempts; try++ {
				if try%30 == 10 {
					w.switchGroup(f)
				}
				op, inst := operation{s, w.Uint64()}, w.pickInstance()
				w.read(op, inst)
				w.read(op, inst)
			}
			if lacksHit(s) {
				missing[s.name], missing[s.table] = true, true
			}
		}
	}
	for name := range missing {
		if !w.hasHit[name] {
			w.t.Errorf("no hit for %q", name)
		}
	}
}

func (w *worker) newHistoryEntry(op operation, inst *instance) entry {
	return entry{number: w.operationCount, instance: slices.Index(w.instances, inst), name: op.name, table: op.table, seed: op.seed}
}

func (w *worker) compare(expected, actual callResult) {
	if expected.transcript == actual.transcript {
		return
	}
	expectedLines, actualLines := strings.Split(expected.transcript, "\n"), strings.Split(actual.transcript, "\n")
	line := 0
	for line < min(len(expectedLines), len(actualLines))-1 && expectedLines[line] == actualLines[line] {
		line++
	}
	w.fail(fmt.Sprintf("the answers differ in result %d\nwithout the cache (%d queries):\n%s\nwith it (%d queries):\n%s",
		line+1, expected.queries, expectedLines[line], actual.queries, actualLines[line]))
}

func (w *worker) fail(description string) {
	variant := w.t.Name()[:strings.LastIndex(w.t.Name(), "/")]
	w.t.Fatalf("the last operations:\n%s\n%s\nto repeat: go test ./test/differential -run %s -seed %d -ops %d",
		&w.history, description, variant, w.seed, (*operations+*workers-1) / *workers)
}
