package planner

import (
	"database/sql"
	"database/sql/driver"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/keying"
)

// maxLookupKeys bounds every list in a condition.
const maxLookupKeys = 10_000

// condition says that some columns equal one of a list of tuples or, with no
// tuples, that one column is NULL. Its contents lie in the Lookup's slices.
type condition struct {
	firstColumn, columnCount int  // in Lookup.positions
	firstValue, tupleCount   int  // in Lookup.values
	hasLiteral               bool // some value is written in the SQL
	isImpliedByKey           bool // the key implies it
}

// conditionReader turns a WHERE clause into a Lookup's conditions. It follows the
// way that GORM writes each expression and expands each argument.
type conditionReader struct {
	*Lookup
	stmt *gorm.Statement
}

func (r conditionReader) readExpressions(exprs []clause.Expression) bypass.Reason {
	for _, e := range exprs {
		if reason := r.readExpression(e); reason != "" {
			return reason
		}
	}
	return ""
}

func (r conditionReader) readExpression(e clause.Expression) bypass.Reason {
	switch e := e.(type) {
	case clause.IN:
		if c := r.beginCondition(); r.readLeftSide(e.Column) {
			return r.endCondition(c, r.readItems(e.Values, len(r.positions)-c.firstColumn))
		}
	case clause.Eq:
		if c := r.beginCondition(); r.readLeftSide(e.Column) && len(r.positions) == c.firstColumn+1 {
			return r.readEquality(c, e.Value)
		}
	case clause.Expr:
		f := r.planner.getFragment(conditionGrammar, e.SQL)
		if f != nil && !f.hasNamedOperand && f.placeholderCount == len(e.Vars) && !e.WithoutParentheses {
			return r.readFragment(f, e.Vars)
		}
	case clause.NamedExpr:
		if f := r.planner.getFragment(conditionGrammar, e.SQL); f != nil && f.placeholderCount <= len(e.Vars) {
			return r.readFragment(f, e.Vars)
		}
	case clause.AndConditions:
		if len(e.Exprs) > 0 {
			return r.readExpressions(e.Exprs)
		}
	}
	return bypass.OtherCondition
}

// beginCondition adds a condition, which gets the columns and values read until endCondition.
func (r conditionReader) beginCondition() *condition {
	r.conditions = append(r.conditions, condition{})
	c := &r.conditions[len(r.conditions)-1]
	c.firstColumn, c.firstValue = len(r.positions), len(r.values)
	return c
}

// endCondition completes c, unless reading it failed.
func (r conditionReader) endCondition(c *condition, failure bypass.Reason) bypass.Reason {
	if failure != "" {
		return failure
	}
	c.columnCount = len(r.positions) - c.firstColumn
	c.tupleCount = len(r.values) - c.firstValue
	if c.columnCount > 1 {
		c.tupleCount /= c.columnCount
	}
	if c.tupleCount > maxLookupKeys {
		return bypass.TooLarge
	}
	return ""
}

// readLeftSide reads the column or the tuple of columns on the left of a comparison.
func (r conditionReader) readLeftSide(column any) bool {
	switch column := column.(type) {
	case clause.Column:
		return r.readColumn(column)
	case string:
		return r.readColumn(clause.Column{Name: column})
	case []clause.Column:
		for _, c := range column {
			if !r.readColumn(c) {
				return false
			}
		}
		return len(column) > 1
	case []string:
		for _, name := range column {
			if !r.readColumn(clause.Column{Name: name}) {
				return false
			}
		}
		return len(column) > 1
	}
	return false
}

func (r conditionReader) readColumn(c clause.Column) bool {
	position := r.planner.resolveColumn(r.stmt, &c)
	r.positions = append(r.positions, position)
	return position >= 0
}

// readEquality reads a clause.Eq, which also represents IN and IS NULL.
func (r conditionReader) readEquality(c *condition, value any) bypass.Reason {
	switch value.(type) {
	case []string, []int, []int32, []int64, []uint, []uint32, []uint64, []any:
		return r.endCondition(c, r.readList(value, 1))
	}
	if v := keying.ArgumentValue(value); !v.IsNull() && (v.IsKnown() || !keying.IsNilPointer(value)) {
		r.values = append(r.values, v)
	}
	return r.endCondition(c, "")
}

