package scan

import (
	"database/sql"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unsafe"
	"uuid"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqldriver"
)

// conversionClass is a family of Go types that database/sql converts to by one rule.
type conversionClass uint8

const (
	unknownClass conversionClass = iota
	intClass
	uintClass
	floatClass
	boolClass
	stringClass
	bytesClass
	timeClass
	uuidClass
	scannerClass
)

// converter stores values in one Go type as database/sql's Rows.Scan would.
type converter struct {
	class conversionClass
	bits  uint8
	// isDefinedType is set for a defined type, such as `type Status string`, for which
	// database/sql knows fewer conversions.
	isDefinedType bool
	// validOffset is the offset of Valid in a sql.Null* type, whose value comes first.
	validOffset uintptr
	typ         reflect.Type
}

var (
	scannerType   = reflect.TypeFor[sql.Scanner]()
	timeType      = reflect.TypeFor[time.Time]()
	uuidType      = reflect.TypeFor[uuid.UUID]()
	bytesType     = reflect.TypeFor[[]byte]()
	rawBytesType  = reflect.TypeFor[sql.RawBytes]()
	deletedAtType = reflect.TypeFor[gorm.DeletedAt]()
)

func newConverter(t reflect.Type) converter {
	if t == deletedAtType || t.PkgPath() == "database/sql" && strings.HasPrefix(t.Name(), "Null") {
		if c := newConverter(t.Field(0).Type); c.isBuiltIn() && c.validOffset == 0 {
			c.validOffset, c.typ = t.Field(1).Offset, t
			return c
		}
	}
	c := converter{typ: t, isDefinedType: t.PkgPath() != "" && t != timeType}
	switch kind := t.Kind(); {
	case t == uuidType:
		c.class = uuidClass
	case getDestinationKind(reflect.PointerTo(t)) != sqlDestination:
	case reflect.PointerTo(t).Implements(scannerType):
		c.class = scannerClass
	case reflect.Int <= kind && kind <= reflect.Int64:
		c.class, c.bits = intClass, uint8(t.Bits())
	case reflect.Uint <= kind && kind <= reflect.Uint64:
		c.class, c.bits = uintClass, uint8(t.Bits())
	case kind == reflect.Float32 || kind == reflect.Float64:
		c.class, c.bits = floatClass, uint8(t.Bits())
	case kind == reflect.Bool:
		c.class = boolClass
	case kind == reflect.String:
		c.class = stringClass
	case kind == reflect.Slice && bytesType.AssignableTo(t) && t != rawBytesType:
		c.class = bytesClass
	case t == timeType:
		c.class = timeClass
	}
	return c
}

// newColumnConverter is newConverter for one column. pgx decodes a UUID itself,
// and agrees with database/sql only on a column of type uuid.
func newColumnConverter(t reflect.Type, col column) converter {
	if t == uuidType && col.typeName != "" && !sqldriver.IsUUID(col.typeName) {
		return converter{typ: t}
	}
	return newConverter(t)
}

// isBuiltIn reports whether storing runs none of the user's code.
func (c *converter) isBuiltIn() bool { return c.class != unknownClass && c.class != scannerClass }

// convertInto puts f, which is not NULL, in the c.typ at p. It reports false where
// database/sql would fail or might do something else; a plain value is then
// left as it was.
func (c *converter) convertInto(p unsafe.Pointer, f row.Field) bool {
	switch c.class {
	case intClass:
		n, ok := f.Int()
		if !ok {
			n, ok = parseText(f, strconv.ParseInt)
		}
		if unusedBits := (64 - c.bits) & 63; !ok || n<<unusedBits>>unusedBits != n {
			return false
		}
		storeBits(p, uint64(n), c.bits)
	case uintClass:
		n, ok := f.Uint()
		if !ok {
			n, ok = parseText(f, strconv.ParseUint)
		}
		if !ok || n>>c.bits != 0 {
			return false
		}
		storeBits(p, n, c.bits)
	case stringClass:
		s, ok := f.Text()
		if !ok {
			if s, ok = convertTo[string](c, f); !ok {
				return false
			}
		}
		*(*string)(p) = s
	case timeClass:
		t, ok := f.Time()
		if !ok {
			return false
		}
		*(*time.Time)(p) = t
	case boolClass:
		b, ok := f.Bool()
		if !ok {
			if b, ok = c.convertToBool(f); !ok {
				return false
			}
		}
		*(*bool)(p) = b
	case floatClass:
		n, ok := convertToFloatBits(f, c.bits)
		if !ok {
			return false
		}
		storeBits(p, n, c.bits)
	case bytesClass:
		b, ok := c.convertToBytes(f)
		if !ok {
			return false
		}
		*(*[]byte)(p) = b
	case uuidClass:
		id, ok := parseUUID(f)
		if !ok {
			return false
		}
		*(*uuid.UUID)(p) = id
	case scannerClass:
		scanner, ok := reflect.NewAt(c.typ, p).Interface().(sql.Scanner)
		return ok && scanner.Scan(f.Value()) == nil
	default:
		return false
	}
	if c.validOffset != 0 {
		*(*bool)(unsafe.Add(p, c.validOffset)) = true
	}
	return true
}

