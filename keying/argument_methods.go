package keying

import (
	"database/sql/driver"
	"reflect"
	"strings"
	"sync"
)

// pgxValuerNames are the methods that pgx calls instead of Value, or of reading
// an argument's underlying value, for the column types that can be keys.
var pgxValuerNames = []string{"Int64Value", "TextValue", "UUIDValue", "BoolValue", "BytesValue"}

// argumentMethods describes the methods by which a type changes what is sent for it.
// They are found by reflection, so that neither pgx nor GORM is imported.
type argumentMethods struct {
	// pgxValuers holds the method indexes of pgxValuerNames.
	pgxValuers []int
	// buildsSQL is set for a gorm.Valuer or a clause.Expression, which GORM replaces with SQL.
	buildsSQL bool
}

// argumentMethodsByType memoizes findArgumentMethods. The program's types bound it.
var argumentMethodsByType sync.Map

func getArgumentMethods(t reflect.Type) *argumentMethods {
	methods, found := argumentMethodsByType.Load(t)
	if !found {
		methods, _ = argumentMethodsByType.LoadOrStore(t, findArgumentMethods(t))
	}
	return methods.(*argumentMethods)
}

func findArgumentMethods(t reflect.Type) *argumentMethods {
	const clausePackage = "gorm.io/gorm/clause"
	methods := new(argumentMethods)
	if method, ok := t.MethodByName("GormValue"); ok && method.Type.NumOut() == 1 && method.Type.Out(0).PkgPath() == clausePackage {
		methods.buildsSQL = true
	}
	if method, ok := t.MethodByName("Build"); ok && method.Type.NumIn() == 2 && method.Type.In(1).PkgPath() == clausePackage {
		methods.buildsSQL = true
	}
	if strings.HasSuffix(t.PkgPath(), "/pgx/v5/pgtype") { // whose methods all agree with Value
		return methods
	}
	for _, name := range pgxValuerNames {
		if method, ok := t.MethodByName(name); ok && method.Type.NumIn() == 1 && method.Type.NumOut() == 2 {
			methods.pgxValuers = append(methods.pgxValuers, method.Index)
		}
	}
	return methods
}

// agreesWithPgx reports whether pgx would send v as expected, which is what the
// other drivers send. The methods of v may panic.
func (methods *argumentMethods) agreesWithPgx(v reflect.Value, expected Value) bool {
	for _, index := range methods.pgxValuers {
		results := v.Method(index).Call(nil)
		sent := results[0].Interface()
		if valuer, ok := sent.(driver.Valuer); ok {
			if sent, ok = callValuer(valuer); !ok {
				return false
			}
		}
		if !results[1].IsZero() || !driver.IsValue(sent) || ArgumentValue(sent) != expected {
			return false
		}
	}
	return true
}
