package main

import (
	"context"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/internal/stats"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// delta is the longest that the command delays a write while it is a member of the namespace.
const delta = time.Millisecond

func invalidate(ctx context.Context, client redis.UniversalClient, r *request, out io.Writer) error {
	// Inspect first, because opening a client would create the state of a misspelt namespace.
	_, tables, err := inspectNamespace(ctx, client, r.namespace)
	if err != nil {
		return err
	}
	summary, apply := "everything", (*invalidation.Client).InvalidateEverything
	if !r.everything {
		name, index, err := findTable(tables, r.table)
		if err != nil {
			return err
		}
		keys := make([][]any, len(r.keys))
		for i, text := range r.keys {
			if keys[i], err = parseKey(index, text); err != nil {
				return fmt.Errorf("key %d: %w", i+1, err)
			}
		}
		if summary = "every row of " + quoteIfUnprintable(name); len(keys) > 0 {
			summary = fmt.Sprintf("%d key(s) of %s", len(keys), quoteIfUnprintable(name))
		}
		apply = func(s *invalidation.Client) error { return s.Invalidate(ctx, name, keys) }
	}

	memory := store.NewMemory(0)
	defer memory.Close()
	protocolClient, err := invalidation.Open(invalidation.Options{
		Redis: store.NewRedis(client, r.namespace), Memory: memory, Delta: delta,
		Logger: slog.New(slog.DiscardHandler), Stats: new(stats.Set),
	})
	if err != nil {
		return err
	}
	defer protocolClient.Close()
	if err := protocolClient.WaitUntilReady(ctx); err != nil {
		return err
	}
	if err := apply(protocolClient); errors.Is(err, invalidation.ErrUnpublished) {
		// Unlike a service, the command exits before it could republish the invalidation.
		return errors.New("the connection to Redis was lost, and the rows may still be cached: run the command again")
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "invalidated", summary)
	return err
}

// findTable returns the table's name without quotes, and its primary key if that
// is known. A table that is not cached counts if writes to it change one that is.
func findTable(tables []*keying.Table, input string) (name string, key keying.Index, err error) {
	target := sqltext.ParseInvalidationTarget(input)
	if name = target.Table; target.Schema != "" {
		name = target.Schema + "." + name
	}
	var known []string
	found := false
	matchTable := func(schema, table string) bool {
		known = append(known, qualifyName(schema, table))
		isMatch := strings.EqualFold(table, target.Table) && (target.Schema == "" || schema == "" || strings.EqualFold(schema, target.Schema))
		found = found || isMatch
		return isMatch
	}
	for _, table := range tables {
		if matchTable(table.Schema, table.Name) && len(key) == 0 {
			key = table.Key
		}
		for _, cause := range table.Causes {
			if !strings.HasPrefix(cause.Schema, sqltext.NewRelationPrefix) {
				matchTable(cause.Schema, cause.Table)
			}
		}
	}
	switch slices.Sort(known); {
	case found:
		return name, key, nil
	case len(known) == 0:
		return "", nil, fmt.Errorf("the table %q is not cached, nor is any other in this namespace", input)
	}
	return "", nil, fmt.Errorf("the table %q is not cached; the known tables are %q", input, slices.Compact(known))
}

// parseKey converts each part of text to the type of its column, so that a typo is an error and not
// another key.
func parseKey(index keying.Index, text string) ([]any, error) {
	if len(index) == 0 {
		return []any{text}, nil
	}
	parts := []string{text}
	if len(index) > 1 {
		var err error
		if parts, err = csv.NewReader(strings.NewReader(text)).Read(); err != nil || len(parts) != len(index) {
			return nil, fmt.Errorf("expected %d parts joined by commas, quoted as in CSV where one has a comma", len(index))
		}
	}
	values := make([]any, len(parts))
	for i, part := range parts {
		var expectedFormat string
		if values[i], expectedFormat = parsePart(index[i].Kind, part); expectedFormat != "" {
			return nil, fmt.Errorf("the column %q takes %s", index[i].Name, expectedFormat)
		}
	}
	return values, nil
}

func parsePart(kind keying.Kind, text string) (value any, expectedFormat string) {
	var err error
	switch normalized := strings.ToLower(strings.TrimSpace(text)); kind {
	case keying.Integer:
		if value, err = strconv.ParseInt(normalized, 10, 64); err != nil {
			value, err = strconv.ParseUint(normalized, 10, 64)
		}
		expectedFormat = "an integer"
	case keying.Bool:
		value, err = strconv.ParseBool(normalized)
		expectedFormat = "true or false"
	case keying.Bytes:
		digits, prefixed := strings.CutPrefix(normalized, "0x")
		if value, err = hex.DecodeString(digits); !prefixed {
			err = strconv.ErrSyntax
		}
		expectedFormat = "0x and hexadecimal digits"
	case keying.UUID:
		value = normalized
	default:
		value = text // its spaces and case may be part of the key
	}
	if err != nil {
		return nil, expectedFormat
	}
	return value, ""
}
