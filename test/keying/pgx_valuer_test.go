package keying_test

import (
	"database/sql/driver"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jackc/pgx/v5/pgtype"

	. "github.com/gormcache/gormcache/keying"
)

// dualValuer gives pgx one number and the other drivers another.
type dualValuer struct{ forPgx, forOthers int64 }

func (d dualValuer) Int64Value() (pgtype.Int8, error) {
	return pgtype.Int8{Int64: d.forPgx, Valid: true}, nil
}
func (d dualValuer) Value() (driver.Value, error) { return d.forOthers, nil }

func TestArgumentsThatDriversSendDifferentlyHaveNoKey(t *testing.T) {
	table := &Table{Schema: "s", Name: "t", Key: Index{{Kind: Integer}}}
	for arg, expected := range map[dualValuer]bool{{1, 1}: true, {1, 2}: false} {
		_, ok := table.NewKeyer(table.Key).Append(nil, arg)
		assert.Equal(t, expected, ok)
		_, ok = AppendQueryKey(nil, "", "SELECT", []any{&arg})
		assert.Equal(t, expected, ok)
	}
}
