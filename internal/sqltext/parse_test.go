package sqltext

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var dialects = map[rune]Dialect{'p': Postgres, 'm': MySQL, 's': SQLite}

// example is SQL, the initials of its dialects and what it must be read as.
type example struct{ dialects, sql, expected string }

func checkExamples(t *testing.T, examples []example, read func(Dialect, string) string) {
	t.Helper()
	for _, e := range examples {
		for _, initial := range e.dialects {
			assert.Equal(t, e.expected, read(dialects[initial], e.sql), "%c: %s", initial, e.sql)
		}
	}
}

func (n Name) format() string { return strings.TrimPrefix(n.Schema+"."+n.Table, ".") }

// formatScript lists a script's tables, operations and flags.
func formatScript(s *Script) string {
	var out []string
	for _, w := range s.Writes {
		ops := ""
		for i, letter := range "iuda" {
			if w.Op&(1<<i) != 0 {
				ops += string(letter)
			}
		}
		out = append(out, ops+":"+w.Table.format())
	}
	for _, name := range s.Calls {
		out = append(out, name+"()")
	}
	for _, name := range s.AssignedColumns {
		out = append(out, "new."+name)
	}
	for i, set := range []bool{s.WritesAnyTable, s.ChangesSchema, s.MayCommit, s.MayBegin, s.EndsTransaction, s.Session == SessionLocal, s.Session == SessionChanged} {
		if set {
			out = append(out, []string{"unknown", "schema", "commits", "begins", "ends", "local", "session"}[i])
		}
	}
	return strings.Join(out, " ")
}

func parseAndFormat(d Dialect, sql string) string { return formatScript(Parse(d, sql)) }

