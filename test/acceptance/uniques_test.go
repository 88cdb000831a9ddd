package acceptance

import (
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/test/testenv"
)

type member struct {
	ID    int64  `cache:"on"`
	Email string `gorm:"size:64;uniqueIndex"`
	Name  string
	Team  *int64 `gorm:"uniqueIndex:seat"`
	Seat  *int64 `gorm:"uniqueIndex:seat"`
}

func readByEmail(email string) read {
	return readFirst[member]().withScope(withWhere("email = ?", email))
}

func readByPosition(team, seat int64) read {
	return readFirst[member]("team = ? AND seat = ?", team, seat)
}

func createMembers(t *testing.T, f *fixture) {
	createTable(t, f, member{Email: "a", Team: new(int64(1)), Seat: new(int64(1))}, member{Email: "b"}, member{Email: "c"})
}

func TestReadsByUniqueKey(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMembers(t, f)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reads := []read{readByEmail("a"), readByEmail("b"), readByEmail("nobody"), readByPosition(1, 1), readByPosition(1, 2)}
		reader.requireQueryCount(t, 1, reads...)
		reader.requireQueryCount(t, 0, reads...)
		reader.requireQueryCount(t, 0, readFirst[member](&member{Email: "a"}), readFirst[member](map[string]any{"seat": 1, "team": 1}))
		// A unique index admits any number of NULLs.
		reader.requireBypass(t, readAll[member](map[string]any{"team": nil, "seat": nil}), readAll[member]("team = ?", 1))

		requireNoError(t, writer.Model(&member{ID: 1}).Update("name", "Ann"))
		reader.requireQueryCount(t, 0, readByEmail("b"), readByEmail("nobody"))
		reader.requireQueryCount(t, 1, readByEmail("a"))
	})
}

func TestUniqueValueMovesBetweenRows(t *testing.T) {
	setEmail := func(db *gorm.DB, id int64, email any) *gorm.DB {
		return db.Model(&member{ID: id}).Update("email", email)
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMembers(t, f)
		w, reader := f.startInstance(t), f.startInstance(t)
		reads := []read{readByEmail("a"), readByEmail("b"), readByEmail("c"), readByEmail("d"), readByPosition(1, 1), readByPosition(1, 2), readFirst[member](1), readFirst[member](2), readFirst[member](88)}
		reader.requireCached(t, reads...)
		for _, c := range []struct {
			name  string
			write func() *gorm.DB
		}{
			{"changed", func() *gorm.DB { return setEmail(w.DB, 1, "d") }},
			{"taken over", func() *gorm.DB { return setEmail(w.DB, 2, "a") }},
			{"computed", func() *gorm.DB { return setEmail(w.DB, 2, gorm.Expr("lower('B')")) }},
			{"half of an index", func() *gorm.DB { return w.Model(&member{ID: 1}).Update("seat", 2) }},
			{"written by it", func() *gorm.DB { return w.Model(&member{}).Where("email = ?", "b").Update("name", "Bo") }},
			{"freed", func() *gorm.DB { return w.Delete(&member{}, 3) }},
			{"inserted", func() *gorm.DB { return w.Create(&member{Email: "c"}) }},
			{"upsert on it", func() *gorm.DB {
				conflict := clause.OnConflict{Columns: []clause.Column{{Name: "email"}}, DoUpdates: clause.AssignmentColumns([]string{"name"})}
				return w.Clauses(conflict).Create(&member{ID: 88, Email: "b", Name: "upserted"})
			}},
			{"collides", func() *gorm.DB {
				if f.isOneOf(onlyMariaDB) {
					return w.Save(&member{ID: 88, Email: "b", Name: "overwrites row 2"})
				}
				return w.Exec(selectByDialect(f, "REPLACE INTO members (id, email) VALUES (88, 'b')", "UPDATE members SET id = 88 WHERE email = 'b'", ""))
			}},
			{"set to null", func() *gorm.DB { return setEmail(w.DB, 1, nil) }},
		} {
			t.Run(c.name, func(t *testing.T) {
				requireNoError(t, c.write())
				reader.requireCached(t, reads...)
			})
		}
	})
}

type login struct {
	ID   int64 `cache:"on"`
	Name string
}

func TestUniqueKeyUnderACaseInsensitiveCollation(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		if f.isOneOf(onlyPostgres) {
			testenv.Execute(t, f.plain, "CREATE EXTENSION citext")
		}
		testenv.Execute(t, f.plain, "CREATE TABLE logins (id bigint PRIMARY KEY, name "+selectByDialect(f, "text COLLATE NOCASE", "citext", "varchar(32)")+" UNIQUE)")
		writer, reader := f.startInstance(t), f.startInstance(t)
		check := func() {
			t.Helper()
			for _, name := range []string{"ann", "ANN", "Ann ", "änn", "bo"} {
				reader.requireConsistent(t, readFirst[login]("name = ?", name))
			}
			if !f.isOneOf(onlyPostgres) {
				reader.requireCached(t, readFirst[login]("name = ?", "bo"))
			}
		}
		check()
		requireNoError(t, writer.Create(&login{ID: 1, Name: "aNN"}))
		for _, name := range []string{"BO", "Änn", "Bo", "ann  ", "cy"} {
			check()
			requireNoError(t, writer.Model(&login{ID: 1}).Update("name", name))
		}
		check()
	})
}

func TestPartialIndexIsNoUniqueKey(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, login{Name: "ann"}, login{Name: "ann"})
		testenv.Execute(t, f.plain, "CREATE UNIQUE INDEX newer ON logins (name) WHERE id > 1")
		f.startInstance(t).requireBypass(t, readAll[login]("name = ?", "ann"))
	}, notMariaDB...)
}
