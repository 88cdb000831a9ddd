package row

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
)

// ErrUnsupported means that a driver returned a value that [Encode] rejects.
var ErrUnsupported = errors.New("a value that cannot be stored exactly")

// Read drains and closes rows.
func Read(rows *sql.Rows) (columns []string, all []Row, err error) {
	defer func() {
		if closeErr := rows.Close(); err == nil {
			err = closeErr
		}
	}()
	if columns, err = rows.Columns(); err != nil {
		return nil, nil, err
	}
	columns = slices.Clone(columns) // some drivers share theirs between queries
	e := &encoder{buf: make([]byte, 0, 256)}
	dest := slices.Repeat([]any{e}, len(columns))
	for rows.Next() {
		e.buf = e.buf[:0]
		if err := rows.Scan(dest...); err != nil {
			return nil, nil, err
		}
		all = append(all, Row(e.buf))
	}
	if err := rows.Err(); err != nil {
		return nil, nil, err
	}
	return columns, all, nil
}

// ReadTypes returns the driver's name for the type of each column of rows.
func ReadTypes(rows *sql.Rows) (names []string, err error) {
	types, err := rows.ColumnTypes()
	for _, t := range types {
		names = append(names, t.DatabaseTypeName())
	}
	return names, err
}

// encoder takes each column straight from the driver's buffer.
type encoder struct{ buf []byte }

// Scan implements sql.Scanner.
func (e *encoder) Scan(value any) error {
	var ok bool
	if e.buf, ok = appendValue(e.buf, value); !ok {
		return fmt.Errorf("%w, of type %T", ErrUnsupported, value)
	}
	return nil
}

// Set is the result of a query.
type Set struct {
	Columns []string
	// Types has each column's type on PostgreSQL, where the driver decodes by it:
	// the driver's name for it, or its OID in decimal. It is nil elsewhere.
	Types []string
	Rows  []Row
}

// Encode stores s as one row: its columns, its types, then its rows, each list
// after its length.
func (s Set) Encode() string {
	return string(appendList(appendList(appendList(nil, s.Columns), s.Types), s.Rows))
}

// DecodeSet undoes [Set.Encode]. The rows that it returns are valid, and share
// the memory of encoded.
func DecodeSet(encoded string) (Set, bool) {
	columns, rest, ok := cutList[string](Row(encoded))
	if !ok {
		return Set{}, false
	}
	types, rest, ok := cutList[string](rest)
	if !ok || len(types) != 0 && len(types) != len(columns) {
		return Set{}, false
	}
	rows, rest, ok := cutList[Row](rest)
	if !ok || rest != "" || slices.ContainsFunc(rows, func(r Row) bool { return !r.IsValid(len(columns)) }) {
		return Set{}, false
	}
	return Set{columns, types, rows}, true
}

func appendList[T ~string](dst []byte, list []T) []byte {
	dst = appendUint(dst, Uint, uint64(len(list)))
	for _, item := range list {
		dst = appendText(dst, String, item)
	}
	return dst
}

func cutList[T ~string](r Row) (list []T, rest Row, ok bool) {
	f, r, ok := r.nextChecked()
	if !ok || f.kind != Uint || decodeUint(f.data) > uint64(len(r)) {
		return nil, "", false
	}
	list = slices.Grow(list, int(decodeUint(f.data)))
	for range decodeUint(f.data) {
		var item Field
		if item, r, ok = r.nextChecked(); !ok || item.kind != String {
			return nil, "", false
		}
		list = append(list, T(item.data))
	}
	return list, r, true
}