var writeExamples = []example{
	{"pms", "", ""},
	{"pms", " ; ;", ""},
	{"pms", "SELECT 'DELETE FROM t' -- ; DELETE FROM t", ""},
	{"pms", "uPdAtE\tItems\nSET a = 1", "u:Items"},
	{"pms", `UPDATE "my ""s"."t;" AS x SET a = 1`, `u:my "s.t;`},
	{"ms", "DELETE FROM `a``b` . `c`", "d:a`b.c"},
	{"s", "DELETE FROM [a b]; UPDATE 'c' SET 'a' = 1", "d:a b u:c"},
	{"p", "DELETE FROM ONLY db.s.t * x USING u", "d:s.t"},
	{"p", "DELETE FROM " + strings.Repeat("n", 70), "d:" + strings.Repeat("n", 63)},
	{"p", `DELETE FROM U&"\0074"`, "unknown"},
	{"pms", "INSERT INTO a (x) VALUES (1); DELETE FROM b;", "i:a d:b"},
	{"pms", "INSERT INTO a SELECT * FROM b", "i:a"},
	{"m", "INSERT LOW_PRIORITY IGNORE a (x) VALUE (1)", "i:a"},
	{"ms", "REPLACE INTO a VALUES (1)", "id:a"},
	{"s", "INSERT OR REPLACE INTO a VALUES (1); UPDATE OR REPLACE b SET x = 1", "id:a ud:b"},
	{"ps", "INSERT INTO a VALUES (1) ON CONFLICT DO NOTHING", "i:a"},
	{"ps", "INSERT INTO a SELECT 1 WHERE true ON CONFLICT (id) DO UPDATE SET x = 1", "iu:a"},
	{"m", "INSERT INTO a SELECT * FROM b JOIN c ON conflict ON DUPLICATE KEY UPDATE x = 1", "iu:a"},
	{"pms", "WITH x AS (SELECT 1), y (a) AS (SELECT 2) DELETE FROM t", "d:t"},
	{"p", "WITH update AS (DELETE FROM a RETURNING *), b AS MATERIALIZED (UPDATE c SET x = 1) INSERT INTO d TABLE update", "i:d d:a u:c"},
	{"p", "(WITH x AS (WITH y AS (SELECT 1) DELETE FROM a RETURNING 1) SELECT 1)", "d:a"},
	{"p", "UPDATE a SET x = b.x FROM b, c", "u:a"},
	{"m", "UPDATE a JOIN b y ON a.id = y.id SET y.x = 1", "u:b"},
	{"m", "UPDATE a, (b JOIN c USING (id)), (SELECT 1 FROM d) e SET x = 1", "u:a u:b u:c"},
	{"m", "UPDATE a USE INDEX FOR JOIN (i), b SET b.x = 1, a.x = 2", "u:a u:b"},
	{"m", "UPDATE a, b SET c.x = 1", "unknown commits"},
	{"m", "UPDATE a FOR PORTION OF p FROM 1 TO 2 SET x = 1", "unknown commits"},
	{"m", "DELETE QUICK x, c.* FROM a x JOIN b JOIN c", "d:a d:c"},
	{"m", "DELETE FROM b USING a JOIN b USING (id)", "d:b"},
	{"m", "DELETE HISTORY FROM a", "unknown commits"},
	{"p", "MERGE INTO a USING b ON true WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (1)", "id:a"},
	{"p", "TRUNCATE TABLE ONLY a, s.b RESTART IDENTITY", "d:a d:s.b"},
	{"p", "TRUNCATE a CASCADE", "d:a unknown"},
	{"m", "TRUNCATE a", "d:a commits"},
	{"p", "COPY a (x) FROM STDIN; COPY b TO STDOUT; COPY (DELETE FROM c RETURNING 1) TO STDOUT", "i:a d:c"},
	{"m", "LOAD DATA INFILE 'f' INTO TABLE a; LOAD DATA LOCAL INFILE 'f' REPLACE INTO TABLE b", "i:a id:b"},
	{"p", "REFRESH MATERIALIZED VIEW CONCURRENTLY v", "iud:v"},
	{"m", "SELECT * INTO x FROM a", ""},
	{"p", "SELECT * INTO x FROM a", "a:x"},
	{"pms", "EXPLAIN DELETE FROM a", ""},
	{"p", "EXPLAIN ANALYZE DELETE FROM a; EXPLAIN (COSTS off, ANALYZE) UPDATE b SET x = 1", "d:a u:b"},
	{"m", "ANALYZE FORMAT=JSON DELETE FROM a", "d:a"},
	{"m", "SET STATEMENT max_statement_time = 1 FOR DELETE FROM a", "d:a"},
	{"p", "PREPARE s AS DELETE FROM a", ""},
	{"p", "EXECUTE s", "unknown"},
	{"p", "CALL p()", "unknown"},
	{"m", "CALL p()", "unknown commits"},
	{"m", "BEGIN NOT ATOMIC SELECT 1", "unknown commits"},
	{"m", "DO Bump(1)", "bump()"},
	{"p", "DO $$ BEGIN DELETE FROM a; END $$", "unknown"},
	{"p", "DO $x$ BEGIN ALTER TABLE a ADD b int; DROP VIEW v; END $x$", "a:a unknown schema"},
	{"pms", "SELECT s.Bump(1), lower(a), s.upper(a), bump(2) FROM t", "bump() upper()"},
	{"p", "SELECT * FROM bump(1), pg_catalog.now()", "bump()"},
	{"ps", "FROBNICATE t", "unknown"},
	{"ps", "SELECT (1", "unknown"},
	{"ps", "SELECT 'a", "unknown"},
	{"s", "DELETE FROM t /* \x00 */ WHERE id = 1", "unknown"},
	{"s", "SELECT $a(') ; DELETE FROM t; --')", "unknown"},

	// Comments and strings end where the database ends them.
	{"p", "SELECT 1 /* /* */ ; DELETE FROM a; */", ""},
	{"ms", "SELECT 1 /* /* */ ; DELETE FROM a; /* */", "d:a"},
	{"m", "SELECT 1 # ; DELETE FROM a", ""},
	{"p", "SELECT 1 # 2; DELETE FROM a", "d:a"},
	{"m", "SELECT 1 --1; DELETE FROM a", "d:a"},
	{"p", "SELECT 1 --\r; DELETE FROM a", "d:a"},
	{"ms", "SELECT 1 -- \r; DELETE FROM a", ""},
	{"m", "/*!50000 DELETE FROM a */", "d:a"},
	{"m", "/*M!100100 DELETE FROM a */", "d:a"},
	{"m", "SELECT /*!50000 1 */ /*!90000 2 */", "unknown commits"},
	{"ps", "/*!50000 DELETE FROM a */", ""},
	{"p", "SELECT $a$ $$; DELETE FROM a; $a$, b$c$; DELETE FROM b", "d:b"},
	{"p", `SELECT E'\'; DELETE FROM a; --'`, ""},
	{"p", "SELECT E''\n'\\'', '\\'; DELETE FROM a; --'", "d:a"},
	{"pms", `SELECT '\'; DELETE FROM a; -- '`, "d:a"},
	{"pm", `SELECT '\''; DELETE FROM a; -- '`, "d:a"},
	{"m", `SELECT '\'', "\"; DELETE FROM a; -- "`, "d:a"},
	{"m", `INSERT INTO a VALUES ('it\'s', "\\", \N)`, "i:a"},
	{"s", "\uFEFFDELETE FROM a /* open", "d:a"},
}

