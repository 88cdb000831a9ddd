package acceptance

import (
	"errors"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

type page struct {
	Product product
	Reviews int64
}

func readProductPage(slug string) read {
	return newRead(func(db *gorm.DB, p *page) *gorm.DB {
		if result := db.Preload("Brand").Where("slug = ?", slug).First(&p.Product); result.Error != nil {
			return result
		}
		return db.Model(&review{}).Where("product_id = ?", p.Product.ID).Count(&p.Reviews)
	})
}

func TestProductPageIsCachedAndConsistentAfterEveryWrite(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createShop(t, f)
		reader := f.startInstance(t)
		reader.requireQueryCount(t, 3, readProductPage("kettle"))
		reader.requireQueryCount(t, 0, readProductPage("kettle"))
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{
			{"price", func(db *gorm.DB) error { return db.Model(&product{ID: 1}).Update("price", 25).Error }},
			{"brand's name", func(db *gorm.DB) error { return db.Save(&brand{ID: 1, Name: "Acme Ltd"}).Error }},
			{"new review", func(db *gorm.DB) error { return db.Create(&review{ProductID: new(int64(1))}).Error }},
			{"review deleted", func(db *gorm.DB) error { return db.Delete(&review{}, 1).Error }},
			{"other brand", func(db *gorm.DB) error { return db.Model(&product{ID: 1}).Association("Brand").Replace(&brand{ID: 2}) }},
			{"upsert", func(db *gorm.DB) error {
				return db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&brand{ID: 2, Name: "Lux 2"}).Error
			}},
			newSQLStep("UPDATE products SET price = price * 2"),
			newSQLStep("DELETE FROM brands WHERE id = 2"),
			{"slugs swapped", func(db *gorm.DB) error {
				return db.Transaction(func(tx *gorm.DB) error {
					return errors.Join(tx.Model(&product{ID: 1}).Update("slug", "old").Error, tx.Model(&product{ID: 2}).Update("slug", "kettle").Error)
				})
			}},
			{"product deleted", func(db *gorm.DB) error { return db.Delete(&product{}, 2).Error }},
			{"product created", func(db *gorm.DB) error { return db.Create(&product{Slug: "kettle", Brand: &brand{Name: "New"}}).Error }},
		}, reader.requireCached, readProductPage("kettle"))
	})
}
