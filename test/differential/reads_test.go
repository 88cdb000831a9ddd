package differential

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache"
)

// byKey adds a condition on one key, in a random type or format.
func (t table[T]) byKey(c *call) *gorm.DB {
	return c.db.Where(t.key.buildEquals(), t.key.pickKeyVariant(c)...)
}

// byKeys narrows a statement to a few keys.
func (t table[T]) byKeys(c *call) *gorm.DB { return c.db.Where(t.key.buildIn(t.key.pickKeys(c))) }

// readOne runs tx into a new struct.
func (t table[T]) readOne(c *call, tx *gorm.DB, conditions ...any) {
	var row T
	finish := pick(c, tx.First, tx.Take, tx.Last, tx.Find)
	if c.hasNumericText {
		finish = tx.First // with no order, the row would depend on the plan
	}
	c.recordStatement(finish(&row, conditions...), &row)
}

// readFirst is readOne for conditions that may match several rows.
func (t table[T]) readFirst(c *call, tx *gorm.DB, conditions ...any) {
	var row T
	if len(t.key) > 1 {
		tx = tx.Order(t.key.joinNames())
	}
	c.recordStatement(tx.First(&row, conditions...), &row)
}

func (t table[T]) readUnordered(c *call, tx *gorm.DB, conditions ...any) {
	var rows []T
	c.recordUnordered(tx.Find(&rows, conditions...), &rows)
}

func (t table[T]) readOrdered(c *call, tx *gorm.DB) {
	var rows []*T
	c.recordStatement(tx.Find(&rows), &rows)
}

func (t table[T]) listKeyScans() []callTemplate {
	keyScan := func(x index) func(*call) {
		return func(c *call) {
			if len(x) == 1 && x[0].name == "id" {
				t.readUnordered(c, c.db.Unscoped().Where(x.buildIn(x.listKeys(c))))
				return
			}
			// One value that cannot be keyed would send a whole list to the database.
			for _, key := range x.listKeys(c) {
				t.readUnordered(c, c.db.Unscoped().Where(x.buildEquals(), key...))
			}
		}
	}
	if t.unique == nil {
		return []callTemplate{newCachedRead("every key", keyScan(t.key))}
	}
	return []callTemplate{newCachedRead("every key", keyScan(t.key)), newCachedRead("every unique value", keyScan(t.unique))}
}

func (t table[T]) keyReads() []callTemplate {
	return []callTemplate{
		newCachedRead("key = ?", func(c *call) { t.readOne(c, t.byKey(c)) }),
		newCachedRead("key = ?, inline", func(c *call) { t.readOne(c, c.db, append([]any{t.key.buildEquals()}, t.key.pickKeyVariant(c)...)...) }),
		newCachedRead("key = ?, qualified or quoted", func(c *call) {
			format := pick(c, t.name+".# = ?", "(# = ?)", "#=?", " # =\n? ", c.quote(t.name)+"."+c.quote("#")+" = ?")
			t.readOne(c, c.db.Where(t.key.join(format, " and "), t.key.pickKeyVariant(c)...))
		}),
		newCachedRead("key = @name", func(c *call) {
			t.readOne(c, c.db.Where(t.key.join("# = @#", " AND "), t.key.asMap(t.key.pickKeyVariant(c))))
		}),
		newCachedRead("column and value", func(c *call) {
			tx := c.db
			for _, col := range t.key {
				tx = tx.Where(col.name, pickVariant(c, col.pickValue(c)))
			}
			t.readOne(c, tx)
		}),
		newCachedRead("struct condition", func(c *call) { t.readOne(c, c.db.Where(new(t.newWithKey(t.key.pickKey(c))))) }),
		newCachedRead("map condition", func(c *call) { t.readOne(c, c.db.Where(t.key.asMap(t.key.pickKeyVariant(c)))) }),
		newCachedRead("scope", func(c *call) {
			key := t.key.pickKey(c)
			t.readOne(c, c.db.Scopes(func(tx *gorm.DB) *gorm.DB { return tx.Where(t.key.buildEquals(), key...) }))
		}),
		newCachedRead("unscoped", func(c *call) { t.readOne(c, t.byKey(c).Unscoped()) }),
		newCachedRead("named table", func(c *call) { t.readOne(c, t.byKey(c).Table(t.name)) }),
		newCachedRead("key and another column", func(c *call) {
			t.readOne(c, t.byKey(c).Where("n = ?", pickVariant(c, uint(c.IntN(4)))))
		}),
		newOptionalRead("key and any condition", func(c *call) {
			t.readOne(c, t.byKey(c).Where(pick(c, "n > 9", "n IS NULL", "n IS NOT NULL", "note = ''", "n <> 3", "n IN (1, 2, 3)", "1 = 0")))
		}),
		newOptionalRead("key and text", func(c *call) { t.readOne(c, t.byKey(c).Where("note", pickVariant(c, c.randomText()))) }),
		newOptionalRead("two keys at once", func(c *call) { t.readOne(c, t.byKey(c).Where(t.key.buildEquals(), t.key.pickKey(c)...)) }),
		newCachedRead("generics", func(c *call) {
			query := gorm.G[T](c.db).Where(t.key.buildEquals(), t.key.pickKeyVariant(c)...)
			row, err := pick(c, query.First, query.Take, query.Last)(c.ctx)
			c.recordReturn(&row, err)
			c.found = err == nil
		}),
		newCachedRead("generics, list", func(c *call) {
			result := gorm.WithResult()
			rows, err := gorm.G[T](c.db, result).Where(t.key.buildIn(t.key.pickKeys(c))).Find(c.ctx)
			c.recordUnordered(&gorm.DB{Error: err, RowsAffected: result.RowsAffected}, rows)
		}),
		newCachedRead("key list", func(c *call) { t.readUnordered(c, t.byKeys(c)) }),
		newCachedRead("key list, ordered", func(c *call) { t.readOrdered(c, t.byKeys(c).Order(t.key.join(pick(c, "#", "# DESC", "# asc"), ", "))) }),
		newCachedRead("key list, first", func(c *call) { t.readFirst(c, t.byKeys(c)) }),
		newOptionalRead("key list, paged", func(c *call) {
			t.readOrdered(c, t.byKeys(c).Order(t.key.joinNames()).Limit(c.IntN(4)-1).Offset(c.IntN(3)-1))
		}),
		newOptionalRead("key list, ordered otherwise", func(c *call) { t.readOrdered(c, t.byKeys(c).Order("n DESC").Order(t.key.joinNames())) }),
		newCachedRead("FirstOrInit", func(c *call) {
			var row T
			c.recordStatement(t.byKey(c).Attrs(map[string]any{"note": "new"}).FirstOrInit(&row), &row)
		}),
	}
}

