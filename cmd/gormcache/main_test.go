package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/keying"
)

func TestFindTableAcceptsAnUncachedCause(t *testing.T) {
	tables := []*keying.Table{{Schema: "public", Name: "offers", Causes: []keying.Cause{{Schema: "public", Table: "brands"}}}}
	name, key, err := findTable(tables, "`Brands`")
	require.NoError(t, err)
	require.Equal(t, "Brands", name)
	require.Empty(t, key)
}

func FuzzParseKey(f *testing.F) {
	index := keying.Index{{Kind: keying.Integer}, {Kind: keying.Bool}, {Kind: keying.Bytes}, {Kind: keying.UUID}, {Kind: keying.Text}}
	const example = "18446744073709551615, TRUE ,0xCAFE, AB , Hat"
	values, err := parseKey(index, example)
	require.NoError(f, err)
	require.Equal(f, []any{uint64(1<<64 - 1), true, []byte{0xca, 0xfe}, "ab", " Hat"}, values)
	_, err = parseKey(index[2:3], "cafe")
	require.ErrorContains(f, err, "0x")
	f.Add(example)
	f.Fuzz(func(t *testing.T, text string) {
		if values, err := parseKey(index, text); err == nil {
			require.Len(t, values, len(index))
			require.NotContains(t, values, nil)
		}
	})
}

func TestNoDatabaseDriverIsLinked(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".", "github.com/gormcache/gormcache").CombinedOutput()
	require.NoError(t, err, string(out))
	require.Contains(t, string(out), "go-redis")
	require.NotRegexp(t, "sqlite|pgx|mysql|gorm.io/driver|testify|prometheus", string(out))
}