func (r conditionReader) readFragment(f *fragment, vars []any) bypass.Reason {
	for i := range f.predicates {
		p := &f.predicates[i]
		c := r.beginCondition()
		if len(p.columns) == 0 {
			if column, ok := vars[p.columnVar].(clause.Column); !ok || !r.readColumn(column) {
				return bypass.OtherCondition
			}
		}
		r.positions = append(r.positions, p.columns...)
		var failure bypass.Reason
		for j := 0; j < len(p.operands) && failure == ""; j++ {
			o := &p.operands[j]
			c.hasLiteral = c.hasLiteral || o.literal.IsKnown()
			failure = r.readOperand(o, p.comparison, vars, len(r.positions)-c.firstColumn)
		}
		if reason := r.endCondition(c, failure); reason != "" {
			return reason
		}
	}
	return ""
}

func (r conditionReader) readOperand(o *operand, operator comparison, vars []any, width int) bypass.Reason {
	var value any
	switch {
	case o.literal.IsKnown():
		r.values = append(r.values, o.literal)
		return ""
	case o.name != "":
		value = findNamedValue(vars, o.name)
	default:
		value = vars[o.index]
	}
	if operator == inSliceOperand || o.isExpanded && isExpandable(value) {
		return r.readList(value, width)
	}
	return r.readItem(value, width)
}

// isExpandable reports whether GORM writes v's elements one by one after "(". It does
// so even for bytes.
func isExpandable(v any) bool {
	if _, ok := v.(driver.Valuer); ok {
		return false
	}
	kind := reflect.ValueOf(v).Kind()
	return kind == reflect.Slice || kind == reflect.Array
}

// buildsSQL reports whether GORM replaces v's placeholder with SQL that v builds.
func buildsSQL(v any) bool {
	switch v.(type) {
	case gorm.Valuer, clause.Expression:
		return true
	default:
		return false
	}
}

// asList returns v if GORM writes it as a list in parentheses.
func asList(v any) (reflect.Value, bool) {
	list := reflect.ValueOf(v)
	return list, isExpandable(v) && !buildsSQL(v) && list.Type().Elem().Kind() != reflect.Uint8
}

// readList reads a slice of values or of tuples.
func (r conditionReader) readList(v any, width int) bypass.Reason {
	if items, ok := v.([]any); ok {
		return r.readItems(items, width)
	}
	list, ok := asList(v)
	if !ok {
		return bypass.UnkeyableValue
	}
	reason := checkListSize(list.Len())
	isPredeclared := width == 1 && keying.IsPredeclared(list.Type().Elem())
	for i := 0; i < list.Len() && reason == ""; i++ {
		if isPredeclared {
			r.values = append(r.values, keying.UnderlyingValue(list.Index(i))) // Interface would allocate
		} else {
			reason = r.readItem(list.Index(i).Interface(), width)
		}
	}
	return reason
}

func (r conditionReader) readItems(items []any, width int) bypass.Reason {
	reason := checkListSize(len(items))
	for i := 0; i < len(items) && reason == ""; i++ {
		reason = r.readItem(items[i], width)
	}
	return reason
}

func checkListSize(n int) bypass.Reason {
	switch {
	case n == 0:
		return bypass.NoKey
	case n > maxLookupKeys:
		return bypass.TooLarge
	default:
		return ""
	}
}

// readItem reads one value, or one tuple of width values.
func (r conditionReader) readItem(v any, width int) bypass.Reason {
	if width == 1 {
		r.values = append(r.values, keying.ArgumentValue(v))
		return ""
	}
	if tuple, ok := asList(v); !ok || tuple.Len() != width {
		return bypass.UnkeyableValue
	}
	return r.readList(v, 1)
}

// findNamedValue returns what @name represents, or nil. As in GORM, the last argument with
// that name wins.
func findNamedValue(vars []any, name string) (value any) {
	for _, v := range vars {
		switch v := v.(type) {
		case sql.NamedArg:
			if v.Name == name {
				value = v.Value
			}
		case map[string]any:
			if named, ok := v[name]; ok {
				value = named
			}
		default:
			value = findNamedField(reflect.ValueOf(v), name, value)
		}
	}
	return value
}

// findNamedField returns the struct's last field of that name, or else value.
func findNamedField(v reflect.Value, name string, value any) any {
	if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
		return value
	}
	for field, content := range v.Fields() {
		if field.IsExported() && field.Name == name {
			value = content.Interface()
		}
		if field.IsExported() && field.Anonymous {
			value = findNamedField(content, name, value)
		}
	}
	return value
}