func TestWrites(t *testing.T) { checkExamples(t, writeExamples, parseAndFormat) }

var definitionExamples = []example{
	{"s", "CREATE TABLE IF NOT EXISTS a (id varchar(3) REFERENCES b (id) ON DELETE CASCADE)", ""},
	{"p", "CREATE TABLE IF NOT EXISTS a (id varchar(3) REFERENCES b (id) ON DELETE CASCADE)", "a:" + NewRelationPrefix + ".a"},
	{"m", "CREATE TABLE a (id int)", "commits"},
	{"m", "CREATE TEMPORARY TABLE a (id int)", "a:a"},
	{"m", "CREATE OR REPLACE TABLE a (id int)", "a:a commits"},
	{"p", "CREATE TABLE a AS WITH d AS (DELETE FROM b RETURNING *) SELECT f() FROM d", "a:a d:b f()"},
	{"p", "CREATE TABLE a PARTITION OF s.b FOR VALUES IN (1)", "a:a a:s.b"},
	{"p", "CREATE TABLE a () INHERITS (b, c)", "a:a a:b a:c"},
	{"p", "CREATE TABLE s.a (id int)", "a:" + NewRelationPrefix + "s.a"},
	{"p", "REVOKE SELECT ON a FROM b", "schema"},
	{"p", "GRANT a TO b", "schema"},
	{"ps", "CREATE INDEX IF NOT EXISTS i ON a (lower(x))", ""},
	{"ps", "CREATE UNIQUE INDEX i ON a (x)", "a:a"},
	{"m", "DROP INDEX i ON a", "a:a commits"},
	{"ps", "DROP INDEX i", "schema"},
	{"ps", "DROP TABLE IF EXISTS a, b", "a:a a:b"},
	{"p", "DROP TABLE a CASCADE", "schema"},
	{"p", "ALTER TABLE IF EXISTS ONLY a ADD FOREIGN KEY (x) REFERENCES b (id) ON DELETE CASCADE", "a:a"},
	{"p", "ALTER TABLE a ADD x int DEFAULT s.bump(1)", "a:a bump()"},
	{"ps", "ALTER TABLE a RENAME COLUMN x TO y", "a:a"},
	{"ps", "ALTER TABLE a RENAME TO b", "a:a schema"},
	{"p", "ALTER TABLE a ATTACH PARTITION b DEFAULT", "a:a schema"},
	{"m", "ALTER TABLE a EXCHANGE PARTITION p WITH TABLE b", "a:a schema commits"},
	{"m", "RENAME TABLE a TO b", "schema commits"},
	{"ps", "CREATE VIEW v AS SELECT 1", "schema"},
	{"p", "CREATE POLICY p ON a USING (true)", "schema"},
	{"p", "CREATE RULE r AS ON DELETE TO a DO (DELETE FROM b; DELETE FROM c)", "schema"},
	{"p", "CREATE CAST (a AS b) WITH FUNCTION f", "schema"},
	{"p", "CREATE SEQUENCE s; CREATE SCHEMA t; CREATE TYPE u AS ENUM ('a'); ALTER SEQUENCE s RESTART", "a:" + NewRelationPrefix + ".s a:" + NewRelationPrefix + "t." + NewRelationPrefix + "schema"},
	{"p", "ALTER ROLE r SET search_path = a", "schema"},
	{"s", "CREATE TRIGGER t AFTER DELETE ON a BEGIN SELECT CASE WHEN 1 THEN 2 END; DELETE FROM b; END; DELETE FROM c", "d:c schema"},
	{"p", "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END; DELETE FROM c", "d:c schema"},
	{"m", "CREATE DEFINER = user@h PROCEDURE p() BEGIN IF a THEN START TRANSACTION; END IF; USE x; END", "schema commits"},
	{"p", "COMMENT ON TABLE a IS 'x'; VACUUM a; ANALYZE a; SHOW ALL; LOCK a; GRANT ALL ON a TO b", ""},
	{"m", "ANALYZE TABLE a", "commits"},
	{"m", "LOCK TABLES a WRITE", "commits"},
}

