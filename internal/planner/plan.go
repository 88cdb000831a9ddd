package planner

import (
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/internal/bypass"
)

const (
	softDeleteClauseName = "soft_delete_enabled"
	resolverClauseName   = "gorm:db_resolver:using"
)

var (
	// What GORM's query leaves on a statement, boxed once. FROM is a pointer, which
	// builds the same SQL, so that gorm:after_query does not copy it needlessly.
	selectAll = clause.Clause{Name: "SELECT", Expression: clause.Select{}}
	fromTable = clause.Clause{Name: "FROM", Expression: &clause.From{}}
)

// readClauses is the expressions of a statement's clauses; nil where it has none.
type readClauses struct {
	selects, from, where, order, limit clause.Expression
	hasSoftDeleteClause                bool // a soft-delete term was added already
}

// Plan fills l from a statement on entry to gorm:query, or says why rows found
// by key cannot answer it. The caller has checked that it reads the Planner's table.
//
// The caller must end the plan with l.Edits.Commit or l.Edits.Discard.
func (p *Planner) Plan(db *gorm.DB, l *Lookup) bypass.Reason {
	stmt := db.Statement
	l.reset(p)
	var c readClauses
	if reason := c.read(stmt); reason != "" {
		return reason
	}
	if reason := p.checkStatement(db, &c); reason != "" {
		return reason
	}

	// Building the SQL costs more than all the rest. It is kept for the reads where
	// GORM computes columns, and for those where it adds the destination's key.
	needsSQL := p.destinationHasKey(stmt.ReflectValue) || c.selects == nil && p.mayProjectColumns(db)
	needsSoftDelete := len(p.model.QueryClauses) > 0 && !c.hasSoftDeleteClause && !stmt.Unscoped
	if needsSQL || needsSoftDelete && p.notDeleted == nil {
		if needsSQL {
			l.Edits.BuildSQL(db)
		} else {
			l.Edits.saveCheckpoint(stmt)
			for _, softDelete := range p.model.QueryClauses {
				stmt.AddClause(softDelete)
			}
		}
		if db.Error != nil || c.read(stmt) != "" {
			return bypass.CustomClause
		}
		needsSoftDelete = false // the term is in the clause now
	}

	where, ok := c.where.(clause.Where)
	if !ok {
		return bypass.NoKey
	}
	reader := conditionReader{l, stmt}
	reason := reader.readExpressions(where.Exprs)
	// GORM qualifies the soft-delete term with stmt.Table, even if FROM has another.
	if reason == "" && needsSoftDelete && stmt.Table != p.table.Name && !p.isOwnQualifier(stmt.Table) {
		reason = bypass.OtherCondition
	}
	if reason == "" {
		reason = l.applyClauses(stmt, &c)
	}
	if reason != "" {
		return reason
	}

	if needsSoftDelete {
		l.filters = append(l.filters, p.notDeletedFilter)
		// Clones of a statement share its list, so this is a copy without spare capacity.
		exprs := make([]clause.Expression, 0, len(where.Exprs)+1)
		l.Edits.where = append(append(exprs, where.Exprs...), p.notDeleted)
	}
	l.Edits.addSelect, l.Edits.addFrom = c.selects == nil, c.from == nil
	return ""
}

// read looks up the usual clauses first, and stops once it has seen them all:
// that is several times faster than ranging over the map.
func (c *readClauses) read(stmt *gorm.Statement) bypass.Reason {
	remaining, hasNoCustomParts := len(stmt.Clauses), true
	lookupClause := func(name string) clause.Expression {
		if remaining == 0 {
			return nil
		}
		found, ok := stmt.Clauses[name]
		if ok {
			remaining--
			hasNoCustomParts = hasNoCustomParts && found.Builder == nil && found.BeforeExpression == nil &&
				found.AfterNameExpression == nil && found.AfterExpression == nil
		}
		return found.Expression
	}
	c.where, c.limit, c.order = lookupClause("WHERE"), lookupClause("LIMIT"), lookupClause("ORDER BY")
	c.selects, c.from = lookupClause("SELECT"), lookupClause("FROM")
	before := remaining
	lookupClause(softDeleteClauseName)
	c.hasSoftDeleteClause = remaining < before
	lookupClause(resolverClauseName)
	switch {
	case remaining == 0 && hasNoCustomParts:
		return ""
	case lookupClause("FOR") != nil:
		return bypass.Locking
	case lookupClause("GROUP BY") != nil:
		return bypass.Aggregated
	default:
		return bypass.CustomClause
	}
}

