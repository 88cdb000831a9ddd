package testenv

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// catalogMarker is the prefix of the cache's catalog queries.
const catalogMarker = "/* gormcache:catalog */"

// maxStatements limits the statements that a Counter records. The counts have no limit.
const maxStatements = 10_000

// Statement is the text of a statement sent to the driver. A commit is reported as [Commit].
type Statement string

// Commit represents the driver's commit of a transaction.
const Commit Statement = "COMMIT"

// IsCatalog reports whether the cache is reading the database's catalog.
func (s Statement) IsCatalog() bool { return strings.HasPrefix(string(s), catalogMarker) }

// IsCommit reports whether s commits a transaction.
func (s Statement) IsCommit() bool { return s == Commit }

// IsQuery reports whether s starts with SELECT or WITH and is not a catalog query.
func (s Statement) IsQuery() bool {
	if s.IsCatalog() {
		return false
	}
	text := string(s)
	for {
		text = strings.TrimLeft(text, " \t\r\n(")
		if !strings.HasPrefix(text, "/*") {
			break
		}
		_, text, _ = strings.Cut(text, "*/")
	}
	start := strings.ToUpper(text[:min(len(text), len("SELECT"))])
	return start == "SELECT" || strings.HasPrefix(start, "WITH")
}

// Hook is called with every statement, catalog queries and [Commit] included.
// It may block, and an error that it returns becomes the statement's.
type Hook func(ctx context.Context, s Statement) error

// Counter counts the statements that one pool sends to its driver, and can block or fail them.
type Counter struct {
	mu                sync.Mutex
	queryCount        int
	catalogQueryCount int
	statements        []string
	before, after     []*Hook // copied on write
}

// Queries returns the number of SELECTs since Reset, excluding catalog queries.
func (c *Counter) Queries() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queryCount
}

// CatalogQueries counts catalog queries since Reset.
func (c *Counter) CatalogQueries() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.catalogQueryCount
}

// Statements returns the first 10,000 statements since Reset, excluding catalog queries and the driver's
// own BEGIN, COMMIT and ROLLBACK.
func (c *Counter) Statements() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.statements)
}

// Reset clears the counts and the recorded statements. Hooks stay registered.
func (c *Counter) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queryCount, c.catalogQueryCount, c.statements = 0, 0, nil
}

// Before calls h when a statement has been counted and is about to be sent. A
// commit that it fails is rolled back.
func (c *Counter) Before(h Hook) (remove func()) { return c.addHook(&c.before, h) }

// After calls h when a statement has succeeded and its rows have been read, before the driver call
// returns.
func (c *Counter) After(h Hook) (remove func()) { return c.addHook(&c.after, h) }

func (c *Counter) addHook(hooks *[]*Hook, h Hook) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*hooks = append(slices.Clone(*hooks), &h)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		*hooks = slices.DeleteFunc(slices.Clone(*hooks), func(other *Hook) bool { return other == &h })
	}
}

func (c *Counter) beforeStatement(ctx context.Context, s Statement) error {
	c.mu.Lock()
	if s.IsQuery() {
		c.queryCount++
	}
	if s.IsCatalog() {
		c.catalogQueryCount++
	} else if !s.IsCommit() && len(c.statements) < maxStatements {
		c.statements = append(c.statements, string(s))
	}
	c.mu.Unlock()
	return c.runHooks(ctx, &c.before, s)
}

func (c *Counter) afterStatement(ctx context.Context, s Statement) error {
	return c.runHooks(ctx, &c.after, s)
}

func (c *Counter) runHooks(ctx context.Context, hooks *[]*Hook, s Statement) error {
	c.mu.Lock()
	current := *hooks
	c.mu.Unlock()
	for _, h := range current {
		if err := (*h)(ctx, s); err != nil {
			return err
		}
	}
	return nil
}
