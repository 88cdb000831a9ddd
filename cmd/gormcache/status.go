package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

func printStatus(ctx context.Context, client redis.UniversalClient, r *request, out io.Writer) error {
	state, tables, err := inspectNamespace(ctx, client, r.namespace)
	if err != nil {
		return err
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "namespace\t%s\nepoch\t%s\n", quoteIfUnprintable(r.namespace), quoteIfUnprintable(state.Epoch))
	if state.IsBarrierOpen {
		fmt.Fprintln(w, "recovery barrier\topen: nothing is served from the cache until it ends")
	}
	fmt.Fprintf(w, "fences\t%d\n\ninstances: %d\n", state.FenceCount, len(state.Members))
	for _, instance := range state.Members {
		fmt.Fprintf(w, "  %s\tdelta %v\tseen %v ago\n", quoteIfUnprintable(instance.ID), instance.Delta, instance.IdleTime.Round(time.Millisecond))
	}
	var lines []string
	for _, table := range tables {
		lines = append(lines, formatTable(table))
	}
	slices.Sort(lines)
	lines = slices.Compact(lines)
	fmt.Fprintf(w, "\ntables: %d\n%s", len(lines), strings.Join(lines, ""))
	return w.Flush()
}

func formatTable(table *keying.Table) string {
	var attributes []string
	for i, index := range append([]keying.Index{table.Key}, table.Uniques...) {
		var columns []string
		for _, column := range index {
			columns = append(columns, quoteIfUnprintable(column.Name))
		}
		if kind := "unique"; len(columns) > 0 {
			if i == 0 {
				kind = "key"
			}
			attributes = append(attributes, kind+"("+strings.Join(columns, ",")+")")
		}
	}
	if table.HasBloomFilter {
		attributes = append(attributes, "bloom")
	}
	if table.CachesQueries {
		attributes = append(attributes, "queries")
	}
	return fmt.Sprintf("  %s\t%s\n", quoteIfUnprintable(qualifyName(table.Schema, table.Name)), strings.Join(attributes, " "))
}

func qualifyName(schema, table string) string {
	if schema == "" {
		return table
	}
	return schema + "." + table
}

// quoteIfUnprintable quotes name if it has control characters or others that need escaping.
func quoteIfUnprintable(name string) string {
	if quoted := fmt.Sprintf("%q", name); quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// inspectNamespace returns a namespace's control state and its cached tables.
func inspectNamespace(ctx context.Context, client redis.UniversalClient, namespace string) (*invalidation.Inspection, []*keying.Table, error) {
	if namespace == "" {
		return nil, nil, fmt.Errorf("pass -namespace or -database; %s", describeNamespaces(ctx, client))
	}
	state, err := invalidation.Inspect(ctx, store.NewRedis(client, namespace))
	if errors.Is(err, invalidation.ErrNoControlState) {
		return nil, nil, fmt.Errorf("nothing is cached under the namespace %q; %s", namespace, describeNamespaces(ctx, client))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading from Redis: %w", err)
	}
	return state, state.Tables, nil
}

func describeNamespaces(ctx context.Context, client redis.UniversalClient) string {
	switch names, err := store.ListNamespaces(ctx, client); {
	case len(names) > 0:
		return fmt.Sprintf("this Redis has %q", names)
	case err != nil:
		return fmt.Sprintf("the namespaces could not be listed: %v", err)
	}
	return "this Redis has no namespace"
}
