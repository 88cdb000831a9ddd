package acceptance

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

type shelf struct {
	ID   int64 `cache:"queries"`
	Name string
}

type shelvedItem struct {
	ID        int64 `cache:"queries"`
	Name      string
	ShelfID   int64
	Shelf     shelf
	DeletedAt gorm.DeletedAt
}

// visibleFlag adds a condition each time that GORM applies the model's query clauses.
type visibleFlag bool

func (visibleFlag) QueryClauses(field *schema.Field) []clause.Interface {
	return []clause.Interface{clause.Where{Exprs: []clause.Expression{clause.Eq{Column: field.DBName, Value: true}}}}
}

type flaggedItem struct {
	ID      int64 `cache:"queries"`
	Visible visibleFlag
}

// withStatement makes a read whose outcome includes the clauses that the call leaves
// on its statement, each as the SQL that it would contribute to a later call.
func withStatement[T any](call func(db *gorm.DB, dest *T) *gorm.DB) read {
	return func(db *gorm.DB) readResult {
		var dest T
		result := call(db, &dest)
		stmt := result.Statement
		clauses := []string{fmt.Sprint(stmt.SQL.String(), stmt.Vars, len(stmt.Joins))}
		for name, c := range stmt.Clauses {
			scratch := &gorm.Statement{DB: result, Table: stmt.Table, Schema: stmt.Schema}
			c.Build(scratch)
			clauses = append(clauses, fmt.Sprint(name, ": ", scratch.SQL.String(), scratch.Vars))
		}
		slices.Sort(clauses)
		return readResult{[]any{dest, clauses}, fmt.Sprint(result.Error), result.RowsAffected}
	}
}

func TestPlanningLeavesTheStatementAsGORMDoes(t *testing.T) {
	cached := map[string]read{
		"Joins":           withStatement(func(db *gorm.DB, i *shelvedItem) *gorm.DB { return db.Joins("Shelf").First(i, 1) }),
		"key":             withStatement(func(db *gorm.DB, i *shelvedItem) *gorm.DB { return db.First(i, 1) }),
		"key and Select":  withStatement(func(db *gorm.DB, i *shelvedItem) *gorm.DB { return db.Select("name").First(i, 1) }),
		"destination key": withStatement(func(db *gorm.DB, i *shelvedItem) *gorm.DB { i.ID = 1; return db.First(i) }),
		"Or":              withStatement(func(db *gorm.DB, i *shelvedItem) *gorm.DB { return db.Where("id = 7").Or("id = 1").First(i) }),
		"query clause":    withStatement(func(db *gorm.DB, i *flaggedItem) *gorm.DB { return db.First(i, 1) }),
		"Raw": withStatement(func(db *gorm.DB, i *shelvedItem) *gorm.DB {
			return db.Raw("SELECT * FROM shelved_items WHERE id = ?", 1).Find(i)
		}),
		"reused": withStatement(func(db *gorm.DB, all *[]shelvedItem) *gorm.DB {
			return db.Model(&shelvedItem{}).Joins("Shelf").Count(new(int64)).Find(all)
		}),
	}
	const volatile = "CURRENT_TIMESTAMP IS NOT NULL"
	bypassed := map[string]read{
		"bypassed Joins":        withStatement(func(db *gorm.DB, i *shelvedItem) *gorm.DB { i.ID = 1; return db.Joins("Shelf").First(i, volatile) }),
		"bypassed query clause": withStatement(func(db *gorm.DB, i *flaggedItem) *gorm.DB { return db.First(i, volatile) }),
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f = withoutStatementCache(t, f)
		createTable(t, f, shelvedItem{Name: "kettle", Shelf: shelf{Name: "top"}})
		createTable(t, f, flaggedItem{Visible: true})
		writer, reader := f.startInstance(t), f.startInstance(t)
		if f.isOneOf(onlySQLite) { // the driver gives an idle connection's next query the old columns' names
			for _, db := range []*gorm.DB{reader.DB, f.plain} {
				pool := testenv.GetPool(t, db)
				pool.SetMaxIdleConns(0)
			}
		}
		columnCount := 0
		for _, reads := range []map[string]read{cached, bypassed} {
			for name, r := range reads {
				t.Run(name, func(t *testing.T) {
					check := reader.requireCached
					if bypassed[name] != nil {
						check = reader.requireBypass
					}
					check(t, r)
					// The reader learns of the migration only after planning, and plans again.
					columnCount++
					for _, table := range []string{"shelved_items", "flagged_items"} {
						testenv.Execute(t, writer.DB, fmt.Sprintf("ALTER TABLE %s ADD COLUMN extra_%d integer", table, columnCount))
					}
					check(t, r)
				})
			}
		}
	})
}

func TestInvalidTagOutsideModelsBypassesTheCache(t *testing.T) {
	type foreignTag struct {
		ID int64 `cache:"name"`
	}
	type severalTag struct {
		ID   int64  `cache:"id"`
		Name string `cache:"name"`
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		verifyInvalidTag(t, f, foreignTag{ID: 1}, `unknown key \"name\"`)
		verifyInvalidTag(t, f, severalTag{ID: 1}, "ID and Name")
		verifyInvalidTag(t, f, invalidTagModel{ID: 1}, `unknown key \"tll\"`)
		f.startInstanceWith(t, newModelOptions(gormcache.Tagged(&severalTag{}, "on"))).requireCached(t, readFirst[severalTag](1))
	})
}

func verifyInvalidTag[T any](t *testing.T, f *fixture, row T, expectedCause string) {
	createTable(t, f, row)
	db, counter := f.Open(t)
	var log testenv.LogBuffer
	cache := gormcache.New(gormcache.Config{Redis: f.redis.Client(t), Logger: slog.New(slog.NewTextHandler(&log, nil))})
	require.NoError(t, db.Use(cache))
	defer func() { require.NoError(t, cache.Close()) }()
	inst := &instance{DB: db, fixture: f, cache: cache, counter: counter}

	inst.requireBypass(t, readFirst[T](1).withScope(withContext(gormcache.Bypass(t.Context()))), readFirst[T](1), readFirst[T](2))
	require.EqualValues(t, 4, inst.getTableStats(t).Bypasses["invalid_tag"])
	require.Equal(t, 1, strings.Count(log.String(), "level=ERROR"), log.String())
	require.Contains(t, log.String(), expectedCause)
	require.NoError(t, cache.Ready(t.Context()))
	requireNoError(t, db.Delete(new(T), 1))

	otherDB, _ := f.Open(t)
	require.Error(t, otherDB.Use(f.newCache(t, gormcache.Config{Models: []any{new(T)}})))
}
