package keying

import (
	"fmt"
	"slices"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// Add records what s may change. Nothing of s.Args is retained.
func (c *Change) Add(r *Registry, s Statement) { c.addStatement(r.orEmpty(), s, nil) }

func (c *Change) addStatement(r *Registry, s Statement, generated []any) {
	s = s.clearOutdatedSearchPath(r)
	c.ChangesSchema = c.ChangesSchema || s.Script.ChangesSchema
	if s.Script.WritesAnyTable {
		c.addWholeTableTarget(r, writeTarget{op: sqltext.AnyRowOp})
	}
	for _, name := range s.Script.Calls {
		c.addWholeTableTarget(r, writeTarget{routine: name})
	}
	c.AddSymbols(r, s.Script)
	if len(s.Script.Writes) == 0 {
		return
	}
	args := s.getPositionalArgs()
	for i := range s.Script.Writes {
		w := &s.Script.Writes[i]
		isSchemaInferred := s.PathRegistry != nil && w.Table.Schema == ""
		if w.Op&sqltext.Alter != 0 {
			c.addWholeTableTarget(r, writeTarget{table: r.qualifyName(s, w.Table), isSchemaInferred: isSchemaInferred, op: w.Op})
			continue
		}
		for name := range r.listCandidates(s, w.Table) {
			c.addTarget(writeTarget{table: name, isSchemaInferred: isSchemaInferred, op: w.Op, registry: r})
			for dependencyEdge := range r.listDependencyEdges(name) {
				if dependencyEdge.cause != nil {
					c.addScopes(dependencyEdge.record.id, dependencyEdge.record.getAffectedScopes(dependencyEdge.getEffect(s.Dialect, w)))
					continue
				}
				analysis := writeAnalysis{change: c, record: dependencyEdge.record, dialect: s.Dialect, args: args, write: w, generated: generated}
				analysis.analyze()
			}
		}
	}
}

// getAffectedScopes returns the scopes that op invalidates if it may affect any row.
func (rec *record) getAffectedScopes(op sqltext.Op) Scope {
	var scopes Scope
	if op&(sqltext.Update|sqltext.Delete) != 0 || op != 0 && rec.ReplacesOnConflict {
		scopes |= Rows
	}
	if op&(sqltext.Insert|sqltext.Update) != 0 {
		scopes |= PrimaryNulls | UniqueNulls
	}
	if op != 0 && rec.CachesQueries {
		scopes |= Queries
	}
	return scopes
}

// AddKeys records that the rows with these primary keys, or with no keys all the
// table's rows, changed in any way. On an error it records nothing.
func (c *Change) AddKeys(r *Registry, table sqltext.Name, keys [][]any) error {
	r = r.orEmpty()
	if err := r.checkKeyLengths(table, keys); err != nil {
		return err
	}
	target := writeTarget{table: table, op: sqltext.AnyRowOp, registry: r}
	if len(keys) == 0 {
		c.addWholeTableTarget(r, target)
		return nil
	}
	c.addTarget(target)
	for dependencyEdge := range r.listDependencyEdges(table) {
		rec := dependencyEdge.record
		scopes := rec.getAffectedScopes(dependencyEdge.getEffect(0, &sqltext.Write{Op: target.op}))
		if dependencyEdge.cause == nil {
			analysis := writeAnalysis{change: c, record: rec}
			if !slices.ContainsFunc(keys, func(key []any) bool { return !analysis.invalidateKey(rec.primary, key, Rows|PrimaryNulls) }) {
				scopes &^= Rows | PrimaryNulls
			}
			if len(rec.uniques) == 0 {
				scopes &^= UniqueNulls
			}
		}
		c.addScopes(rec.id, scopes)
	}
	return nil
}

// checkKeyLengths accepts a key that fits any record: application versions may register different primary keys.
func (r *Registry) checkKeyLengths(table sqltext.Name, keys [][]any) error {
	var keyedRecords []*record
	for dependencyEdge := range r.listDependencyEdges(table) {
		if dependencyEdge.cause == nil && len(dependencyEdge.record.Key) > 0 {
			keyedRecords = append(keyedRecords, dependencyEdge.record)
		}
	}
	for i, key := range keys {
		if len(keyedRecords) > 0 && !slices.ContainsFunc(keyedRecords, func(rec *record) bool { return len(rec.Key) == len(key) }) {
			names := make([]string, len(keyedRecords[0].Key))
			for j, column := range keyedRecords[0].Key {
				names[j] = column.Name
			}
			return fmt.Errorf("key %d has %d parts, but the primary key of %q has %d: %q", i+1, len(key), table.Table, len(names), names)
		}
	}
	return nil
}
