package sqldriver

import (
	"database/sql"
	"reflect"
	"runtime"
	"strings"
)

// HasResetHook reports whether conn is or wraps a pgx connection that was given
// stdlib.OptionResetSession.
func HasResetHook(conn *sql.Conn) (found bool) {
	_ = conn.Raw(func(driverConn any) error { // it fails only on a closed connection
		for _, wrapped := range unwrapConn(driverConn) {
			value := reflect.Indirect(reflect.ValueOf(wrapped))
			if value.Kind() != reflect.Struct || !strings.HasPrefix(value.Type().PkgPath(), "github.com/jackc/pgx/") {
				continue
			}
			if hook := value.FieldByName("resetSessionFunc"); hook.Kind() == reflect.Func && !hook.IsNil() {
				file, _ := runtime.FuncForPC(hook.Pointer()).FileLine(hook.Pointer())
				found = !strings.Contains(file, "jackc/pgx/") // pgx's own hook does nothing
			}
		}
		return nil
	})
	return found
}
