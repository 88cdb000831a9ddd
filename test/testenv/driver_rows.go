package testenv

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"
)

// rows calls the After hooks once: at the end of the rows, or on an earlier Close.
type rows struct {
	driver.Rows
	onFinish func() error
}

func (c *Counter) wrapRows(ctx context.Context, s Statement, inner driver.Rows) driver.Rows {
	watched := &rows{inner, func() error { return c.afterStatement(ctx, s) }}
	if scanner, ok := inner.(driver.RowsColumnScanner); ok {
		return &columnScannerRows{watched, scanner}
	}
	return watched
}

// columnScannerRows is rows for a driver that scans columns itself.
type columnScannerRows struct {
	*rows
	scanner driver.RowsColumnScanner
}

func (r *columnScannerRows) NextRow() error { return r.checkEnd(r.scanner.NextRow()) }

func (r *columnScannerRows) ScanColumn(ctx driver.ScanContext, index int, dest any) error {
	return r.scanner.ScanColumn(ctx, index, dest)
}

func (r *rows) finish() error {
	finished := r.onFinish
	if finished == nil {
		return nil
	}
	r.onFinish = nil
	return finished()
}

func (r *rows) Next(dest []driver.Value) error { return r.checkEnd(r.Rows.Next(dest)) }

// checkEnd calls the After hooks if err, from advancing the rows, is io.EOF.
func (r *rows) checkEnd(err error) error {
	if errors.Is(err, io.EOF) {
		return cmp.Or(r.finish(), err)
	}
	if err != nil {
		r.onFinish = nil
	}
	return err
}

func (r *rows) Close() error {
	if err := r.Rows.Close(); err != nil {
		return err
	}
	return r.finish()
}

func (r *rows) HasNextResultSet() bool {
	inner, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && inner.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	if inner, ok := r.Rows.(driver.RowsNextResultSet); ok {
		return inner.NextResultSet()
	}
	return io.EOF
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type {
	if inner, ok := r.Rows.(driver.RowsColumnTypeScanType); ok {
		return inner.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string {
	if inner, ok := r.Rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return inner.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

func (r *rows) ColumnTypeLength(i int) (length int64, ok bool) {
	if inner, ok := r.Rows.(driver.RowsColumnTypeLength); ok {
		return inner.ColumnTypeLength(i)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	if inner, ok := r.Rows.(driver.RowsColumnTypeNullable); ok {
		return inner.ColumnTypeNullable(i)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	if inner, ok := r.Rows.(driver.RowsColumnTypePrecisionScale); ok {
		return inner.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}
