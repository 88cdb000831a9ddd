package connpool

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"
)

// forwardedRows presents *sql.Rows as a driver's rows. Each destination is scanned
// by the real driver, so its native conversions apply.
type forwardedRows struct {
	rows    *sql.Rows
	targets []any
	// onRow, if set, is called for each row before the caller scans it, or skips it.
	onRow func(*forwardedRows)
}

// discardedColumn is the destination of the columns that ScanColumn skips.
type discardedColumn struct{}

func (*discardedColumn) Scan(any) error { return nil }

func (r *forwardedRows) Close() error {
	for r.onRow != nil && r.rows.Next() {
		r.onRow(r)
	}
	return r.rows.Close()
}

func (r *forwardedRows) Columns() []string {
	columns, _ := r.rows.Columns() // NextRow reports the error
	return columns
}

func (r *forwardedRows) NextRow() error {
	if !r.rows.Next() {
		return cmp.Or(r.rows.Err(), io.EOF)
	}
	if r.onRow != nil {
		r.onRow(r)
	}
	return nil
}

// Next is superseded by NextRow and ScanColumn.
func (*forwardedRows) Next([]driver.Value) error { return errors.ErrUnsupported }

func (r *forwardedRows) ScanColumn(_ driver.ScanContext, index int, dest any) error {
	if r.targets == nil {
		for range r.Columns() {
			r.targets = append(r.targets, new(discardedColumn))
		}
	}
	if index >= len(r.targets) {
		return cmp.Or(r.rows.Err(), io.ErrUnexpectedEOF)
	}
	if raw, ok := dest.(*sql.RawBytes); ok {
		dest = (*[]byte)(raw) // a RawBytes destination forbids a second Scan of the row
	}
	r.targets[index] = dest
	err := r.rows.Scan(r.targets...)
	r.targets[index] = new(discardedColumn)
	return cmp.Or(errors.Unwrap(err), err) // database/sql adds the column's name again
}

// HasNextResultSet defers the answer to NextResultSet: *sql.Rows cannot look ahead.
func (r *forwardedRows) HasNextResultSet() bool {
	_, err := r.rows.Columns()
	return err == nil
}

func (r *forwardedRows) NextResultSet() error {
	if r.targets = nil; !r.rows.NextResultSet() {
		return cmp.Or(r.rows.Err(), io.EOF)
	}
	return nil
}

func (r *forwardedRows) getColumnType(index int) *sql.ColumnType {
	if types, _ := r.rows.ColumnTypes(); index < len(types) {
		return types[index]
	}
	return new(sql.ColumnType)
}

func (r *forwardedRows) ColumnTypeScanType(index int) reflect.Type {
	return r.getColumnType(index).ScanType()
}

func (r *forwardedRows) ColumnTypeDatabaseTypeName(index int) string {
	return r.getColumnType(index).DatabaseTypeName()
}

func (r *forwardedRows) ColumnTypeLength(index int) (int64, bool) {
	return r.getColumnType(index).Length()
}

func (r *forwardedRows) ColumnTypeNullable(index int) (nullable, ok bool) {
	return r.getColumnType(index).Nullable()
}

func (r *forwardedRows) ColumnTypePrecisionScale(index int) (precision, scale int64, ok bool) {
	return r.getColumnType(index).DecimalSize()
}

// rowsConnector is a driver whose every query returns the driver.Rows or the error given
// as its argument. It is the only way to construct a *sql.Rows.
type rowsConnector struct{}

func (c rowsConnector) Connect(context.Context) (driver.Conn, error) { return c, nil }
func (c rowsConnector) Open(string) (driver.Conn, error)             { return c, nil }
func (c rowsConnector) Driver() driver.Driver                        { return c }
func (rowsConnector) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (rowsConnector) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (rowsConnector) Close() error                                   { return nil }
func (rowsConnector) CheckNamedValue(*driver.NamedValue) error       { return nil }

func (rowsConnector) QueryContext(_ context.Context, _ string, args []driver.NamedValue) (driver.Rows, error) {
	if err, failed := args[0].Value.(error); failed {
		return nil, err
	}
	return args[0].Value.(driver.Rows), nil
}
