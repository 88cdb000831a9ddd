package differential

import (
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

func increment() clause.Expr { return gorm.Expr("(COALESCE(n, 0) + 1) % 20") }

func (t table[T]) reseed(c *call) {
	if t.generatesKeys() {
		c.recordStatement(c.db.Unscoped().Where("id > 6").Delete(new(T)), nil)
	} else {
		c.recordStatement(c.db.Unscoped().Not(t.key.buildIn(t.key.listKeys(c))).Delete(new(T)), nil)
	}
	if c.oneIn(2) {
		// Otherwise all remaining rows would eventually be soft-deleted or orphaned.
		c.recordStatement(c.db.Unscoped().Where("n IS NULL OR n >= ?", pick(c, 0, 10)).Delete(new(T)), nil)
	}
	for _, key := range t.key.listKeys(c)[:5] {
		c.recordStatement(c.db.Clauses(clause.OnConflict{DoNothing: true}).Create(new(t.newRowWithKey(c, key))), nil)
	}
}

// newInsertRow returns a row to insert, often leaving its key to the database.
func (t table[T]) newInsertRow(c *call) T {
	if t.generatesKeys() && c.oneIn(2) {
		return t.newRowWithoutKey(c)
	}
	return t.newRow(c)
}

func (t table[T]) listCreates() []callTemplate {
	create := func(c *call, tx *gorm.DB) {
		if c.oneIn(2) {
			row := t.newInsertRow(c)
			c.recordStatement(tx.Create(&row), &row)
			return
		}
		rows := []T{t.newInsertRow(c), t.newInsertRow(c)}
		c.recordStatement(tx.Create(&rows), &rows)
	}
	return []callTemplate{
		newWrite("Create", func(c *call) { create(c, c.db) }),
		newWrite("Create, some columns", func(c *call) { create(c, c.db.Omit("note", "n")) }),
		newWrite("Create from a map", func(c *call) {
			values := t.key.asMap(t.key.pickKeyVariant(c))
			values["n"] = c.randomNumber()
			c.recordStatement(pick(c, c.db.Model(new(T)), c.db.Table(t.name)).Create(values), nil)
		}),
		newWrite("Create, one pointer twice", func(c *call) {
			row := new(t.newInsertRow(c))
			c.recordStatement(c.db.Create([]*T{row, row}), row)
		}),
		newWrite("CreateInBatches", func(c *call) {
			rows := []T{t.newInsertRow(c), t.newInsertRow(c), t.newInsertRow(c)}
			c.recordStatement(c.db.CreateInBatches(&rows, 2), &rows)
		}),
		newWrite("Create, generics", func(c *call) {
			row := t.newInsertRow(c)
			c.recordReturn(&row, gorm.G[T](c.db).Create(c.ctx, &row))
		}),
		newWrite("FirstOrCreate", func(c *call) {
			row := t.newRowWithoutKey(c)
			c.recordStatement(c.db.Where(t.key.asMap(t.key.pickKey(c))).Assign(map[string]any{"n": c.randomNumber()}).FirstOrCreate(&row), &row)
		}),
		newWrite("upsert, do nothing", func(c *call) { create(c, c.db.Clauses(clause.OnConflict{DoNothing: true})) }),
		newWrite("upsert, update all", func(c *call) { create(c, c.db.Clauses(clause.OnConflict{UpdateAll: true})) }),
		newWrite("upsert, some columns", func(c *call) {
			target := t.key
			if t.unique != nil && c.oneIn(2) {
				target = t.unique
			}
			conflict := clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"n", pick(c, "note", t.key[0].name)})}
			for _, col := range target {
				conflict.Columns = append(conflict.Columns, clause.Column{Name: col.name})
			}
			create(c, c.db.Clauses(conflict))
		}),
		newWrite("Save", func(c *call) {
			row := t.newInsertRow(c)
			c.recordStatement(c.db.Save(&row), &row)
		}),
		newWrite("Save a slice", func(c *call) {
			rows := []T{t.newRow(c), t.newRow(c)}
			c.recordStatement(c.db.Save(&rows), &rows)
		}),
		newWrite("read, then Save", func(c *call) {
			var row T
			tx := t.byKey(c).First(&row)
			if tx.Error == nil {
				tx = c.db.Save(&row)
			}
			c.recordStatement(tx, &row)
		}),
	}
}

