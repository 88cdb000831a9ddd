package scan

import (
	"database/sql"
	"reflect"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
	"gorm.io/gorm/utils"

	"github.com/gormcache/gormcache/internal/row"
)

// destinationForm is the kind of destination that a plan fills.
type destinationForm uint8

const (
	unsupportedForm destinationForm = iota // requires a replay
	structForm                             // takes the first row
	sliceForm                              // takes every row
	scalarForm                             // takes each row in turn, keeping the last
	mapForm                                // takes the first row
	mapSliceForm                           // has every row appended
)

// plan says where each column goes in one type of destination.
type plan struct {
	form  destinationForm
	steps []step

	elem          reflect.Type // what one row is put in
	block         reflect.Type // []elem, if the destination is a slice of pointers
	setterCount   int          // the number of steps that go through GORM's setter
	hasSerializer bool         // some of those run a serializer
}

// nullAction is what NULL does to a field. It follows from which of GORM's setters
// the field's type gets, and is irregular.
type nullAction uint8

const (
	keepValue nullAction = iota
	setZero
	abortPlan
)

// step assigns one column to its target.
type step struct {
	converter
	column
	offset    uintptr
	onNull    nullAction
	isPointer bool // the target holds a pointer to converter.typ
	// directKind is the kind of value, if any, that needs no conversion or check.
	directKind row.Kind
	// setter is the field, if the value must go through GORM's own Set.
	setter *schema.Field
}

// newPlan mirrors the choices that gorm.Scan makes before it reads a row.
func newPlan(db *gorm.DB, columns []column) plan {
	stmt := db.Statement
	switch stmt.Dest.(type) {
	case map[string]any, *map[string]any:
		return newMapPlan(mapForm, stmt.Schema, columns)
	case *[]map[string]any:
		return newMapPlan(mapSliceForm, stmt.Schema, columns)
	case *int, *int8, *int16, *int32, *int64, *uint, *uint8, *uint16, *uint32, *uint64,
		*float32, *float64, *bool, *string, *time.Time,
		*sql.NullInt32, *sql.NullInt64, *sql.NullFloat64, *sql.NullBool, *sql.NullString, *sql.NullTime:
		return plan{form: scalarForm, elem: reflect.TypeOf(stmt.Dest).Elem()}.withSingleColumn(columns)
	}

	p := plan{form: structForm, elem: stmt.ReflectValue.Type()}
	if p.elem.Kind() == reflect.Slice {
		p.form, p.elem = sliceForm, p.elem.Elem()
		if p.elem.Kind() == reflect.Pointer {
			p.elem = p.elem.Elem()
			p.block = reflect.SliceOf(p.elem)
		}
	} else if p.elem.Kind() != reflect.Struct {
		return plan{}
	}
	model := stmt.Schema
	if model == nil || p.elem.Kind() != reflect.Struct {
		return p.withSingleColumn(columns)
	}
	if model.ModelType != p.elem {
		other := gorm.Statement{DB: db}
		if other.Parse(stmt.Dest) != nil || other.Schema.ModelType != p.elem {
			return plan{}
		}
		model = other.Schema
	}
	return p.withModelFields(model, columns)
}

// withSingleColumn completes p for a single column that is scanned into the element
// itself.
func (p plan) withSingleColumn(columns []column) plan {
	if len(columns) != 1 {
		return plan{}
	}
	c := newColumnConverter(p.elem, columns[0])
	// Only a slice's elements are newly allocated, so that a Scanner can be run again.
	isNewElement := p.form == sliceForm
	if c.class == unknownClass || c.class == scannerClass && !isNewElement {
		return plan{}
	}
	s := step{converter: c, column: columns[0], onNull: abortPlan}
	if c.validOffset != 0 {
		s.onNull = setZero
	}
	p.steps = []step{s}
	return p
}

// withModelFields completes p for columns that are the fields of model.
func (p plan) withModelFields(model *schema.Schema, columns []column) plan {
	seen := map[*schema.Field]bool{}
	for _, c := range columns {
		field := model.LookUpField(c.name)
		if field == nil || !field.Readable {
			if len(utils.SplitNestedRelationName(c.name)) > 1 {
				return plan{} // a joined relation
			}
			if len(columns) == 1 {
				return p.withSingleColumn(columns)
			}
			continue
		}
		s := newFieldStep(p.elem, field, c)
		if seen[field] || s.class == unknownClass && field.Serializer == nil {
			return plan{}
		}
		seen[field] = true
		if s.setter != nil {
			p.setterCount++
			p.hasSerializer = p.hasSerializer || field.Serializer != nil
		}
		p.steps = append(p.steps, s)
	}
	return p
}

// newTypedStep supports a field that is a T or a *T, but not a **T.
func newTypedStep(field *schema.Field, c column) step {
	s := step{column: c, isPointer: field.FieldType == reflect.PointerTo(field.IndirectFieldType)}
	if s.isPointer || field.FieldType == field.IndirectFieldType {
		s.converter = newColumnConverter(field.IndirectFieldType, c)
	}
	return s
}

func newFieldStep(model reflect.Type, field *schema.Field, c column) step {
	s := newTypedStep(field, c)
	offset, inline := findFieldOffset(model, field.StructField.Index)
	if !inline || !s.isBuiltIn() || field.Serializer != nil {
		s.setter = field
		return s
	}
	s.offset = offset
	switch {
	case s.isPointer || s.validOffset != 0:
	case s.class == stringClass:
		s.directKind = row.String
	case s.class == intClass && s.bits == 64:
		s.directKind = row.Int
	}
	if s.validOffset == 0 && s.class != timeClass && (s.isPointer || s.isDefinedType || s.class == bytesClass) {
		s.onNull = setZero
	}
	return s
}

// findFieldOffset reports false for a field behind an embedded pointer, which GORM
// marks with a negative index.
func findFieldOffset(t reflect.Type, index []int) (offset uintptr, inline bool) {
	for _, i := range index {
		if i < 0 {
			return 0, false
		}
		field := t.Field(i)
		offset, t = offset+field.Offset, field.Type
	}
	return offset, true
}

// newMapPlan types each value as the model's field of that name, if there is one.
func newMapPlan(form destinationForm, model *schema.Schema, columns []column) plan {
	if model == nil {
		return plan{}
	}
	p := plan{form: form}
	for _, c := range columns {
		s := step{column: c}
		if field := model.LookUpField(c.name); field != nil {
			if s = newTypedStep(field, c); s.class == unknownClass {
				return plan{}
			}
		}
		p.steps = append(p.steps, s)
	}
	return p
}
