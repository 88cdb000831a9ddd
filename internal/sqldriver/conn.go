// Package sqldriver reads driver state that database/sql does not expose. It
// uses reflection, so that no driver is linked. It is not public API.
package sqldriver

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"unsafe"
)

// maxWrappedConns bounds the search through connection wrappers.
const maxWrappedConns = 32

// unwrapConn returns conn and every driver.Conn nested in it, outermost first.
// Tracing and metrics libraries keep the driver's connection in such a field.
func unwrapConn(conn any) []any {
	conns := []any{conn}
	for i := 0; i < len(conns) && len(conns) < maxWrappedConns; i++ {
		for _, inner := range findFields[driver.Conn](conns[i]) {
			conns = append(conns, inner)
		}
	}
	return conns
}

// getConnector returns the connector that opens pool's connections, or nil.
func getConnector(pool *sql.DB) driver.Connector {
	if connectors := findFields[driver.Connector](pool); len(connectors) == 1 {
		return connectors[0]
	}
	return nil
}

// findFields returns the non-nil fields of the struct in owner whose declared
// type implements T. It reads no other field, since those may be changing.
func findFields[T any](owner any) (fields []T) {
	v := reflect.Indirect(reflect.ValueOf(owner))
	if v.Kind() != reflect.Struct {
		return nil
	}
	if !v.CanAddr() {
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	for field, value := range v.Fields() {
		if field.Type.Implements(reflect.TypeFor[T]()) && !value.IsZero() {
			found, _ := reflect.TypeAssert[T](exportField(value))
			fields = append(fields, found)
		}
	}
	return fields
}

// exportField makes an addressable unexported field readable through Interface.
func exportField(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Elem()
}

// callMethod calls a method with no parameter and one result. It returns the
// zero Value if method is invalid or has another signature.
func callMethod(method reflect.Value) reflect.Value {
	if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 {
		return reflect.Value{}
	}
	return method.Call(nil)[0]
}
