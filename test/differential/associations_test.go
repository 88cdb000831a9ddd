package differential

import (
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

func (c *call) randomSmallKey() uint { return 1 + c.UintN(6) }

func listPreloads() []callTemplate {
	product := func(c *call, tx *gorm.DB) {
		var p Product
		c.recordUnordered(tx.First(&p, c.randomSmallKey()), &p)
	}
	return assignTable("products",
		newCachedRead("belongs-to", func(c *call) { product(c, c.db.Preload("Brand")) }).withSavedQueries(2),
		newCachedRead("belongs-to, of a list", func(c *call) { products.readUnordered(c, products.byKeys(c).Preload("Brand")) }).withSavedQueries(2),
		newCachedRead("belongs-to, nested", func(c *call) { reviews.readOne(c, reviews.byKey(c).Preload("Product.Brand")) }).withSavedQueries(3),
		newCachedRead("belongs-to, with a condition", func(c *call) { product(c, c.db.Preload("Brand", "n > ?", c.randomNumber())) }).withSavedQueries(2),
		newCachedRead("has-many", func(c *call) { product(c, c.db.Preload("Reviews")) }).withSavedQueries(2),
		newCachedRead("has-many, ordered", func(c *call) {
			brands.readOne(c, brands.byKey(c).Preload("Products", func(tx *gorm.DB) *gorm.DB { return tx.Order("id DESC") }))
		}).withSavedQueries(2),
		newCachedRead("many-to-many", func(c *call) { product(c, c.db.Preload("Labels")) }).withSavedQueries(2),
		newCachedRead("all associations", func(c *call) { product(c, c.db.Preload(clause.Associations)) }).withSavedQueries(3),
		newCachedRead("preload, generics", func(c *call) {
			p, err := gorm.G[Product](c.db).Preload("Brand", nil).Where("id = ?", c.randomSmallKey()).First(c.ctx)
			c.recordReturn(&p, err)
			c.found = err == nil
		}).withSavedQueries(2),
		newCachedRead("product page", func(c *call) {
			var p Product
			var count int64
			c.recordStatement(c.db.Preload("Brand").Where("slug = ?", slug.pickValue(c)).First(&p), &p)
			c.recordStatement(c.db.Model(&Review{}).Where("product_id = ?", p.ID).Count(&count), &count)
		}).withSavedQueries(3),
		newCachedRead("Association.Find", func(c *call) {
			var found []Review
			err := c.db.Model(new(products.newWithKey([]any{c.randomSmallKey()}))).Association("Reviews").Find(&found)
			c.recordUnordered(&gorm.DB{Error: err, RowsAffected: int64(len(found))}, &found)
		}),
		newOptionalRead("Association.Count", func(c *call) {
			association := c.db.Model(new(products.newWithKey([]any{c.randomSmallKey()}))).Association(pick(c, "Reviews", "Labels"))
			count := association.Count()
			c.recordReturn(count, association.Error)
		}),
	)
}

func listQueries() []callTemplate {
	above := func(c *call) *gorm.DB { return c.db.Model(&Product{}).Where("products.n > ?", c.IntN(3)*5) }
	return assignTable("products",
		newCachedRead("list", func(c *call) { products.readUnordered(c, above(c)) }),
		newCachedRead("whole table", func(c *call) { brands.readUnordered(c, c.db) }),
		newCachedRead("first of many", func(c *call) { products.readFirst(c, above(c)) }),
		newCachedRead("page", func(c *call) { products.readOrdered(c, above(c).Order("n, id").Limit(2).Offset(c.IntN(3))) }),
		newCachedRead("Count", func(c *call) {
			var count int64
			c.recordStatement(above(c).Count(&count), &count)
		}),
		newCachedRead("Count, then a page", func(c *call) {
			var count int64
			tx := above(c).Count(&count)
			c.recordStatement(tx, &count)
			products.readOrdered(c, tx.Order("id").Limit(3))
		}).withSavedQueries(2),
		newCachedRead("groups", func(c *call) {
			var rows []map[string]any
			c.recordUnordered(above(c).Select("brand_id, count(*) AS total, sum(n) AS sum, avg(n) AS mean").Group("brand_id").Find(&rows), &rows)
		}),
		newCachedRead("Pluck from a list", func(c *call) {
			var slugs []*string
			c.recordUnordered(above(c).Distinct().Pluck("slug", &slugs), &slugs)
		}),
		newCachedRead("arguments that join alike", func(c *call) {
			products.readUnordered(c, c.db.Where("slug = ? OR note = ?", pick(c, []any{"a b", "c"}, []any{"a", "b c"}, []any{"abc", ""}, []any{"ab", "c"})...))
		}),
		newCachedRead("time argument", func(c *call) { products.readUnordered(c, c.db.Where("updated_at > ?", c.randomTime())) }),
		newCachedRead("Joins an association", func(c *call) { products.readUnordered(c, pick(c, above(c).Joins, above(c).InnerJoins)("Brand")) }),
		newCachedRead("Joins, by key", func(c *call) { products.readOne(c, c.db.Joins("Brand"), c.randomSmallKey()) }),
		newCachedRead("Joins, nested", func(c *call) { reviews.readUnordered(c, c.db.Joins("Product").Joins("Product.Brand")) }),
		newCachedRead("Joins in SQL", func(c *call) {
			products.readUnordered(c, above(c).Joins("JOIN reviews r ON r.product_id = products.id AND r.n > ?", c.IntN(2)*9))
		}),
		newCachedRead("subquery", func(c *call) { brands.readUnordered(c, c.db.Where("id IN (?)", above(c).Select("brand_id"))) }),
		newCachedRead("subquery in a fragment", func(c *call) {
			products.readUnordered(c, c.db.Where("EXISTS (SELECT 1 FROM reviews WHERE product_id = products.id AND n > ?)", c.IntN(2)*9))
		}),
		newCachedRead("subquery as a column", func(c *call) {
			brands.readOne(c, brands.byKey(c).Select("id, (SELECT count(*) FROM products WHERE brand_id = brands.id) AS n"))
		}),
		newCachedRead("FindInBatches", func(c *call) {
			var batch []Product
			c.recordStatement(above(c).FindInBatches(&batch, 3, func(tx *gorm.DB, _ int) error {
				c.recordStatement(tx, &batch)
				return nil
			}), nil)
		}),
		newBypassedRead("join with an untagged table", func(c *call) {
			products.readUnordered(c, above(c).Joins("JOIN product_labels l ON l.product_id = products.id"))
		}),
		newBypassedRead("subquery on a table without queries", func(c *call) { products.readUnordered(c, c.db.Where("n IN (SELECT n FROM labels)")) }),
		newBypassedRead("volatile function", func(c *call) { products.readUnordered(c, c.db.Where("CURRENT_TIMESTAMP IS NOT NULL")) }),
	)
}

func reseedProductLabels(c *call) {
	c.recordStatement(c.db.Exec("DELETE FROM product_labels"), nil)
	c.recordStatement(c.db.Exec("INSERT INTO product_labels SELECT p.id, l.id FROM products p, labels l WHERE (p.id + l.id) % 3 = ?", c.IntN(3)), nil)
}

func shopWrites() []callTemplate {
	associate := func(name string, value func(c *call) any) callTemplate {
		return newWrite("Association "+name, func(c *call) {
			p := products.newWithKey([]any{c.randomSmallKey()})
			p.BrandID = pointerOrNil(c, c.randomSmallKey())
			a := c.db.Model(&p).Association(name)
			if c.oneIn(4) {
				a = a.Unscoped()
			}
			if c.oneIn(6) {
				c.recordReturn(&p, a.Clear())
				return
			}
			c.recordReturn(&p, pick(c, a.Append, a.Append, a.Replace, a.Delete)(value(c)))
		})
	}
	graph := func(c *call) *Product {
		p := products.newInsertRow(c)
		p.Brand, p.Reviews, p.Labels = pointerOrNil(c, brands.newInsertRow(c)), []Review{reviews.newInsertRow(c)}, []*Label{new(labels.newInsertRow(c))}
		return &p
	}
	return assignTable("products",
		associate("Brand", func(c *call) any { return new(brands.newInsertRow(c)) }),
		associate("Reviews", func(c *call) any { return []Review{reviews.newInsertRow(c), reviews.newRow(c)} }),
		associate("Labels", func(c *call) any { return []*Label{new(labels.newInsertRow(c)), new(labels.newRow(c))} }),
		newWrite("Create with associations", func(c *call) {
			p := graph(c)
			c.recordStatement(c.db.Create(p), p)
		}),
		newWrite("Save with associations", func(c *call) {
			p := graph(c)
			c.recordStatement(c.db.Session(&gorm.Session{FullSaveAssociations: c.oneIn(2)}).Save(p), p)
		}),
		newWrite("Delete with associations", func(c *call) {
			c.recordStatement(c.db.Select(clause.Associations).Delete(new(products.newWithKey([]any{c.randomSmallKey()}))), nil)
		}),
		newWrite("undo a soft delete", func(c *call) {
			c.recordStatement(products.byKeys(c).Unscoped().Model(&Product{}).Update("deleted_at", nil), nil)
		}),
		newWrite("fire the trigger", func(c *call) {
			c.recordStatement(c.db.Create(&Review{Common: Common{N: 1 + c.randomNumber()}, ProductID: new(c.randomSmallKey())}), nil)
		}),
		newWrite("INSERT from a SELECT", func(c *call) {
			c.recordStatement(c.db.Exec("INSERT INTO reviews (n, product_id) SELECT n, ? FROM labels WHERE id = ?", 1, c.randomSmallKey()), nil)
		}),
	)
}
