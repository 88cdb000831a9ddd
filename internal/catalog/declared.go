package catalog

import (
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// Declared is what the user has said that the catalog may not show. Names
// may have any letter case, spaces around them, quotes and a schema.
type Declared struct {
	// Views lists the tables that each view reads.
	Views map[string][]string
	// Triggers lists, for a table, all the tables that its triggers write.
	Triggers map[string][]string
}

// declarations is one map of Declared, by folded name.
type declarations map[sqltext.Name][]sqltext.Name

func parseDeclarations(m map[string][]string) declarations {
	d := declarations{}
	for key, list := range m {
		name := toLower(sqltext.ParseName(key))
		names := d[name]
		for _, s := range list {
			names = append(names, sqltext.ParseName(s))
		}
		d[name] = names
	}
	return d
}

// lookUp returns what is declared for r, under its bare or its qualified name.
func (d declarations) lookUp(r relationName) (names []sqltext.Name, found bool) {
	for _, key := range listLookupNames(r) {
		list, ok := d[key]
		names, found = append(names, list...), found || ok
	}
	return names, found
}

// getEdgeKind returns the kind of the edge from r to a name that is declared for it.
func (d declarations) getEdgeKind(r relationName, name sqltext.Name) edgeKind {
	if slices.Contains(d[toLower(r)], name) {
		return additionalWrite
	}
	return declaredByBareName
}

func toLower(n sqltext.Name) sqltext.Name {
	return sqltext.Name{Schema: strings.ToLower(n.Schema), Table: strings.ToLower(n.Table)}
}

// listLookupNames returns the folded names that may mean r.
func listLookupNames(r relationName) [2]sqltext.Name {
	r = toLower(r)
	return [2]sqltext.Name{r, {Table: r.Table}}
}
