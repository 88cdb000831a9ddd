package acceptance

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

type queriedItem struct {
	ID    int64 `cache:"queries"`
	Name  string
	Stock int64
}

func (queriedItem) TableName() string { return "items" }

// splitStatements splits at " ;; ", since the statements contain semicolons.
func splitStatements(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, " ;; ")
}

// The pseudo-statement READ makes the reader cache the table again.
func TestIndirectWritesInvalidate(t *testing.T) {
	const bump = "CREATE FUNCTION bump(x bigint) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN UPDATE items SET stock = stock + 1 WHERE id = 1; RETURN x; END' ;; CREATE TABLE events (id bigint, n bigint) ;; INSERT INTO events VALUES (1,1)"
	const mysqlBump = "CREATE FUNCTION bump(x bigint) RETURNS bigint BEGIN UPDATE items SET stock = stock + 1 WHERE id = 1; RETURN x; END ;; CREATE TABLE events (id bigint, n bigint) ;; INSERT INTO events VALUES (1,1)"
	const triggerFunction = " ;; CREATE FUNCTION tf() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM bump(1); RETURN NULL; END'"
	cases := []struct {
		name         string
		kinds        []string
		setup, write string
	}{
		{"enum rename", onlyPostgres, "CREATE TYPE e AS ENUM ('item 1','item 2') ;; ALTER TABLE items ALTER name TYPE e USING name::e", "ALTER TYPE e RENAME VALUE 'item 1' TO 'x'"},
		{"explain analyze", onlyPostgres, bump, "EXPLAIN (ANALYZE) SELECT bump(1)"},
		{"values", onlyPostgres, bump, "VALUES (bump(1))"},
		{"table view", onlyPostgres, bump + " ;; CREATE VIEW v AS SELECT bump(1)", "TABLE v"},
		{"refresh", onlyPostgres, bump + " ;; CREATE MATERIALIZED VIEW v AS SELECT bump(1)", "REFRESH MATERIALIZED VIEW v"},
		{"create table as", onlyPostgres, bump, "CREATE TABLE c AS SELECT bump(1)"},
		{"create table as view", onlyPostgres, bump + " ;; CREATE VIEW v AS SELECT bump(1)", "CREATE TEMP TABLE c AS TABLE v"},
		{"add column default", onlyPostgres, bump, "ALTER TABLE events ADD z bigint DEFAULT bump(1)"},
		{"validate constraint", onlyPostgres, bump + " ;; ALTER TABLE events ADD CONSTRAINT c CHECK (bump(id) > 0) NOT VALID", "ALTER TABLE events VALIDATE CONSTRAINT c"},
		{"copy view", onlyPostgres, bump, "COPY (SELECT bump(1)) TO STDOUT"},
		{"cursor", onlyPostgres, bump, "BEGIN ;; DECLARE c CURSOR FOR SELECT bump(1) ;; FETCH ALL FROM c ;; COMMIT"},
		{"cursor with hold", onlyPostgres, bump, "DECLARE c CURSOR WITH HOLD FOR SELECT bump(1)"},
		{"rule", onlyPostgres, bump + " ;; CREATE RULE r AS ON INSERT TO events DO ALSO SELECT bump(1)", "INSERT INTO events VALUES (2,2)"},
		{"truncate trigger", onlyPostgres, bump + triggerFunction + " ;; CREATE TRIGGER g AFTER TRUNCATE ON events EXECUTE FUNCTION tf()", "TRUNCATE events"},
		{"event trigger", onlyPostgres, bump + " ;; CREATE FUNCTION ef() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM bump(1); END' ;; CREATE EVENT TRIGGER g ON ddl_command_end EXECUTE FUNCTION ef()", "CREATE TABLE c (id int)"},
		{"partition default", onlyPostgres, bump + " ;; CREATE TABLE p (id bigint) PARTITION BY RANGE (id) ;; CREATE TABLE p1 PARTITION OF p (CHECK (bump(id) > 0)) DEFAULT", "INSERT INTO p VALUES (1)"},
		{"view default", onlyPostgres, bump + " ;; CREATE VIEW v AS SELECT * FROM events ;; ALTER VIEW v ALTER n SET DEFAULT bump(1)", "INSERT INTO v (id) VALUES (1)"},
		{"set default action", onlyPostgres, bump + " ;; CREATE TABLE p (id bigint PRIMARY KEY) ;; INSERT INTO p VALUES (1),(2) ;; CREATE TABLE c (p bigint DEFAULT bump(1) REFERENCES p ON DELETE SET DEFAULT) ;; INSERT INTO c VALUES (2)", "DELETE FROM p WHERE id = 2"},
		{"composite domain", onlyPostgres, bump + " ;; CREATE DOMAIN d AS bigint CHECK (bump(VALUE) > 0) ;; CREATE TYPE c AS (v d) ;; ALTER TABLE events ADD v c", "UPDATE events SET v = '(1)'"},
		{"atomic body", onlyPostgres, "CREATE FUNCTION f() RETURNS void LANGUAGE sql BEGIN ATOMIC UPDATE items SET stock = 5; END", "SELECT f()"},
		{"query_to_xml", onlyPostgres, bump, "SELECT query_to_xml('SELECT bump(1)', true, true, '')"},
		{"renamed function", onlyPostgres, bump, "ALTER FUNCTION bump RENAME TO reverse ;; SELECT reverse(1::bigint)"},
		{"temp function", onlyPostgres, "", "CREATE FUNCTION pg_temp.f() RETURNS void LANGUAGE sql AS 'UPDATE items SET stock = 5' ;; READ ;; SELECT pg_temp.f()"},
		{"temp view", onlyPostgres, "", "CREATE TEMP VIEW v AS SELECT * FROM items ;; READ ;; UPDATE v SET stock = 5"},
		{"temp table trigger", onlyPostgres, bump + triggerFunction, "CREATE TEMP TABLE c (id int) ;; CREATE TRIGGER g AFTER INSERT ON c EXECUTE FUNCTION tf() ;; READ ;; INSERT INTO c VALUES (1)"},
		{"temp table default", onlyPostgres, bump, "CREATE TEMP TABLE c (id int, n bigint DEFAULT bump(1)) ;; READ ;; INSERT INTO c (id) VALUES (1)"},
		{"prepare execute", onlyPostgres, "", "PREPARE p AS UPDATE items SET stock = 5 ;; READ ;; EXECUTE p"},
		{"inherit", onlyPostgres, "CREATE TABLE c (LIKE items) ;; INSERT INTO c VALUES (3,'c',3)", "ALTER TABLE c INHERIT items"},
		{"view in transaction", onlyPostgres, "", "BEGIN ;; CREATE VIEW v AS SELECT * FROM items ;; COMMIT ;; UPDATE v SET stock = 5"},
		{"unicode name", onlyPostgres, "", `UPDATE U&"it\0065ms" SET stock = 5`},
		{"do", onlyMariaDB, mysqlBump, "DO bump(1)"},
		{"set", onlyMariaDB, mysqlBump, "SET @a = bump(1)"},
		{"set from view", onlyMariaDB, mysqlBump + " ;; CREATE VIEW v AS SELECT bump(1) AS n", "SET @a = (SELECT n FROM v)"},
		{"insert_id", onlyMariaDB, "", "SET insert_id = 3 ;; INSERT INTO items (name) VALUES ('x')"},
		{"last_insert_id argument", onlyMariaDB, "", "BEGIN ;; INSERT INTO items (stock) VALUES (LAST_INSERT_ID(77)) ;; COMMIT"},
		{"lock tables", onlyMariaDB, "", "SET autocommit = 0 ;; UPDATE items SET stock = 5 ;; READ ;; LOCK TABLES items READ ;; UNLOCK TABLES"},
		{"temp trigger", onlySQLite, "CREATE TABLE events (id int)", "CREATE TEMP TRIGGER g AFTER INSERT ON events BEGIN UPDATE items SET stock = 5; END ;; READ ;; INSERT INTO events VALUES (1)"},
		{"temp view trigger", onlySQLite, "", "CREATE TEMP VIEW v AS SELECT 1 AS id ;; CREATE TEMP TRIGGER g INSTEAD OF INSERT ON v BEGIN UPDATE items SET stock = 5; END ;; READ ;; INSERT INTO v VALUES (1)"},
		{"rowid", onlySQLite, "", "UPDATE items SET _rowid_ = 3 WHERE id = 1"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createItems(t, f, 2)
				testenv.Execute(t, f.plain, splitStatements(c.setup)...)
				reader, writer := f.startInstance(t), f.startInstance(t)
				writer.limitPool(t, 1)
				reads := []read{readFirst[item](1), readFirst[item](3), readAll[queriedItem]("id > 0")}
				warm := func() {
					reader.requireConsistent(t, reads...)
					f.waitForSync(t)
					reader.requireConsistent(t, reads...)
				}
				warm()
				before := reads[2](f.plain)
				require.NoError(t, writer.Connection(func(conn *gorm.DB) error {
					for _, statement := range splitStatements(c.write) {
						if statement == "READ" {
							warm()
						} else {
							testenv.Execute(t, conn, statement)
						}
					}
					return nil
				}))
				require.NotEqual(t, before, reads[2](f.plain))
				reader.requireConsistent(t, reads...)
			}, c.kinds...)
		})
	}
}
