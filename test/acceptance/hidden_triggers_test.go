package acceptance

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// connectWithGrants returns the fixture connected as a new user. In statements, {user}, {role} and {db}
// expand to that user, a new role and the database.
func connectWithGrants(t *testing.T, f *fixture, statements ...string) *fixture {
	database := f.plain.Migrator().CurrentDatabase()
	user := database + "_user"
	names := strings.NewReplacer("{user}", user, "{role}", database+"_role", "{db}", database)
	for _, statement := range append([]string{"CREATE USER {user}", "CREATE ROLE {role}"}, statements...) {
		testenv.Execute(t, f.plain, names.Replace(statement))
	}
	restricted := newFixture(t, &testenv.Database{Kind: f.Kind, DSN: user + f.DSN[strings.Index(f.DSN, "@"):]}, f.redis)
	restricted.caches = f.caches
	return restricted
}

func TestHiddenTriggersInvalidateConservatively(t *testing.T) {
	const readOnly = "GRANT SELECT ON {db}.* TO {user}"
	declared := map[string][]string{"sales": {"items"}, "items": {}, "orders": {}}
	for name, c := range map[string]struct {
		grants   []string
		declared map[string][]string
		// isPrecise is set if a write to sales or orders leaves brands cached.
		isPrecise bool
	}{
		"no privilege":      {[]string{readOnly}, nil, false},
		"one table visible": {[]string{"GRANT SELECT ON items TO {user}", "GRANT SELECT ON brands TO {user}"}, nil, false},
		"inactive role":     {[]string{readOnly, "GRANT TRIGGER ON {db}.* TO {role}", "GRANT {role} TO {user}"}, nil, false},
		"declared":          {[]string{readOnly}, declared, true},
		"schema grant":      {[]string{"GRANT SELECT, TRIGGER ON {db}.* TO {user}"}, nil, true},
		"table grants": {[]string{readOnly, "GRANT TRIGGER ON sales TO {user}", "GRANT TRIGGER ON items TO {user}",
			"GRANT TRIGGER ON orders TO {user}"}, nil, true},
		"active role": {[]string{readOnly, "GRANT TRIGGER ON {db}.* TO {role}", "GRANT {role} TO {user}", "SET DEFAULT ROLE {role} TO {user}"}, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createSales(t, f)
				createTrigger(t, f, f.plain, "sell", "AFTER INSERT ON sales", sellOne)
				if last := &c.grants[len(c.grants)-1]; !testenv.IsMySQL(f.plain) && strings.HasPrefix(*last, "SET DEFAULT") {
					*last = strings.Replace(*last, " TO ", " FOR ", 1)
				}
				reader := connectWithGrants(t, f, c.grants...).startInstanceWith(t, instanceOptions{cache: gormcache.Config{Triggers: c.declared}})
				writer := f.startInstance(t)
				reader.requireCached(t, readFirst[item](1), readFirst[brand](1))
				testenv.Execute(t, writer.DB, "INSERT INTO sales VALUES (1)", "INSERT INTO orders VALUES (1)")
				reader.requireQueryCount(t, 1, readFirst[item](1))
				if c.isPrecise {
					reader.requireQueryCount(t, 0, readFirst[brand](1))
				}
			}, onlyMariaDB...)
		})
	}
}

func TestTriggerThatIsHiddenFromAWriter(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createSales(t, f)
		createTrigger(t, f, f.plain, "sell", "AFTER INSERT ON sales", sellOne)
		for _, privilege := range []string{"INSERT", "UPDATE", "DELETE"} {
			reader := connectWithGrants(t, f, "GRANT SELECT, "+privilege+" ON {db}.* TO {user}").startInstance(t)
			verifyAfterEachWrite(t, f.startInstance(t), []writeStep{newSQLStep("INSERT INTO sales VALUES (1)")}, reader.requireCached, readFirst[item](1))
			require.NoError(t, reader.cache.Close())
			database := f.plain.Migrator().CurrentDatabase()
			testenv.Execute(t, f.startInstance(t).DB, "DROP USER "+database+"_user", "DROP ROLE "+database+"_role", "DROP TRIGGER IF EXISTS absent")
		}
	}, onlyMariaDB...)
}

func TestTriggerHiddenByAPartialRevoke(t *testing.T) {
	for name, declared := range map[string]map[string][]string{"declared": {"sales": {"items"}}, "undeclared": nil} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createSales(t, f)
				createTrigger(t, f, f.plain, "sell", "AFTER INSERT ON sales", sellOne)
				grants := []string{"GRANT SELECT, INSERT, UPDATE ON *.* TO {user}"} // MariaDB has no partial revokes
				if testenv.IsMySQL(f.plain) {
					grants = append(grants, "SET GLOBAL partial_revokes = ON", "GRANT TRIGGER ON *.* TO {user}", "REVOKE TRIGGER ON {db}.* FROM {user}")
				}
				restricted, options := connectWithGrants(t, f, grants...), instanceOptions{cache: gormcache.Config{Triggers: declared}}
				verifyAfterEachWrite(t, restricted.startInstanceWith(t, options), []writeStep{newSQLStep("INSERT INTO sales VALUES (1)")}, restricted.startInstanceWith(t, options).requireCached, readFirst[item](1))
			}, onlyMariaDB...)
		})
	}
}

func TestViewWithAHiddenDefinition(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createEvents(t, f)
		createMemos(t, f)
		testenv.Execute(t, f.plain, buildWriterFunctionDDL(f, "bump"), "CREATE VIEW bumps AS SELECT bump(id) AS n FROM events",
			"CREATE VIEW memo_views AS SELECT id FROM memos WHERE created_at < now()")
		restricted := connectWithGrants(t, f, "GRANT SELECT, TRIGGER ON {db}.* TO {user}")
		writer, reader := restricted.startInstance(t), restricted.startInstanceWith(t, memoViewOptions)
		reader.requireBypass(t, readAll[memoView]())
		requireItemInvalidated(t, reader, func() { testenv.Execute(t, writer.DB, "SELECT n FROM bumps") })
	}, onlyMariaDB...)
}
