package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// errURL replaces the parsers' errors, which quote the URL or a part of it.
var errURL = errors.New("the Redis URL is not valid: expected redis://[user[:password]@]host:port[/db][?option=value], " +
	"with go-redis's options, and with any of / ? # @ & % in a password percent-encoded")

// connect returns a client for the topology that the URL leads to.
func connect(ctx context.Context, address string, getenv func(string) string, redacted *secrets) (redis.UniversalClient, error) {
	u, err := url.Parse(address)
	// An @ after the host is the end of a password that was taken for the host.
	if err != nil || u.Host == "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || strings.Contains(address, "#") {
		return nil, errURL
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errURL
	}
	setPassword := func(password *string, variable string) {
		*password = cmp.Or(*password, getenv(variable))
		redacted.add(*password)
	}
	const redisPassword = "GORMCACHE_REDIS_PASSWORD"

	if query.Has("master_name") {
		options, err := redis.ParseFailoverURL(address)
		if err != nil {
			return nil, errURL
		}
		if options.ReplicaOnly || options.RouteByLatency || options.RouteRandomly {
			return nil, errors.New("the Redis URL must lead to the master: remove replica_only, route_by_latency and route_randomly")
		}
		setPassword(&options.Password, redisPassword)
		setPassword(&options.SentinelPassword, "GORMCACHE_SENTINEL_PASSWORD")
		options.ContextTimeoutEnabled = true
		return redis.NewFailoverClient(options), nil
	}
	if !query.Has("addr") {
		options, err := redis.ParseURL(address)
		if err != nil {
			return nil, errURL
		}
		setPassword(&options.Password, redisPassword)
		options.ContextTimeoutEnabled = true
		client := redis.NewClient(options)
		clustered, err := isClustered(ctx, client)
		if err == nil && !clustered {
			return client, nil
		}
		if err = errors.Join(err, client.Close()); err != nil {
			return nil, err
		}
	}
	options, err := redis.ParseClusterURL(address)
	if err != nil {
		return nil, errURL
	}
	setPassword(&options.Password, redisPassword)
	options.ContextTimeoutEnabled = true
	return redis.NewClusterClient(options), nil
}

func isClustered(ctx context.Context, client *redis.Client) (bool, error) {
	if err := client.Ping(ctx).Err(); err != nil {
		return false, fmt.Errorf("reaching Redis: %w", err)
	}
	// Redis reports redis_mode and Valkey server_mode. A server that reports neither is standalone.
	info := client.Info(ctx, "server").Val()
	if strings.Contains(info, "_mode:sentinel") {
		return false, errors.New("this server is a sentinel: add ?master_name=NAME to the Redis URL")
	}
	return strings.Contains(info, "_mode:cluster"), nil
}

// secrets are texts that no message may show.
type secrets []string

// findSecrets returns the arguments that may hold a password, since a misplaced
// one is quoted in the error about it.
func findSecrets(args []string) (redacted secrets) {
	for _, arg := range args {
		if _, rest, isURL := strings.Cut(arg, "://"); isURL && strings.ContainsAny(rest, "@=") {
			redacted.add(rest)
		}
	}
	return redacted
}

func (s *secrets) add(secret string) {
	if secret != "" {
		quoted := strconv.Quote(secret)
		*s = append(*s, secret, quoted[1:len(quoted)-1])
	}
}

func (s secrets) redact(err error) string {
	text := err.Error()
	if errors.Is(err, errURL) {
		return text
	}
	for _, secret := range slices.SortedFunc(slices.Values(s), func(a, b string) int { return len(b) - len(a) }) {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
