package callbacks

import (
	"reflect"
	"sync"
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormcache/gormcache/guards"
)

// buildLoggedSQL lets GORM log the read, which it does only if the SQL was built. That
// would nearly double the cost of a hit, so a hit is logged under Debug alone.
func buildLoggedSQL(db *gorm.DB, source string) {
	isLoad := source == tierNames[guards.FromDatabase]
	if !isLoad && !isDebugLogger(db.Logger) {
		return
	}
	// Not BuildQuerySQL, which would add a condition for the key that is now in the destination.
	stmt := db.Statement
	if stmt.SQL.Len() == 0 {
		stmt.Build(stmt.BuildClauses...)
	}
	if !isLoad {
		stmt.SQL.WriteString(" /* gormcache: " + source + " */")
	}
}

// A levelField is where a type of logger keeps its level. The interface has no
// way to ask, but GORM's loggers and most adapters have a field of that type.
type levelField struct {
	logger reflect.Type
	index  []int // nil if it has none
}

// levelFields holds them by type. Most programs have one, which the field last caches.
var levelFields struct {
	byType sync.Map
	last   atomic.Pointer[levelField]
}

// isDebugLogger reports whether a logger shows every statement.
func isDebugLogger(l logger.Interface) bool {
	field := levelFields.last.Load()
	if t := reflect.TypeOf(l); field == nil || field.logger != t {
		field = findLevelField(t)
		levelFields.last.Store(field)
	}
	if field.index == nil {
		return false
	}
	level := reflect.ValueOf(l)
	for _, i := range field.index {
		if level = reflect.Indirect(level); !level.IsValid() {
			return false
		}
		level = level.Field(i)
	}
	return logger.LogLevel(level.Int()) >= logger.Info
}

func findLevelField(t reflect.Type) *levelField {
	if known, ok := levelFields.byType.Load(t); ok {
		return known.(*levelField)
	}
	found, fields := &levelField{logger: t}, t
	if t.Kind() == reflect.Pointer {
		fields = t.Elem()
	}
	if fields.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(fields) {
			if found.index == nil && field.Type == reflect.TypeFor[logger.LogLevel]() {
				found.index = field.Index
			}
		}
	}
	levelFields.byType.Store(t, found)
	return found
}
