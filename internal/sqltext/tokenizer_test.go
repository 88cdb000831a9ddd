package sqltext

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func listTokens(d Dialect, sql string) (all []Token) {
	tokenizer := NewTokenizer(d, sql)
	for token := tokenizer.Next(); token.Text != ""; token = tokenizer.Next() {
		all = append(all, token)
	}
	return all
}

func TestTokenizerSkipsCommentsAndStopsAtAnError(t *testing.T) {
	var texts []string
	for _, token := range listTokens(SQLite, `[a b]./* c */"d""e" == 'f' 'unterminated`) {
		texts = append(texts, token.Unquote())
	}
	require.Equal(t, []string{"a b", ".", `d"e`, "==", "f"}, texts)
}

func FuzzTokenizer(f *testing.F) {
	for _, e := range writeExamples {
		f.Add(e.sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, d := range dialects {
			previousEnd := 0
			for _, token := range listTokens(d, sql) {
				if token.Offset < previousEnd || sql[token.Offset:token.End()] != token.Text || len(token.Unquote()) > len(token.Text) {
					t.Fatalf("token %+v is not at its offset, or starts before offset %d", token, previousEnd)
				}
				previousEnd = token.End()
			}
		}
	})
}
