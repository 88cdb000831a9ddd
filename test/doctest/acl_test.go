package doctest

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestDocumentedACLIsSufficient(t *testing.T) {
	t.Parallel()
	rules := findSubmatches(`(?m)^ACL SETUSER gormcache (.*)$`, readFile(t, "docs/configuration.md"))
	require.Len(t, rules, 2)
	require.Equal(t, "on >PASSWORD "+store.ACL, rules[0])
	for kind, granted := range map[string][]string{testenv.Standalone: rules[:1], testenv.Cluster: rules} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			topology := testenv.NewTopology(t, kind)
			command := []any{"acl", "setuser", "gormcache"}
			for rule := range strings.FieldsSeq(strings.Join(granted, " ")) {
				command = append(command, rule)
			}
			for _, node := range topology.Nodes() {
				node.Do(command...)
			}
			d := testenv.NewDatabase(t, testenv.SQLite)
			instance := func() *fixture {
				client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: topology.Endpoint().Addrs, Username: "gormcache", Password: "PASSWORD"})
				t.Cleanup(func() { _ = client.Close() })
				return newFixture(t, d, "bloom;queries", client)
			}
			a, b := instance(), instance()
			for price := range int64(3) {
				require.NoError(t, a.db.Model(&Product{ID: 1}).Update("price", price).Error)
				read := func(f *fixture) {
					var p Product
					require.NoError(t, f.db.First(&p, 1).Error)
					require.Equal(t, price, p.Price)
					require.NoError(t, f.db.Find(&[]Product{}, []int{2, 9}).Error)
					require.NoError(t, f.db.Model(&Product{}).Count(new(int64)).Error)
				}
				for deadline := time.Now().Add(time.Minute); a.countQueries(func() { read(a) })+b.countQueries(func() { read(b) }) > 0; {
					require.True(t, time.Now().Before(deadline), "the reads are never cached")
				}
			}
			require.NoError(t, a.cache.Invalidate(t.Context(), gormcache.Everything))
			for _, node := range topology.Nodes() {
				denials, err := node.Client(t).ACLLog(t.Context(), 100).Result()
				require.NoError(t, err)
				for _, denial := range denials {
					// go-redis sends CLIENT SETINFO, and ignores a denial.
					require.Regexp(t, "^client", denial.Object)
				}
			}
		})
	}
}
