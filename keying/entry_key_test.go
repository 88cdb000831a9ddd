package keying

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// recoverLiteral finds the literal of a hashed unique key among the values that
// this package's tests write, so that their expectations stay readable.
func recoverLiteral(key string) string {
	prefix, _, hashed := strings.Cut(key, hashMarker)
	k := &Keyer{prefix: prefix, unique: true}
	for _, value := range []string{"", "a", "b", "2,a", "2,1"} {
		if hashed && string(k.AppendEntryKey(nil, []byte(prefix+value))) == key {
			return prefix + value
		}
	}
	return key
}

func TestEntryKeysHashUniqueValuesAndLongStrings(t *testing.T) {
	id, name, blob := Column{Name: "id", Kind: Integer}, Column{Name: "name", Kind: Text}, Column{Name: "blob", Kind: Bytes}
	table := &Table{Schema: "s", Name: "t", Key: Index{name}}
	for _, c := range []struct {
		keyer  *Keyer
		values []any
		hashed bool
	}{
		{newTestKeyer(id), []any{1 << 62}, false},
		{newTestKeyer(Column{Kind: UUID}), []any{sampleUUID}, false},
		{newTestKeyer(id, name), []any{1 << 62, "a, b: c"}, false},
		{newTestKeyer(id, name), []any{7, "12345678"}, true},
		{newTestKeyer(blob), []any{[]byte("1234567")}, false},
		{newTestKeyer(blob), []any{[]byte("12345678")}, true},
		{table.NewKeyer(Index{id}), []any{7}, true},
	} {
		literal, ok := c.keyer.Append(nil, c.values...)
		require.True(t, ok)
		key := string(c.keyer.AppendEntryKey(nil, literal))
		if c.hashed {
			assert.Regexp(t, `^s\.t:(id=)?sha256:[\w-]{32}$`, key)
		} else {
			assert.Equal(t, string(literal), key)
		}
		assert.Equal(t, key, string(c.keyer.AppendEntryKey(literal[:0], literal)), "in place")
	}
}

func TestLiteralKeysFindEveryLiteral(t *testing.T) {
	k := newTestKeyer(Column{Kind: Text})
	var literals LiteralKeys
	expected := map[string]string{}
	for i := range 3 * maxScannedLiterals {
		literal, _ := k.Append(nil, fmt.Sprint(strings.Repeat("a", i), i))
		expected[string(literals.Add(k, literal))] = string(literal)
		require.Len(t, expected, i+1)
		for key, literal := range expected {
			require.Equal(t, literal, string(literals.FindLiteral([]byte(key))))
		}
	}
}
