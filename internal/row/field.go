package row

import (
	"math"
	"time"
)

// Kind is the Go type that the driver gave a value.
type Kind uint8

// The numbers of the kinds are part of the stored format.
const (
	Null   Kind = iota // nil, or a nil []byte
	Bool               // bool
	Int                // int64
	Uint               // uint64
	Float              // float32 or float64
	String             // string
	Bytes              // a []byte that is not nil
	Time               // time.Time
)

// nilBytes is the data of a Null field that represents []byte(nil), which is
// not NULL: SQLite drivers return it for an empty blob.
const nilBytes = "\x00"

// Field is one value of a [Row], still encoded. The zero Field is NULL.
type Field struct {
	kind Kind
	data string
}

func (f Field) isValid() bool {
	switch f.kind {
	case Null:
		return f.data == "" || f.data == nilBytes
	case Bool:
		return f.data == "" || f.data == "\x01"
	case Int, Uint:
		return len(f.data) <= 8
	case Float:
		return len(f.data) == 4 || len(f.data) == 8
	case Time:
		return isValidTime(f.data)
	default:
		return true
	}
}

// Kind returns the field's kind.
func (f Field) Kind() Kind { return f.kind }

// IsNull reports whether the value is SQL's NULL.
func (f Field) IsNull() bool { return f.kind == Null && f.data == "" }

// Bool returns the value if it is a bool.
func (f Field) Bool() (value, ok bool) { return f.kind == Bool && f.data != "", f.kind == Bool }

// Int returns the value if it is an integer that fits an int64.
func (f Field) Int() (int64, bool) {
	if f.kind != Int && f.kind != Uint {
		return 0, false
	}
	n := decodeUint(f.data)
	if f.kind == Int {
		return int64(n>>1 ^ -(n & 1)), true
	}
	return int64(n), int64(n) >= 0
}

// Uint returns the value if it is an integer that is not negative.
func (f Field) Uint() (uint64, bool) {
	if f.kind != Int && f.kind != Uint {
		return 0, false
	}
	n := decodeUint(f.data)
	if f.kind == Int {
		return n >> 1, n&1 == 0
	}
	return n, true
}

// Float32 returns the value if it is a float32.
func (f Field) Float32() (float32, bool) {
	if f.kind != Float || len(f.data) != 4 {
		return 0, false
	}
	return math.Float32frombits(decodeUint32(f.data)), true
}

// Float64 returns the value if it is a float64.
func (f Field) Float64() (float64, bool) {
	if f.kind != Float || len(f.data) != 8 {
		return 0, false
	}
	return math.Float64frombits(decodeUint64(f.data)), true
}

// Text returns the value if it is a string or a []byte.
func (f Field) Text() (string, bool) {
	if f.kind == String || f.kind == Bytes {
		return f.data, true
	}
	return "", f.kind == Null && f.data != ""
}

// Time returns the value if it is a time.Time.
func (f Field) Time() (time.Time, bool) {
	if f.kind != Time {
		return time.Time{}, false
	}
	return decodeTime(f.data), true
}

// Value returns a fresh copy of what the driver returned.
func (f Field) Value() any {
	switch f.kind {
	case Bool:
		return f.data != ""
	case Int:
		n, _ := f.Int()
		return n
	case Uint:
		return decodeUint(f.data)
	case Float:
		if v, ok := f.Float32(); ok {
			return v
		}
		v, _ := f.Float64()
		return v
	case String:
		return f.data
	case Bytes:
		return []byte(f.data)
	case Time:
		return decodeTime(f.data)
	default:
		if f.IsNull() {
			return nil
		}
		return []byte(nil)
	}
}

func decodeUint(data string) (n uint64) {
	for i := len(data) - 1; i >= 0; i-- {
		n = n<<8 | uint64(data[i])
	}
	return n
}

func decodeUint32(s string) uint32 {
	_ = s[3]
	return uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24
}

func decodeUint64(s string) uint64 { return uint64(decodeUint32(s)) | uint64(decodeUint32(s[4:]))<<32 }
