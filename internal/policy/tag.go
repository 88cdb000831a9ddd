package policy

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm/schema"
)

// FindTag returns a model's cache tag. It reads the type itself, because GORM's
// schema omits blank fields and the fields that embed a struct.
func FindTag(model reflect.Type) (tag string, found bool, err error) {
	if model == nil {
		return "", false, nil
	}
	var fields []string
	walkFields(model, "", nil, func(path string, field reflect.StructField) {
		if value, ok := field.Tag.Lookup("cache"); ok {
			tag, fields = value, append(fields, path)
		}
	})
	if len(fields) > 1 {
		return "", false, fmt.Errorf("%s has a cache tag on each of %s: keep one", model, strings.Join(fields, " and "))
	}
	return tag, len(fields) == 1, nil
}

// walkFields visits the fields of a struct and of the structs that it embeds,
// in Go's sense or in GORM's.
func walkFields(t reflect.Type, prefix string, outer []reflect.Type, visit func(string, reflect.StructField)) {
	if slices.Contains(outer, t) {
		return
	}
	outer = append(outer, t)
	switch t.Kind() {
	case reflect.Pointer:
		walkFields(t.Elem(), prefix, outer, visit)
	case reflect.Struct:
		for field := range t.Fields() {
			visit(prefix+field.Name, field)
			if field.Anonymous || schema.ParseTagSetting(field.Tag.Get("gorm"), ";")["EMBEDDED"] != "" {
				walkFields(field.Type, prefix+field.Name+".", outer, visit)
			}
		}
	}
}
