package keying

import (
	"database/sql/driver"
	"encoding/json"
	"net"
	"reflect"
	"time"
	"uuid"

	"github.com/gormcache/gormcache/internal/row"
)

// valueClass is the type that a driver sends an argument as.
type valueClass uint8

const (
	unknownClass valueClass = iota
	nullClass
	intClass
	boolClass
	stringClass
	bytesClass
)

// maxPointerDepth ends the walk of a pointer cycle.
const maxPointerDepth = 4

// Encoding is a set of argument types that only some drivers can send.
type Encoding uint8

// The encodings.
const (
	// StandardUUID is uuid.UUID, sent as its text.
	StandardUUID Encoding = 1 << iota
	// ByteArrayUUID is any other [16]byte, sent to a uuid column.
	ByteArrayUUID
)

// Value is an argument as every driver sends it, or a value as one returned it.
type Value struct {
	text      string // of a string or bytes
	magnitude uint64 // of an integer; 1 for true
	class     valueClass
	negative  bool
	encoding  Encoding // what the driver needs to send it
}

// IsKnown is false for the zero Value, which represents one that drivers may send differently.
func (v Value) IsKnown() bool { return v.class != unknownClass }

// IsNull reports whether v is NULL.
func (v Value) IsNull() bool { return v.class == nullClass }

// IsSendable reports whether a driver with these encodings can send v.
func (v Value) IsSendable(encodings Encoding) bool { return v.encoding&^encodings == 0 }

func newSigned(n int64) Value {
	if n < 0 {
		return Value{class: intClass, magnitude: -uint64(n), negative: true}
	}
	return newUnsigned(uint64(n))
}

func newUnsigned(n uint64) Value { return Value{class: intClass, magnitude: n} }

// BoolValue returns the Value of b.
func BoolValue(b bool) Value {
	if b {
		return Value{class: boolClass, magnitude: 1}
	}
	return Value{class: boolClass}
}

// ArgumentValue returns what the database receives for v, if all drivers agree on it.
func ArgumentValue(v any) Value {
	switch v := v.(type) {
	case int:
		return newSigned(int64(v))
	case int64:
		return newSigned(v)
	case uint:
		return newUnsigned(uint64(v))
	case uint64:
		return newUnsigned(v)
	case int32:
		return newSigned(int64(v))
	case uint32:
		return newUnsigned(uint64(v))
	case string:
		return Value{class: stringClass, text: v}
	case bool:
		return BoolValue(v)
	case []byte:
		if len(v) == 0 {
			return Value{} // NULL to some drivers and empty to others
		}
		return Value{class: bytesClass, text: string(v)}
	case uuid.UUID:
		return encodeUUID(v, StandardUUID)
	case nil:
		return Value{class: nullClass}
	}
	return convertIndirectArgument(v)
}

// convertIndirectArgument handles pointers, named types and Valuers.
func convertIndirectArgument(v any) (s Value) {
	// A method that panics will do so again in the driver, as without the cache.
	defer func() {
		if recover() != nil {
			s = Value{}
		}
	}()
	return dereference(v, maxPointerDepth)
}

// dereference follows up to depth pointers to a Valuer or a plain value, as drivers do.
func dereference(v any, depth int) (s Value) {
	if v == nil || depth == 0 || IsNilPointer(v) {
		return Value{}
	}
	value := reflect.ValueOf(v)
	methods := getArgumentMethods(value.Type())
	if methods.buildsSQL && depth == maxPointerDepth { // GORM follows no pointer
		return Value{}
	}
	switch v := v.(type) {
	case driver.Valuer:
		if sent, ok := callValuer(v); ok {
			s = ArgumentValue(sent)
		}
	case time.Duration, json.RawMessage, net.IP:
		return Value{} // pgx may send these as an interval, as JSON and as an address
	default:
		if value.Kind() == reflect.Pointer {
			s = dereference(value.Elem().Interface(), depth-1)
		} else {
			s = UnderlyingValue(value)
		}
	}
	if s.class == unknownClass || !methods.agreesWithPgx(value, s) {
		return Value{}
	}
	return s
}

func encodeUUID(id uuid.UUID, encoding Encoding) Value {
	return Value{class: stringClass, text: id.String(), encoding: encoding}
}

// IsNilPointer reports whether v holds a nil pointer.
func IsNilPointer(v any) bool {
	rv := reflect.ValueOf(v)
	return rv.Kind() == reflect.Pointer && rv.IsNil()
}

// callValuer calls a Valuer, and accepts only what every driver does.
func callValuer(v driver.Valuer) (driver.Value, bool) {
	value, err := v.Value()
	return value, err == nil && driver.IsValue(value)
}

var uuidType = reflect.TypeFor[uuid.UUID]()

// UnderlyingValue returns v's value, whatever methods its type has.
func UnderlyingValue(v reflect.Value) Value {
	switch {
	case v.CanInt():
		return newSigned(v.Int())
	case v.CanUint() && v.Kind() != reflect.Uintptr:
		return newUnsigned(v.Uint())
	case v.Kind() == reflect.String:
		return Value{class: stringClass, text: v.String()}
	case v.Kind() == reflect.Bool:
		return BoolValue(v.Bool())
	case v.Kind() == reflect.Slice && v.Type().Elem() == reflect.TypeFor[byte]():
		return ArgumentValue(v.Bytes())
	case v.Type() == uuidType:
		return ArgumentValue(v.Interface())
	case v.Kind() == reflect.Array && v.CanConvert(uuidType):
		return encodeUUID(v.Convert(uuidType).Interface().(uuid.UUID), ByteArrayUUID)
	default:
		return Value{}
	}
}

func convertField(f row.Field) Value {
	switch f.Kind() {
	case row.Int:
		n, _ := f.Int()
		return newSigned(n)
	case row.Uint:
		n, _ := f.Uint()
		return newUnsigned(n)
	case row.Bool:
		b, _ := f.Bool()
		return BoolValue(b)
	case row.String:
		text, _ := f.Text()
		return Value{class: stringClass, text: text}
	case row.Bytes:
		text, _ := f.Text()
		return Value{class: bytesClass, text: text}
	default:
		return Value{}
	}
}

// IsPredeclared reports whether t is a built-in type such as int, which has no methods.
func IsPredeclared(t reflect.Type) bool {
	return t.PkgPath() == "" && t.Name() != "" && t.Kind() != reflect.Interface
}
