package sqldriver

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"sync"
)

// PostgreSQL's format codes and fixed type OIDs.
const (
	textFormat   = 0
	binaryFormat = 1

	byteaOID = 17
	// firstUserOID is the lowest OID of a type that is not built in.
	firstUserOID = 16384
)

// ErrUnknownDriver means that no pgx type map was found beneath a pool.
var ErrUnknownDriver = errors.New("the driver scans columns itself, and is not a known version of pgx")

// pgxMap is the part of *pgtype.Map whose signatures have no pgx type.
type pgxMap interface {
	Scan(oid uint32, format int16, src []byte, dest any) error
	Encode(oid uint32, format int16, value any, buf []byte) ([]byte, error)
}

// A TypeMap decodes stored values with pgx's own codecs, including those that
// the application registers on each connection. It is safe for concurrent use.
type TypeMap struct {
	// mu serializes the use of original: codecs such as EnumCodec have state.
	mu       sync.Mutex
	original pgxMap
	// copies holds pgxMaps that share original's codecs, for stateless codecs only.
	copies sync.Pool
	// registered holds the types that the application registered, by OID.
	registered map[uint32]registeredType
	columns    sync.Map // type name to *ColumnType; the database's types bound it
}

type registeredType struct {
	name string
	// builtinCodec is set if the codec's Go type belongs to pgx.
	builtinCodec bool
}

// OpenTypeMap takes the type map of a new connection, which it then closes. The
// connection comes from pool's connector, so the application's hooks have run on
// it, and no pooled connection is lost or shares codecs with the result.
func OpenTypeMap(ctx context.Context, pool *sql.DB) (*TypeMap, error) {
	connector := getConnector(pool)
	if connector == nil {
		return nil, ErrUnknownDriver
	}
	conn, err := connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }() // the type map does not depend on it
	for _, wrapped := range unwrapConn(conn) {
		pgxConn := callMethod(reflect.ValueOf(wrapped).MethodByName("Conn"))
		if !pgxConn.IsValid() || pgxConn.IsZero() {
			continue
		}
		closer, closable := reflect.TypeAssert[interface{ Close(context.Context) error }](pgxConn)
		if types := callMethod(pgxConn.MethodByName("TypeMap")); closable && types.IsValid() {
			// Under pgxpool, conn.Close alone would return the connection for reuse.
			_ = closer.Close(ctx)
			return newTypeMap(types)
		}
	}
	return nil, ErrUnknownDriver
}

// newTypeMap wraps types, a *pgtype.Map that nothing else uses.
func newTypeMap(types reflect.Value) (m *TypeMap, err error) {
	// reflect panics if a later pgx lacks a field or method that is named here.
	defer func() {
		if recover() != nil {
			m, err = nil, ErrUnknownDriver
		}
	}()
	m = &TypeMap{original: types.Interface().(pgxMap), registered: map[uint32]registeredType{}}
	for oid, registered := range types.Elem().FieldByName("oidToType").Seq2() {
		codec := reflect.Indirect(registered.Elem().FieldByName("Codec").Elem()).Type()
		m.registered[uint32(oid.Uint())] = registeredType{
			name:         strings.ToUpper(registered.Elem().FieldByName("Name").String()),
			builtinCodec: codec.PkgPath() == types.Type().Elem().PkgPath(),
		}
	}
	m.copies.New = func() any {
		duplicate := types.MethodByName("Copy").Call(nil)[0]
		for _, name := range []string{"TryWrapScanPlanFuncs", "TryWrapEncodePlanFuncs"} {
			duplicate.Elem().FieldByName(name).Set(types.Elem().FieldByName(name))
		}
		return duplicate.Interface().(pgxMap)
	}
	m.copies.Put(m.copies.New())
	m.findOID("TEXT")
	return m, nil
}

// A ColumnType decodes the values of one PostgreSQL type.
type ColumnType struct {
	types *TypeMap
	oid   uint32
	// stateless is set if the type's codec may run concurrently.
	stateless bool
}

// FindColumnType returns the type that name denotes: a decimal OID, or the name
// that sql.ColumnType.DatabaseTypeName gave. It returns nil if name is unknown
// or ambiguous.
func (m *TypeMap) FindColumnType(name string) *ColumnType {
	if known, ok := m.columns.Load(name); ok {
		return known.(*ColumnType)
	}
	var column *ColumnType
	if oid, ok := m.findOID(name); ok {
		override, overridden := m.registered[oid]
		column = &ColumnType{types: m, oid: oid, stateless: oid < firstUserOID && (!overridden || override.builtinCodec)}
	}
	m.columns.Store(strings.Clone(name), column)
	return column
}

// IsUUID reports whether name, as for [TypeMap.FindColumnType], denotes uuid.
func IsUUID(name string) bool { return name == "UUID" || name == "2950" }

func (m *TypeMap) findOID(name string) (oid uint32, ok bool) {
	if n, err := strconv.ParseUint(name, 10, 32); err == nil {
		return uint32(n), true
	}
	matches := map[uint32]bool{}
	for candidate, registered := range m.registered {
		if registered.name == name {
			oid, matches[candidate] = candidate, true
		}
	}
	result := reflect.ValueOf(m.original).MethodByName("TypeForName").Call([]reflect.Value{reflect.ValueOf(strings.ToLower(name))})
	if result[1].Bool() {
		oid = uint32(result[0].Elem().FieldByName("OID").Uint())
		matches[oid] = true
	}
	return oid, len(matches) == 1
}

// IsText reports whether the driver's value for this type is always the server's
// text. pgx requests the other types in binary, unless its exec mode forbids that.
func (c *ColumnType) IsText() bool {
	switch c.oid {
	case 16, byteaOID, 20, 21, 23, 26, 28, 29, 700, 701, 1082, 1114, 1184:
		// bool, bytea, int8, int2, int4, oid, xid, cid, float4, float8, date, timestamp, timestamptz
		return false
	default:
		return true
	}
}

// Scan decodes value, which the driver gave to a sql.Scanner, into dest.
func (c *ColumnType) Scan(value, dest any) error {
	codecs := c.types.original
	if c.stateless {
		codecs = c.types.copies.Get().(pgxMap)
		defer c.types.copies.Put(codecs)
	} else {
		c.types.mu.Lock()
		defer c.types.mu.Unlock()
	}
	switch value := value.(type) {
	case nil:
		return codecs.Scan(c.oid, textFormat, nil, dest)
	case string:
		return codecs.Scan(c.oid, textFormat, []byte(value), dest)
	case []byte:
		if c.oid == byteaOID {
			return codecs.Scan(c.oid, binaryFormat, value, dest)
		}
		return codecs.Scan(c.oid, textFormat, value, dest)
	}
	encoded, err := codecs.Encode(c.oid, binaryFormat, value, nil)
	if err != nil {
		return err
	}
	return codecs.Scan(c.oid, binaryFormat, encoded, dest)
}
