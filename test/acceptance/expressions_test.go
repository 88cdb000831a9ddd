package acceptance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

type memo struct {
	ID        int64 `cache:"queries"`
	Body      string
	Score     int64
	CreatedAt time.Time
}

// memoView is a view that each test defines for itself.
type memoView struct {
	ID int64 `cache:"queries"`
}

var memoViewOptions = instanceOptions{cache: gormcache.Config{Views: map[string][]string{"memo_views": {"memos"}}}}

// createMemos also creates factors, an uncached table for user-defined code to read.
func createMemos(t *testing.T, f *fixture) {
	createdAt := time.Date(2020, 1, 2, 12, 0, 0, 0, time.UTC)
	createTable(t, f, memo{Body: "2020-01-01", Score: 1, CreatedAt: createdAt}, memo{Body: "now", Score: 2, CreatedAt: createdAt})
	testenv.Execute(t, f.plain, "CREATE TABLE factors (n bigint)", "INSERT INTO factors VALUES (1)")
}

func readMemoCount(condition string) read { return readCount[memo](condition) }

var ordinaryQueries = []read{
	readCount[memo]("lower(body) = ?", "x"),
	readCount[memo]("coalesce(score, 0) + 1 < ? AND score % 2 = 0", 9),
	readCount[memo]("body LIKE ? OR memos.score IN (1, 2) OR score BETWEEN 3 AND 4", "n%"),
	readCount[memo]("replace(body, 'a', 'b') <> '' AND date(created_at) = ?", "2020-01-02"),
	newRead(func(db *gorm.DB, sums *[]int64) *gorm.DB {
		return db.Model(&memo{}).Select("sum(score) + max(score) * 2").Find(sums)
	}),
}

func TestOrdinaryQueriesStayCachedWithUserDefinedCode(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMemos(t, f)
		reads := ordinaryQueries
		switch f.Kind {
		case testenv.Postgres:
			testenv.Execute(t, f.plain, "CREATE EXTENSION citext", "CREATE EXTENSION pg_trgm", "CREATE EXTENSION hstore", "CREATE EXTENSION pgcrypto",
				"CREATE TYPE mood AS ENUM ('calm')", "CREATE DOMAIN points AS bigint CHECK (VALUE >= 0)",
				"CREATE FUNCTION lower(bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT abs($1) - 1'",
				"CREATE FUNCTION score(bigint) RETURNS bigint LANGUAGE sql AS 'UPDATE memos SET score = 0 RETURNING id'")
			reads = append([]read{
				readMemoCount("body::citext = 'A' OR 'calm'::mood IS NULL OR score::points > lower(score)"),
				readMemoCount("created_at::date = '2020-01-02'::date AND CAST(memos.created_at AS timestamp(3)) > '2020-01-01'"),
				readMemoCount("date_trunc('day', created_at)::date < (created_at AT TIME ZONE 'UTC')::date + 1"),
				readCount[memo]("(created_at + interval '1 day')::date > ?::date", "2020-01-01"),
			}, reads...)
		case testenv.MariaDB:
			testenv.Execute(t, f.plain, "CREATE FUNCTION get_factor() RETURNS bigint RETURN (SELECT n FROM factors)")
		}
		f.startInstance(t).requireCached(t, reads...)
	})
}

const readFactor = "(SELECT n FROM factors)"

