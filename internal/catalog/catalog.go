// Package catalog learns from a database's own catalog which server it is,
// how a table is keyed, and which writes elsewhere can change its rows. It is
// not public API.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

var (
	// ErrNoTable means that the name resolves to nothing that the user can see.
	ErrNoTable = errors.New("no such table")
	// ErrUndeclaredView means that a view's base tables are not declared, or declared incorrectly.
	ErrUndeclaredView = errors.New("a view's base tables must be listed in Config.Views")
)

// Description is what the catalog says of one table or view.
type Description struct {
	Table keying.Table
	// Columns are those of SELECT *, in order.
	Columns           []keying.Column
	View, RowSecurity bool
	// UncacheableReason, if not empty, says why it can never be cached.
	UncacheableReason string
	// Untrusted is set when UncacheableReason concerns the server or the connection, and so may
	// be temporary.
	Untrusted bool
	// ForeignCause names a table in another MySQL database whose writes can change it, if there is one.
	ForeignCause string
	// HiddenDefinitions describes the relevant definitions that the user's privileges hide.
	HiddenDefinitions []string
	// MissingPrivilege is set when a GRANT, which UncacheableReason quotes, would make it cacheable.
	MissingPrivilege bool
	// Expressions and Classes decide which queries on it are immutable.
	Expressions *Expressions
	Classes     *ColumnClasses
}

// relationName names a relation as the catalog spells it.
type relationName = sqltext.Name

// relation is a table or a view.
type relation struct {
	relationName
	isView bool
	// definition is a view's query, or "" if privileges hide it.
	definition        string
	rowSecurity       bool
	policies          []string // the conditions under which a row can be read
	isSystemVersioned bool     // every update sets the row's version columns
	uncacheableReason string
	// missingGrant is the statement that would reveal a hidden definition.
	missingGrant string
	classes      ColumnClasses // set by readColumnsAndIndexes
}

// dialectReader reads one dialect's catalog.
type dialectReader interface {
	// findUntrustedReason says why nothing read through this pool may be cached, or "".
	findUntrustedReason(ctx context.Context) (string, error)
	// findRelation resolves a name as a statement that quotes it would; nil if there is none.
	findRelation(ctx context.Context, name sqltext.Name) (*relation, error)
	// readColumnsAndIndexes gives the columns of SELECT * and the indexes. It may set r.uncacheableReason.
	readColumnsAndIndexes(ctx context.Context, r *relation) ([]keying.Column, []index, error)
	// listRelations lists every relation that the user can see.
	listRelations(ctx context.Context) ([]relationName, error)
	// readVersion identifies the state of the definitions that addGlobalDefinitions reads. previous
	// is an earlier result, or the zero value.
	readVersion(ctx context.Context, previous version) (version, error)
	// addGlobalDefinitions adds the database-wide definitions: triggers, functions and the edges
	// that addTableEdges cannot find by table. Its result is shared by all tables.
	addGlobalDefinitions(ctx context.Context, g *graph) error
	// addTableEdges adds the edges into these tables that addGlobalDefinitions omits.
	addTableEdges(ctx context.Context, g *graph, tables []relationName) error
}

func (c *Catalog) newDialectReader(q Queryer) (dialectReader, error) {
	switch c.dialect {
	case sqltext.Postgres:
		return postgres{q}, nil
	case sqltext.MySQL:
		return &mysql{q: q}, nil
	case sqltext.SQLite:
		return sqlite{q, &c.sqliteMaster}, nil
	}
	return nil, newDialectError(c.dialect)
}

func newDialectError(d sqltext.Dialect) error { return fmt.Errorf("unknown SQL dialect %d", d) }

// A Request asks a Catalog for one table or view.
type Request struct {
	Name sqltext.Name
	// Generation must differ between two requests if DDL is known to have run
	// between them, or if they reach different servers or schemas.
	Generation uint64
	// OnSnapshotWait, if not nil, is called before the request reads or waits for the
	// database-wide definitions. The function that it returns is called afterwards.
	OnSnapshotWait func() (done func())
}

// Describe is Catalog.Describe for a single table.
func Describe(ctx context.Context, d sqltext.Dialect, q Queryer, name sqltext.Name, declared Declared) (*Description, error) {
	return New(d, declared).Describe(ctx, q, Request{Name: name})
}

