package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// ACL is the permissions that the cache needs. A cluster client needs more of its own.
const ACL = "~gormcache:* &gormcache:* +eval +evalsha +info +time +ping +get +mget +set +del +pttl +hget +hmget +hset +hdel +hkeys +publish +subscribe"

// CheckClient refuses the clients that cannot keep reads from going stale.
func CheckClient(client redis.UniversalClient) error {
	switch c := client.(type) {
	case *redis.Client:
		if c != nil {
			return nil
		}
	case *redis.ClusterClient:
		if c != nil {
			return nil
		}
	default:
		return fmt.Errorf("a %T cannot keep reads from going stale: use a standalone, Sentinel or Cluster client (*redis.Client or *redis.ClusterClient)", client)
	}
	return fmt.Errorf("the Redis client is a nil %T", client)
}

// getCrossSlotKeys returns unused keys in two hash slots, unless the client is a
// cluster client. A sharded server refuses a call that declares both, so it fails
// at once and not at the first write of several rows.
func (r *redisTier) getCrossSlotKeys() []string {
	if r.cluster != nil {
		return nil
	}
	return []string{"gormcache:{a}:unused", "gormcache:{b}:unused"}
}

func (r *redisTier) Check(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	result := make(chan error, 1)
	r.workers.start(func() {
		keys := append([]string{r.prefix + "check"}, r.getCrossSlotKeys()...)
		err := r.client.Eval(ctx, checkScript.source, keys, r.controlKey).Err()
		if err == nil {
			err = checkScript.run(ctx, r.client, keys, r.controlKey).Err()
		}
		if err == nil {
			err = r.ping(ctx)
		}
		if err == nil {
			subscription := r.client.Subscribe(ctx, r.controlKey)
			_, err = subscription.ReceiveTimeout(ctx, timeout)
			_ = subscription.Close()
		}
		result <- explainMisconfiguration(err)
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

var (
	permissionErrors = []string{"NOPERM", "ACL", "The user executing the script"}
	// Errors of scripts are wrapped in text that differs between Redis releases.
	configurationErrors = slices.Concat(permissionErrors, []string{
		"NOAUTH", "WRONGPASS", "ERR AUTH", "invalid password", "unknown command", "not allowed from script", "UNSUPPORTED", "CROSSSLOT",
	})
)

func containsAny(err error, substrings ...string) bool {
	return err != nil && slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(err.Error(), substring) })
}

// IsConfigurationError reports whether err will last until someone changes the
// password, the ACL, the client or the server.
func IsConfigurationError(err error) bool { return containsAny(err, configurationErrors...) }

// explainMisconfiguration adds the remedy to err, where one is known.
func explainMisconfiguration(err error) error {
	switch {
	case containsAny(err, "CROSSSLOT"):
		return fmt.Errorf("%w; the server is in cluster mode, so Config.Redis must be a *redis.ClusterClient", err)
	case containsAny(err, permissionErrors...):
		return fmt.Errorf("%w; the user needs the ACL %q, and +client|setname if the client sets ClientName", err, ACL)
	}
	return err
}
