package sqltext

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTableNames(t *testing.T) {
	for text, expected := range map[string][3]Name{ // SplitName, ParseName, ParseInvalidationTarget
		"t":         {{"", "t"}, {"", "t"}, {"", "t"}},
		" s . `t` ": {{" s ", " `t` "}, {"s", "t"}, {"s", "t"}},
		`"s.t"`:     {{`"s`, `t"`}, {"", "s.t"}, {"s", "t"}},
		"a.b.c":     {{"a", "b.c"}, {"a.b", "c"}, {"a", "b.c"}},
	} {
		assert.Equal(t, expected, [3]Name{SplitName(text), ParseName(text), ParseInvalidationTarget(text)}, text)
	}
}

func TestQuoteName(t *testing.T) {
	assert.Equal(t, `"s"."a""b"`, Postgres.QuoteName(Name{"s", `a"b`}))
	assert.Equal(t, "`a``b`", MySQL.QuoteName(Name{Table: "a`b"}))
	assert.Equal(t, "`t`", SQLite.Quote("t"))
}