func (t table[T]) listUpdates() []callTemplate {
	model := func(c *call) *gorm.DB { return c.db.Model(new(t.newWithKey(t.key.pickKey(c)))) }
	change := func(c *call, tx *gorm.DB) { c.recordStatement(tx.Update("n", increment()), nil) }
	shapes := []callTemplate{
		newWrite("Update the model", func(c *call) {
			row := t.newWithKey(t.key.pickKey(c))
			c.recordStatement(c.db.Model(&row).Update("note", c.randomText()), &row)
		}),
		newWrite("Update by key", func(c *call) { change(c, t.byKey(c).Model(new(T))) }),
		newWrite("Update by keys", func(c *call) { change(c, t.byKeys(c).Model(new(T))) }),
		newWrite("Update by key, guarded", func(c *call) {
			change(c, c.db.Model(new(T)).Where(t.key.buildEquals()+" AND n >= ?", append(t.key.pickKeyVariant(c), c.randomNumber())...))
		}),
		newWrite("Update by another column", func(c *call) { change(c, c.db.Model(new(T)).Where("n < ?", c.randomNumber())) }),
		newWrite("Update with Or", func(c *call) {
			change(c, model(c).Where(t.key.buildEquals(), t.key.pickKey(c)...).Or(t.key.buildEquals(), t.key.pickKey(c)...))
		}),
		newWrite("Update with OR in a fragment", func(c *call) { change(c, model(c).Where("n < 5\nOR\nn > 15")) }),
		newWrite("Update with Not", func(c *call) { change(c, c.db.Model(new(T)).Not(t.key.asMap(t.key.pickKey(c)))) }),
		newWrite("Update a slice", func(c *call) {
			var zero T
			rows := []T{t.newWithKey(t.key.pickKey(c)), pick(c, zero, t.newWithKey(t.key.pickKey(c)))}
			change(c, c.db.Model(&rows).Where("n IS NOT NULL"))
		}),
		newWrite("Update everything", func(c *call) {
			change(c, c.db.Session(&gorm.Session{AllowGlobalUpdate: c.oneIn(2)}).Model(new(T)))
		}),
		newWrite("Updates from a struct", func(c *call) { c.recordStatement(model(c).Updates(new(t.newRowWithoutKey(c))), nil) }),
		newWrite("UpdateColumns to NULL", func(c *call) { c.recordStatement(model(c).UpdateColumns(map[string]any{"n": nil, "note": nil}), nil) }),
		newWrite("Update through Table", func(c *call) { change(c, t.byKey(c).Table(pick(c, t.name, c.quote(t.name), t.name+" AS x"))) }),
		newWrite("Update through an untagged struct", func(c *call) {
			c.recordStatement(t.byKey(c).Table(t.name).Updates(summary{Note: c.randomText(), N: 3}), nil)
		}),
		newWrite("Update, returning", func(c *call) {
			var rows []T
			c.recordUnordered(t.byKeys(c).Model(&rows).Clauses(clause.Returning{}).Update("n", increment()), &rows)
		}),
		newWrite("Update, generics", func(c *call) {
			c.recordReturn(gorm.G[T](c.db).Where(t.key.buildEquals(), t.key.pickKeyVariant(c)...).Update(c.ctx, "n", increment()))
		}),
		newWrite("change a key", func(c *call) {
			c.recordStatement(t.byKey(c).Model(new(T)).Updates(t.key.asMap(t.key.pickKeyVariant(c))), nil)
		}),
		newWrite("change the model's key", func(c *call) { c.recordStatement(model(c).Updates(t.key.asMap(t.key.pickKey(c))), nil) }),
		newWrite("read, then reuse the statement to write", func(c *call) {
			tx := t.byKey(c).Model(new(T))
			t.readUnordered(c, tx)
			change(c, tx)
		}),
	}
	if t.unique == nil {
		return shapes
	}
	return append(shapes,
		newWrite("change a unique value", func(c *call) { c.recordStatement(model(c).Updates(t.unique.asMap(t.unique.pickKeyVariant(c))), nil) }),
		newWrite("free a unique value", func(c *call) { c.recordStatement(model(c).Update(t.unique[0].name, nil), nil) }),
		newWrite("Update by a unique value", func(c *call) {
			change(c, c.db.Model(new(T)).Where(t.unique.buildEquals(), t.unique.pickKeyVariant(c)...))
		}),
	)
}

func (t table[T]) listDeletes() []callTemplate {
	return []callTemplate{
		newWrite("Delete the model", func(c *call) {
			row := t.newWithKey(t.key.pickKey(c))
			c.recordStatement(c.db.Delete(&row), &row)
		}),
		newWrite("Delete by key, unscoped", func(c *call) { c.recordStatement(t.byKey(c).Unscoped().Delete(new(T)), nil) }),
		newWrite("Delete by another column", func(c *call) { c.recordStatement(c.db.Delete(new(T), "n = ?", c.randomNumber()), nil) }),
		newWrite("Delete, returning", func(c *call) {
			var rows []T
			c.recordUnordered(t.byKey(c).Clauses(clause.Returning{}).Delete(&rows), &rows)
		}),
		newWrite("Delete, generics", func(c *call) { c.recordReturn(gorm.G[T](c.db).Where(t.key.buildIn(t.key.pickKeys(c))).Delete(c.ctx)) }),
	}
}
