package demo

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestReadWriteRead(t *testing.T) {
	var out strings.Builder
	require.NoError(t, ReadWriteRead(&out, redis.NewClient(&redis.Options{Addr: testenv.NewRedis(t).Addr})))
	require.Regexp(t, `^Kettle costs 2500, from database
Kettle costs 2500, from (memory|redis)
Kettle costs 1900, from database
Kettle costs 1900, from (memory|redis)
$`, out.String())
}
