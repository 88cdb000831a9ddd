package sqltext

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPostgresOperatorSymbols(t *testing.T) {
	for expression, expected := range map[string][]string{
		"a<=-1": {"<=", "-"}, "a!=b": {"<>"}, "a @-@ b": {"@-@"}, "a+/*c*/-b": {"+", "-"}, "a->>b||c": {"->>", "||"},
		"count(*), t.*": nil, "a*b": {"*"}, "a OPERATOR(public.*) b": {"*"}, "a NOT ILIKE b": {"~~*", "!~~*"}, "'+'": nil,
	} {
		var operators []string
		for _, symbol := range Parse(Postgres, "SELECT "+expression).Symbols {
			if name, isOperator := strings.CutPrefix(symbol, OperatorPrefix); isOperator {
				operators = append(operators, name)
			}
		}
		require.Equal(t, expected, operators, expression)
	}
}

func TestPostgresTimeOperands(t *testing.T) {
	for expression, expected := range map[string][]string{
		"t.a::date": {"a"}, "b + (a)::date": {"a"}, "max(a)::date": {"a"}, "a::timestamp::date": {"a"},
		"$1::date": nil, "(a + b)::date": nil, "a::text": nil,
		"(a ->> 'b')::date": {""}, "a[1]::date": {""}, "a::text::date": {""}, "lower(a)::date": {""},
		"max(a) FILTER (WHERE b - c)::date": {""},
	} {
		require.Equal(t, expected, Parse(Postgres, "SELECT "+expression+" FROM t").Conversions.TimeOperands, expression)
	}
}
