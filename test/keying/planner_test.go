package keying_test

import (
	"database/sql"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/planner"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/test/testenv"
)

// withClause reads member 1 with a clause set as a plugin would set it.
func withClause(name string, change func(*clause.Clause)) readCall {
	return func(db *gorm.DB) {
		db = db.Where("id = ?", 1)
		c := db.Statement.Clauses[name]
		change(&c)
		db.Statement.Clauses[name] = c
		db.Find(&member{})
	}
}

func TestPlan(t *testing.T) {
	type projection struct{ Email string }
	type unknownField struct{ Absent string }
	type Params struct{ Key int }
	id, ids := clause.Column{Table: "members", Name: "id"}, []int{10, 2, -4, 3, 2, 99, 1}
	pairs, comment := [][]any{{2, "a"}, {1, "b"}, {2, "b"}, {"1", "a"}, {9, "z"}}, clause.Expr{SQL: "/* hint */"}
	calls := map[bypass.Reason][]readCall{
		"": {
			firstMember(1), firstMember("2"), firstMember(3), firstMember(99), firstMember(new(1)), firstMember(ids), findMembers(ids),
			firstMember("id = ?", 1), firstMember(" ( (ID=?) )\n", 1), firstMember("members.id = ?", 1), firstMember("id", 1), firstMember("members.id", 1),
			findMembers("id", ids), findMembers("id in ?", []plainID{1, 2}), findMembers("id IN (?)", ids), findMembers("id In(?, ?)", 1, "2"),
			findMembers("id IN (?, ?)", ids, 7), findMembers("id IN ?", [2]*int{new(1), new(2)}), findMembers("id IN ?", []string{"10", "2"}),
			firstMember("id = @i", sql.Named("i", 2), sql.Named("i", 1)), findMembers("id IN (@i) AND org = @o", map[string]any{"i": ids, "o": 1}),
			firstMember("id = @Key", struct{ Params }{Params{2}}),
			firstMember(&member{ID: 1, Org: 1}), firstMember(member{ID: 1, Org: 2}), findMembers(map[string]any{"id": ids, "active": true}),
			firstMember(map[string]any{"id": 1, "score": nil}), firstMember(map[string]any{"id": 1, "deleted_at": (*int)(nil)}),
			firstMember("id = ? and org = 1 AND active = TRUE", 1), findMembers("id IN ? AND org IN (3, 2) AND deleted_at is null", ids),
			firstMember("id = ? AND id = ?", 1, 2), findMembers("(id, org) IN ?", [][]int{{1, 1}, {2, 2}}),
			firstMember("email = ?", "a"), firstMember("email = ?", "B"), firstMember("email = ?", "c"), findMembers("email IN ?", []string{"j", "a", "A", "a"}),
			firstMember(&member{Org: 1, Order: 2}), findMembers(map[string]any{"org": 1, "order": ids}),
			findSeats("hall = ? AND code = ?", 2, "b"), findSeats("code IN ? AND hall = ?", []string{"b", "a"}, 1), findSeats("(hall,code) IN ?", pairs),
			findSeats("(code, hall) IN (?)", [][]any{{"a", 1}}), findSeats(clause.IN{Column: []string{"hall", "code"}, Values: []any{pairs[0]}}),
			findMembers(clause.Eq{Column: id, Value: 1}, gorm.Expr("? IS NULL", clause.Column{Name: "deleted_at"})), findMembers("? = ?", id, 1),
			func(db *gorm.DB) { db.First(&member{ID: 2}) },
			func(db *gorm.DB) { db.First(&member{ID: 2}, 1) },
			func(db *gorm.DB) { db.Last(&seat{Hall: 1, Code: "b"}) },
			func(db *gorm.DB) { db.First(&seat{Code: "b"}, 1) },
			func(db *gorm.DB) { db.Model(&member{ID: 99}).Take(&member{}, 1) },
			func(db *gorm.DB) { db.Unscoped().Last(&member{}, []int{1, 3}) },
			func(db *gorm.DB) { db.Unscoped().Find(&[]seat{}, "(hall, code) IN ?", pairs) },
			func(db *gorm.DB) { db.Table("members").Where(db.Where("org = ?", 1).Where("id", 2)).Take(&member{}) },
			func(db *gorm.DB) { db.Where(db.Statement.Quote(id)+" = ?", 1).Order("email").Take(&member{}) },
			func(db *gorm.DB) { db.Order("members.id DESC, org").Limit(3).Find(&[]member{}, ids) },
			func(db *gorm.DB) { db.Order("id asc").Order("org desc").Limit(-1).Find(&[]member{}, ids) },
			func(db *gorm.DB) { db.Limit(0).Find(&[]member{}, 1) },
			func(db *gorm.DB) { db.Limit(6).Find(&[]member{}, ids) },
			func(db *gorm.DB) { db.Select("Email", "id").First(&member{}, 1) },
			func(db *gorm.DB) { db.Select("email, members.org").Find(&[]member{}, ids) },
			func(db *gorm.DB) { db.Select("*").First(&member{}, 1) },
			func(db *gorm.DB) { db.Omit("score").First(&member{}, 1) },
			func(db *gorm.DB) { db.Session(&gorm.Session{QueryFields: true}).First(&member{}, 1) },
			func(db *gorm.DB) { db.Model(&member{}).Find(&[]*projection{}, ids) },
			func(db *gorm.DB) { db.Model(&member{}).First(&map[string]any{}, 1) },
			func(db *gorm.DB) { db.Model(&member{}).Find(&[]map[string]any{}, ids) },
			func(db *gorm.DB) { db.Model(&member{}).Where(ids).Pluck("email", &[]string{}) },
			func(db *gorm.DB) { _, _ = gorm.G[member](db).Where("id = ?", 1).First(t.Context()) },
			func(db *gorm.DB) { db.Preload("Member").Find(&[]ticket{}) },
			func(db *gorm.DB) { db.Preload("Seat").Find(&[]ticket{}) },
			func(db *gorm.DB) { db.Preload("Guests").Find(&[]ticket{}) },
			withClause("gorm:db_resolver:using", func(c *clause.Clause) { c.Expression = comment }),
		},
		bypass.NoKey: {
			firstMember(), firstMember(nil), findMembers([]int{}), findMembers("id IN ?", []int{}), firstMember("id = 1"), firstMember("org = ?", 1),
			firstMember("score = ?", 1), firstMember("id", nil), findSeats(1), findSeats("hall IN ? AND code IN ?", ids, []string{"a", "b"}),
		},
		bypass.OtherCondition: {
			firstMember("abc"), firstMember("id = ? OR id = ?", 1, 2), firstMember("id = ?\nOR\norg = 1", 4), firstMember("id > ?", 1),
			firstMember("NOT id = ?", 1), firstMember("id = ? + 1", 1), firstMember("id = ? -- x", 1), firstMember("id = ?\x00", 1), firstMember("(id = ?", 1),
			firstMember("id = ?)", 1), firstMember("id = ?AND org = 1", 1), firstMember("id = ?", 1, 2), firstMember("id = ? AND org = ?", 1),
			firstMember("id = ? AND score = ?", 1, 0), firstMember("id = ? AND order = ?", 1, 1), firstMember("id = ? AND absent IS NULL", 1),
			firstMember("id = ? AND deleted_at IS NOT NULL", 3), firstMember("email = ? AND id IS NULL", "a"), firstMember("other.id = ?", 1),
			firstMember("x.members.id = ?", 1), firstMember("other.id", 1), firstMember("id = @i\tAND org = 1", sql.Named("i", 1)), firstMember("? = ?", "id", 1),
			firstMember(clause.Eq{Column: clause.Column{Name: "id", Alias: "x"}, Value: 1}),
			firstMember(clause.Expr{SQL: "id IN ?", Vars: []any{ids}, WithoutParentheses: true}),
			func(db *gorm.DB) { db.Where(1).Or(2).Find(&[]member{}) },
			func(db *gorm.DB) { db.Where(1).Or(2).Find(&[]seat{}) },
			func(db *gorm.DB) { db.Not(2).Find(&member{ID: 1}) },
		},
		bypass.UnkeyableValue: {
			firstMember("01"), findMembers([]string{"1", "02"}), firstMember("id = ?", 1.5), firstMember("id = ?", nil), firstMember("id = ?", ids), firstMember("id IN ?", 1),
			firstMember("id IN ( ? )", ids), firstMember("id IN ?", []byte{1}), firstMember("id IN (?)", []byte{1}), firstMember("id", []int16{1}),
			firstMember("id = ?", gorm.Expr("1")), firstMember("id = ?", sqlValuer(1)), firstMember("id IN ?", []float32{1}), firstMember("id = @j", sql.Named("i", 1)),
			firstMember("id = ? AND email = ?", 1, 0), findMembers("id IN ?", []any{1, nil}), findSeats("(hall, code) IN ?", [][]any{{1}}),
			findSeats("(hall, code) IN (?)", pairs[0]),
		},
		bypass.TooLarge: {findMembers("id IN ?", make([]int, planner.MaxLookupKeys+1)), findMembers("id IN (?, ?)", make([]int, planner.MaxLookupKeys), 1)},
		bypass.Locking: {func(db *gorm.DB) {
			db.Clauses(clause.Locking{Strength: "UPDATE"}).Joins("JOIN seats ON 1 = 1").First(&member{}, 1)
		}},
		bypass.RawSQL: {func(db *gorm.DB) { db.Raw("SELECT * FROM members").Find(&member{}, 1) }},
		bypass.Joined: {func(db *gorm.DB) { db.Joins("JOIN seats ON 1 = 1").Find(&[]member{}, 1) }},
		bypass.OtherOrder: {
			firstMember("email IN ?", []string{"a", "b"}),
			func(db *gorm.DB) { db.Order("org").Find(&[]member{}, ids) },
			func(db *gorm.DB) { db.Order("absent").First(&member{}, 1) },
			func(db *gorm.DB) { db.Order(clause.OrderBy{Expression: gorm.Expr("id DESC")}).Find(&[]member{}, ids) },
		},
		bypass.Aggregated: {
			func(db *gorm.DB) { db.Model(&member{}).Where(1).Count(new(int64)) },
			func(db *gorm.DB) { db.Distinct("org").Find(&[]member{}, ids) },
			func(db *gorm.DB) { db.Group("id").Find(&[]member{}, ids) },
		},
		bypass.CustomClause: {
			withClause("SELECT", func(c *clause.Clause) { c.BeforeExpression = comment }),
			withClause("WHERE", func(c *clause.Clause) { c.AfterNameExpression = comment }),
			withClause("FROM", func(c *clause.Clause) { c.AfterExpression = comment }),
			withClause("WHERE", func(c *clause.Clause) { c.Builder = func(clause.Clause, clause.Builder) {} }),
			withClause("TIMEOUT", func(*clause.Clause) {}),
			func(db *gorm.DB) {
				db.ClauseBuilders["WHERE"] = func(clause.Clause, clause.Builder) {}
				defer delete(db.ClauseBuilders, "WHERE")
				db.First(&member{}, 1)
			},
			func(db *gorm.DB) {
				db = db.Where(1)
				db.Statement.BuildClauses = []string{"SELECT", "FROM"}
				db.Find(&[]member{})
			},
		},
		bypass.OtherColumns: {
			func(db *gorm.DB) { db.Select("id + 1").First(&member{}, 1) },
			func(db *gorm.DB) { db.Select("org AS id").First(&member{}, 1) },
			func(db *gorm.DB) { db.Select("members.EMAIL").First(&member{}, 1) },
			func(db *gorm.DB) { db.Select("coalesce(org, ?)", 1).First(&member{}, 1) },
			func(db *gorm.DB) { db.Model(&member{}).Where(1).Pluck("members.EMAIL", &[]string{}) },
			func(db *gorm.DB) { db.Model(&member{}).First(&unknownField{}, 1) },
			func(db *gorm.DB) { db.Table("members").Take(&projection{}, "id = ?", 1) },
		},
		bypass.Paged: {
			func(db *gorm.DB) { db.Offset(1).First(&member{}, 1) },
			func(db *gorm.DB) { db.Limit(5).Find(&[]member{}, ids) },
			func(db *gorm.DB) { db.Find(&member{}, ids) },
			func(db *gorm.DB) { db.Find(&[2]member{}, ids) },
		},
	}
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		f := newPlannerFixture(t, d)
		for expected, list := range calls {
			for i, call := range list {
				assert.Equal(t, expected, f.run(t, call), "call %d: %.200q", i, f.plannedSQL.Statements())
			}
		}
		assert.Equal(t, d.Kind != testenv.MariaDB, f.run(t, firstMember(`"id" = ?`, 1)) == "")
		assert.Equal(t, d.Kind != testenv.Postgres, f.run(t, firstMember("`ID` = ?", 1)) == "")
		assert.Equal(t, d.Kind != testenv.Postgres, f.run(t, firstMember("ID", 1)) == "")
		assert.Equal(t, d.Kind != testenv.MariaDB, f.run(t, firstMember("MEMBERS.id = ?", 1)) == "")

		t.Run("random conditions", func(t *testing.T) {
			random, plannedCount := rand.New(rand.NewPCG(1, 2)), 0
			pick := func(from ...string) string { return from[random.IntN(len(from))] }
			for range 400 {
				terms := []string{pick("id = ?", "(id IN ?)", "id IN (?)", "email=?", "(org, id) IN ?")}
				for range random.IntN(3) {
					terms = append(terms, pick("org = ?", "org IN (?,?)", "active = false", "score IS NULL", "id IN ?", "org = 1", "(", "email = ?"))
				}
				conds := []any{strings.Join(terms, pick(" AND ", "\tand\n", " AND ", " OR "))}
				for range strings.Count(conds[0].(string), "?") {
					conds = append(conds, []any{1, 1, 2, "1", "a", ids, ids, [][]int{{1, 1}, {1, 2}}}[random.IntN(8)])
				}
				if f.run(t, findMembers(conds...)) == "" {
					plannedCount++
				}
			}
			assert.Greater(t, plannedCount, 40)
		})

		t.Run("a statement reused after a hit", func(t *testing.T) {
			f.t = t
			for _, dest := range []func() any{
				func() any { return &member{} }, func() any { return &member{ID: 1} }, func() any { return &seat{} },
			} {
				for _, next := range []readCall{
					func(db *gorm.DB) { db.Unscoped().Find(dest()) },
					func(db *gorm.DB) { db.Or("1 = ?", 0).Omit("score", "gone").Find(dest()) },
					func(db *gorm.DB) { db.Model(dest()).Where("1 = 0").Updates(map[string]any{"org": 1}) },
				} {
					var sent [2][]string
					for i, counter := range []*testenv.Counter{f.plainSQL, f.plannedSQL} {
						db := []*gorm.DB{f.plain, f.planned}[i].Where(1)
						if _, ok := dest().(*seat); ok {
							db = db.Where("code = ?", "a")
						}
						f.skipQuery = true
						db.Find(dest())
						assert.True(t, i == 0 || f.reason == "", f.reason)
						f.skipQuery = false
						counter.Reset()
						next(db)
						sent[i] = counter.Statements()
					}
					assert.NotEmpty(t, sent[0])
					assert.Equal(t, sent[0], sent[1])
				}
			}
		})
	})
}

