package store

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// maxScans bounds the calls of SCAN, of about 1,000 keys each, to one master.
const maxScans = 2000

// ListNamespaces lists the namespaces that it finds before ctx ends. It needs SCAN,
// which the cache's own ACL does not grant, and may miss some on a large Redis.
func ListNamespaces(ctx context.Context, client redis.UniversalClient) (names []string, err error) {
	const keyPrefix, keySuffix = "gormcache:{", "}:control"
	var mu sync.Mutex
	scan := func(ctx context.Context, master redis.Cmdable) error {
		var cursor uint64
		for range maxScans {
			keys, next, err := master.Scan(ctx, cursor, keyPrefix+"*"+keySuffix, 1000).Result()
			mu.Lock()
			for _, key := range keys {
				if name, err := url.QueryUnescape(key[len(keyPrefix) : len(key)-len(keySuffix)]); err == nil {
					names = append(names, name)
				}
			}
			mu.Unlock()
			if cursor = next; err != nil || cursor == 0 {
				return err
			}
		}
		return fmt.Errorf("SCAN did not finish within %d calls", maxScans)
	}
	if cluster, ok := client.(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error { return scan(ctx, master) })
	} else {
		err = scan(ctx, client)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
