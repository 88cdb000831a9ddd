package sqldriver

import (
	"database/sql"
	"reflect"
	"strings"
	"time"
)

// optionPaths are the fields of a driver's connection that change values or errors
// only for some declared column types, so that no query on constants reveals them.
var optionPaths = []string{
	"cfg.tinyInt1IsBool",               // go-sql-driver/mysql
	"conn.config.DefaultQueryExecMode", // pgx
	"intToTime", "integerTimeFormat",   // modernc.org/sqlite
	"loc", // modernc.org/sqlite and mattn/go-sqlite3
}

// An Option is the value of one driver option on a connection.
type Option struct {
	Name string
	// Value is a bool, an int64, a string or a *time.Location.
	Value any
}

// ReadOptions returns those options of one of pool's connections that a query
// on constants cannot reveal.
func ReadOptions(conn *sql.Conn) (options []Option, err error) {
	err = conn.Raw(func(driverConn any) error {
		for _, wrapped := range unwrapConn(driverConn) {
			for _, path := range optionPaths {
				if value := readField(reflect.ValueOf(wrapped), path); value != nil {
					options = append(options, Option{path, value})
				}
			}
		}
		return nil
	})
	return options, err
}

// readField follows the dotted path through v's own fields, and returns nil if
// there is no such field or it has a type that Option.Value cannot hold.
func readField(v reflect.Value, path string) any {
	for name := range strings.SplitSeq(path, ".") {
		if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
			return nil
		}
		field, found := v.Type().FieldByName(name)
		if !found || len(field.Index) > 1 { // unwrapConn lists an embedded connection itself
			return nil
		}
		v = v.Field(field.Index[0])
	}
	switch {
	case v.Kind() == reflect.Bool:
		return v.Bool()
	case v.CanInt():
		return v.Int()
	case v.Kind() == reflect.String:
		return v.String()
	case v.Type() == reflect.TypeFor[*time.Location]() && !v.IsNil():
		return (*time.Location)(v.UnsafePointer())
	default:
		return nil
	}
}
