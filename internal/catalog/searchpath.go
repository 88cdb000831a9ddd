package catalog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// searchPathElement matches a quoted or an unquoted element of PostgreSQL's search_path.
var searchPathElement = regexp.MustCompile(`"((?:[^"]|"")*)"|[^\s,]+`)

// parseSearchPath returns the schemas in a search_path setting, existing or not.
func parseSearchPath(setting, user string) (schemas []string) {
	for _, match := range searchPathElement.FindAllStringSubmatch(setting, -1) {
		schema := strings.ReplaceAll(match[1], `""`, `"`)
		if match[0][0] != '"' {
			schema = sqltext.LowerASCII(match[0])
		}
		if schema == "$user" {
			schema = user
		}
		if schema != "" {
			schemas = append(schemas, schema)
		}
	}
	return schemas
}

// ListSchemas returns the schemas on the search path, existing or not.
func (id Identity) ListSchemas() []string { return parseSearchPath(id.SearchPath, id.User) }

// ListSchemasBefore returns the schemas that precede schema on the search path, or
// all of them if it is not on the path. Those before id.Schema do not exist yet.
func (id Identity) ListSchemasBefore(schema string) []string {
	schemas := id.ListSchemas()
	if i := slices.Index(schemas, schema); i >= 0 {
		return schemas[:i]
	}
	return schemas
}

// ListShadowingCauses returns the DDL after which the unqualified name of table may
// mean another relation.
func (id Identity) ListShadowingCauses(table *keying.Table) (causes []keying.Cause) {
	add := func(name sqltext.Name) {
		causes = append(causes, keying.Cause{Schema: name.Schema, Table: name.Table, On: sqltext.Alter, Effect: sqltext.AnyRowOp})
	}
	earlier := id.ListSchemasBefore(table.Schema)
	for _, schema := range earlier {
		add(sqltext.MarkNewRelation(sqltext.Name{Schema: schema, Table: table.Name}))
		add(sqltext.MarkVisibleSchema(schema))
	}
	if len(earlier) > 0 && table.Schema != id.Schema { // an unqualified CREATE goes to an earlier schema
		add(sqltext.MarkNewRelation(sqltext.Name{Table: table.Name}))
	}
	return causes
}
