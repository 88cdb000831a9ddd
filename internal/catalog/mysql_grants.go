package catalog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

const mysqlIdentifier = "`(?:[^`]|``)*`" + `|"(?:[^"]|"")*"|[\w$]+`

var (
	mysqlColumnList = regexp.MustCompile(` ?\((?:` + mysqlIdentifier + `|, ?)*\)`)
	mysqlGrantLine  = regexp.MustCompile(`^(GRANT|REVOKE) ((?:[A-Z_, ]|` + mysqlColumnList.String() + `)+?) ON (\*|` + mysqlIdentifier +
		`)\.(\*|` + mysqlIdentifier + `) (?:TO|FROM) (` + mysqlIdentifier + `)?`)
)

// A grant is one line of SHOW GRANTS, which includes the active roles.
type grant struct {
	// object has an empty Table for a schema, and an empty Schema for the server.
	object relationName
	// pattern matches the schemas that a schema-level grant applies to.
	pattern *regexp.Regexp
	grantee string
	// isRevoke marks a partial revoke, which excludes a schema from a global grant.
	isRevoke bool
	// hasPrivilege is set if the line names one of the privileges asked for.
	hasPrivilege bool
}

// grantSet says where the user has one of some privileges.
type grantSet []grant

// parseGrants reads the lines of SHOW GRANTS. A line that it cannot read grants
// nothing. hasWildcards is false under partial_revokes, which makes _ and % literal.
func parseGrants(lines []textRow, hasWildcards bool, privileges ...string) (set grantSet) {
	for _, line := range lines {
		m := mysqlGrantLine.FindStringSubmatch(line[0])
		if m == nil {
			continue
		}
		g := grant{object: relationName{Schema: unquoteGrantName(m[3]), Table: unquoteGrantName(m[4])}, grantee: m[5], isRevoke: m[1] == "REVOKE"}
		for name := range strings.SplitSeq(mysqlColumnList.ReplaceAllString(m[2], "()"), ", ") {
			g.hasPrivilege = g.hasPrivilege || name == "ALL PRIVILEGES" || slices.Contains(privileges, name)
		}
		if hasWildcards && g.object.Schema != "" && g.object.Table == "" {
			g.object.Schema, g.pattern = compileSchemaPattern(g.object.Schema)
		}
		set = append(set, g)
	}
	return set
}

func unquoteGrantName(name string) string {
	switch quote := name[:1]; quote {
	case "*":
		return ""
	case "`", `"`:
		return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	}
	return name
}

// compileSchemaPattern returns a LIKE pattern without its escapes, and its equivalent.
func compileSchemaPattern(like string) (string, *regexp.Regexp) {
	var literal, expression strings.Builder
	isEscaped := false
	for _, c := range like {
		switch {
		case c == '\\' && !isEscaped:
			isEscaped = true
			continue
		case c == '%' && !isEscaped:
			expression.WriteString(".*")
		case c == '_' && !isEscaped:
			expression.WriteString(".")
		default:
			expression.WriteString(regexp.QuoteMeta(string(c)))
		}
		literal.WriteRune(c)
		isEscaped = false
	}
	return literal.String(), regexp.MustCompile("^(?s:" + expression.String() + ")$")
}

// coversSchema reports whether the privilege certainly holds on every table of the schema.
func (set grantSet) coversSchema(schema string) bool {
	global, revoked := false, false
	// The server applies only one of a grantee's matching patterns, so all must agree.
	byPattern := map[string]bool{}
	for _, g := range set {
		switch {
		case g.object.Table != "":
		case g.isRevoke:
			revoked = revoked || g.hasPrivilege && strings.EqualFold(g.object.Schema, schema)
		case g.object.Schema == "":
			global = global || g.hasPrivilege
		case g.object.Schema == schema && g.hasPrivilege:
			return true
		case g.object.Schema == schema || g.pattern != nil && g.pattern.MatchString(schema):
			others, seen := byPattern[g.grantee]
			byPattern[g.grantee] = g.hasPrivilege && (others || !seen)
		}
	}
	for _, granted := range byPattern {
		if granted {
			return true
		}
	}
	return global && !revoked
}

// getTables returns the tables that have a grant of their own.
func (set grantSet) getTables() (tables []relationName) {
	for _, g := range set {
		if g.object.Table != "" && g.hasPrivilege && !g.isRevoke {
			tables = append(tables, g.object)
		}
	}
	return tables
}

// formatGrant returns the statement that gives account, as CURRENT_USER() spells it,
// a privilege on a schema.
func formatGrant(privilege, schema, account string) string {
	at := max(strings.LastIndexByte(account, '@'), 0)
	return "GRANT " + privilege + " ON " + sqltext.MySQL.Quote(schema) + ".* TO " +
		sqltext.MySQL.Quote(account[:at]) + "@" + sqltext.MySQL.Quote(strings.TrimPrefix(account[at:], "@"))
}