// Describe reads all that the cache must know of a table or view. The same
// definitions always give the same Description.
func (c *Catalog) Describe(ctx context.Context, q Queryer, request Request) (*Description, error) {
	desc, err := c.describe(ctx, q, request)
	if err != nil {
		return nil, fmt.Errorf("describing %s: %w", formatName(request.Name), err)
	}
	return desc, nil
}

func (c *Catalog) describe(ctx context.Context, q Queryer, request Request) (*Description, error) {
	d, name := c.dialect, request.Name
	reader, err := c.newDialectReader(q)
	if err != nil {
		return nil, err
	}
	r, err := reader.findRelation(ctx, name)
	if err != nil {
		return nil, err
	}
	if r == nil {
		return nil, ErrNoTable
	}
	columns, indexes, err := reader.readColumnsAndIndexes(ctx, r)
	if err != nil {
		return nil, err
	}
	desc := &Description{Table: keying.Table{Schema: r.Schema, Name: r.Table}, Columns: columns, View: r.isView, UncacheableReason: r.uncacheableReason}
	for _, c := range columns {
		desc.Table.Columns = append(desc.Table.Columns, c.Name)
	}
	if desc.UncacheableReason == "" {
		if desc.UncacheableReason, err = reader.findUntrustedReason(ctx); err != nil {
			return nil, err
		}
		desc.Untrusted = desc.UncacheableReason != ""
	}
	if desc.UncacheableReason != "" {
		return desc, nil
	}

	g, err := c.getSnapshot(ctx, reader, request)
	if err != nil {
		return nil, err
	}
	desc.Expressions, desc.Classes = g.expressions, new(r.classes)
	if p, isPostgres := reader.(postgres); isPostgres {
		if err := p.markOverloadedColumns(ctx, g, r.relationName, columns); err != nil {
			return nil, err
		}
	}
	g.linkSelfUpdates(r.relationName, indexes)
	g.markComputed(r.relationName, columns)
	setKeys(&desc.Table, columns, indexes)
	desc.Table.ReplacesOnConflict = g.replaces[r.relationName]
	desc.Table.RewritesOnUpdate = d == sqltext.MySQL && (r.isSystemVersioned || g.assignsOnUpdate(r.relationName))

	collector := inputCollector{src: reader, graph: g, desc: desc}
	if err := collector.collect(ctx, r); err != nil {
		return nil, err
	}
	reached, err := g.searchCauses(ctx, reader, r.relationName, collector.tables, false)
	if err != nil {
		return nil, err
	}
	desc.Table.Causes = append(reached.listCauses(), g.hiddenTriggers.toCauses()...)
	desc.Table.Routines = g.writers.findFunctions(reached)
	isForeign := func(c keying.Cause) bool { return c.Schema != "" && !strings.EqualFold(c.Schema, r.Schema) }
	if d == sqltext.MySQL && slices.ContainsFunc(reached.listCauses(), isForeign) {
		known, err := g.searchCauses(ctx, reader, r.relationName, collector.tables, true)
		if err != nil {
			return nil, err
		}
		causes := known.listCauses()
		if i := slices.IndexFunc(causes, isForeign); i >= 0 {
			desc.ForeignCause = formatName(relationName{Schema: causes[i].Schema, Table: causes[i].Table})
		}
	}
	slices.Sort(g.hiddenDefinitions)
	desc.HiddenDefinitions = slices.Compact(g.hiddenDefinitions)
	return desc, nil
}

// setIntegerRange gives c the range of an integer of the given width.
func setIntegerRange(c *keying.Column, bits int, unsigned bool) {
	c.Kind, c.Max = keying.Integer, ^uint64(0)>>(64-bits)
	if !unsigned {
		c.Min, c.Max = -1<<(bits-1), c.Max>>1
	}
}

func formatName(n sqltext.Name) string {
	if n.Schema == "" {
		return fmt.Sprintf("%q", n.Table)
	}
	return fmt.Sprintf("%q", n.Schema+"."+n.Table)
}

// Values of relation.uncacheableReason.
const (
	reasonTemporary  = "it is a temporary table"
	reasonSystem     = "it is a system table"
	reasonUnreadable = "the user may not select all of its columns"
)