// readingCode lists definitions, each with a condition whose result follows factors.
var readingCode = map[string]struct {
	kinds       []string
	definitions []string
	condition   string
}{
	"built-in name": {onlyPostgres, []string{
		"CREATE FUNCTION translate(text, text) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT n FROM factors'"}, "score > translate(body, 'x')"},
	"falsely immutable": {onlyPostgres, []string{
		"CREATE FUNCTION lower(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN " + readFactor + "; END'"}, "score > lower(id)"},
	"falsely immutable caller": {onlyPostgres, []string{
		"CREATE FUNCTION upper(bigint) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT n FROM factors'",
		"CREATE FUNCTION lower(bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT upper($1)'"}, "score > lower(id)"},
	"keyword name": {onlyPostgres, []string{
		"CREATE FUNCTION value(bigint) RETURNS bigint LANGUAGE sql AS 'SELECT n FROM factors'"}, "score > value(id)"},
	"new operator": {onlyPostgres, []string{
		"CREATE FUNCTION exceeds(bigint, bigint) RETURNS bool LANGUAGE sql AS 'SELECT $1 > n FROM factors'",
		"CREATE OPERATOR >>> (LEFTARG = bigint, RIGHTARG = bigint, FUNCTION = exceeds)"}, "score>>>-1"},
	"overloaded plus": {onlyPostgres, []string{
		"CREATE FUNCTION add_factor(text, bigint) RETURNS bigint LANGUAGE sql AS 'SELECT n FROM factors'",
		"CREATE OPERATOR + (LEFTARG = text, RIGHTARG = bigint, FUNCTION = add_factor)"}, "score > body+-id"},
	"overloaded equals behind IN": {onlyPostgres, []string{
		"CREATE FUNCTION exceeds(bigint, text) RETURNS bool LANGUAGE sql AS 'SELECT $1 > n FROM factors'",
		"CREATE OPERATOR = (LEFTARG = bigint, RIGHTARG = text, FUNCTION = exceeds)"}, "score IN (body)"},
	"overloaded LIKE": {onlyPostgres, []string{
		"CREATE FUNCTION exceeds(bigint, text) RETURNS bool LANGUAGE sql AS 'SELECT $1 > n FROM factors'",
		"CREATE OPERATOR ~~ (LEFTARG = bigint, RIGHTARG = text, FUNCTION = exceeds)"}, "score LIKE body"},
	"cast": {onlyPostgres, []string{
		"CREATE FUNCTION exceeds(bigint) RETURNS bool LANGUAGE sql AS 'SELECT $1 > n FROM factors'",
		"CREATE CAST (bigint AS boolean) WITH FUNCTION exceeds(bigint)"}, "CAST(score AS boolean)"},
	"implicit cast": {onlyPostgres, []string{
		"CREATE FUNCTION exceeds(bigint) RETURNS bool LANGUAGE sql AS 'SELECT $1 > n FROM factors'",
		"CREATE CAST (bigint AS boolean) WITH FUNCTION exceeds(bigint) AS IMPLICIT"}, "score IS TRUE"},
	"assignment cast": {onlyPostgres, []string{
		"CREATE FUNCTION exceeds(bigint) RETURNS bool LANGUAGE sql AS 'SELECT $1 > n FROM factors'",
		"CREATE CAST (bigint AS boolean) WITH FUNCTION exceeds(bigint) AS ASSIGNMENT"}, "score IS TRUE"},
	"aggregate": {onlyPostgres, []string{
		"CREATE FUNCTION add_factor(bigint, text) RETURNS bigint LANGUAGE sql AS 'SELECT n FROM factors'",
		"CREATE AGGREGATE sum(text) (SFUNC = add_factor, STYPE = bigint)"}, "score > (SELECT sum(m.body) FROM memos m)"},
	"functional notation": {onlyPostgres, []string{
		"CREATE FUNCTION factor(memos) RETURNS bigint LANGUAGE sql AS 'SELECT n FROM factors'"}, "score > memos.factor"},
	"functional notation on a scalar": {onlyPostgres, []string{
		"CREATE FUNCTION factor(bigint) RETURNS bigint LANGUAGE sql AS 'SELECT n FROM factors'"}, "score > (id).factor"},
	// Followed by a space, these names mean stored functions.
	"stored function": {onlyMariaDB, []string{
		"CREATE FUNCTION `trim`(x bigint) RETURNS bigint RETURN " + readFactor}, "score > trim (id)"},
}

func TestUserDefinedCodeThatReadsATableIsNeverStale(t *testing.T) {
	for name, c := range readingCode {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createMemos(t, f)
				writer, reader := f.startInstance(t), f.startInstanceWith(t, memoViewOptions)
				reader.requireCached(t, ordinaryQueries[0])
				testenv.Execute(t, writer.DB, c.definitions...)
				reads := []read{readMemoCount(c.condition)}
				if f.Kind == testenv.Postgres {
					testenv.Execute(t, writer.DB, "CREATE VIEW memo_views AS SELECT id FROM memos WHERE "+c.condition)
					reads = append(reads, readAll[memoView]())
				}
				f.waitForSync(t)
				before := reads[0](f.plain)
				reader.requireConsistent(t, reads...)
				testenv.Execute(t, writer.DB, "UPDATE factors SET n = 0")
				require.NotEqual(t, before, reads[0](f.plain))
				reader.requireConsistent(t, reads...)
				reader.requireCached(t, readFirst[memo](1))
			}, c.kinds...)
		})
	}
}

func TestReplacedFunctionTakesEffectAtOnce(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMemos(t, f)
		const define = "CREATE OR REPLACE FUNCTION lower(bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS "
		testenv.Execute(t, f.plain, define+"'SELECT 5'")
		writer, reader, query := f.startInstance(t), f.startInstance(t), readMemoCount("score > lower(id)")
		reader.requireCached(t, query)
		verifyAfterEachWrite(t, writer, []writeStep{newSQLStep(define + "'SELECT n FROM factors'"), newSQLStep("UPDATE factors SET n = 0")}, reader.requireConsistent, query)
	}, onlyPostgres...)
}

