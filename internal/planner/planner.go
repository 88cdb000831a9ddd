// Package planner turns the clauses of a GORM read into a lookup by primary or
// unique key. It is not public API.
package planner

import (
	"reflect"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// Planner reads the statements of one model on one table. It is safe for concurrent use.
type Planner struct {
	dialect sqltext.Dialect
	model   *schema.Schema
	table   *keying.Table
	columns []keying.Column
	byName  map[string]int
	// modelKeyPosition is the position of the column that clause.PrimaryKey represents, or -1.
	modelKeyPosition int
	primary          *keying.Keyer
	uniques          []*keying.Keyer
	// notDeleted is the IS NULL that gorm.DeletedAt adds, if that is all the model
	// adds, and notDeletedFilter is its filter.
	notDeleted       clause.Expression
	notDeletedFilter filter
	// hasCustomClauses is set when the model adds clauses that would be duplicated if added twice.
	hasCustomClauses bool
	fragments        fragmentCache
	encodings        keying.Encoding
	// queryClauseCount is the length of model.QueryClauses, to which a plugin may append.
	queryClauseCount int
}

// New returns the Planner of a model on t, whose SELECT * gives columns.
func New(d sqltext.Dialect, model *schema.Schema, t *keying.Table, columns []keying.Column) *Planner {
	p := &Planner{dialect: d, model: model, table: t, columns: columns, byName: map[string]int{}, modelKeyPosition: -1}
	p.queryClauseCount = len(model.QueryClauses)
	for i, c := range columns {
		// GORM gives these characters a meaning, even in a name that it quotes.
		if !strings.ContainsAny(c.Name, ".`\"?@") {
			p.byName[c.Name] = i
		}
	}
	if f := model.PrioritizedPrimaryField; f != nil {
		p.modelKeyPosition = p.findColumn(identifier{text: f.DBName, quoted: true})
	} else if len(model.DBNames) > 0 {
		p.modelKeyPosition = p.findColumn(identifier{text: model.DBNames[0], quoted: true})
	}
	if p.primary = t.NewReadKeyer(t.Key, d); p.primary != nil {
		for _, index := range t.Uniques {
			if k := t.NewReadKeyer(index, d); k != nil {
				p.uniques = append(p.uniques, k)
			}
		}
	}
	for _, c := range model.QueryClauses {
		// GORM's soft delete and the flag plugin's share this name, and apply only once.
		p.hasCustomClauses = p.hasCustomClauses || reflect.TypeOf(c).Name() != "SoftDeleteQueryClause"
		if sd, ok := c.(gorm.SoftDeleteQueryClause); ok && len(model.QueryClauses) == 1 && !sd.ZeroValue.Valid {
			if position := p.findColumn(identifier{text: sd.Field.DBName, quoted: true}); position >= 0 {
				p.notDeletedFilter = filter{positions: []int{position}}
				p.notDeleted = clause.Eq{Column: clause.Column{Table: clause.CurrentTable, Name: sd.Field.DBName}, Value: sd.ZeroValue}
			}
		}
	}
	return p
}

// AllowEncodings lets reads be keyed by arguments of the types that the driver
// can send. Call it before Plan.
func (p *Planner) AllowEncodings(encodings keying.Encoding) { p.encodings = encodings }

// GetPrimaryKeyer returns the primary key's Keyer, or nil if rows cannot be keyed.
func (p *Planner) GetPrimaryKeyer() *keying.Keyer { return p.primary }

// ListUniqueKeyers returns the Keyers of the unique indexes that rows can be looked up by.
func (p *Planner) ListUniqueKeyers() []*keying.Keyer { return p.uniques }

// HasPlanned reports whether l was filled by this Planner's Plan.
func (p *Planner) HasPlanned(l *Lookup) bool { return l.planner == p }

// identifier is one part of a dotted name.
type identifier struct {
	text   string
	quoted bool
}

// findColumn returns where the named column is in a row, or -1.
func (p *Planner) findColumn(id identifier) int {
	if p.dialect == sqltext.Postgres && !id.quoted {
		id.text = strings.ToLower(id.text)
	}
	if i, ok := p.byName[id.text]; ok {
		return i
	}
	if p.dialect != sqltext.Postgres {
		for name, i := range p.byName {
			if sqltext.EqualFoldASCII(name, id.text) {
				return i
			}
		}
	}
	return -1
}

// matchesName reports whether id certainly means the table or schema called name.
func (p *Planner) matchesName(id identifier, name string) bool {
	switch {
	case p.dialect == sqltext.SQLite:
		return sqltext.EqualFoldASCII(id.text, name)
	case p.dialect == sqltext.Postgres && !id.quoted:
		return strings.ToLower(id.text) == name
	default:
		return id.text == name
	}
}

// isOwnQualifier reports whether a qualifier that GORM quotes means the table.
func (p *Planner) isOwnQualifier(qualifier string) bool {
	schemaName, table, dotted := strings.Cut(qualifier, ".")
	if !dotted {
		return p.matchesName(identifier{qualifier, true}, p.table.Name)
	}
	return p.matchesName(identifier{schemaName, true}, p.table.Schema) && p.matchesName(identifier{table, true}, p.table.Name)
}

// resolveColumn returns the position of a column that GORM quotes, or -1.
func (p *Planner) resolveColumn(stmt *gorm.Statement, c *clause.Column) int {
	table, name := c.Table, c.Name
	switch table {
	case clause.CurrentTable:
		table = stmt.Table
	case "":
		if dot := strings.LastIndexByte(name, '.'); dot > 0 {
			table, name = name[:dot], name[dot+1:]
		}
	}
	switch {
	case c.Raw, c.Alias != "", table != "" && table != p.table.Name && !p.isOwnQualifier(table):
		return -1
	case c.Name == clause.PrimaryKey:
		return p.modelKeyPosition
	default:
		return p.findColumn(identifier{name, true})
	}
}
