package policy

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
)

func TestParse(t *testing.T) {
	full := &Policy{TTL: 90 * time.Minute, Jitter: 0.05, StaleWhileRefresh: 30 * time.Second, StaleIfError: 5 * time.Minute, Bloom: true, Queries: true}
	for tag, expected := range map[string]*Policy{
		" - ": nil,
		"on":  {TTL: 10 * time.Minute, NullTTL: time.Minute, Jitter: 0.2, Local: true},
		"ttl:1h30m;jitter:5%;nullTTL:0;bloom;staleWhileRefresh:30s;staleIfError:5m;local:false;queries":                          full,
		" TTL : 1H 30M ;; Jitter: 5 % ; NULLTTL:0s; Bloom:TRUE; stalewhilerefresh:30S; STALEIFERROR:5m; Local: False ; QUERIES;": full,
	} {
		actual, err := Parse("Product", tag)
		require.NoError(t, err, tag)
		assert.Equal(t, expected, actual, tag)
	}
}

func TestInvalidTagErrors(t *testing.T) {
	for message, tags := range map[string][]string{
		`unknown key "tll"`:  {"tll:1m", "on; tll"},
		`unknown key "-"`:    {"-;on"},
		"empty":              {"", " ; "},
		"ttl is given twice": {"ttl:1m;TTL:2m"},
		"for on":             {"on:false"},
		"for ttl":            {"ttl", "ttl:10", "ttl:0", "ttl:-1m", "ttl:1us", "ttl:9000h", "ttl:1 0m", "ttl:1m,bloom"},
		"for nullTTL":        {"nullttl:-1s"},
		"for jitter":         {"jitter:20", "jitter:0.2", "jitter:101%", "jitter:-1%", "jitter:NaN%"},
		"for local":          {"local:maybe", "local:"},
		"for range":          {"range:1", "range:..", "range:a..", "range:1..b", "range:5..1", "range:-1..-2", "range:1...5"},
	} {
		for _, tag := range tags {
			_, err := Parse("Product", tag)
			for _, part := range []string{message, "Product", "on, ttl, jitter, nullTTL, range, bloom, staleWhileRefresh, staleIfError, local, queries"} {
				assert.ErrorContains(t, err, part, tag)
			}
		}
	}
}

func TestRangeContains(t *testing.T) {
	for tag, keys := range map[string][2]string{
		"on":             {"-1 0 1", ""},
		"range:1..":      {"1 18446744073709551615 abc 1,2", "0 -1"},
		"range: -5 .. 5": {"-5 0 5", "-6 6 -9223372036854775808"},
		"range:..-2":     {"-2 -3", "-1 0"},
	} {
		p, err := Parse("Product", tag)
		require.NoError(t, err)
		for i, list := range keys {
			for key := range strings.FieldsSeq(list) {
				assert.Equal(t, i == 0, p.Range.Contains(key), "%s in %s", key, tag)
			}
		}
	}
}

func TestFindTag(t *testing.T) {
	type Base struct {
		ID int `cache:"bloom"`
	}
	type Loop struct {
		*Loop
		ID int `cache:"bloom"`
	}
	for _, model := range []any{
		Base{}, &Base{}, Loop{}, struct{ *Base }{},
		struct {
			_ struct{} `cache:"bloom"`
		}{},
		struct {
			gorm.Model `cache:"bloom"`
		}{},
		struct {
			Inner Base `gorm:"embedded"`
		}{},
	} {
		tag, found, err := FindTag(reflect.TypeOf(model))
		assert.Equal(t, []any{"bloom", true, nil}, []any{tag, found, err}, "%T", model)
	}
	for _, model := range []any{nil, 1, gorm.Model{}, struct{ Related Base }{}} {
		_, found, err := FindTag(reflect.TypeOf(model))
		assert.Equal(t, []any{false, nil}, []any{found, err}, "%T", model)
	}
	type Twice struct {
		Base
		Name string `cache:"on"`
	}
	_, _, err := FindTag(reflect.TypeFor[Twice]())
	assert.ErrorContains(t, err, "Twice has a cache tag on each of Base.ID and Name")
}

func FuzzParse(f *testing.F) {
	f.Add("ttl:10m;jitter:20%;nullTTL:0;range:-1..5;bloom;local:false")
	f.Add("staleIfError : 5M; queries")
	f.Fuzz(func(t *testing.T, tag string) {
		p, err := Parse("Product", tag)
		switch {
		case err != nil:
			require.ErrorContains(t, err, "Product")
		case p == nil:
			require.Equal(t, "-", strings.TrimSpace(tag))
		default:
			require.True(t, p.TTL > 0 && p.Jitter >= 0 && p.Jitter <= 1, "%+v", p)
			require.GreaterOrEqual(t, min(p.NullTTL, p.StaleIfError, p.StaleWhileRefresh), time.Duration(0))
		}
	})
}
