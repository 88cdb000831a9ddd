package sqltext

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var conjunctExamples = []struct {
	dialect         Dialect
	query, expected string // expected is "" if the query is rejected
}{
	{Postgres, "SELECT * FROM t WHERE a = $1 OR b ORDER BY a LIMIT 1;", "SELECT * FROM t WHERE G AND ( a = $1 OR b) ORDER BY a LIMIT 1;"},
	{Postgres, "/* x */ SELECT count(*) FROM t -- where", "/* x */ SELECT count(*) FROM t WHERE G  -- where"},
	{Postgres, "SELECT mode() WITHIN GROUP (ORDER BY a) AS limit, t.where FROM t OFFSET $1", "SELECT mode() WITHIN GROUP (ORDER BY a) AS limit, t.where FROM t WHERE G  OFFSET $1"},
	{Postgres, "SELECT sum(a) FILTER (WHERE b) OVER w FROM t WINDOW w AS ()", "SELECT sum(a) FILTER (WHERE b) OVER w FROM t WHERE G  WINDOW w AS ()"},
	{Postgres, "WITH c AS (SELECT 1) SELECT * FROM c UNION ALL (SELECT a FROM t WHERE b) ORDER BY 1", "WITH c AS (SELECT 1) SELECT * FROM c WHERE G  UNION ALL (SELECT a FROM t WHERE G AND ( b)) ORDER BY 1"},
	{Postgres, "SELECT a FROM t GROUP BY a HAVING b FETCH FIRST ROW ONLY", "SELECT a FROM t WHERE G  GROUP BY a HAVING b FETCH FIRST ROW ONLY"},
	{MySQL, "SELECT EXISTS (SELECT 1 FROM t) LIMIT 1", "SELECT EXISTS (SELECT 1 FROM t) FROM DUAL WHERE G  LIMIT 1"},
	{MySQL, "SELECT a FROM t USE INDEX FOR ORDER BY (i) WHERE offset = 'limit'", "SELECT a FROM t USE INDEX FOR ORDER BY (i) WHERE G AND ( offset = 'limit')"},
	{SQLite, "SELECT window FROM t WHERE `order` LIMIT ?", "SELECT window FROM t WHERE G AND ( `order`) LIMIT ?"},
	{MySQL, "SELECT a FROM t /*!50000 WHERE b */", ""},
	{MySQL, "SHOW VARIABLES WHERE a", ""},
	{Postgres, "SELECT 1; SELECT 2", ""},
	{Postgres, "SELECT a FROM t UNION TABLE u", ""},
	{Postgres, "SELECT a FROM t WHERE", ""},
	{Postgres, "SELECT (a FROM t", ""},
	{Postgres, "", ""},
}

func TestAddConjunct(t *testing.T) {
	for _, example := range conjunctExamples {
		actual, ok := AddConjunct(example.dialect, example.query, "G")
		require.Equal(t, example.expected != "", ok, example.query)
		if ok {
			require.Equal(t, example.expected, actual)
		}
	}
}

// The condition must end up as code, not in a string or a comment.
func FuzzAddConjunct(f *testing.F) {
	for _, example := range conjunctExamples {
		f.Add(uint8(example.dialect), example.query)
	}
	f.Fuzz(func(t *testing.T, dialect uint8, query string) {
		d := Dialect(dialect)
		if d < Postgres || d > SQLite {
			return
		}
		const condition = "added_condition"
		guarded, ok := AddConjunct(d, query, condition)
		if !ok {
			return
		}
		for _, m := range listModes(d, guarded) {
			if l := lex(d, m, guarded, LowerASCII(guarded)); !l.hasError {
				var words strings.Builder
				for _, token := range l.tokens {
					words.WriteString(token.text + " ")
				}
				require.Contains(t, words.String(), " "+condition+" ", guarded)
				return
			}
		}
		require.Fail(t, "the result cannot be lexed", guarded)
	})
}

func TestUseAndDirtyRead(t *testing.T) {
	require.Equal(t, []string{"Shop", "a b"}, Parse(MySQL, "USE Shop; use `a b`").UsedDatabases)
	require.True(t, Parse(MySQL, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").DirtyRead)
	require.False(t, Parse(MySQL, "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").DirtyRead)
}
