package gormcache

import (
	"fmt"
	"strings"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/keying"
)

// An Explanation says what the cache would do with one statement.
type Explanation struct {
	Table string
	// Cached is set for a read that the cache serves, under Keys.
	Cached bool
	Keys   []string
	// Reason labels why a read is not cached, as [TableStats.Bypasses] does. Why
	// says it in words, and Remedy what would change that.
	Reason, Why, Remedy string
	// Write is set for a write, which invalidates Drops.
	Write bool
	Drops []Drop
	// Err is set if the statement or the model's tag is invalid.
	Err error
}

// A Drop is what a write invalidates in one table.
type Drop struct {
	Table string
	Keys  []string
	// Rows stands for every row, Nulls for the "no such row" entries, and Queries
	// for the cached queries that read the table.
	Rows, Nulls, Queries bool
}

// Explain says what the cache would do with the statements that call makes on
// tx. None of them is sent, so those that depend on a result, such as preloads,
// do not appear.
func (c *Cache) Explain(call func(tx *gorm.DB)) (explanations []Explanation) {
	components, err := c.getComponents()
	if components == nil {
		return []Explanation{{Why: "the cache is not in use on a database", Err: err}}
	}
	for _, result := range components.reader.Explain(call) {
		e := Explanation{Table: result.Table, Keys: result.Keys, Reason: string(result.Reason), Write: result.Write, Err: result.Err}
		e.Cached = !result.Write && result.Reason == ""
		e.Why, e.Remedy = result.Reason.Explain()
		for _, drop := range result.Drops {
			e.Drops = append(e.Drops, Drop{
				Table: drop.Table, Keys: drop.Keys, Rows: drop.Scopes&keying.Rows != 0,
				Nulls: drop.Scopes&(keying.PrimaryNulls|keying.UniqueNulls) != 0, Queries: drop.Scopes&keying.Queries != 0,
			})
		}
		explanations = append(explanations, e)
	}
	return explanations
}

// String gives the explanation in one line.
func (e Explanation) String() string {
	switch {
	case e.Err != nil:
		return "error: " + e.Err.Error()
	case e.Cached:
		return "cached under " + strings.Join(e.Keys, ", ")
	case !e.Write:
		return fmt.Sprintf("not cached (%s): %s; %s", e.Reason, e.Why, e.Remedy)
	case len(e.Drops) == 0:
		return "drops nothing"
	}
	var all []string
	for _, drop := range e.Drops {
		all = append(all, drop.Keys...)
		if drop.Rows {
			all = append(all, "every row of "+drop.Table)
		}
		if drop.Nulls {
			all = append(all, "the nulls of "+drop.Table)
		}
		if drop.Queries {
			all = append(all, "the queries on "+drop.Table)
		}
	}
	return "drops " + strings.Join(all, ", ")
}
