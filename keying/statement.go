package keying

import (
	"database/sql"
	"iter"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// Statement is SQL that is about to run, or has run.
type Statement struct {
	Dialect sqltext.Dialect
	Script  *sqltext.Script
	// Args is nil if the placeholders' values are not known.
	Args []any
	// Schema is where an unqualified name certainly resolves first; "" is anywhere.
	Schema string
	// SearchPath, if known, holds every schema in which an unqualified name may resolve.
	// Those before Schema did not exist when it was read.
	SearchPath []string
	// PathRegistry, if set, is the registry under which Schema and SearchPath were
	// verified. They do not hold in a later schema generation: ALTER DATABASE starts one.
	PathRegistry *Registry
}

// clearOutdatedSearchPath returns s without its search path if r is of another schema generation.
func (s Statement) clearOutdatedSearchPath(r *Registry) Statement {
	if s.PathRegistry != nil && s.PathRegistry.index != r.index {
		s.Schema, s.SearchPath = "", nil
	}
	return s
}

// qualifyName qualifies a name in s if its schema is certain.
func (r *Registry) qualifyName(s Statement, name sqltext.Name) sqltext.Name {
	// The name under which SQLite has attached a file is the connection's own.
	if s.Dialect == sqltext.SQLite && !strings.HasPrefix(name.Schema, sqltext.NewRelationPrefix) && !strings.EqualFold(name.Schema, "temp") {
		name.Schema = ""
	}
	if name.Schema != "" || s.Script.Session != sqltext.SessionUnchanged {
		return name
	}
	// MySQL has no search path. Elsewhere the first schema must be known to have
	// the table, and in PostgreSQL "Items" and Items are different tables.
	qualified := sqltext.Name{Schema: s.Schema, Table: name.Table}
	if s.Dialect == sqltext.MySQL {
		return qualified
	}
	lower := strings.ToLower(name.Table)
	if s.Dialect == sqltext.Postgres && lower != name.Table {
		return name
	}
	for _, schema := range s.SearchPath {
		if schema == s.Schema {
			break
		}
		if len(r.getDependencyEdges(edgeKey{table: lower, schema: strings.ToLower(schema)}, 0)) > 0 {
			return name
		}
	}
	for _, dependencyEdge := range r.getDependencyEdges(edgeKey{table: lower, schema: strings.ToLower(s.Schema)}, 0) {
		if dependencyEdge.source == qualified {
			return qualified
		}
	}
	return name
}

// listCandidates yields the names that together cover the table which name means in s.
func (r *Registry) listCandidates(s Statement, name sqltext.Name) iter.Seq[sqltext.Name] {
	return func(yield func(sqltext.Name) bool) {
		resolved := r.qualifyName(s, name)
		if resolved.Schema != "" || len(s.SearchPath) == 0 || s.Script.Session != sqltext.SessionUnchanged {
			yield(resolved)
			return
		}
		for _, schema := range s.SearchPath {
			if !yield(sqltext.Name{Schema: schema, Table: name.Table}) {
				return
			}
		}
	}
}

// getPositionalArgs returns Args if the driver binds them to the placeholders in order.
// Named arguments are not, and pgx consumes leading option arguments.
func (s Statement) getPositionalArgs() []any {
	if len(s.Args) != s.Script.ParameterCount {
		return nil
	}
	for _, arg := range s.Args {
		if _, named := arg.(sql.NamedArg); named {
			return nil
		}
	}
	return s.Args
}
