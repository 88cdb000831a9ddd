package sqldriver

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
)

// A MySQLErrorNumber identifies an error of a MySQL or MariaDB server.
type MySQLErrorNumber int

// The errors that the cache handles.
const (
	MySQLDatabaseDenied      MySQLErrorNumber = 1044
	MySQLUnknownDatabase     MySQLErrorNumber = 1049
	MySQLUnknownColumn       MySQLErrorNumber = 1054
	MySQLSyntaxError         MySQLErrorNumber = 1064
	MySQLInvalidDatabaseName MySQLErrorNumber = 1102
	MySQLInvalidTableName    MySQLErrorNumber = 1103
	MySQLTableDenied         MySQLErrorNumber = 1142
	MySQLColumnDenied        MySQLErrorNumber = 1143
	MySQLUnknownTable        MySQLErrorNumber = 1146
	MySQLUnknownVariable     MySQLErrorNumber = 1193
	MySQLPrivilegeRequired   MySQLErrorNumber = 1227
	MySQLNotSupported        MySQLErrorNumber = 1235
	MySQLUnknownSavepoint    MySQLErrorNumber = 1305
	MySQLInvalidView         MySQLErrorNumber = 1356
)

// IsMySQLError reports whether err has one of the numbers. It matches the message,
// because the driver's error type cannot be imported.
func IsMySQLError(err error, numbers ...MySQLErrorNumber) bool {
	return err != nil && slices.ContainsFunc(numbers, func(number MySQLErrorNumber) bool {
		return strings.Contains(err.Error(), "Error "+strconv.Itoa(int(number)))
	})
}

// IsSchemaMismatch reports whether err says that a table, a column or a privilege is
// missing, or is PostgreSQL's refusal to run a prepared SELECT * whose columns have changed.
func IsSchemaMismatch(err error) bool {
	const featureNotSupported, accessRuleViolationClass = "0A000", "42"
	if err == nil {
		return false
	}
	if coded, ok := errors.AsType[sqlStateError](err); ok {
		return coded.SQLState() == featureNotSupported || strings.HasPrefix(coded.SQLState(), accessRuleViolationClass)
	}
	return IsMySQLError(err, MySQLUnknownColumn, MySQLTableDenied, MySQLColumnDenied, MySQLUnknownTable) ||
		containsAny(err, "no such table", "no such column") // SQLite
}

// sqlStateError is implemented by the errors of PostgreSQL's drivers.
type sqlStateError interface {
	error
	SQLState() string
}

// IsOutcomeUnknown reports whether err means that the client stopped waiting for a
// statement that the server may still complete.
func IsOutcomeUnknown(err error) bool {
	if err == nil {
		return false
	}
	for _, target := range []error{context.Canceled, context.DeadlineExceeded, driver.ErrBadConn, io.EOF, io.ErrUnexpectedEOF} {
		if errors.Is(err, target) {
			return true
		}
	}
	if networkErr, ok := errors.AsType[*net.OpError](err); ok {
		return networkErr.Op != "dial"
	}
	return containsAny(err, "invalid connection", "conn closed") // go-sql-driver/mysql and pgx
}

func containsAny(err error, substrings ...string) bool {
	message := err.Error()
	return slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(message, substring) })
}
