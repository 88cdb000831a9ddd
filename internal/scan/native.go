package scan

import (
	"context"
	"database/sql"
	"reflect"
	"slices"
	"sync"

	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqldriver"
)

// maxPointerDepth ends the walk of a recursive pointer type.
const maxPointerDepth = 16

// destinationKind says what converts a column into one Go type.
type destinationKind uint8

const (
	// sqlDestination is converted by database/sql's rules under every driver.
	sqlDestination destinationKind = iota
	// nativeDestination is decoded by a driver.RowsColumnScanner, if the driver has one.
	nativeDestination
	// textDestination is a nativeDestination that receives the column as text.
	textDestination
	// opaqueDestination has its own type map, as pgtype.Map.SQLScanner returns.
	opaqueDestination
)

// destinationKinds memoizes classifyDestination. The program's types bound it.
var destinationKinds sync.Map

func getDestinationKind(t reflect.Type) destinationKind {
	kind, known := destinationKinds.Load(t)
	if !known {
		kind, _ = destinationKinds.LoadOrStore(t, classifyDestination(t))
	}
	return kind.(destinationKind)
}

// classifyDestination follows isSQLScanDestination in pgx's stdlib package. t is
// the type of an argument of sql.Rows.Scan.
func classifyDestination(t reflect.Type) destinationKind {
	native := nativeDestination
	for range maxPointerDepth {
		if t == nil {
			return sqlDestination // database/sql and pgx give the same error
		}
		if t.Implements(scannerType) {
			if t.String() == "*pgtype.sqlScannerWrapper" {
				return opaqueDestination
			}
			return sqlDestination
		}
		if _, scansText := t.MethodByName("ScanText"); scansText {
			native = textDestination
		}
		if _, setsArray := t.MethodByName("SetDimensions"); setsArray || t.Implements(reflect.TypeFor[interface{ ScanBytes([]byte) error }]()) {
			return native
		}
		if t.Kind() != reflect.Pointer {
			break
		}
		t = t.Elem()
	}
	switch kind := t.Kind(); {
	case reflect.Bool <= kind && kind <= reflect.Uint64, kind == reflect.Float32, kind == reflect.Float64,
		kind == reflect.String, kind == reflect.Interface,
		kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8,
		kind == reflect.Struct && t.ConvertibleTo(timeType):
		return sqlDestination
	default:
		return native
	}
}

// checkedRows chooses each column's decoder when GORM first shows its destinations.
type checkedRows struct {
	*sql.Rows
	ctx     context.Context
	scanner *Scanner
	pool    *sql.DB
	result  *replayRows
	checked bool
	// unsupported is set just before Scan panics to stop gorm.Scan, which has not
	// assigned anything yet. After an error it would set the fields regardless.
	unsupported bool
}

// Scan implements gorm.Rows.
func (r *checkedRows) Scan(dest ...any) error {
	if !r.checked && len(dest) == len(r.result.columns) && !r.chooseDecoders(dest) {
		r.unsupported = true
		panic("gormcache: unsupported destination")
	}
	r.checked = true
	return r.Rows.Scan(dest...)
}

// chooseDecoders reports whether every element of dest can be filled as the driver would.
func (r *checkedRows) chooseDecoders(dest []any) bool {
	for i, target := range dest {
		kind, typeName := getDestinationKind(reflect.TypeOf(target)), r.result.columns[i].typeName
		if kind == sqlDestination {
			continue
		}
		var types *sqldriver.TypeMap
		if typeName != "" {
			var ok bool
			if types, ok = r.scanner.typeMaps.get(r.ctx, r.pool); !ok {
				return false
			}
		}
		if types == nil {
			// database/sql converts to a UUID, and fails for the other native
			// destinations. A driver that is not known here may fill them.
			if pointsToUUID(reflect.TypeOf(target)) {
				continue
			}
			return false
		}
		decoder := types.FindColumnType(typeName)
		if decoder == nil || kind == opaqueDestination || !decoder.IsText() && !r.ignoresFormat(i, kind, decoder, target) {
			return false
		}
		r.result.columns[i].decoder = decoder
	}
	return true
}

// ignoresFormat reports whether column i, which pgx receives in binary or as text
// by its exec mode, gives target the same result in both. A failure does not: its
// message names the format.
func (r *checkedRows) ignoresFormat(i int, kind destinationKind, decoder *sqldriver.ColumnType, target any) bool {
	t := reflect.TypeOf(target)
	return kind != textDestination && t.Kind() == reflect.Pointer && !slices.ContainsFunc(r.result.rows, func(stored row.Row) bool {
		return decoder.Scan(stored.Value(r.result.columns[i].position), reflect.New(t.Elem()).Interface()) != nil
	})
}

func pointsToUUID(t reflect.Type) bool {
	for depth := 0; t.Kind() == reflect.Pointer && depth < maxPointerDepth; depth++ {
		t = t.Elem()
	}
	return t == uuidType
}
