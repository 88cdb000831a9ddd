package planner

import (
	"reflect"
	"runtime"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// hasCustomBuilder reports whether a clause that Plan reads is written by a builder
// of the application's. The builders are looked up for each read, since they can be
// replaced at any time.
func hasCustomBuilder(db *gorm.DB, c *readClauses) bool {
	builders := db.ClauseBuilders
	if len(builders) == 0 {
		return false
	}
	if builders["SELECT"] != nil || builders["FROM"] != nil || builders["WHERE"] != nil || c.order != nil && builders["ORDER BY"] != nil {
		return true
	}
	return c.limit != nil && builders["LIMIT"] != nil && !isDialectBuilder(db, builders["LIMIT"])
}

// isDialectBuilder reports whether builder is defined by a method of db's Dialector.
func isDialectBuilder(db *gorm.DB, builder clause.ClauseBuilder) bool {
	name := runtime.FuncForPC(reflect.ValueOf(builder).Pointer()).Name()
	if strings.Contains(name, "Dialector.ClauseBuilders.") {
		return true
	}
	dialector := reflect.Indirect(reflect.ValueOf(db.Dialector)).Type()
	return strings.HasPrefix(name, dialector.PkgPath()+"."+dialector.Name()+".") ||
		strings.HasPrefix(name, dialector.PkgPath()+".(*"+dialector.Name()+").")
}
