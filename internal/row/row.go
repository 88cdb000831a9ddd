// Package row is the stored form of a database row: the driver's values, kept
// so that each comes back with its exact Go type. It is not public API.
//
// A row is its fields one after another. A field starts with a byte that holds
// its [Kind] in the top three bits and the size of its data in the other five;
// a size of 31 means that the real one follows as a uvarint.
package row

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"
)

// Version names the stored format. It changes whenever the format does, so
// that two builds never read each other's entries.
const Version = 2

const (
	kindShift = 5
	longSize  = 1<<kindShift - 1
)

// Row is the encoded values of one row, without column names. It is immutable,
// so strings are returned without copying. A Row from outside the process
// must pass [Row.IsValid] before any other method is called.
type Row string

// Encode reports false for a value that it could not rebuild exactly. It drops
// a time's monotonic reading, which no database stores.
func Encode(values []any) (Row, bool) {
	buf := make([]byte, 0, 512)
	for _, value := range values {
		var ok bool
		if buf, ok = appendValue(buf, value); !ok {
			return "", false
		}
	}
	return Row(buf), true
}

func appendValue(dst []byte, value any) ([]byte, bool) {
	switch v := value.(type) {
	case nil:
		return appendHeader(dst, Null, 0), true
	case bool:
		if v {
			return appendUint(dst, Bool, 1), true
		}
		return appendUint(dst, Bool, 0), true
	case int64:
		return appendUint(dst, Int, uint64(v<<1^v>>63)), true
	case uint64:
		return appendUint(dst, Uint, v), true
	case float32:
		return binary.LittleEndian.AppendUint32(appendHeader(dst, Float, 4), math.Float32bits(v)), true
	case float64:
		return binary.LittleEndian.AppendUint64(appendHeader(dst, Float, 8), math.Float64bits(v)), true
	case string:
		return appendText(dst, String, v), true
	case []byte:
		if v == nil {
			return appendText(dst, Null, nilBytes), true
		}
		return appendText(dst, Bytes, v), true
	case time.Time:
		return appendTime(dst, v)
	}
	return dst, false
}

func appendHeader(dst []byte, kind Kind, size int) []byte {
	dst = append(dst, byte(kind)<<kindShift|byte(min(size, longSize)))
	if size >= longSize {
		dst = binary.AppendUvarint(dst, uint64(size))
	}
	return dst
}

// appendUint writes n little-endian, without its high zero bytes.
func appendUint(dst []byte, kind Kind, n uint64) []byte {
	dst = appendHeader(dst, kind, (bits.Len64(n)+7)/8)
	for ; n != 0; n >>= 8 {
		dst = append(dst, byte(n))
	}
	return dst
}

func appendText[T ~string | []byte](dst []byte, kind Kind, text T) []byte {
	return append(appendHeader(dst, kind, len(text)), text...)
}

// IsValid reports whether r is exactly that many fields, all of which this
// process can rebuild.
func (r Row) IsValid(columns int) bool {
	for ; r != ""; columns-- {
		var ok bool
		if _, r, ok = r.nextChecked(); !ok {
			return false
		}
	}
	return columns == 0
}

func (r Row) nextChecked() (Field, Row, bool) {
	if r == "" {
		return Field{}, "", false
	}
	start, size := 1, uint64(r[0]&longSize)
	if size == longSize {
		var n int
		if size, n = binary.Uvarint([]byte(r[1:min(len(r), 1+binary.MaxVarintLen32)])); n <= 0 {
			return Field{}, "", false
		}
		start += n
	}
	if size > uint64(len(r)-start) {
		return Field{}, "", false
	}
	f, rest := r.Next()
	return f, rest, f.isValid()
}

// Next splits off the first field, to walk a row in one pass.
func (r Row) Next() (Field, Row) {
	start, size := 1, int(r[0]&longSize)
	if size == longSize {
		size = 0
		for shift := 0; shift == 0 || r[start-1] >= 0x80; shift += 7 {
			size |= int(r[start]&0x7f) << shift
			start++
		}
	}
	return Field{Kind(r[0] >> kindShift), string(r[start:][:size])}, r[start+size:]
}

// Field returns field i without allocating, in time proportional to i.
func (r Row) Field(i int) Field {
	for {
		f, rest := r.Next()
		if i == 0 {
			return f
		}
		r, i = rest, i-1
	}
}

// NullMask has a bit for each of the first 64 fields that is known to be NULL.
type NullMask uint64

// Has reports whether field i is known to be NULL.
func (n NullMask) Has(i int) bool { return n>>uint(i)&1 != 0 }

// FindNulls walks the row once, so that IS NULL filters need not.
func (r Row) FindNulls() (nulls NullMask) {
	for bit := NullMask(1); bit != 0 && r != ""; bit <<= 1 {
		var f Field
		if f, r = r.Next(); f.IsNull() {
			nulls |= bit
		}
	}
	return nulls
}

// Value returns field i as the driver did. It shares no mutable memory with r.
func (r Row) Value(i int) any { return r.Field(i).Value() }
