package planner

import (
	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"
	"gorm.io/gorm/clause"
)

// StatementEdits holds the changes that planning makes to a statement, which GORM may reuse.
// Every plan ends in Commit if the cache answers the read, and otherwise in Discard.
// The zero value is ready to use, and either call resets it.
type StatementEdits struct {
	// What gorm:query would add, left to Commit. where is nil if WHERE stays as it is.
	where              []clause.Expression
	addSelect, addFrom bool

	// GORM builds SQL only in place, so that is undone from a checkpoint.
	saved, built bool
	clauses      []namedClause
	fields       statementFields
}

type namedClause struct {
	name   string
	clause clause.Clause
}

// statementFields is what a model's query clauses may change besides Statement.Clauses.
type statementFields struct {
	table              string
	tableExpr          *clause.Expr
	selects, omits     []string
	vars               []any
	joinCount          int
	distinct, unscoped bool
	hasSQL             bool
}

func (e *StatementEdits) saveCheckpoint(stmt *gorm.Statement) {
	if e.saved {
		return
	}
	e.saved = true
	for name, c := range stmt.Clauses {
		e.clauses = append(e.clauses, namedClause{name, c})
	}
	e.fields = statementFields{
		table: stmt.Table, tableExpr: stmt.TableExpr, selects: stmt.Selects, omits: stmt.Omits, vars: stmt.Vars,
		joinCount: len(stmt.Joins), distinct: stmt.Distinct, unscoped: stmt.Unscoped, hasSQL: stmt.SQL.Len() > 0,
	}
}

// BuildSQL builds the statement's SQL as gorm:query would, at most once for a plan.
func (e *StatementEdits) BuildSQL(db *gorm.DB) {
	if !e.built {
		e.saveCheckpoint(db.Statement)
		e.where, e.addSelect, e.addFrom, e.built = nil, false, false, true
		callbacks.BuildQuerySQL(db)
	}
}

// Commit leaves the statement with the clauses that gorm:query would have left.
func (e *StatementEdits) Commit(stmt *gorm.Statement) {
	if e.where != nil {
		stmt.Clauses["WHERE"] = clause.Clause{Name: "WHERE", Expression: clause.Where{Exprs: e.where}}
		stmt.Clauses[softDeleteClauseName] = clause.Clause{}
	}
	if e.addSelect {
		stmt.Clauses["SELECT"] = selectAll
	}
	if e.addFrom {
		stmt.Clauses["FROM"] = fromTable
	}
	e.reset()
}

// Discard returns the statement to its state before planning. One whose SQL failed to
// build stays as it is: gorm:query would have stopped at the same point.
func (e *StatementEdits) Discard(db *gorm.DB) {
	if stmt, f := db.Statement, &e.fields; e.saved && db.Error == nil {
		clear(stmt.Clauses)
		for _, c := range e.clauses {
			stmt.Clauses[c.name] = c.clause
		}
		stmt.Table, stmt.TableExpr, stmt.Selects, stmt.Omits, stmt.Vars = f.table, f.tableExpr, f.selects, f.omits, f.vars
		stmt.Joins, stmt.Distinct, stmt.Unscoped = stmt.Joins[:min(f.joinCount, len(stmt.Joins))], f.distinct, f.unscoped
		if !f.hasSQL {
			stmt.SQL.Reset()
		}
	}
	e.reset()
}

func (e *StatementEdits) reset() {
	e.where, e.addSelect, e.addFrom = nil, false, false
	if e.saved {
		clear(e.clauses)
		*e = StatementEdits{clauses: e.clauses[:0]}
	}
}
