package acceptance

import (
	"fmt"
	"strings"
	"testing"
	"uuid"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

type country struct {
	Code string `gorm:"primaryKey;size:32" cache:"on"`
	Name string
}

func readByCode(code any) read { return readFirst[country]("code = ?", code) }

func TestStringKeys(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		codes := []string{"abc", "", "a:b", "{a}", "a b", "a,b", "%41", "a", "it's", "*"}
		createTable[country](t, f)
		for i, code := range codes {
			requireNoError(t, f.plain.Exec("INSERT INTO countries VALUES (?, ?)", code, fmt.Sprint("country ", i)))
		}
		inst := f.startInstance(t)
		for _, code := range append(codes, "missing") {
			inst.requireQueryCount(t, 1, readByCode(code))
			inst.requireQueryCount(t, 0, readByCode(code))
		}
		inst.requireQueryCount(t, 0, newRead(func(db *gorm.DB, c *country) *gorm.DB { c.Code = "abc"; return db.First(c) }))
		inst.requireConsistent(t, readByCode("日本"), readByCode("a\x00b"), readByCode("\xff"), readByCode(strings.Repeat("x", 2000)))
	})
}

func TestEquivalentTextKeysStayConsistent(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable[country](t, f)
		writer, reader := f.startInstance(t), f.startInstance(t)
		spellings := []any{"abc", "ABC", "abc ", "ábc"}
		if f.isOneOf(onlyMariaDB) {
			spellings = append(spellings, 0)
		}
		check := func() {
			t.Helper()
			for _, code := range spellings {
				reader.requireConsistent(t, readByCode(code))
			}
			reader.requireCached(t, readByCode("abc"))
		}
		check()
		for i, code := range spellings[:4] {
			requireNoError(t, writer.Create(&country{Code: code.(string), Name: "new"}))
			check()
			for j, other := range spellings[:4] {
				requireNoError(t, writer.Model(&country{}).Where("code = ?", other).Update("name", fmt.Sprint(i, j)))
				check()
			}
			requireNoError(t, writer.Delete(&country{}, "code = ?", code))
			check()
		}
	})
}

func TestEquivalentIntegerKeysStayConsistent(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		writer, reader := f.startInstance(t), f.startInstance(t)
		spellings := []any{1, "1", "01", "+1", " 1", 1.0}
		for i, id := range spellings {
			for _, id := range spellings {
				reader.requireConsistent(t, readFirst[item]("id = ?", id))
			}
			reader.requireCached(t, readFirst[item](1))
			result := writer.Model(&item{}).Where("id = ?", id).Update("stock", i)
			requireNoError(t, result)
			require.EqualValues(t, 1, result.RowsAffected)
		}
		reader.requireQueryCount(t, 1, readFirst[item](1))
	})
}

type token struct {
	ID    string `cache:"on"`
	Owner string
}

func TestUUIDKeys(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		const id = "1b74413f-f3b8-409f-ac47-e8c062e3472a"
		testenv.Execute(t, f.plain, "CREATE TABLE tokens (id "+selectByDialect(f, "text", "uuid", "char(36)")+" PRIMARY KEY, owner text)")
		if f.isOneOf(onlyMariaDB) {
			// MySQL has no such type, and skips the comment.
			testenv.Execute(t, f.plain, "ALTER TABLE tokens /*M!100700 MODIFY id uuid */")
		}
		writer, reader := f.startInstance(t), f.startInstance(t)
		inline := readFirst[token](testenv.ValuerUUID(uuid.MustParse(id)))
		reader.requireCached(t, inline)
		requireNoError(t, writer.Create(&token{ID: id, Owner: "first"}))
		reader.requireQueryCount(t, 1, inline)

		spellings := []string{id, strings.ToUpper(id), strings.ReplaceAll(id, "-", "")}
		for _, written := range spellings {
			requireNoError(t, writer.Model(&token{}).Where("id = ?", written).Update("owner", written))
			for _, queried := range spellings {
				reader.requireConsistent(t, readFirst[token]("id = ?", queried))
			}
			reader.requireCached(t, inline)
		}
		reader.requireConsistent(t, readFirst[token]("id = ?", "not a uuid"))
	})
}

type pair struct {
	A string `gorm:"primaryKey;size:32" cache:"on"`
	B string `gorm:"primaryKey;size:32"`
	N int
}

func TestCompositeKeys(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		pairs := []pair{{"a b", "c", 1}, {"a", "b c", 2}, {"a,b", "c", 3}, {"a", "b,c", 4}, {"a:b", "c", 5}, {"a", "b:c", 6}}
		createTable(t, f, pairs...)
		writer, reader := f.startInstance(t), f.startInstance(t)
		byKey := func(a, b any) read { return readFirst[pair]("a = ? AND b = ?", a, b) }
		for _, p := range pairs {
			reader.requireQueryCount(t, 1, byKey(p.A, p.B))
			reader.requireQueryCount(t, 0,
				byKey(new(p.A), new(p.B)),
				readFirst[pair]("b = ? and a = ?", p.B, p.A),
				readFirst[pair](&pair{A: p.A, B: p.B}),
				readFirst[pair](map[string]any{"a": p.A, "b": p.B}),
				newRead(func(db *gorm.DB, dest *pair) *gorm.DB { dest.A, dest.B = p.A, p.B; return db.First(dest) }),
			)
		}
		// A partial key matches many rows.
		reader.requireBypass(t, newRead(func(db *gorm.DB, all *[]pair) *gorm.DB { return db.Order("n").Find(all, []string{"a"}) }))

		requireNoError(t, writer.Model(&pairs[0]).Update("n", 10))
		reader.requireQueryCount(t, 1, byKey("a b", "c"))
		reader.requireQueryCount(t, 0, byKey("a", "b c"))
		requireNoError(t, writer.Model(&pair{A: "a"}).Update("n", 20))
		reader.requireQueryCount(t, 1, byKey("a", "b c"), byKey("a", "b,c"))
	})
}
