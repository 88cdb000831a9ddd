package catalog

import (
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// Deparsing a rule or a BEGIN ATOMIC body locks every table that it names, so one locked
// table would block the snapshot of all. Their stored pg_node_tree is read instead.

// buildReferencesQuery selects, as JSON, what the object of a class and an oid depends on:
// for each a symbol prefix, an oid, a schema and a name.
func buildReferencesQuery(class, oid string) string {
	return `(SELECT json_agg(json_build_array(o.prefix, d.refobjid::text, o.schema, o.name))::text FROM pg_depend d, LATERAL (
		SELECT '` + sqltext.TablePrefix + `', (SELECT nspname::text FROM pg_namespace WHERE oid = relnamespace), relname
			FROM pg_class WHERE d.refclassid = 'pg_class'::regclass AND oid = d.refobjid
		UNION ALL SELECT '', '', proname FROM pg_proc WHERE d.refclassid = 'pg_proc'::regclass AND oid = d.refobjid
		UNION ALL SELECT '` + sqltext.OperatorPrefix + `', '', oprname FROM pg_operator WHERE d.refclassid = 'pg_operator'::regclass AND oid = d.refobjid
		UNION ALL SELECT '` + sqltext.TypePrefix + `', '', typname FROM pg_type WHERE d.refclassid = 'pg_type'::regclass AND oid = d.refobjid
		OFFSET 0) o(prefix, schema, name) WHERE d.classid = '` + class + `'::regclass AND d.objid = ` + oid + `)`
}

// readNodeTree returns the script of a pg_node_tree, given the result of buildReferencesQuery.
func readNodeTree(tree, references string) *sqltext.Script {
	var rows [][4]string
	if json.Unmarshal([]byte(references), &rows) != nil {
		return unreadableScript
	}
	script, byOID := &sqltext.Script{Volatile: true}, map[string]relationName{}
	for _, r := range rows {
		script.Symbols = append(script.Symbols, r[0]+strings.ToLower(r[3]))
		if _, seen := byOID[r[1]]; r[0] == sqltext.TablePrefix && !seen {
			byOID[r[1]] = relationName{Schema: r[2], Table: r[3]}
			script.Reads = append(script.Reads, byOID[r[1]])
		}
	}
	slices.Sort(script.Symbols)
	script.Symbols = slices.Compact(script.Symbols)
	writes, ok := findTreeWrites(tree)
	script.WritesAnyTable = !ok
	for _, w := range writes {
		if table, found := byOID[w.oid]; found {
			script.Writes = append(script.Writes, sqltext.Write{Table: table, Op: w.op})
		} else {
			script.WritesAnyTable = true
		}
	}
	return script
}

type treeWrite struct {
	oid string
	op  sqltext.Op
}

// treeNode is a node of a pg_node_tree whose closing brace has not been read.
type treeNode struct {
	kind string
	// fields has the first token of each field's value.
	fields map[string]string
	// rangeTable has the oid of each range table entry of a query, or "".
	rangeTable []string
	upserts    bool
}

const (
	pgSetConfigOID      = "2078"
	pgConflictDoNothing = "1"
)

var pgCommandTypes = map[string]sqltext.Op{"2": sqltext.Update, "3": sqltext.Insert, "4": sqltext.Delete}

// findTreeWrites returns the target of every query in tree. It reports false for a
// malformed tree, and for one that may change the search path.
func findTreeWrites(tree string) (writes []treeWrite, ok bool) {
	stack, previous := []*treeNode{{fields: map[string]string{}}}, ""
	for token := range splitNodeTree(tree) {
		node := stack[len(stack)-1]
		if _, seen := node.fields[previous]; !seen && strings.HasPrefix(previous, ":") {
			node.fields[previous] = token
		}
		switch {
		case token == "{":
			stack = append(stack, &treeNode{fields: map[string]string{}})
		case token == "}":
			if stack = stack[:len(stack)-1]; len(stack) == 0 {
				return nil, false
			}
			switch parent := stack[len(stack)-1]; node.kind {
			case "RTE", "RANGETBLENTRY":
				parent.rangeTable = append(parent.rangeTable, node.fields[":relid"])
			case "ONCONFLICTEXPR":
				parent.upserts = node.fields[":action"] != pgConflictDoNothing
			case "FUNCEXPR":
				if node.fields[":funcid"] == pgSetConfigOID {
					return nil, false
				}
			case "QUERY":
				target, err := strconv.Atoi(node.fields[":resultRelation"])
				if err != nil || target < 0 || target > len(node.rangeTable) {
					return nil, false
				}
				if target > 0 {
					writes = append(writes, treeWrite{node.rangeTable[target-1], node.getOp()})
				}
			}
		case previous == "{":
			node.kind = token
		}
		previous = token
	}
	return writes, len(stack) == 1
}

func (query *treeNode) getOp() sqltext.Op {
	op, known := pgCommandTypes[query.fields[":commandType"]]
	switch {
	case !known:
		return sqltext.AnyRowOp
	case query.upserts:
		return op | sqltext.Update
	}
	return op
}

// splitNodeTree yields tokens as the server's pg_strtok does, with their escapes.
func splitNodeTree(tree string) iter.Seq[string] {
	const whitespace, brackets = " \n\t", "(){}"
	return func(yield func(string) bool) {
		for rest := strings.TrimLeft(tree, whitespace); rest != ""; {
			end := 0
			for end < len(rest) && strings.IndexByte(whitespace+brackets, rest[end]) < 0 {
				if rest[end] == '\\' {
					end++
				}
				end++
			}
			if end = min(max(end, 1), len(rest)); !yield(rest[:end]) {
				return
			}
			rest = strings.TrimLeft(rest[end:], whitespace)
		}
	}
}
