package differential

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
)

// call is one run of a callTemplate. Two calls with the same seed make the same random choices, so their
// transcripts can be compared.
type call struct {
	*rand.Rand
	*sharedState
	ctx context.Context
	db  *gorm.DB
	// other is the second instance, and external has no plugin. If db has no plugin either, all three are
	// equivalent and cache is nil.
	other, external *gorm.DB
	cache           *gormcache.Cache
	group           *tableGroup

	transcript []byte
	found      bool // a read returned a row
	// hasNumericText is set once a number has been passed for a text key. In MariaDB it equals many keys.
	hasNumericText bool
	// These are set once it has entered db.Connection, and a transaction.
	pinned, inTransaction bool
	scanFailed            bool // a destination may hold leftovers: see scanError
}

// sharedState is the state common to all calls of a worker.
type sharedState struct {
	kind     string
	lastKeys map[string]uint // by table, the highest key so far
	names    *strings.Replacer
}

// recordStatement records a finished statement and its destination.
func (c *call) recordStatement(tx *gorm.DB, dest any) { c.record(tx, dest, false) }

// recordUnordered is recordStatement for rows that may be returned in any order.
func (c *call) recordUnordered(tx *gorm.DB, dest any) { c.record(tx, dest, true) }

func (c *call) record(tx *gorm.DB, dest any, anyOrder bool) {
	c.found = c.found || tx.RowsAffected > 0
	c.transcript = fmt.Appendf(c.transcript, "rows %d, ", tx.RowsAffected)
	c.recordValue(dest, tx.Error, anyOrder)
}

// recordReturn records what a function returned.
func (c *call) recordReturn(value any, err error) { c.recordValue(value, err, false) }

var pointerText = regexp.MustCompile(`0x[0-9a-f]{8,}`)

func (c *call) recordValue(value any, err error, anyOrder bool) {
	if err != nil {
		c.transcript = append(c.transcript, c.formatError(err, anyOrder)...)
		if strings.Contains(err.Error(), scanError) {
			value, c.scanFailed = nil, true
		}
	}
	c.transcript = append(appendValue(c.transcript, reflect.ValueOf(&value).Elem(), anyOrder), '\n')
}

// After this error GORM fills the row's later fields from a sync.Pool, with
// whatever an earlier scan left there, so plain GORM does not agree with itself.
const scanError = "sql: Scan error"

func (c *call) formatError(err error, anyOrder bool) string {
	message := pointerText.ReplaceAllString(c.names.Replace(err.Error()), "0x")
	parts := strings.Split(message, "; ") // GORM joins the errors of several rows
	if i := slices.IndexFunc(parts, func(s string) bool { return strings.Contains(s, scanError) }); i >= 0 {
		if anyOrder {
			return scanError + ", "
		}
		return parts[i] + ", "
	}
	if anyOrder {
		slices.Sort(parts)
	}
	// Whether pgx fails to prepare, encode or execute depends on the connection's earlier statements.
	if c.inTransaction && (strings.Contains(message, "failed to encode args") || strings.Contains(message, "SQLSTATE 25P02")) {
		return "refused before it ran, "
	}
	if prepare, ok := errors.AsType[*pgconn.PrepareError](err); ok {
		err = prepare.Unwrap()
	}
	return fmt.Sprintf("%T %q (not found: %t), ", err, parts, errors.Is(err, gorm.ErrRecordNotFound))
}

var timeType = reflect.TypeFor[time.Time]()

// appendValue appends the observable type and content of v. It then clears the byte slices in v, so that a
// later read differs if the cache shares them.
func appendValue(out []byte, v reflect.Value, anyOrder bool) []byte {
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer, reflect.Slice, reflect.Map:
		if v.IsNil() {
			return append(out, "nil"...)
		}
	}
	switch v.Kind() {
	case reflect.Interface:
		out = append(append(out, v.Elem().Type().String()...), ' ')
		return appendValue(out, v.Elem(), anyOrder)
	case reflect.Pointer:
		return appendValue(append(out, '&'), v.Elem(), anyOrder)
	case reflect.Struct:
		return appendStruct(out, v, anyOrder)
	case reflect.Map:
		var entries []string
		for key, value := range v.Seq2() {
			entries = append(entries, string(appendValue([]byte(key.String()+":"), value, anyOrder)))
		}
		return appendList(out, entries, true)
	case reflect.Slice, reflect.Array:
		return appendSequence(out, v, anyOrder)
	case reflect.String:
		return strconv.AppendQuote(out, v.String())
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return strconv.AppendInt(out, v.Int(), 10)
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return strconv.AppendUint(out, v.Uint(), 10)
	default:
		return fmt.Append(out, v)
	}
}

func appendStruct(out []byte, v reflect.Value, anyOrder bool) []byte {
	if v.Type() == timeType {
		t := v.Interface().(time.Time)
		return append(t.AppendFormat(out, time.RFC3339Nano+" MST in "), t.Location().String()...)
	}
	out = append(out, '{')
	for i := range v.NumField() {
		if field := v.Field(i); !field.IsZero() {
			out = append(append(out, v.Type().Field(i).Name...), ':')
			out = append(appendValue(out, field, anyOrder), ' ')
		}
	}
	return append(out, '}')
}

func appendSequence(out []byte, v reflect.Value, anyOrder bool) []byte {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		out = fmt.Appendf(out, "<%x>", v)
		if v.Kind() == reflect.Slice {
			clear(v.Bytes())
		}
		return out
	}
	elements := make([]string, v.Len())
	for i := range elements {
		elements[i] = string(appendValue(nil, v.Index(i), anyOrder))
	}
	return appendList(out, elements, anyOrder)
}

func appendList(out []byte, elements []string, sorted bool) []byte {
	if sorted {
		slices.Sort(elements)
	}
	return append(append(append(out, '['), strings.Join(elements, ", ")...), ']')
}

// The comparison detects only differences that the transcript records.
func TestTranscriptDistinguishesValues(t *testing.T) {
	noon := time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
	values := []any{
		nil, int64(1), uint64(1), float32(1), "1", []byte("1"), []byte{}, []byte(nil), []int{1, 2}, []int{2, 1},
		noon, noon.Add(1), noon.In(zones[2]), noon.In(time.FixedZone("CET", 3600)),
		map[string]any{"n": int32(1)}, map[string]any{"n": int64(1)}, map[string]any{"n": nil}, map[string]any{},
		Specimen{}, Specimen{IntPtr: new(int)}, Specimen{Bytes: []byte{}}, Specimen{Work: &address{}},
		Specimen{Sealed: opaqueScanner{scans: 1}}, Specimen{Sealed: opaqueScanner{data: []byte{1}}}, Specimen{Sealed: opaqueScanner{data: []byte{2}}},
	}
	seen := map[string]bool{}
	for _, v := range values {
		var c call
		c.recordReturn(v, nil)
		require.False(t, seen[string(c.transcript)], "two values read as %s", c.transcript)
		seen[string(c.transcript)] = true
	}
}
