package scan

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"unsafe"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/row"
)

const (
	// initialCapacity is what GORM gives a slice that has none.
	initialCapacity = 20
	// blockRows is how many elements of a []*T are allocated together, and so
	// how many one pointer can keep alive.
	blockRows = 128
)

// planRun is one run of a plan. Its methods report false to abort, having changed only what
// the replay overwrites.
type planRun struct {
	*plan
	stmt *gorm.Statement
	errs []error // from GORM's setters, which do not stop a scan
}

func (f *planRun) fill(rows []row.Row) (affected int, ok bool) {
	if f.form == structForm || f.form == mapForm {
		if len(rows) == 0 {
			return 0, true
		}
		rows = rows[:1]
	}
	switch dest := f.stmt.ReflectValue; f.form {
	case structForm:
		ok = dest.CanSet() && (!f.hasSerializer || f.canConvertRow(rows[0])) && f.fillElement(getAddress(dest), rows[0])
	case sliceForm:
		ok = dest.CanSet() && f.fillSlice(dest, rows)
	case scalarForm:
		p := reflect.ValueOf(f.stmt.Dest).UnsafePointer()
		ok = p != nil
		for i := 0; ok && i < len(rows); i++ {
			ok = f.fillElement(p, rows[i])
		}
	default:
		ok = f.fillMaps(rows)
	}
	return len(rows), ok
}

// getAddress avoids the lookup of the pointer type that Value.Addr makes.
func getAddress(v reflect.Value) unsafe.Pointer { return unsafe.Pointer(v.UnsafeAddr()) }

// fillElement puts r in the f.elem at base.
func (f *planRun) fillElement(base unsafe.Pointer, r row.Row) bool {
	var holders []any
	if f.setterCount > 0 {
		var ok bool
		if holders, ok = f.scanHolders(make([]any, 0, 8), r); !ok {
			return false
		}
	}
	steps, rest, next := f.steps, r, 0
	for i := range steps {
		s := &steps[i]
		// This is cursor.readField, which the compiler does not inline.
		if s.position < next {
			rest, next = r, 0
		}
		var field row.Field
		for ; next <= s.position; next++ {
			field, rest = rest.Next()
		}

		switch p := unsafe.Add(base, s.offset); {
		case field.Kind() == s.directKind && s.directKind == row.String:
			*(*string)(p), _ = field.Text()
		case field.Kind() == s.directKind && s.directKind == row.Int:
			*(*int64)(p), _ = field.Int()
		case s.setter != nil:
			f.callSetter(base, s, holders[0])
			holders = holders[1:]
		case field.IsNull():
			if s.onNull == abortPlan {
				return false
			}
			if s.onNull == setZero {
				s.clear(p)
			}
		case s.isPointer:
			v, ok := s.allocateAndStore(field)
			if !ok {
				return false
			}
			*(*unsafe.Pointer)(p) = v.UnsafePointer()
		case !s.convertInto(p, field):
			return false
		}
	}
	return true
}

func (s *step) clear(p unsafe.Pointer) {
	switch {
	case s.isPointer:
		*(*unsafe.Pointer)(p) = nil
	case s.class == bytesClass && s.validOffset == 0:
		*(*[]byte)(p) = nil
	default:
		reflect.NewAt(s.typ, p).Elem().SetZero()
	}
}

// scanHolders scans the columns that go through GORM's setters into GORM's holders.
// As in GORM, every Scanner has run before any field is set.
func (f *planRun) scanHolders(holders []any, r row.Row) ([]any, bool) {
	fields := newCursor(r)
	for i := range f.steps {
		s := &f.steps[i]
		if s.setter == nil {
			continue
		}
		field, holder := fields.readField(s.position), s.setter.NewValuePool.Get()
		if !s.scanInto(holder, field) {
			return nil, false
		}
		holders = append(holders, holder)
	}
	return holders, true
}

// scanInto fills a holder, which is a serializer's Scanner or else a **T.
func (s *step) scanInto(holder any, field row.Field) bool {
	if scanner, ok := holder.(sql.Scanner); ok {
		return scanner.Scan(field.Value()) == nil
	}
	target := reflect.ValueOf(holder).Elem()
	if field.IsNull() {
		target.SetZero()
		return true
	}
	v, ok := s.allocateAndStore(field)
	if ok {
		target.Set(v)
	}
	return ok
}