// allocateAndStore returns a pointer to a new c.typ that holds f.
func (c *converter) allocateAndStore(f row.Field) (reflect.Value, bool) {
	v := reflect.New(c.typ)
	return v, c.convertInto(v.UnsafePointer(), f)
}

func storeBits(p unsafe.Pointer, n uint64, bits uint8) {
	switch bits {
	case 64:
		*(*uint64)(p) = n
	case 32:
		*(*uint32)(p) = uint32(n)
	case 16:
		*(*uint16)(p) = uint16(n)
	default:
		*(*uint8)(p) = uint8(n)
	}
}

func parseUUID(f row.Field) (id uuid.UUID, ok bool) {
	text, _ := f.Text()
	if f.Kind() == row.Bytes && len(text) == len(id) {
		copy(id[:], text)
		return id, true
	}
	id, err := uuid.Parse(text)
	return id, err == nil
}

// parseText reads the integers that MySQL's text protocol sends as digits.
func parseText[T any](f row.Field, parse func(string, int, int) (T, error)) (n T, ok bool) {
	text, ok := f.Text()
	if !ok {
		return n, false
	}
	n, err := parse(text, 10, 64)
	return n, err == nil
}

// convertTo leaves an uncommon conversion to database/sql itself.
func convertTo[T any](c *converter, f row.Field) (value T, ok bool) {
	if c.isDefinedType {
		return value, false
	}
	var converted sql.Null[T]
	err := converted.Scan(f.Value())
	return converted.V, err == nil
}

func (c *converter) convertToBool(f row.Field) (value, ok bool) {
	if n, ok := f.Uint(); ok && n <= 1 && !c.isDefinedType {
		return n == 1, true
	}
	return convertTo[bool](c, f)
}

func (c *converter) convertToBytes(f row.Field) ([]byte, bool) {
	text, ok := f.Text()
	switch {
	case !ok || f.Kind() == row.String && c.isDefinedType:
		return convertTo[[]byte](c, f)
	case f.Kind() == row.Null:
		return nil, true
	default:
		return []byte(text), true
	}
}

// convertToFloatBits converts between widths by way of the shortest decimal text, as
// database/sql does: float32(0.1) becomes 0.1, not 0.10000000149.
func convertToFloatBits(f row.Field, bits uint8) (uint64, bool) {
	var buf [32]byte
	var digits []byte
	if v, ok := f.Float64(); ok {
		if bits == 64 {
			return math.Float64bits(v), true
		}
		digits = strconv.AppendFloat(buf[:0], v, 'g', -1, 64)
	} else if v, ok := f.Float32(); ok {
		if bits == 32 {
			return uint64(math.Float32bits(v)), !math.IsNaN(float64(v))
		}
		digits = strconv.AppendFloat(buf[:0], float64(v), 'g', -1, 32)
	} else if n, ok := f.Int(); ok {
		digits = strconv.AppendInt(buf[:0], n, 10)
	} else if text, ok := f.Text(); ok {
		digits = append(buf[:0], text...)
	}
	v, err := strconv.ParseFloat(string(digits), int(bits))
	if bits == 32 {
		return uint64(math.Float32bits(float32(v))), err == nil
	}
	return math.Float64bits(v), err == nil
}