func TestConversionsThatReadTheClockAreNotCached(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMemos(t, f)
		testenv.Execute(t, f.plain, selectByDialect(f, "SELECT 1", "CREATE DOMAIN moment AS timestamptz", "ALTER TABLE memos ADD opens time DEFAULT '10:00'"))
		inst := f.startInstanceWith(t, memoViewOptions)
		inst.requireCached(t, readFirst[memo](1), ordinaryQueries[3])
		expressions := selectByDialect(f,
			[]string{"datetime(body)", "strftime('%s', memos.body)", "date('no' || 'w')", "julianday(coalesce(body, created_at))",
				"date(created_at, 'localtime')", "(SELECT date(created_at) FROM (SELECT body AS created_at FROM memos))"},
			[]string{"body::timestamp", "CAST(memos.body AS timestamp with time zone)", "date(body)", "(body || '')::date", "lower(body)::date",
				"body::varchar(20)::date", "body::pg_catalog.timestamptz", "body::moment", "('{' || body || '}')::date[]",
				"coalesce(body, '')::date", "CASE WHEN id > 0 THEN body END::date", "created_at::time::timetz",
				"(SELECT max(created_at::date) FROM (SELECT body AS created_at FROM memos) m)",
				"(SELECT max(created_at::date) FROM memos AS m (id, created_at, a, b))"},
			[]string{"CAST(opens AS datetime)", "date(opens)", "timestamp(time(created_at))", "opens < created_at", "CONVERT(TIME '10:00', date)"})
		for _, expression := range expressions {
			query := readMemoCount("(" + expression + ") IS NOT NULL")
			require.Equal(t, "<nil>", query(f.plain).Error, expression)
			inst.requireBypass(t, query)
		}
		if f.Kind != testenv.MariaDB {
			inst.requireBypass(t, readCount[memo](selectByDialect(f, "date(?) IS NOT NULL", "created_at < ?", ""), " Now "))
		}
		testenv.Execute(t, inst.DB, "CREATE VIEW memo_views AS SELECT id FROM memos WHERE "+expressions[0]+" IS NOT NULL")
		inst.requireBypass(t, readAll[memoView]())
		testenv.Execute(t, inst.DB, "DROP VIEW memo_views", "CREATE VIEW memo_views AS SELECT id FROM memos WHERE date(created_at) > '2020-01-01'")
		inst.requireCached(t, readAll[memoView]())
	})
}

func TestVirtualColumnThatCompletesATimeIsNotCached(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMemos(t, f)
		testenv.Execute(t, f.plain, "ALTER TABLE memos ADD opens time, ADD opens_at datetime AS (CAST(opens AS datetime)) VIRTUAL")
		f.startInstance(t).requireBypass(t, readFirst[memo](1))
	}, onlyMariaDB...)
}

func TestLookupByAKeyWhoseEqualityIsOverloaded(t *testing.T) {
	type voucher struct {
		ID   int64  `cache:"queries"`
		Code string `gorm:"size:20;unique"`
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMemos(t, f)
		createTable(t, f, voucher{Code: "a"})
		testenv.Execute(t, f.plain, "CREATE FUNCTION matches(varchar, varchar) RETURNS bool LANGUAGE sql AS 'SELECT n > 0 FROM factors'",
			"CREATE OPERATOR = (LEFTARG = varchar, RIGHTARG = varchar, FUNCTION = matches)")
		inst := f.startInstance(t)
		inst.requireCached(t, readFirst[voucher](1))
		verifyAfterEachWrite(t, inst, []writeStep{newSQLStep("UPDATE factors SET n = 0")}, inst.requireConsistent, readFirst[voucher]("code = ?", "a"))
	}, onlyPostgres...)
}

func TestPolicyWithUserDefinedCode(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		tenant := enableRowSecurity(t, f)[0].startInstanceWith(t, newPartitionOptions())
		createMemos(t, f)
		admin, query := f.startInstance(t), readCount[invoice]("total IS NOT NULL").withScope(withTenant(1))
		testenv.Execute(t, admin.DB, "GRANT SELECT ON factors, memos TO PUBLIC",
			"CREATE FUNCTION lower(bigint, bigint) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN "+readFactor+" > 0; END'",
			"CREATE OPERATOR ## (LEFTARG = bigint, RIGHTARG = bigint, FUNCTION = lower)",
			"CREATE POLICY open ON invoices AS RESTRICTIVE USING (id ## id)")
		tenant.requireCached(t, query)
		before := query(tenant.fixture.plain)
		testenv.Execute(t, admin.DB, "UPDATE factors SET n = 0")
		require.NotEqual(t, before, query(tenant.fixture.plain))
		tenant.requireCached(t, query)
		testenv.Execute(t, admin.DB, "ALTER POLICY open ON invoices USING (EXISTS (SELECT FROM memos WHERE body::date > '2020-01-01'))")
		tenant.requireBypass(t, query)
	}, onlyPostgres...)
}