func (t table[T]) singleKeyReads() []callTemplate {
	if len(t.key) > 1 {
		return []callTemplate{newOptionalRead("part of a key", func(c *call) { t.readUnordered(c, c.db, t.key[0].pickValue(c)) })}
	}
	key := t.key[0]
	several := func(c *call) []any { return append(t.key.pickKeyVariant(c), key.pickValue(c), key.pickValue(c)) }
	return []callTemplate{
		// GORM takes a string that is not a number for SQL.
		newCachedRead("inline key", func(c *call) {
			variant := pickVariant(c, key.pickValue(c))
			if text, ok := variant.(string); ok {
				variant = strings.TrimSuffix(text, "\x00") // in SQL, it ruins a connection of pgx for later calls
			}
			t.readFirst(c, c.db, variant)
		}),
		newCachedRead("inline keys", func(c *call) { t.readUnordered(c, c.db, several(c)) }),
		newCachedRead("column and values", func(c *call) { t.readUnordered(c, c.db.Where(key.name, several(c))) }),
		newCachedRead("key IN (?)", func(c *call) { t.readUnordered(c, c.db.Where(key.name+" IN (?)", several(c))) }),
		newCachedRead("clause", func(c *call) {
			t.readOne(c, c.db.Clauses(clause.Eq{Column: clause.PrimaryColumn, Value: pickVariant(c, key.pickValue(c))}))
		}),
		newOptionalRead("literal key", func(c *call) { t.readOne(c, c.db.Where(key.name+" = "+formatLiteral(c, key.pickValue(c)))) }),
		newOptionalRead("sql.Named", func(c *call) { t.readOne(c, c.db.Where(key.name+" = @k", sql.Named("k", key.pickValue(c)))) }),
		newOptionalRead("no keys", func(c *call) {
			t.readUnordered(c, c.db, pick(c, []any{[]int{}}, []any{nil}, []any{key.name + " IN ?", []int{}})...)
		}),
	}
}

