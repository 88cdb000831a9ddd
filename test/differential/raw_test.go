package differential

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/invalidation"
)

const setN = " SET n = (COALESCE(n, 0) + 3) % 20"

// buildRawWrite returns a write in SQL. A database that does not support its syntax must return the same
// error with and without the cache.
func (t table[T]) buildRawWrite(c *call) (string, []any) {
	name := pick(c, t.name, t.name, c.quote(t.name), strings.ToUpper(t.name), c.getSchemaPrefix()+t.name, "/* slots */ "+t.name)
	where, key := " WHERE "+t.key.buildEquals(), t.key.pickKeyVariant(c)
	values := fmt.Sprintf(" INTO %s (%s, n) VALUES (%s, %d)", name, t.key.joinNames(), t.key.join("?", ", "), c.randomNumber())
	switch c.IntN(12) {
	case 0:
		return "DELETE FROM " + name + where, key
	case 1:
		return "INSERT" + values, key
	case 2:
		return "update " + name + " AS x" + setN + " where " + t.key.join("x.# = ?", " and "), key
	case 3:
		return "-- note\nUPDATE " + name + setN + " WHERE " + t.key[0].name + " = " + formatLiteral(c, t.key[0].pickValue(c)), nil
	case 4:
		return "UPDATE " + name + setN + where + pick(c, " OR n > 9", " /* AND */ OR n < 9", " AND n > 3 OR n < 2", " IS NOT TRUE"), key
	case 5:
		return "UPDATE " + name + " SET " + t.key.join("# = ?", ", ") + where, slices.Concat(t.key.pickKey(c), key)
	case 6:
		return "UPDATE " + name + setN + " WHERE n IN (SELECT n FROM labels)", nil
	case 7, 8:
		return pick(c, dialectWrites(c, t.name, where, values, t.key)...), key
	}
	return "UPDATE " + name + setN + where, key
}

// dialectWrites are the writes that only one database knows. Each takes a key.
func dialectWrites(c *call, name, where, values string, key index) []string {
	upsert := "INSERT" + values + " ON CONFLICT (" + key.joinNames() + ") DO UPDATE SET n = excluded.n"
	switch c.kind {
	case "postgres":
		return []string{
			upsert,
			"WITH changed AS (UPDATE " + name + setN + where + " RETURNING n) DELETE FROM labels WHERE n IN (SELECT n FROM changed)",
			"WITH gone AS (DELETE FROM " + name + where + " RETURNING n) SELECT n FROM gone",
			"MERGE INTO " + name + " USING (SELECT 1) AS one ON " + key.buildEquals() + " WHEN MATCHED THEN UPDATE" + setN,
			"UPDATE ONLY " + name + setN + " FROM (SELECT 1) AS one" + where,
		}
	case "mariadb":
		return []string{
			"REPLACE" + values,
			"INSERT IGNORE" + values,
			"INSERT" + values + " ON DUPLICATE KEY UPDATE n = VALUES(n)",
			"UPDATE " + name + " a, labels b SET a.note = 'both', b.n = (b.n + 1) % 20 WHERE b.id = 1 AND " + key.join("a.# = ?", " AND "),
			"DELETE a FROM " + name + " a WHERE " + key.join("a.# = ?", " AND "),
		}
	}
	return []string{
		upsert,
		"REPLACE" + values,
		"INSERT OR IGNORE" + values,
		"WITH one AS (SELECT 1) UPDATE " + name + setN + where,
		"UPDATE OR REPLACE " + name + " SET " + key.join("# = ?", ", ") + " WHERE n = (SELECT max(n) FROM " + name + ")",
	}
}

// getSchemaPrefix returns a table qualifier. It is empty for MariaDB, where the two databases have
// different names.
func (c *call) getSchemaPrefix() string {
	return map[string]string{"postgres": "public.", "sqlite": "main."}[c.kind]
}