// checkStatement rejects the statements that are unsupported whatever their conditions.
func (p *Planner) checkStatement(db *gorm.DB, c *readClauses) bypass.Reason {
	stmt := db.Statement
	switch {
	case stmt.SQL.Len() > 0:
		return bypass.RawSQL
	case p.primary == nil:
		return bypass.UnkeyableTable
	case len(stmt.Joins) > 0, !isSingleTableFrom(c.from):
		return bypass.Joined
	case stmt.Distinct:
		return bypass.Aggregated
	case stmt.Schema == nil, stmt.Schema.ModelType != p.model.ModelType, !stmt.ReflectValue.IsValid():
		return bypass.OtherColumns
	case p.hasCustomClauses, len(stmt.Schema.QueryClauses) != p.queryClauseCount, !hasQueryBuildClauses(stmt.BuildClauses), hasCustomBuilder(db, c):
		return bypass.CustomClause
	}
	if e, ok := c.selects.(clause.Expr); ok && strings.HasPrefix(strings.ToLower(e.SQL), "count(") {
		return bypass.Aggregated
	}
	return ""
}

// isSingleTableFrom reports whether a FROM clause, which may be nil, represents the
// statement's table alone.
func isSingleTableFrom(e clause.Expression) bool {
	from, ok := e.(clause.From)
	return e == nil || e == fromTable.Expression || ok && len(from.Tables)+len(from.Joins) == 0
}

// hasQueryBuildClauses reports whether GORM will write the clauses that Plan reads.
func hasQueryBuildClauses(c []string) bool {
	return len(c) >= 6 && c[0] == "SELECT" && c[1] == "FROM" && c[2] == "WHERE" && c[4] == "ORDER BY" && c[5] == "LIMIT"
}

// applyClauses fills the Lookup from its conditions and the statement's other clauses.
func (l *Lookup) applyClauses(stmt *gorm.Statement, c *readClauses) bypass.Reason {
	if reason := l.chooseKeys(); reason != "" {
		return reason
	}
	if reason := l.addFilters(); reason != "" {
		return reason
	}
	if c.selects != nil && !l.readSelect(stmt, c.selects) {
		return bypass.OtherColumns
	}
	if c.order != nil && !l.readOrder(stmt, c.order) {
		return bypass.OtherOrder
	}
	if c.limit != nil {
		limit, ok := c.limit.(clause.Limit)
		if !ok || limit.Offset > 0 {
			return bypass.Paged
		}
		if limit.Limit != nil && *limit.Limit >= 0 {
			l.Limit = *limit.Limit
		}
	}
	if n := len(l.Keys); n > 1 && c.order == nil && (stmt.ReflectValue.Kind() != reflect.Slice || 0 <= l.Limit && l.Limit < n) {
		return bypass.Paged
	}
	return ""
}

func (l *Lookup) readSelect(stmt *gorm.Statement, e clause.Expression) bool {
	planner := l.planner
	selects, ok := e.(clause.Select)
	if !ok || selects.Distinct {
		return false
	}
	if len(selects.Columns) == 0 || len(selects.Columns) == 1 && selects.Columns[0] == (clause.Column{Name: "*", Raw: true}) {
		return true
	}
	l.selected = l.selected[:0]
	for _, c := range selects.Columns {
		if f := planner.parseRawColumns(selectGrammar, &c); f != nil {
			l.selected = append(l.selected, f.columns...)
			continue
		}
		// The result's column must be named as in SELECT *, in letter case too.
		position := planner.resolveColumn(stmt, &c)
		if position < 0 || c.Name[strings.LastIndexByte(c.Name, '.')+1:] != planner.columns[position].Name {
			return false
		}
		l.selected = append(l.selected, position)
	}
	l.Columns = l.selected
	return true
}

// parseRawColumns reads a "column" that GORM writes verbatim.
func (p *Planner) parseRawColumns(g grammar, c *clause.Column) *fragment {
	if !c.Raw || c.Table != "" || c.Alias != "" {
		return nil
	}
	return p.getFragment(g, c.Name)
}

// readOrder puts Keys in the clause's order. One row is in every order, so then
// it is enough that the database would accept the clause.
func (l *Lookup) readOrder(stmt *gorm.Statement, e clause.Expression) bool {
	planner := l.planner
	order, ok := e.(clause.OrderBy)
	if !ok || order.Expression != nil || len(order.Columns) == 0 {
		return false
	}
	for i := range order.Columns {
		by := &order.Columns[i]
		positions, desc := []int{planner.resolveColumn(stmt, &by.Column)}, by.Desc
		if f := planner.parseRawColumns(orderGrammar, &by.Column); f != nil && (!desc || !f.hasDirection && len(f.columns) == 1) {
			positions, desc = f.columns, desc || f.isDescending
		}
		for _, position := range positions {
			if position < 0 || !planner.columns[position].Kind.IsComparable() {
				return false
			}
		}
		if i == 0 && len(l.Keys) > 1 {
			if l.UniqueIndex >= 0 || !l.Keyer.IsSingleInteger() || positions[0] != l.Keyer.Positions()[0] {
				return false
			}
			if desc {
				slices.Reverse(l.Keys)
			}
		}
	}
	return true
}
