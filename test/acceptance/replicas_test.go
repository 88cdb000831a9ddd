package acceptance

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

type replicatedRow struct {
	ID    int64  `cache:"queries"`
	Code  string `gorm:"size:20;uniqueIndex"`
	Value int64
}

type filteredRow struct {
	ID int64 `cache:"bloom"`
}

// replicaPair is a database on a primary, and the same database on a replica.
type replicaPair struct {
	*fixture
	replica  *testenv.Database
	oracle   *gorm.DB // on the replica
	nextCode int
}

func newReplicaPair(t *testing.T, primary, replica *testenv.Server) *replicaPair {
	d, err := primary.CreateDatabase()
	require.NoError(t, err)
	p := &replicaPair{fixture: newFixture(t, d, testenv.NewRedis(t)), replica: replica.RouteDatabase(d, primary)}
	createTable(t, p.fixture, filteredRow{ID: 1})
	createTable(t, p.fixture, replicatedRow{ID: 1, Code: "a"})
	pool, _, err := p.replica.Pool()
	require.NoError(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	require.Eventually(t, func() bool {
		var id int
		return pool.QueryRowContext(t.Context(), "SELECT id FROM replicated_rows").Scan(&id) == nil
	}, testenv.WaitTimeout, 10*time.Millisecond)
	p.oracle, _ = p.replica.Open(t)
	return p
}

func newStandbyPair(t *testing.T, delay time.Duration) (_ *replicaPair, primary, standby *testenv.Server) {
	primary = testenv.NewServer(t, testenv.Postgres)
	standby = testenv.NewStandby(t, primary, delay)
	return newReplicaPair(t, primary, standby), primary, standby
}

// newPausedPair returns a pair whose replica applies no further commits.
func newPausedPair(t *testing.T, kind string) *replicaPair {
	if kind == testenv.Postgres {
		p, _, _ := newStandbyPair(t, 0)
		testenv.Execute(t, p.oracle, "SELECT pg_wal_replay_pause()")
		return p
	}
	source, replica := testenv.NewMySQLReplica(t)
	p := newReplicaPair(t, source, replica)
	testenv.Execute(t, p.oracle, "STOP REPLICA SQL_THREAD")
	return p
}

// writeRows updates row 1 and inserts others, and returns a read of each kind that shows it.
func (p *replicaPair) writeRows(t *testing.T, db *gorm.DB) []read {
	p.nextCode++
	id, code := int64(p.nextCode+1), fmt.Sprint("code", p.nextCode)
	requireNoError(t, db.Model(&replicatedRow{ID: 1}).Update("value", id))
	requireNoError(t, db.Create(&replicatedRow{ID: id, Code: code}))
	requireNoError(t, db.Create(&filteredRow{ID: id}))
	return []read{
		readFirst[replicatedRow](1), readFirst[replicatedRow]("code = ?", code), readFirst[filteredRow](id),
		readAll[replicatedRow]("value >= ?", id), readCount[replicatedRow]("id > ?", 0),
	}
}

func TestPgpoolLoadsFromThePrimary(t *testing.T) {
	t.Parallel()
	p, primary, standby := newStandbyPair(t, 300*time.Millisecond)
	for name, settings := range map[string][]string{
		"defaults":                    nil,
		"comments and calls balanced": {"allow_sql_comments = on", "write_function_list = 'nextval'", "statement_level_load_balance = on"},
	} {
		t.Run(name, func(t *testing.T) {
			proxied := testenv.NewPgpool(t, primary, standby, settings...).RouteDatabase(p.Database, primary)
			start := func() *instance {
				db, counter := proxied.Open(t)
				inst := p.attachCache(t, db, counter, gormcache.Config{Models: []any{&replicatedRow{}, &filteredRow{}}})
				inst.limitPool(t, 4)
				return inst
			}
			writer, reader := start(), start()
			var readOnlyValues []string
			requireNoError(t, reader.Raw("SELECT current_setting('transaction_read_only')").Find(&readOnlyValues))
			require.Equal(t, []string{"on"}, readOnlyValues, "Pgpool must send plain reads to the standby")
			for range 3 {
				reads := p.writeRows(t, writer.DB)
				reader.requireQueryCount(t, 1, reads...)
				reader.requireQueryCount(t, 0, reads...)
				writer.requireCached(t, reads...)
			}
		})
	}
}

func isSelect(statement string) bool { return testenv.Statement(statement).IsQuery() }

func (p *replicaPair) startOn(t *testing.T, connector driver.Connector, config gormcache.Config) *instance {
	db, counter := p.OpenConnector(t, connector)
	return p.attachCache(t, db, counter, config)
}

func TestReplicaBehindARouter(t *testing.T) {
	t.Parallel()
	for _, kind := range serverKinds {
		t.Run(kind, func(t *testing.T) {
			p := newPausedPair(t, kind)
			t.Run("transactions reach the primary", p.testTransactionRouting)
			t.Run("no load reaches the primary", p.testReplicaOnlyLoads)
			t.Run("catalog reads reach the replica", p.testReplicaCatalog)
			t.Run("opened on the replica", func(t *testing.T) {
				onReplica := newFixture(t, p.replica, p.redis).startInstance(t)
				onReplica.requireBypass(t, readFirst[replicatedRow](1))
			})
		})
	}
}

func (p *replicaPair) testTransactionRouting(t *testing.T) {
	router := testenv.NewRouter(t, p.Database, p.replica, func(statement string, inTransaction bool) bool {
		// MySQL's catalog is read in a transaction, and PostgreSQL's is routed by its tables.
		return !inTransaction && (isSelect(statement) || p.Kind == testenv.MariaDB && testenv.Statement(statement).IsCatalog())
	})
	inst := p.startOn(t, router, gormcache.Config{Models: []any{&replicatedRow{}, &filteredRow{}}})
	inst.requireCached(t, p.writeRows(t, inst.DB)...)
	reads := p.writeRows(t, inst.DB)
	inst.requireQueryCount(t, 1, reads...)
	inst.requireQueryCount(t, 0, reads...)
}

// Reads return the replica's rows, as without the plugin, but none is stored.
func (p *replicaPair) testReplicaOnlyLoads(t *testing.T) {
	var split atomic.Bool
	split.Store(true)
	router := testenv.NewRouter(t, p.Database, p.replica, func(statement string, _ bool) bool { return split.Load() && isSelect(statement) })
	routed := p.startOn(t, router, gormcache.Config{AuditRate: 1})
	direct := p.startInstance(t)
	reads := p.writeRows(t, direct.DB)
	requireNoError(t, direct.Exec("INSERT INTO filtered_rows SELECT id + 100 FROM filtered_rows")) // voids the filters
	reads = append(reads, readFirst[filteredRow](101), readFirst[replicatedRow](p.nextCode+1))
	require.Error(t, routed.cache.Warm(t.Context(), routed.Model(&replicatedRow{}), gormcache.WarmOptions{Keys: []any{1}}))
	for _, r := range reads {
		require.Equal(t, r(p.oracle), r(routed.DB))
	}
	require.Error(t, testenv.WaitForReady(t, routed.cache), "a Bloom filter must not be built from the replica")
	direct.requireCached(t, reads...)

	split.Store(false)
	require.Eventually(t, func() bool {
		reads[0](routed.DB)
		return slices.ContainsFunc(routed.cache.Stats().Tables, func(table gormcache.TableStats) bool { return table.Audits > 0 })
	}, testenv.WaitTimeout, 10*time.Millisecond)
	split.Store(true)
	audited := make(chan struct{}, 1)
	defer routed.counter.Before(func(_ context.Context, s testenv.Statement) error {
		if strings.Contains(string(s), "gormcache:audit") {
			select {
			case audited <- struct{}{}:
			default:
			}
		}
		return nil
	})()
	for range 5 { // each audit is over before the next begins
		require.Eventually(t, func() bool { reads[0](routed.DB); return len(audited) > 0 }, testenv.WaitTimeout, 10*time.Millisecond)
		<-audited
	}
	for _, table := range routed.cache.Stats().Tables {
		require.Zero(t, table.AuditMismatches)
	}

	split.Store(false)
	p.startOn(t, router, gormcache.Config{}).requireCached(t, p.writeRows(t, direct.DB)...)
	routed.requireConsistent(t, reads...)
}

// The replica lacks a trigger, so a description from it would miss a cause of writes.
func (p *replicaPair) testReplicaCatalog(t *testing.T) {
	if p.Kind == testenv.Postgres {
		testenv.Execute(t, p.plain, "CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE replicated_rows SET value = value + 1; RETURN NEW; END $$")
	}
	testenv.Execute(t, p.plain, "CREATE TABLE causes (id int PRIMARY KEY)", "CREATE TRIGGER bump AFTER INSERT ON causes FOR EACH ROW "+
		selectByDialect(p.fixture, "", "EXECUTE FUNCTION bump()", "UPDATE replicated_rows SET value = value + 1"))
	router := testenv.NewRouter(t, p.Database, p.replica, func(statement string, _ bool) bool {
		return testenv.Statement(statement).IsCatalog() && strings.Contains(strings.ToLower(statement), selectByDialect(p.fixture, "", "pg_trigger", "information_schema.triggers"))
	})
	inst := p.startOn(t, router, gormcache.Config{SingleProcess: true})
	inst.requireConsistent(t, readFirst[replicatedRow](1))
	testenv.Execute(t, inst.DB, "INSERT INTO causes VALUES (1)")
	inst.requireConsistent(t, readFirst[replicatedRow](1))
}