func (t table[T]) uniqueReads() []callTemplate {
	if t.unique == nil {
		return nil
	}
	byUnique := func(c *call) *gorm.DB { return c.db.Where(t.unique.buildEquals(), t.unique.pickKeyVariant(c)...) }
	return []callTemplate{
		newCachedRead("unique = ?", func(c *call) { t.readOne(c, byUnique(c)) }),
		newCachedRead("unique, by map", func(c *call) { t.readUnordered(c, c.db.Where(t.unique.asMap(t.unique.pickKeyVariant(c)))) }),
		newCachedRead("unique, some columns", func(c *call) { t.readOne(c, byUnique(c).Select("note", "n")) }),
		newOptionalRead("unique list", func(c *call) { t.readUnordered(c, c.db.Where(t.unique.buildIn(t.unique.pickKeys(c)))) }),
		newOptionalRead("unique and key", func(c *call) { t.readOne(c, byUnique(c).Where(t.key.buildEquals(), t.key.pickKey(c)...)) }),
	}
}

func (t table[T]) destinationReads() []callTemplate {
	return []callTemplate{
		newCachedRead("key on the destination", func(c *call) {
			row := t.newWithKey(t.key.pickKey(c))
			c.recordStatement(pick(c, c.db.First, c.db.Take, c.db.Find)(&row), &row)
		}),
		newCachedRead("filled destination", func(c *call) {
			row := t.newRowWithoutKey(c)
			c.recordStatement(t.byKey(c).First(&row), &row)
		}),
		newOptionalRead("key on the destination and in a condition", func(c *call) {
			row := t.newRow(c)
			c.recordStatement(t.byKey(c).First(&row), &row)
		}),
		newOptionalRead("key on the model", func(c *call) { t.readOne(c, t.byKey(c).Model(new(t.newRow(c)))) }),
		newCachedRead("reused destination", func(c *call) {
			var row T
			tx := t.byKey(c).Session(&gorm.Session{})
			for _, read := range []*gorm.DB{tx, tx, t.byKey(c)} {
				if c.recordStatement(read.First(&row), &row); c.scanFailed {
					return
				}
			}
		}),
		newCachedRead("reused statement", func(c *call) {
			tx := t.byKey(c)
			t.readOne(c, tx)
			t.readUnordered(c, tx)
			t.readOne(c, tx.Unscoped())
		}),
		newCachedRead("statement reused for more rows", func(c *call) {
			tx := t.byKeys(c)
			t.readFirst(c, tx)
			t.readUnordered(c, tx.Limit(-1))
		}),
		newCachedRead("statement reused for other rows", func(c *call) {
			tx := c.db.Model(new(T))
			row := t.newWithKey(t.key.pickKey(c))
			c.recordStatement(tx.First(&row), &row)
			var count int64
			c.recordStatement(tx.Count(&count), &count)
			t.readOrdered(c, tx.Or("n > 9").Order(t.key.joinNames()).Limit(-1))
		}),
		newCachedRead("filled slice", func(c *call) {
			rows := []T{t.newRow(c), t.newRow(c), t.newRow(c)}[:c.IntN(4)]
			c.recordUnordered(t.byKeys(c).Find(&rows), &rows)
		}),
		newCachedRead("nil pointer", func(c *call) {
			var row *T
			c.recordStatement(t.byKey(c).First(&row), &row)
		}),
		newOptionalRead("array", func(c *call) {
			rows := [2]T{t.newRowWithoutKey(c), t.newRowWithoutKey(c)}
			c.recordStatement(t.byKeys(c).Order(t.key.joinNames()).Find(&rows), &rows)
		}),
		newOptionalRead("list into a struct", func(c *call) { t.readOne(c, t.byKeys(c).Order(t.key.joinNames())) }),
	}
}