func TestFindTableName(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		db, _ := d.Open(t)
		for table, expected := range map[string]sqltext.Name{
			"": {Table: "members"}, "Items": {Table: "Items"}, "a.b": {Schema: "a", Table: "b"}, " " + db.Statement.Quote("a b"): {Table: "a b"},
			"users AS members": {}, "users members": {}, "(SELECT 1) AS x": {}, "a.b.c": {}, "`a`, `b`": {}, "`a` `b`": {},
		} {
			stmt := db.Table(table).Statement
			require.NoError(t, stmt.Parse(&member{}))
			name, ok := planner.FindTableName(stmt)
			assert.True(t, ok == (expected.Table != "") && (!ok || name == expected), "%q: %v %v", table, name, ok)
		}
		_, ok := planner.FindTableName(db.Table("a").Clauses(clause.From{Tables: []clause.Table{{Name: "b"}}}).Statement)
		assert.False(t, ok)
		_, ok = planner.FindTableName(db.Table(` "a"`).Statement)
		assert.Equal(t, d.Kind != testenv.MariaDB, ok)
	})
}

// Whatever is understood must be valid SQL that finds the same rows.
func FuzzFragment(f *testing.F) {
	for _, seed := range []string{
		"id = ?", "(members.id IN (?, ?) AND `org` = 1)", `(org, "order") IN ? and deleted_at IS NULL`, "id=? AND active = true", "id desc, org",
	} {
		f.Add(seed, uint16(0))
		f.Add(seed, uint16(2))
	}
	fixture := newPlannerFixture(f, testenv.NewDatabase(f, testenv.SQLite))
	f.Fuzz(func(t *testing.T, text string, choices uint16) {
		fixture.t = t
		conds := []any{text}
		for range min(strings.Count(text, "?"), 8) {
			conds = append(conds, []any{1, []int{2, 1}, [][]int{{1, 1}, {1, 2}}, "a"}[choices&3])
			choices >>= 2
		}
		fixture.skipOthers = true
		findMembers(conds...)(fixture.planned)
		fixture.planned.Order(text).Find(&[]member{}, []int{2, 1, 10})
		fixture.planned.Select(text).Find(&[]member{}, 1)
	})
}