func (f *planRun) callSetter(base unsafe.Pointer, s *step, holder any) {
	dest := f.stmt.ReflectValue
	if f.form == sliceForm {
		dest = reflect.NewAt(f.elem, base)
	}
	if err := s.setter.Set(f.stmt.Context, dest, holder); err != nil {
		f.errs = append(f.errs, err)
	}
	s.setter.NewValuePool.Put(holder)
}

// canConvertRow reports whether every plain column of r converts. A serializer may add
// to what a struct already holds, so once one has run it is too late to abort.
func (f *planRun) canConvertRow(r row.Row) bool {
	fields := newCursor(r)
	for i := range f.steps {
		if s := &f.steps[i]; s.setter == nil {
			if field := fields.readField(s.position); !field.IsNull() {
				if _, ok := s.allocateAndStore(field); !ok {
					return false
				}
			}
		}
	}
	return true
}

// fillSlice reuses dest's array if the rows fit in it. If not, it allocates once,
// where GORM would append repeatedly and end with some spare capacity.
func (f *planRun) fillSlice(dest reflect.Value, rows []row.Row) bool {
	if capacity := dest.Cap(); capacity > 0 && capacity >= len(rows) {
		dest.SetLen(len(rows))
		dest.Clear()
		return f.fillElements(dest.UnsafePointer(), rows)
	}
	var previous reflect.Value
	if dest.Cap() > 0 {
		previous = dest.Slice(0, dest.Cap())
	}
	capacity := max(len(rows), initialCapacity)
	dest.SetZero()
	dest.Grow(capacity)
	dest.SetCap(capacity)
	dest.SetLen(len(rows))
	ok := f.fillElements(dest.UnsafePointer(), rows)
	switch {
	case !previous.IsValid():
	case ok:
		reflect.Copy(previous, dest) // GORM fills the old array before it leaves it
	default:
		dest.Set(previous)
	}
	return ok
}

// fillElements fills a zeroed array that has room for the rows.
func (f *planRun) fillElements(array unsafe.Pointer, rows []row.Row) bool {
	size := f.elem.Size()
	var block unsafe.Pointer
	for i, r := range rows {
		var p unsafe.Pointer
		if f.block == nil {
			p = unsafe.Add(array, uintptr(i)*size)
		} else {
			if i%blockRows == 0 {
				n := min(blockRows, len(rows)-i)
				block = reflect.MakeSlice(f.block, n, n).UnsafePointer()
			}
			p = unsafe.Add(block, uintptr(i%blockRows)*size)
			unsafe.Slice((*unsafe.Pointer)(array), len(rows))[i] = p
		}
		if !f.fillElement(p, r) {
			return false
		}
	}
	return true
}

func (f *planRun) fillMaps(rows []row.Row) bool {
	switch dest := f.stmt.Dest.(type) {
	case map[string]any:
		return f.fillMap(dest, rows[0])
	case *map[string]any:
		if *dest == nil {
			*dest = make(map[string]any, len(f.steps))
		}
		return f.fillMap(*dest, rows[0])
	case *[]map[string]any:
		all := *dest
		for _, r := range rows {
			m := make(map[string]any, len(f.steps))
			if !f.fillMap(m, r) {
				return false
			}
			all = append(all, m)
		}
		*dest = all
		return true
	}
	return false
}

func (f *planRun) fillMap(m map[string]any, r row.Row) bool {
	fields := newCursor(r)
	for i := range f.steps {
		s := &f.steps[i]
		field := fields.readField(s.position)
		if s.typ == nil || field.IsNull() {
			m[s.name] = field.Value()
			continue
		}
		v, ok := s.allocateAndStore(field)
		if !ok {
			return false
		}
		if !s.isPointer {
			v = v.Elem()
		}
		value := v.Interface()
		if valuer, ok := value.(driver.Valuer); ok {
			value, _ = valuer.Value() // GORM drops the error too
		}
		m[s.name] = value
	}
	return true
}
