package acceptance

import (
	"context"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

func withPreload(name string, args ...any) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB { return db.Preload(name, args...) }
}

func TestPreloads(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createShop(t, f)
		inst, readProduct := f.startInstance(t), readFirst[product](1)
		inst.requireQueryCount(t, 1, readProduct, readProduct.withScope(withPreload("Brand")), readProduct.withScope(withPreload("Reviews")))
		inst.requireQueryCount(t, 0, readProduct, readProduct.withScope(withPreload("Brand")), readProduct.withScope(withPreload("Reviews")), readFirst[brand](1),
			newValueRead(func(db *gorm.DB) (product, error) {
				return gorm.G[product](db).Preload("Brand", nil).Where("id = ?", 1).First(context.Background())
			}))
		inst.requireCached(t, readAll[product](makeIDRange(1, 2)).withScope(withPreload("Brand")), readProduct.withScope(withPreload("Reviews", "stars > ?", 4)))
		inst.requireConsistent(t, readProduct.withScope(withPreload("Brand", "name <> ?", "Acme")))

		// The join table has no tag, so each read queries it.
		inst.requireQueryCount(t, 2, readProduct.withScope(withPreload("Topics")))
		inst.requireQueryCount(t, 1, readProduct.withScope(withPreload("Topics")), readProduct.withScope(withPreload(clause.Associations)))
	})
}

func TestAssociationMode(t *testing.T) {
	getAssociation := func(db *gorm.DB, name string) *gorm.Association { return db.Model(&product{ID: 1}).Association(name) }
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createShop(t, f)
		reader := f.startInstance(t)
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{
			{"append new", func(db *gorm.DB) error { return getAssociation(db, "Reviews").Append(&review{Stars: 1}) }},
			{"append another's", func(db *gorm.DB) error { return getAssociation(db, "Reviews").Append(&review{ID: 3}) }},
			{"delete", func(db *gorm.DB) error { return getAssociation(db, "Reviews").Delete(&review{ID: 1}) }},
			{"replace", func(db *gorm.DB) error { return getAssociation(db, "Reviews").Replace(&review{ID: 1}, &review{ID: 2}) }},
			{"unscoped delete", func(db *gorm.DB) error { return getAssociation(db, "Reviews").Unscoped().Delete(&review{ID: 2}) }},
			{"clear", func(db *gorm.DB) error { return getAssociation(db, "Reviews").Clear() }},
			{"append many-to-many", func(db *gorm.DB) error { return getAssociation(db, "Topics").Append(&topic{Name: "new"}) }},
			{"replace many-to-many", func(db *gorm.DB) error { return getAssociation(db, "Topics").Replace(&topic{ID: 2}) }},
			{"clear belongs-to", func(db *gorm.DB) error { return getAssociation(db, "Brand").Clear() }},
			{"full save", func(db *gorm.DB) error {
				return db.Session(&gorm.Session{FullSaveAssociations: true}).
					Save(&product{ID: 2, Slug: "lamp", Brand: &brand{ID: 2, Name: "saved"}, Reviews: []review{{ID: 3, Stars: 2}}}).Error
			}},
			{"delete with", func(db *gorm.DB) error { return db.Select("Reviews").Delete(&product{ID: 2}).Error }},
		}, reader.requireConsistent,
			readAll[product](makeIDRange(1, 2)).withScope(withPreload(clause.Associations)), readAll[review](makeIDRange(1, 5)), readAll[topic](makeIDRange(1, 4)),
			newValueRead(func(db *gorm.DB) (int64, error) { return getAssociation(db, "Reviews").Count(), nil }),
			newValueRead(func(db *gorm.DB) (int64, error) { return getAssociation(db, "Topics").Count(), nil }),
		)
		reader.requireCached(t, readAll[review](makeIDRange(1, 5)))
	})
}
