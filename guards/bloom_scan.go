package guards

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/gormcache/gormcache/keying"
)

const (
	bloomMarker       = "/* gormcache:bloom */ "
	falsePositiveRate = 0.001
	scanPageSize      = 10_000
	// maxBloomKeys bounds a filter at about 215 MiB.
	maxBloomKeys = 100_000_000
)

// scan fills a filter from the table, a page of keys at a time.
func (g *bloomGuard) scan(ctx context.Context, f *filter) error {
	t := g.table
	f.scannedAt = t.cache.readClocks()
	var rowCount uint // only sizes the filter, so a replica may answer
	if err := t.Database.Pool.QueryRowContext(ctx, bloomMarker+"SELECT count(*) FROM "+t.QualifiedName).Scan(&rowCount); err != nil {
		return err
	}
	if rowCount > maxBloomKeys {
		return fmt.Errorf("table %s has %d rows, and bloom takes at most %d", t.Definition.Name, rowCount, maxBloomKeys)
	}
	capacity := rowCount + max(rowCount/4, scanPageSize) // for rows added before the next build
	f.allocate(bloom.NewWithEstimates(capacity, falsePositiveRate), 0, capacity)

	for after := ""; g.isComplete(f); {
		last, more, err := g.scanAfter(ctx, f, after)
		if err != nil || !more {
			return err
		}
		if last == after {
			return g.newUnkeyableError()
		}
		after = last
	}
	return errFilterInvalidated
}

func (g *bloomGuard) newUnkeyableError() error {
	return fmt.Errorf("bloom cannot be used on table %s: it holds a primary key with no canonical form; use a binary collation, or turn off tinyInt1IsBool", g.table.Definition.Name)
}

// scanAfter adds the page of keys that follow after, and returns the last.
func (g *bloomGuard) scanAfter(ctx context.Context, f *filter, after string) (last string, more bool, err error) {
	t, keyer := g.table, g.table.primary.keyer
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	text, args := g.buildPageSelect(after)
	_, page, err := t.readRows(ctx, text, args)
	if err != nil {
		return "", false, err
	}
	// Under a case- or accent-insensitive collation, a key with no canonical form may equal other keys.
	hasInsensitiveCollation := slices.ContainsFunc(keyer.Index(), func(c keying.Column) bool { return c.Kind == keying.FoldedText })
	values, last := make([]any, len(keyer.Index())), after
	var key []byte
	for _, r := range page {
		for i := range values {
			values[i] = r.Value(i)
		}
		var ok bool
		if key, ok = keyer.AppendStored(key[:0], values...); ok {
			last = string(key)
			f.add(string(keyer.AppendEntryKey(key[:0], key)))
		} else if key, ok = keyer.AppendStored(key[:0], trimPadding(keyer.Index(), values)...); ok {
			f.add(string(keyer.AppendEntryKey(key[:0], key)))
		} else if hasInsensitiveCollation || slices.Contains(values, any(true)) { // tinyInt1IsBool hides which number it is
			return "", false, g.newUnkeyableError()
		}
	}
	return last, len(page) == scanPageSize, nil
}

// trimPadding trims the values whose trailing spaces the database may ignore, since
// a read of "abc" may then find the row "abc ".
func trimPadding(index keying.Index, values []any) []any {
	for i, c := range index {
		if c.Kind != keying.PaddedText && c.Kind != keying.FoldedText {
			continue
		}
		switch text := values[i].(type) {
		case string:
			values[i] = strings.TrimRight(text, " ")
		case []byte:
			values[i] = bytes.TrimRight(text, " ")
		}
	}
	return values
}

// buildPageSelect writes "after (x, y)" as a >= x AND (a > x OR b > y), which every
// database answers from the index.
func (g *bloomGuard) buildPageSelect(after string) (text string, args []any) {
	t, keyer := g.table, g.table.primary.keyer
	values, _ := keyer.ParseKey(after)
	compare := func(column, operator string, value any) string {
		args = append(args, value)
		return column + operator + t.Database.buildPlaceholder(len(args))
	}
	var columns []string
	var where string
	for i, c := range keyer.Index() {
		column := t.Database.Dialect.Quote(c.Name)
		columns = append(columns, column)
		switch {
		case values == nil:
		case i < len(values)-1:
			where += compare(column, " >= ", values[i]) + " AND (" + compare(column, " > ", values[i]) + " OR "
		default:
			where = " WHERE " + where + compare(column, " > ", values[i]) + strings.Repeat(")", i)
		}
	}
	list := strings.Join(columns, ", ")
	return fmt.Sprintf("%sSELECT %s FROM %s%s ORDER BY %s LIMIT %d", bloomMarker, list, t.QualifiedName, where, list, scanPageSize), args
}
