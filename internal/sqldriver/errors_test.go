package sqldriver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
)

type postgresError string

func (e postgresError) Error() string    { return "no such table" }
func (e postgresError) SQLState() string { return string(e) }

func TestErrorClassification(t *testing.T) {
	for _, c := range []struct {
		err                                error
		isSchemaMismatch, isOutcomeUnknown bool
	}{
		{nil, false, false},
		{errors.New("Error 1146 (42S02): Table 's.t' doesn't exist"), true, false},
		{errors.New("Error 1062 (23000): Duplicate entry"), false, false},
		{errors.New("no such column: a"), true, false},
		{fmt.Errorf("loading: %w", postgresError("42P01")), true, false},
		{postgresError("23505"), false, false},
		{errors.New("invalid connection"), false, true},
		{fmt.Errorf("committing: %w", context.Canceled), false, true},
		{&net.OpError{Op: "read", Err: errors.New("reset")}, false, true},
		{&net.OpError{Op: "dial", Err: errors.New("refused")}, false, false},
	} {
		assert.Equal(t, c.isSchemaMismatch, IsSchemaMismatch(c.err), c.err)
		assert.Equal(t, c.isOutcomeUnknown, IsOutcomeUnknown(c.err), c.err)
	}
}
