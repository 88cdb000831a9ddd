package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestWritesOfNodeTrees(t *testing.T) {
	f := openFixture(t, testenv.Postgres)
	f.createTables("ruled", "upserted", "inserted", "deleted", "counted", "selected", `"odd } name"`)
	f.exec("CREATE FUNCTION count_up() RETURNS int LANGUAGE sql AS 'UPDATE counted SET n = n + 1 RETURNING n'",
		`CREATE RULE r AS ON UPDATE TO ruled WHERE count_up() > 0 DO ALSO (
			INSERT INTO upserted SELECT id AS ":relid", n AS "} {" FROM selected ":resultRelation" ON CONFLICT (id) DO UPDATE SET n = 1;
			INSERT INTO inserted VALUES (1) ON CONFLICT DO NOTHING; DELETE FROM "odd } name")`,
		"CREATE FUNCTION move_rows() RETURNS bigint BEGIN ATOMIC WITH d AS (DELETE FROM deleted RETURNING id) SELECT count(*) FROM d, selected; END")
	f.requireCauses("upserted", "ruled U>IU")
	f.requireCauses("inserted", "ruled U>I")
	f.requireCauses("counted", "ruled U>U")
	f.requireCauses("odd } name", "ruled U>D")
	f.requireCauses("selected")
	require.Equal(t, []string{"move_rows"}, f.describe("deleted").Table.Routines)
	require.Empty(t, f.describe("selected").Table.Routines)
}

func TestPolicyThatCallsAStandardBody(t *testing.T) {
	f := openFixture(t, testenv.Postgres)
	f.createTables("guarded", "members")
	f.exec("CREATE FUNCTION is_member(x int) RETURNS bool STABLE RETURN EXISTS (SELECT FROM members WHERE id = x)",
		"ALTER TABLE guarded ENABLE ROW LEVEL SECURITY", "CREATE POLICY p ON guarded USING (is_member(id))")
	f.requireCauses("guarded", "members IUD>IUD")
	f.exec("CREATE OR REPLACE FUNCTION is_member(x int) RETURNS bool STABLE RETURN EXISTS (SELECT FROM members WHERE now() > '2020-01-01')")
	require.Contains(t, f.describe("guarded").UncacheableReason, "clock")
}