func (t table[T]) rawWrites() []callTemplate {
	returning := func(c *call) *gorm.DB {
		text, args := t.buildRawWrite(c)
		return c.db.Raw(text+" RETURNING n", args...)
	}
	exec := func(c *call) {
		text, args := t.buildRawWrite(c)
		c.recordStatement(c.db.Exec(text, args...), nil)
	}
	return []callTemplate{
		newWrite("Exec", exec), newWrite("Exec", exec), newWrite("Exec", exec),
		newWrite("Exec, generics", func(c *call) {
			text, args := t.buildRawWrite(c)
			c.recordReturn(nil, gorm.G[T](c.db).Exec(c.ctx, text, args...))
		}),
		newWrite("Exec, two statements", func(c *call) {
			c.recordStatement(c.db.Exec("UPDATE labels"+setN+" WHERE id = 1; UPDATE "+t.name+setN), nil)
		}),
		newWrite("Raw and Scan", func(c *call) {
			var numbers []sql.NullInt64
			c.recordUnordered(returning(c).Scan(&numbers), &numbers)
		}),
		newWrite("Raw and Find", func(c *call) {
			var rows []T
			c.recordUnordered(returning(c).Find(&rows), &rows)
		}),
		newWrite("Raw and Rows", func(c *call) { c.drainRows(returning(c).Rows()) }),
		newWrite("Raw and Row", func(c *call) {
			// GORM returns a Row that panics if the statement could not be prepared.
			scanned := false
			defer func() { c.recordReturn(recover() == nil && scanned, nil) }()
			scanned = returning(c).Row().Scan(new(sql.NullInt64)) == nil
		}),
		newWrite("the pool's ExecContext", func(c *call) {
			text, args := c.bindStatement(t.buildRawWrite(c))
			result, err := c.db.Statement.ConnPool.ExecContext(c.ctx, text, args...)
			if c.recordReturn(nil, err); err == nil {
				c.recordReturn(result.RowsAffected())
			}
		}),
		newWrite("the pool's QueryContext", func(c *call) {
			text, args := c.bindStatement(t.buildRawWrite(c))
			c.drainRows(c.db.Statement.ConnPool.QueryContext(c.ctx, text+" RETURNING n", args...))
		}),
		newTopLevelWrite("another program, then Invalidate", t.writeExternally),
		newTopLevelWrite("DDL", func(c *call) {
			switch {
			case !c.oneIn(4):
				exec(c) // DDL is slow, and rare in life too
			case t.generatesKeys():
				c.recordStatement(c.db.Exec("CREATE INDEX IF NOT EXISTS "+t.name+"_n ON "+t.name+" (n)"), nil)
			default:
				c.recordStatement(c.db.Exec("TRUNCATE TABLE "+t.name), nil)
			}
		}),
	}
}

func (t table[T]) writeExternally(c *call) {
	key := t.key.pickKey(c)
	tx := c.external.Exec(pick(c, "DELETE FROM "+t.name, "UPDATE "+t.name+setN)+" WHERE "+t.key.buildEquals(), key...)
	c.recordStatement(tx, nil)
	keys := []any{key}
	if len(key) == 1 {
		keys = key
	}
	target := pick[any](c, new(T), new(T), t.name, t.name, gormcache.Everything)
	if c.oneIn(3) || target == any(gormcache.Everything) {
		keys = nil
	}
	var err error
	if c.cache != nil {
		err = c.cache.Invalidate(c.ctx, target, keys...)
		// Under CPU starvation the cache marks Redis as down, and Invalidate reports that.
		if errors.Is(err, invalidation.ErrUnpublished) {
			_ = c.cache.Ready(c.ctx) // its error concerns the models
			err = c.cache.Invalidate(c.ctx, target, keys...)
		}
	}
	c.recordReturn(nil, err)
}

// bindStatement puts a statement into the driver's own form.
func (c *call) bindStatement(text string, args []any) (string, []any) {
	statement := c.db.Raw(text, args...).Statement
	return statement.SQL.String(), statement.Vars
}

func (c *call) drainRows(rows *sql.Rows, err error) {
	count := 0
	if err == nil {
		for rows.Next() {
			count++
		}
		err = errors.Join(rows.Err(), rows.Close())
	}
	c.recordReturn(count, err)
}
