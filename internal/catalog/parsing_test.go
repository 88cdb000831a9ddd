package catalog

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/internal/sqltext"
)

func TestBooleansAreParsed(t *testing.T) {
	for _, off := range []string{"OFF", "off", "0", "false", "f", "NO", ""} {
		require.False(t, textRow{off}.getBool(0), off)
		variables := mysqlVariables{"read_only": off, "innodb_read_only": off, "wsrep_on": off, "autocommit": "1"}
		require.Empty(t, variables.findUntrustedCause(), off)
		require.Contains(t, mysqlVariables{"autocommit": off}.findUntrustedCause(), "autocommit", off)
	}
	for _, on := range []string{"ON", "on", "1", "2", "TRUE", "t", "YES", "\x01"} {
		require.True(t, textRow{on}.getBool(0), on)
		require.Equal(t, reasonReplica, mysqlVariables{"innodb_read_only": on}.findUntrustedCause(), on)
		require.Empty(t, mysqlVariables{"autocommit": on}.findUntrustedCause(), on)
	}
}

func TestMultiPrimaryGroupNeedsConsistentReads(t *testing.T) {
	variables := mysqlVariables{"group_replication_group_name": "g", "group_replication_single_primary_mode": "OFF", "group_replication_consistency": "EVENTUAL"}
	require.Equal(t, reasonGroupMember, variables.findUntrustedCause())
	variables["group_replication_consistency"] = "BEFORE"
	require.Empty(t, variables.findUntrustedCause())
}

func FuzzDDL(f *testing.F) {
	f.Add("CREATE TRIGGER g AFTER UPDATE ON t BEGIN UPDATE t SET a = (1) WHERE t.id = NEW.id AND 1; DELETE FROM u; END")
	f.Add("CREATE TABLE t ([a] text COLLATE 'x' UNIQUE ON CONFLICT REPLACE, CHECK (a)) -- c")
	f.Add(`CREATE VIEW "a.b" (x) AS SELECT 1`)
	f.Fuzz(func(t *testing.T, ddl string) {
		parseColumnCollations(ddl)
		replacesOnConflict(ddl)
		require.True(t, strings.HasSuffix(ddl, extractViewQuery(ddl)))
		require.Contains(t, ddl, sqltext.ParseName(ddl).Table)
		on, _, selfUpdates := parseTrigger(ddl, "t")
		require.NotZero(t, on)
		for _, update := range selfUpdates {
			require.NotEmpty(t, update.assignedColumns)
			require.NotEmpty(t, update.matchedColumns)
		}
	})
}

func FuzzReadNodeTree(f *testing.F) {
	f.Add(`({QUERY :commandType 4 :resultRelation 1 :rtable ({RANGETBLENTRY :eref {ALIAS :aliasname a\ \}} :relid 7})})`, `[["table ","7","s","t"]]`)
	f.Add(`} {QUERY :resultRelation 2} \`, `[]`)
	f.Fuzz(func(t *testing.T, tree, references string) {
		script := readNodeTree(tree, references)
		for _, w := range script.Writes {
			require.Contains(t, script.Reads, w.Table)
			require.NotZero(t, w.Op)
		}
	})
}

func TestParseSearchPath(t *testing.T) {
	for setting, expected := range map[string][]string{
		`"$user", public`: {"ann", "public"}, `Tenant,public`: {"tenant", "public"}, `"A, ""b""" ,c`: {`A, "b"`, "c"}, `""`: nil, ``: nil,
	} {
		require.Equal(t, expected, parseSearchPath(setting, "ann"), setting)
	}
}

func FuzzParseSearchPath(f *testing.F) {
	f.Add(`a, "b"`)
	f.Fuzz(func(t *testing.T, schema string) {
		parseSearchPath(schema, "ann")
		if schema != "" && schema != "$user" {
			require.Equal(t, []string{schema, "public"}, parseSearchPath(`"`+strings.ReplaceAll(schema, `"`, `""`)+`", public`, "ann"))
		}
	})
}

func TestMayHaveLostEscapes(t *testing.T) {
	for text, expected := range map[string]bool{`f('a', "b");`: false, `'it's'`: true, `'a\'; f('')`: true, `"a"b", NEW.x = "c"d"`: true} {
		require.Equal(t, expected, mayHaveLostEscapes(text), text)
	}
}

func TestZoneRulesDifferForTheSameName(t *testing.T) {
	require.NotEqual(t, sampleZoneOffsets(time.FixedZone("Local", 0)), sampleZoneOffsets(time.FixedZone("Local", 3600)))
}
