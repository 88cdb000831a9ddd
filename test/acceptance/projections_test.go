package acceptance

import (
	"testing"

	"gorm.io/gorm"
)

func TestProjectionsComeFromTheWholeRow(t *testing.T) {
	type label struct {
		ID   int64
		Name string
	}
	selecting := func(columns any, more ...any) read {
		return readFirst[item](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Select(columns, more...) })
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 3)
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 1, selecting("id", "name"))
		inst.requireQueryCount(t, 0, readFirst[item](1))
		inst.requireQueryCount(t, 1, readAll[item](makeIDRange(1, 4)))
		for name, r := range map[string]read{
			"field names":    selecting("Stock", "Name"),
			"slice":          selecting([]string{"name"}),
			"one string":     selecting("id, name"),
			"star":           selecting("*"),
			"omit":           readFirst[item](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Omit("name") }),
			"query fields":   readFirst[item](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Session(&gorm.Session{QueryFields: true}) }),
			"smaller struct": newRead(func(db *gorm.DB, l *label) *gorm.DB { return db.Model(&item{}).First(l, 2) }),
			"smaller list": newRead(func(db *gorm.DB, l *[]label) *gorm.DB {
				return db.Model(&item{}).Order("id").Find(l, makeIDRange(1, 4))
			}),
			"map":         newRead(func(db *gorm.DB, m *map[string]any) *gorm.DB { return db.Model(&item{}).First(m, 2) }),
			"missing map": newRead(func(db *gorm.DB, m *map[string]any) *gorm.DB { return db.Model(&item{}).First(m, 4) }),
			"maps": newRead(func(db *gorm.DB, m *[]map[string]any) *gorm.DB {
				return db.Model(&item{}).Order("id").Find(m, makeIDRange(1, 4))
			}),
			"pluck": newRead(func(db *gorm.DB, names *[]string) *gorm.DB {
				return db.Model(&item{}).Where("id IN ?", makeIDRange(1, 4)).Order("id DESC").Pluck("name", names)
			}),
			"pluck one": newRead(func(db *gorm.DB, n *int64) *gorm.DB { return db.Model(&item{}).Where("id = ?", 3).Pluck("stock", n) }),
		} {
			t.Run(name, func(t *testing.T) { inst.requireQueryCount(t, 0, r) })
		}
		inst.requireBypass(t, selecting("nowhere"), selecting("name AS stock"), selecting("upper(name) AS name"))
		inst.requireConsistent(t, newRead(func(db *gorm.DB, stocks *[]int64) *gorm.DB {
			return db.Model(&item{}).Distinct().Where("id IN ?", makeIDRange(1, 3)).Pluck("stock", stocks)
		}))
	})
}
