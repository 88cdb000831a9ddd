package keying

import (
	"crypto/sha256"
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"time"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// AppendQueryKey appends the key of a query's entry: a SHA-256, in hexadecimal,
// of all that decides its result. It is false for an argument that is not
// understood, or that the database may read as the current time.
func AppendQueryKey(dst []byte, variant, sql string, args []any) (key []byte, ok bool) {
	// A method that panics will do so again in the driver, as without the cache.
	defer func() {
		if recover() != nil {
			key, ok = dst, false
		}
	}()
	var buf [1024]byte
	text := appendLengthPrefixed(appendLengthPrefixed(buf[:0], variant), sql)
	for _, arg := range args {
		if text, ok = appendQueryArgument(text, arg); !ok {
			return dst, false
		}
	}
	sum := sha256.Sum256(text)
	return hex.AppendEncode(dst, sum[:]), true
}

func appendLengthPrefixed(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// appendQueryArgument appends a letter for the argument's type, then its value.
// Values that only some drivers or columns tell apart get different encodings.
func appendQueryArgument(dst []byte, arg any) ([]byte, bool) {
	if arg != nil && len(getArgumentMethods(reflect.TypeOf(arg)).pgxValuers) > 0 && ArgumentValue(arg).class == unknownClass {
		return dst, false // pgx may send another value than the one that is keyed below
	}
	if valuer, ok := arg.(driver.Valuer); ok {
		if arg, ok = callValuer(valuer); !ok {
			return dst, false
		}
	}
	v := reflect.Indirect(reflect.ValueOf(arg))
	if !v.IsValid() {
		return append(dst, 'n'), true
	}
	if v.Type() == reflect.TypeFor[time.Time]() {
		t, _ := reflect.TypeAssert[time.Time](v)
		return appendLengthPrefixed(append(dst, 't'), t.String()), true // SQLite's driver sends exactly this text
	}
	if !IsPredeclared(v.Type()) {
		// pgx encodes some named types specially, and may send what String returns.
		dst = appendLengthPrefixed(appendLengthPrefixed(append(dst, 'N'), v.Type().PkgPath()), v.Type().Name())
		if stringer, ok := arg.(fmt.Stringer); ok {
			text := stringer.String()
			if dst = appendLengthPrefixed(append(dst, 'S'), text); sqltext.ContainsRelativeTime(text) {
				return dst, false
			}
		}
	}
	switch kind := v.Kind(); {
	case v.CanInt():
		return binary.AppendVarint(append(dst, 'i'), v.Int()), true
	case v.CanUint() && kind != reflect.Uintptr:
		return binary.AppendUvarint(append(dst, 'u'), v.Uint()), true
	case v.CanFloat():
		return binary.AppendUvarint(append(dst, 'f', byte(kind)), math.Float64bits(v.Float())), true
	case kind == reflect.Bool:
		return append(dst, 'b', byte(BoolValue(v.Bool()).magnitude)), true
	case kind == reflect.String:
		return appendLengthPrefixed(append(dst, 's'), v.String()), !sqltext.ContainsRelativeTime(v.String())
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		if v.IsNil() {
			return append(dst, 'z'), true
		}
		text := string(v.Bytes())
		return appendLengthPrefixed(append(dst, 'x'), text), !sqltext.ContainsRelativeTime(text)
	case kind == reflect.Array && v.CanConvert(uuidType):
		return appendLengthPrefixed(append(dst, 'a'), UnderlyingValue(v).text), true
	case v.Type() == reflect.TypeFor[netip.Addr](), v.Type() == reflect.TypeFor[netip.Prefix]():
		return dst, true // its String is in dst
	default:
		return dst, false
	}
}
