package differential

import "gorm.io/gorm"

const (
	sumLabels   = "(SELECT COALESCE(sum(n), 0) % 10 FROM labels)"
	changeLabel = "UPDATE labels SET n = (COALESCE(n, 0) + 1) % 10 WHERE id = x"
)

// userCode is one dialect's user-defined code, which reads and writes the labels table.
type userCode struct {
	definitions []string
	// conditions on products, and statements that take a label's key.
	conditions, writes []string
	// A writer named like a built-in exists only briefly, since each schema change then delays caching.
	createWriter, callWriter, dropWriter string
}

var userCodes = map[string]userCode{
	"postgres": {
		definitions: []string{
			"CREATE FUNCTION translate(bigint, bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN " + sumLabels + "; END'",
			"CREATE FUNCTION label_sum(products) RETURNS numeric STABLE LANGUAGE sql AS 'SELECT " + sumLabels + "'",
			"CREATE OPERATOR ^ (LEFTARG = bigint, RIGHTARG = bigint, FUNCTION = translate)",
			"CREATE FUNCTION change_label(x bigint) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN " + changeLabel + "; RETURN x; END'",
			"CREATE TABLE label_events (id bigint CHECK (change_label(id) > 0), n bigint DEFAULT change_label(1))",
		},
		conditions:   []string{"n > translate(id, id)", "n > id ^ id", "n > products.label_sum"},
		writes:       []string{"SELECT change_label(?)", "INSERT INTO label_events (id) VALUES (?)"},
		createWriter: "CREATE FUNCTION reverse(x bigint) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT change_label(x)'",
		callWriter:   "SELECT reverse(CAST(? AS bigint))",
		dropWriter:   "DROP FUNCTION reverse(bigint)",
	},
	"mysql": {
		definitions: []string{
			"CREATE FUNCTION `mid`(x bigint) RETURNS bigint RETURN " + sumLabels,
			"CREATE FUNCTION change_label(x bigint) RETURNS bigint BEGIN " + changeLabel + "; RETURN x; END",
		},
		conditions:   []string{"n > mid (id)"},
		writes:       []string{"SELECT change_label(?)", "DO change_label(?)"},
		createWriter: "CREATE FUNCTION `trim`(x bigint) RETURNS bigint RETURN change_label(x)",
		callWriter:   "SELECT trim (?)",
		dropWriter:   "DROP FUNCTION `trim`",
	},
	// SQLite has no functions in SQL.
	"sqlite": {conditions: []string{"n > " + sumLabels}, writes: []string{"UPDATE labels SET n = 1 WHERE id = ?"}},
}

func init() {
	for kind, name := range map[string]string{"postgres": "postgres", "mariadb": "mysql"} {
		d := dialects[kind]
		d.after = append(d.after, userCodes[name].definitions...)
		dialects[kind] = d
	}
}

func getUserCode(db *gorm.DB) userCode { return userCodes[db.Name()] }

func userCodeReads() []callTemplate {
	return assignTable("products", newOptionalRead("user-defined function or operator", func(c *call) {
		products.readUnordered(c, c.db.Where(pick(c, getUserCode(c.db).conditions...)))
	}))
}

func userCodeWrites() []callTemplate {
	return assignTable("labels",
		newWrite("user-defined function", func(c *call) {
			c.recordReturn(nil, c.db.Exec(pick(c, getUserCode(c.db).writes...), c.randomSmallKey()).Error)
		}),
		newTopLevelWrite("function named like a built-in", func(c *call) {
			code := getUserCode(c.db)
			if code.createWriter == "" || !c.oneIn(20) {
				c.recordReturn(nil, c.db.Exec(code.writes[0], c.randomSmallKey()).Error)
				return
			}
			c.recordReturn(nil, c.db.Exec(code.createWriter).Error)
			for range 3 {
				labels.readUnordered(c, c.db)
				c.recordReturn(nil, c.db.Exec(code.callWriter, c.randomSmallKey()).Error)
			}
			labels.readUnordered(c, c.db)
			c.recordReturn(nil, c.db.Exec(code.dropWriter).Error)
		}))
}