func (t table[T]) partialReads() []callTemplate {
	return []callTemplate{
		newCachedRead("Select", func(c *call) {
			t.readOne(c, t.byKey(c).Select(pick[any](c, "note", "Note", []string{"note", "n"}, "n, note", "*", t.key.joinNames())))
		}),
		newCachedRead("Omit", func(c *call) { t.readOne(c, t.byKey(c).Omit(pick(c, "note", "N", t.key[0].name))) }),
		newOptionalRead("Select an expression", func(c *call) {
			t.readOne(c, t.byKey(c).Select(pick(c, "n + 1 AS n", "note AS n", "n, n", "missing", "count(*) AS n")))
		}),
		newCachedRead("smaller struct", func(c *call) {
			row := summary{Note: "old", N: 99}
			c.recordStatement(t.byKey(c).Model(new(T)).Take(&row), &row)
		}),
		newCachedRead("smaller structs", func(c *call) {
			var rows []summary
			c.recordUnordered(t.byKeys(c).Model(new(T)).Find(&rows), &rows)
		}),
		newCachedRead("map", func(c *call) {
			row := pick(c, nil, map[string]any{"kept": 1, "n": "old"})
			c.recordStatement(t.byKey(c).Model(new(T)).Take(&row), &row)
		}),
		newCachedRead("maps", func(c *call) {
			rows := pick(c, nil, []map[string]any{{"kept": 1}})
			c.recordUnordered(t.byKeys(c).Model(new(T)).Find(&rows), &rows)
		}),
		newOptionalRead("map without a model", func(c *call) {
			row := map[string]any{}
			c.recordStatement(t.byKey(c).Table(t.name).Take(&row), &row)
		}),
		newCachedRead("Pluck", func(c *call) {
			dest := pick[any](c, &[]int64{}, &[]string{"old"}, &[]*int{}, &[]sql.NullString{}, &[]any{}, &[]float32{})
			c.recordUnordered(t.byKeys(c).Model(new(T)).Pluck(pick(c, "n", "note", t.key[0].name), dest), dest)
		}),
		newOptionalRead("one value", func(c *call) {
			dest := pick[any](c, new(int64), new(string), new(sql.NullInt64))
			c.recordStatement(t.byKey(c).Model(new(T)).Select("n").Find(dest), dest)
		}),
		newOptionalRead("QueryFields", func(c *call) { t.readOne(c, t.byKey(c).Session(&gorm.Session{QueryFields: true})) }),
		newOptionalRead("MapColumns", func(c *call) {
			row := map[string]any{}
			c.recordStatement(t.byKey(c).Model(new(T)).MapColumns(map[string]string{"note": "remark"}).Take(&row), &row)
		}),
	}
}

// otherReads look like reads by key and are not, or must not be cached.
func (t table[T]) otherReads() []callTemplate {
	return []callTemplate{
		newOptionalRead("Or", func(c *call) { t.readUnordered(c, t.byKey(c).Or(t.key.buildEquals(), t.key.pickKey(c)...)) }),
		newOptionalRead("OR in a fragment", func(c *call) { t.readUnordered(c, c.db.Where(t.key.buildEquals()+"\nOR\nn > 9", t.key.pickKey(c)...)) }),
		newOptionalRead("Not", func(c *call) { t.readUnordered(c, c.db.Not(t.key.asMap(t.key.pickKey(c)))) }),
		newOptionalRead("Distinct", func(c *call) { t.readUnordered(c, t.byKeys(c).Distinct("note")) }),
		newOptionalRead("Count by key", func(c *call) {
			var count int64
			c.recordStatement(t.byKeys(c).Model(new(T)).Count(&count), &count)
		}),
		newOptionalRead("another table under this name", func(c *call) { t.readUnordered(c, t.byKey(c).Unscoped().Table("slots AS "+t.name)) }),
		newOptionalRead("derived table", func(c *call) {
			t.readOne(c, t.byKey(c).Table("(?) AS "+t.name, c.db.Model(new(T)).Where("n > ?", c.randomNumber())))
		}),
		newOptionalRead("Scan", func(c *call) {
			var rows []T
			c.recordUnordered(t.byKeys(c).Model(new(T)).Scan(&rows), &rows)
		}),
		newOptionalRead("Raw", func(c *call) {
			t.readOne(c, c.db.Raw("SELECT * FROM "+t.name+" WHERE "+t.key.buildEquals(), t.key.pickKey(c)...))
		}),
		newOptionalRead("DryRun", func(c *call) {
			var row T
			tx := c.db.Session(&gorm.Session{DryRun: true}).Where(t.key.buildEquals(), t.key.pickKey(c)...).First(&row)
			c.recordStatement(tx, []any{&row, tx.Statement.SQL.String(), tx.Statement.Vars})
		}),
		newOptionalRead("cancelled", func(c *call) {
			if c.pinned {
				return // whether the driver then drops the connection is a race of its own
			}
			ctx, cancel := context.WithCancel(c.ctx)
			cancel()
			t.readOne(c, c.db.WithContext(ctx).Where(t.key.buildEquals(), t.key.pickKey(c)...))
		}),
		newBypassedRead("Bypass", func(c *call) { t.readOne(c, t.byKey(c).WithContext(gormcache.Bypass(c.ctx))) }),
		newBypassedRead("locking", func(c *call) { t.readOne(c, t.byKey(c).Clauses(clause.Locking{Strength: "UPDATE"})) }),
	}
}

func (c *call) quote(name string) string { return c.db.Statement.Quote(name) }

// formatLiteral writes a key into SQL.
func formatLiteral(c *call, v any) string {
	if n, ok := v.(uint); ok {
		return fmt.Sprintf(pick(c, "%d", "%d", "0%d", "'%d'", "%d.0", "%d + 1", "+%d"), n)
	}
	return fmt.Sprintf("'%s'", v)
}
