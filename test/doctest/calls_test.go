package doctest

import (
	"context"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache"
)

// vars are the variables that the table's calls use.
type vars struct {
	ctx context.Context
	p   Product
	ps  []Product
	b   Brand
	n   int64
	ns  []int64
}

// calls are those of docs/what-is-cached.md, one to a line, as the test reads
// this file to compare them.
var calls = []func(*gorm.DB, *vars){
	func(db *gorm.DB, v *vars) { db.First(&v.p, 1) },
	func(db *gorm.DB, v *vars) { db.First(&v.p, 9) },
	func(db *gorm.DB, v *vars) { db.Where("id = ?", 1).Take(&v.p) },
	func(db *gorm.DB, v *vars) { db.Where(&Product{ID: 1}).Last(&v.p) },
	func(db *gorm.DB, v *vars) { db.Where(map[string]any{"id": 1}).Find(&v.ps) },
	func(db *gorm.DB, v *vars) { db.First(&Product{ID: 1}) },
	func(db *gorm.DB, v *vars) { _, _ = gorm.G[Product](db).Where("id = ?", 1).First(v.ctx) },
	func(db *gorm.DB, v *vars) { db.Unscoped().First(&v.p, 1) },
	func(db *gorm.DB, v *vars) { db.Find(&v.ps, []int{1, 2, 9}) },
	func(db *gorm.DB, v *vars) { db.Order("id DESC").Find(&v.ps, []int{1, 2}) },
	func(db *gorm.DB, v *vars) { db.Where("brand_id = ?", 1).First(&v.p, 1) },
	func(db *gorm.DB, v *vars) { db.Where("slug = ?", "acme").First(&v.b) },
	func(db *gorm.DB, v *vars) { db.Select("id", "price").First(&v.p, 1) },
	func(db *gorm.DB, v *vars) { db.Model(&Product{}).Where("id = ?", 1).Pluck("price", &v.ns) },
	func(db *gorm.DB, v *vars) { db.Preload("Brand").First(&v.p, 1) },
	func(db *gorm.DB, v *vars) { db.Where("brand_id = ?", 1).Find(&v.ps) },
	func(db *gorm.DB, v *vars) { db.Where("price > ?", 5).First(&v.p, 1) },
	func(db *gorm.DB, v *vars) { db.Order("price").Find(&v.ps, []int{1, 2}) },
	func(db *gorm.DB, v *vars) { db.Limit(1).Offset(1).Find(&v.ps, []int{1, 2}) },
	func(db *gorm.DB, v *vars) { db.Model(&Product{}).Count(&v.n) },
	func(db *gorm.DB, v *vars) { db.Preload("Products").First(&v.b, 1) },
	func(db *gorm.DB, v *vars) { db.Joins("Brand").First(&v.p, 1) },
	func(db *gorm.DB, v *vars) { db.Raw("SELECT * FROM products WHERE id = ?", 1).Find(&v.ps) },
	func(db *gorm.DB, v *vars) { db.Where("id IN (SELECT id FROM notes)").Find(&v.ps) },
	func(db *gorm.DB, v *vars) { db.Where("deleted_at < CURRENT_TIMESTAMP").Find(&v.ps) },
	func(db *gorm.DB, v *vars) { db.Model(&Product{}).Where("id = ?", 1).Scan(&v.p) },
	func(db *gorm.DB, v *vars) { db.Clauses(clause.Locking{Strength: "UPDATE"}).First(&v.p, 1) },
	func(db *gorm.DB, v *vars) {
		_ = db.Transaction(func(tx *gorm.DB) error { return tx.First(&v.p, 1).Error })
	},
	func(db *gorm.DB, v *vars) {
		_ = db.Connection(func(tx *gorm.DB) error { return tx.First(&v.p, 1).Error })
	},
	func(db *gorm.DB, v *vars) { db.WithContext(gormcache.Bypass(v.ctx)).First(&v.p, 1) },
	func(db *gorm.DB, v *vars) { db.First(&Note{}, 1) },
	func(db *gorm.DB, v *vars) { db.Create(&Product{Price: 5}) },
	func(db *gorm.DB, v *vars) { db.Create(&Product{ID: 9}) },
	func(db *gorm.DB, v *vars) { db.Save(&Product{ID: 1, Price: 5}) },
	func(db *gorm.DB, v *vars) { db.Model(&Product{ID: 1}).Update("price", 5) },
	func(db *gorm.DB, v *vars) {
		db.Table("products").Where("id = ? AND price >= ?", 1, 5).Update("price", 4)
	},
	func(db *gorm.DB, v *vars) { db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&Product{ID: 1}) },
	func(db *gorm.DB, v *vars) { db.Delete(&Product{}, []int{1, 2}) },
	func(db *gorm.DB, v *vars) { db.Exec("UPDATE products SET price = price + 1 WHERE id = ?", 1) },
	func(db *gorm.DB, v *vars) { db.Model(&Product{}).Where("price > ?", 15).Update("price", 5) },
	func(db *gorm.DB, v *vars) { db.Exec("DELETE FROM products WHERE price > ?", 15) },
	func(db *gorm.DB, v *vars) { db.Exec("INSERT INTO products (id) SELECT id FROM notes") },
	func(db *gorm.DB, v *vars) { db.Exec("ALTER TABLE products ADD COLUMN weight integer") },
	func(db *gorm.DB, v *vars) { db.Create(&Note{}) },
}