func TestDefinitions(t *testing.T) { checkExamples(t, definitionExamples, parseAndFormat) }

var sessionExamples = []example{
	{"ps", "BEGIN", "begins"},
	{"m", "START TRANSACTION READ ONLY", "commits begins"},
	{"pms", "COMMIT", "commits ends"},
	{"ps", "BEGIN; DELETE FROM a; END", "d:a commits begins ends"},
	{"pms", "COMMIT; BEGIN", "commits begins"},
	{"pm", "COMMIT AND CHAIN", "commits begins"},
	{"pm", "ROLLBACK AND NO CHAIN", "ends"},
	{"pms", "ROLLBACK TO SAVEPOINT a", ""},
	{"pm", "SAVEPOINT a; RELEASE SAVEPOINT a", ""},
	{"s", "SAVEPOINT a", "begins"},
	{"s", "RELEASE a", "commits"},
	{"p", "PREPARE TRANSACTION 'a'", "commits ends"},
	{"p", "COMMIT PREPARED 'a'", "unknown"},
	{"m", "XA START 'a'", "commits begins"},
	{"m", "XA COMMIT 'a'", "unknown commits ends"},
	{"m", "SET @a = 1, @@SESSION.autocommit = OFF", "begins"},
	{"m", "SET autocommit = 1", "commits"},
	{"m", "SET autocommit = ?", "commits begins"},
	{"m", "USE a", "session"},
	{"m", "SET NAMES latin1", "session"},
	{"m", "SET foreign_key_checks = 0, SESSION time_zone = '+01:00'", "session"},
	{"m", "SET @@`sql_mode` = ''", "session"},
	{"m", "SET @time_zone = f(1), innodb_lock_wait_timeout = 1", "f()"},
	{"p", "SET statement_timeout = 1; SET LOCAL role.x = 1; SET TRANSACTION READ ONLY; RESET lock_timeout; DISCARD PLANS", ""},
	{"p", "RESET ALL", "session"},
	{"p", "RESET SESSION AUTHORIZATION", "session"},
	{"p", "DISCARD ALL", "session"},
	{"p", `SET "Search_Path" TO a`, "session"},
	{"p", "SET SESSION AUTHORIZATION a", "session"},
	{"p", "SET TIME ZONE 'UTC'", "session"},
	{"p", "SET LOCAL ROLE a", "local"},
	{"p", "SELECT set_config('app.tenant', $1, false)", ""},
	{"p", "SELECT set_config('search_path', $1, true)", "local"},
	{"p", "SELECT pg_catalog.set_config($1, $2, $3)", "session"},
	{"s", "ATTACH 'f' AS a", "session"},
	{"s", "PRAGMA foreign_keys = ON; PRAGMA main.table_info(a)", ""},
	{"s", "PRAGMA case_sensitive_like = 1", "session"},
	{"s", "PRAGMA read_uncommitted = 1", "session"},
	{"m", "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "session"},
	{"m", "SET transaction_isolation = 'Read-Uncommitted'", "session"},
	{"m", "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", ""},
}

func TestSessions(t *testing.T) { checkExamples(t, sessionExamples, parseAndFormat) }

var readExamples = []example{
	{"pms", "SELECT count(*), lower(a.x) FROM a, s.b AS y LEFT JOIN c ON c.id IN (1, 2), d WHERE x = 1 ORDER BY x, y", "a s.b c d"},
	{"pms", "SELECT (SELECT 1 FROM a) FROM ((b JOIN c USING (x, y)), (SELECT x, y FROM d) e) WHERE EXISTS (SELECT 1 FROM f)", "a b c d f"},
	{"pms", "SELECT x, y FROM a UNION SELECT x, y FROM b EXCEPT SELECT x, y FROM c GROUP BY x, y", "a b c"},
	{"pm", "SELECT extract(year FROM d), substring(x FROM 1 FOR 2) FROM a", "a"},
	{"ps", "SELECT x IS NOT DISTINCT FROM y FROM a", "a"},
	{"pms", "WITH x (n) AS (SELECT 1 FROM a), y AS (SELECT * FROM x) SELECT * FROM y, s.x", "a s.x"},
	{"pms", "WITH a AS (SELECT * FROM a) SELECT * FROM a", "a"},
	{"pms", "WITH RECURSIVE r AS (SELECT 1 FROM a UNION SELECT 1 FROM r) SELECT * FROM r", "a"},
	{"pms", "SELECT * FROM (WITH a AS (SELECT 1) SELECT * FROM a) x, a", "a"},
	{"p", `WITH "A" AS (SELECT 1) SELECT * FROM A`, "A"},
	{"p", "SELECT * FROM ONLY a, LATERAL (TABLE b) x, unnest(y) WITH ORDINALITY AS z (a, b), c", "a b c"},
	{"p", "SELECT x::numeric(3), CAST(x AS varchar(3)) FROM (VALUES (1), (2)) AS v (x), a", "a"},
	{"m", "SELECT * FROM a USE INDEX FOR ORDER BY (i), b STRAIGHT_JOIN c", "a b c"},
	{"ms", "SELECT * FROM a window, b offset, c", "a b c"},
	{"s", "SELECT * FROM a WHERE x IN b AND date(x) < strftime('%s', y)", "a b"},
	{"m", "SELECT user FROM dual", ""},
	{"pms", "SELECT * FROM a WHERE x = 'snow';", "a"},

	{"pms", "SELECT 1; SELECT 1", "volatile"},
	{"pms", "SELECT f(x) FROM a", "volatile"},
	{"pms", "SELECT * FROM a WHERE x < CURRENT_TIMESTAMP", "volatile"},
	{"ps", "SELECT * FROM a ORDER BY random()", "volatile"},
	{"pm", "SELECT now()", "volatile"},
	{"pm", "SELECT * FROM a FOR UPDATE", "volatile"},
	{"p", "SELECT * FROM (SELECT * FROM a FOR KEY SHARE) x", "volatile"},
	{"m", "SELECT * FROM a LOCK IN SHARE MODE", "volatile"},
	{"pm", "SELECT x INTO y FROM a", "volatile"},
	{"m", "SELECT @a", "volatile"},
	{"m", "SELECT NEXT VALUE FOR s", "volatile"},
	{"m", "SELECT SQL_CALC_FOUND_ROWS * FROM a", "volatile"},
	{"p", "SELECT * FROM a TABLESAMPLE system", "volatile"},
	{"p", "SELECT * FROM a WHERE x > 'Today 10:00'", "volatile"},
	{"p", "SELECT user", "volatile"},
	{"p", "WITH d AS (DELETE FROM a RETURNING 1) SELECT * FROM d", "volatile"},
	{"s", "SELECT date()", "volatile"},
	{"s", "SELECT strftime('%s')", "volatile"},
	{"s", `SELECT date("now")`, "volatile"},
	{"pm", "SHOW x", "volatile"},
}

func TestReads(t *testing.T) {
	checkExamples(t, readExamples, func(d Dialect, sql string) string {
		s := Parse(d, sql)
		if !s.Deterministic {
			return "volatile"
		}
		var names []string
		for _, name := range s.Reads {
			names = append(names, name.format())
		}
		return strings.Join(names, " ")
	})
}

var routineExamples = []example{
	{"p", "BEGIN NEW.Updated_At := now(); RETURN NEW; END", "new.updated_at"},
	{"p", "BEGIN IF NEW.a = 1 AND NEW.b = 2 THEN NEW.c = 3; ELSE NEW.d[1] = 4; END IF; RETURN NULL; END", "new.c new.d"},
	{"p", "BEGIN SELECT x, y INTO STRICT NEW.a, NEW.b FROM t WHERE NEW.c = 1 FOR UPDATE; RETURN coalesce(NEW, OLD); END", "new.a new.b"},
	{"p", "BEGIN NEW := OLD; RETURN NEW; END", "new.*"},
	{"p", "DECLARE r ALIAS FOR NEW; BEGIN RETURN NEW; END", "new.*"},
	{"p", "DECLARE r t; BEGIN RETURN r; END", "new.*"},
	{"p", "BEGIN INSERT INTO audit (a, b) VALUES (NEW.a, to_jsonb(OLD)); RETURN NEW; END", "i:audit"},
	{"p", "BEGIN UPDATE a SET x = 1 RETURNING x INTO NEW.x; END", "u:a new.x"},
	{"p", "BEGIN INSERT INTO a VALUES (1) ON CONFLICT (x) DO UPDATE SET y = 1; END", "iu:a"},
	{"p", "BEGIN FOR r IN DELETE FROM a RETURNING * LOOP UPDATE b SET x = 1; END LOOP; END", "d:a u:b"},
	{"p", "BEGIN WITH d AS (DELETE FROM a RETURNING *) INSERT INTO b TABLE d; PERFORM f(); END", "i:b d:a f()"},
	{"p", "BEGIN FOR r IN WITH d AS (DELETE FROM a RETURNING *) SELECT * FROM d LOOP TRUNCATE b; END LOOP; END", "d:a d:b"},
	{"p", "BEGIN RAISE 'DELETE FROM a'; EXCEPTION WHEN others THEN <<l>> REFRESH MATERIALIZED VIEW v; END", "iud:v"},
	{"p", "BEGIN FOR r IN EXECUTE q LOOP NULL; END LOOP; END", "new.* unknown"},
	{"p", "BEGIN CALL p(NEW); END", "new.* unknown"},
	{"p", "BEGIN ATOMIC DELETE FROM a; END", "d:a"},
	{"p", "SELECT 1; UPDATE a SET x = 1", "u:a"},
	{"m", "SET NEW.a = replace(NEW.b, 'x', 'y'), `NEW`.`c` = insert(NEW.d, 1, 1, '')", "new.a new.c"},
	{"m", "BEGIN DECLARE n decimal(3); IF NEW.a = 1 THEN REPLACE a VALUES (1); END IF; l: WHILE n DO DELETE FROM b; END WHILE; END", "id:a d:b"},
	{"m", "BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION CALL p(); END", "new.* unknown commits"},
	{"s", "CREATE TRIGGER t AFTER UPDATE OF x ON a WHEN f(NEW.x) BEGIN SELECT raise(ABORT, 'x'); DELETE FROM b; END", "d:b f()"},
	{"s", "BEGIN INSERT OR REPLACE INTO a VALUES (NEW.x); END", "id:a"},
}

func TestRoutines(t *testing.T) {
	checkExamples(t, routineExamples, func(d Dialect, body string) string { return formatScript(ParseRoutine(d, body)) })
}

func (v Value) format() string {
	switch v.Kind {
	case Literal:
		return fmt.Sprint(v.Literal)
	case Argument:
		return fmt.Sprint("arg", v.Arg)
	default:
		return "?"
	}
}

func (predicate *Predicate) format() string {
	if predicate == nil {
		return "any"
	}
	var parts []string
	for _, v := range predicate.Values {
		parts = append(parts, v.format())
	}
	if predicate.Columns != nil {
		return strings.Join(predicate.Columns, ",") + "=" + strings.Join(parts, ",")
	}
	terms, join := predicate.All, " & "
	if predicate.Any != nil {
		terms, join = predicate.Any, " | "
	}
	for _, term := range terms {
		parts = append(parts, term.format())
	}
	return "(" + strings.Join(parts, join) + ")"
}

func TestPredicates(t *testing.T) {
	checkExamples(t, []example{
		{"pms", "id = 1", "id=1"},
		{"pms", "-1 = t.id AND stock >= 2", "id=-1"},
		{"pms", "((id IN (1, 'a''b', NULL)))", "id=1,a'b,<nil>"},
		{"pms", "(a, b) IN ((1, 2), (3, 4))", "a,b=1,2,3,4"},
		{"ps", "(a, b) IN (VALUES (1, 2))", "a,b=1,2"},
		{"pms", "id = 4\nOR\nid = 1 AND (a = 2)", "(id=4 | (id=1 & a=2))"},
		{"pms", "id = 4 OR a > 1", "any"},
		{"pms", "id = 1 AND (a = 1 OR b > 1)", "id=1"},
		{"pms", "a BETWEEN 1 AND 2 AND id = 3", "id=3"},
		{"pms", "a BETWEEN 1 AND id = 3", "any"},
		{"s", "a BETWEEN id = 1 OR id = 2 AND 3 AND id = 4", "any"},
		{"pms", "CASE WHEN a AND b = 1 AND c OR d THEN 1 END AND id = 3", "id=3"},
		{"ms", "CASE WHEN end AND id = 1 AND a THEN 1 ELSE 1 END", "any"},
		{"p", "ARRAY[a AND id = 1 AND b] = c", "any"},
		{"pms", "NOT id = 1", "any"},
		{"pms", "id NOT IN (1)", "any"},
		{"pms", "id = 1 + 1", "any"},
		{"pms", "id = 1 = 0", "any"},
		{"pms", "id IN (1) IS FALSE", "any"},
		{"pms", "id <= 1", "any"},
		{"pms", "id = 1.5", "any"},
		{"pms", "id = a", "any"},
		{"pms", "id IN (SELECT 1)", "any"},
		{"pms", "(SELECT 1 FROM u WHERE a AND id = 1)", "any"},
		{"pms", "id = 1 AND a > 1e0OR b", "any"},
		{"s", "id = 1 AND a > 0x1OR b", "any"},
		{"m", "id = 1 AND 1or > t.1e1or AND @or AND t.or", "id=1"},
		{"m", "id = 1 AND a || b", "any"},
		{"ps", "id = 1 AND a || b", "id=1"},
		{"m", "id = 1 && a XOR b", "any"},
		{"m", "id = 1 && a XOR id = 2", "(id=1 | id=2)"},
		{"m", "id = 1 AND a > now() - INTERVAL 1 DAY", "id=1"},
		{"m", "a + INTERVAL 1 AND id = 1 AND 1 DAY", "any"},
		{"m", "id = 1 AND returning OR a", "any"},
		{"m", `"id" = 0`, "any"},
		{"ms", `id = "a"`, "any"},
		{"pm", `id = 'a\\b'`, "any"},
		{"p", "user = 'a'", "any"},
		{"p", `ID = 1 AND "ID" = 2`, "(id=1 & ID=2)"},
		{"pms", "id = 1 RETURNING a, b", "id=1"},
		{"ms", "id = 1 ORDER BY a OR b LIMIT 1", "id=1"},
		{"p", "a ? 'b' AND id = $2 AND c = $1", "(id=arg1 & c=arg0)"},
		{"ms", "a > '?' /* ? */ AND b > ? AND id = ?", "id=arg1"},
		{"s", "a > ?3 AND id = ? AND b = ?1", "(id=arg3 & b=arg0)"},
		{"s", "a > :a AND b > :a AND c = @c AND id = ?", "id=arg2"},
		{"s", "a = $1 AND b = $3", "a=arg0"},
		{"s", "a > ?; DELETE FROM t WHERE id = ?", "any"},
		{"pms", strings.Repeat("(", 100) + "id = 1" + strings.Repeat(")", 100), "any"},
	}, func(d Dialect, condition string) string {
		writes := Parse(d, "DELETE FROM t WHERE "+condition).Writes
		return writes[len(writes)-1].Where.format()
	})
}

func TestPredicatesBelongToTheirTable(t *testing.T) {
	checkExamples(t, []example{
		{"ps", "UPDATE a x SET n = 1 FROM b WHERE b.id = 1 AND x.id = 2", "id=2"},
		{"p", "DELETE FROM s.a USING r.a WHERE r.a.id = 1", "any"},
		{"p", "UPDATE a SET n = m IS DISTINCT FROM k WHERE s.a.id = 1", "id=1"},
		{"m", "UPDATE a JOIN b USING (id) SET n = 1 WHERE id = 1 AND b.id = 2", "any id=2"},
		{"m", "DELETE x FROM a x, a y WHERE y.id = 1", "any"},
		{"m", "DELETE FROM a WHERE id = 1 /*!90000 OR 1 */", "id=1 any"},
	}, func(d Dialect, sql string) string {
		var bounds []string
		for _, w := range Parse(d, sql).Writes {
			bounds = append(bounds, w.Where.format())
		}
		return strings.Join(bounds, " ")
	})
}

func TestUnknownDialect(t *testing.T) { assert.True(t, Parse(0, "SELECT 1").WritesAnyTable) }
