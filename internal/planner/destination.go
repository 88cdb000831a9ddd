package planner

import (
	"reflect"

	"gorm.io/gorm"
)

// destinationHasKey reports whether GORM will add a condition for the key that is
// set in the destination. Field.ValueOf would tell too, but it allocates.
func (p *Planner) destinationHasKey(dest reflect.Value) bool {
	if dest.Kind() != reflect.Struct || dest.Type() != p.model.ModelType {
		return false
	}
	for _, field := range p.model.PrimaryFields {
		v := dest
		for _, i := range field.StructField.Index {
			if i >= 0 {
				v = v.Field(i)
			} else if v = v.Field(-i - 1).Elem(); !v.IsValid() { // how GORM marks an embedded pointer
				break
			}
		}
		if v.IsValid() && !v.IsZero() {
			return true
		}
	}
	return false
}

// mayProjectColumns reports whether GORM may select anything but *.
func (p *Planner) mayProjectColumns(db *gorm.DB) bool {
	stmt := db.Statement
	if len(stmt.Selects) > 0 || len(stmt.Omits) > 0 || db.QueryFields {
		return true
	}
	t := stmt.ReflectValue.Type()
	if t.Kind() == reflect.Slice {
		if t = t.Elem(); t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	return t != p.model.ModelType && t.Kind() != reflect.Map
}
