package catalog

import (
	"cmp"
	"context"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// pgFunctions lists the trigger functions and those of pgMayAccessTables.
var pgFunctions = `SELECT p.oid::text, p.proname, p.prorettype = 'trigger'::regtype, p.provolatile::text,
	CASE WHEN l.lanname IN ('sql', 'plpgsql') THEN p.prosrc END,
	CASE WHEN l.lanname = 'sql' AND p.prosrc = '' AND NOT ` + pgNamesTables + ` THEN pg_get_functiondef(p.oid) END,
	CASE WHEN l.lanname IN ('c', 'internal') THEN p.prosrc END,
	coalesce(p.proconfig::text LIKE '%search_path=%', false),
	p.pronargs - p.pronargdefaults <= 1 AND (p.provariadic <> 0 OR
		EXISTS (SELECT FROM pg_type t WHERE t.oid = p.proargtypes[0] AND t.typcategory IN ('C', 'P'))),
	CASE WHEN l.lanname = 'sql' AND p.prosrc = '' AND ` + pgNamesTables + ` THEN to_jsonb(p)->>'prosqlbody' END,
	CASE WHEN l.lanname = 'sql' AND p.prosrc = '' THEN ` + buildReferencesQuery("pg_proc", "p.oid") + ` END,
	p.prorettype = 'event_trigger'::regtype
FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
WHERE p.prorettype = 'trigger'::regtype OR p.oid IN (SELECT evtfoid FROM pg_event_trigger WHERE evtenabled <> 'D') OR ` + pgMayAccessTables

// pgNamesTables is true if deparsing the function p would lock a table.
const pgNamesTables = `EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND refclassid = 'pg_class'::regclass)`

// anyFunction is the symbol of every volatile function.
const anyFunction = "*"

// pgTriggers lists triggers and rules, both with the bits of pg_trigger.tgtype.
var pgTriggers = `SELECT t.kind, n.nspname, c.relname, t.bits, t.code, t.args
FROM (
	SELECT 'trigger', tgrelid, tgtype::int, tgfoid::text, encode(tgargs, 'hex') FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'D'
	UNION ALL
	SELECT 'rule', ev_class, CASE ev_type WHEN '2' THEN 16 WHEN '3' THEN 4 ELSE 8 END, ev_action::text, ` + buildReferencesQuery("pg_rewrite", "r.oid") + `
	FROM pg_rewrite r WHERE ev_type <> '1' AND ev_enabled <> 'D' AND ev_class >= 16384
) t(kind, rel, bits, code, args)
JOIN pg_class c ON c.oid = t.rel JOIN pg_namespace n ON n.oid = c.relnamespace`

// The bits of pg_trigger.tgtype.
const (
	pgRow = 1 << iota
	pgBefore
	pgInsert
	pgDelete
	pgUpdate
	pgTruncate
)

var (
	pgActions = map[string]string{"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
	// pgStandardBody finds the body in the definition of a function whose source is not kept.
	pgStandardBody = regexp.MustCompile(`(?s)\n(?:BEGIN ATOMIC\b(.*)\bEND|RETURN\b(.*?))\s*$`)
	// pgAssigningTriggers are compiled trigger functions that write no table, with how
	// many of their leading arguments may name a column that they assign.
	pgAssigningTriggers = map[string]int{
		"moddatetime": 1, "insert_username": 1, "autoinc": 64, "suppress_redundant_updates_trigger": 0,
		"tsvector_update_trigger_byid": 1, "tsvector_update_trigger_bycolumn": 1, "triggered_change_notification": 0, "lo_manage": 0,
	}
)

func (p postgres) addGlobalDefinitions(ctx context.Context, g *graph) error {
	if err := p.addInheritance(ctx, g); err != nil {
		return err
	}
	if err := p.addRoutines(ctx, g); err != nil {
		return err
	}
	return p.addDependents(ctx, g)
}

func (p postgres) addRoutines(ctx context.Context, g *graph) error {
	// Triggers first: a function that one names then exists, unless both are gone.
	triggers, err := queryText(ctx, p.q, pgTriggers)
	if err != nil {
		return err
	}
	functions, err := queryText(ctx, p.q, pgFunctions)
	if err != nil {
		return err
	}
	byOID, symbols := map[string]*routine{}, map[string]string{}
	var volatileNames []string
	hasDynamicCalls := false
	for _, r := range functions {
		f := g.parseRoutine(cmp.Or(findStandardBody(r[5]), r[4]), "")
		if r[9] != "" {
			f = &routine{script: readNodeTree(r[9], r[10]), undeparsedOID: r[0]}
		}
		isTrigger, isCompiled := r.getBool(2), r[6] != ""
		f.readOnly, f.immutable, f.hasOwnSearchPath = r[3] != "v" && (!isCompiled || !isTrigger), r[3] == "i", r.getBool(7)
		if f.readOnly && f.script.WritesAnyTable && !isCompiled { // it cannot write, but may call whatever does
			script := *f.script
			script.Symbols = append(slices.Clip(script.Symbols), anyFunction)
			f.script, hasDynamicCalls = &script, true
		}
		if byOID[r[0]], symbols[r[0]] = f, r[6]; isTrigger {
			continue
		}
		if r.getBool(11) {
			g.addFunction(sqltext.EventTrigger, f)
			continue
		}
		if g.addFunction(r[1], f); r.getBool(8) {
			g.addFunction(sqltext.FieldPrefix+r[1], newAlias(strings.ToLower(r[1])))
		}
		if r[3] == "v" {
			volatileNames = append(volatileNames, strings.ToLower(r[1]))
		}
	}
	if hasDynamicCalls {
		g.addFunction(anyFunction, newAlias(volatileNames...))
	}
	for _, r := range triggers {
		bits := r.getInt(3)
		t := trigger{table: r.getName(1), on: decodeTriggerEvents(bits), before: bits&pgRow != 0 && bits&pgBefore != 0, code: byOID[r[4]]}
		if r[0] == "rule" {
			t.code = &routine{script: readNodeTree(r[4], r[5])}
		} else if n, ok := pgAssigningTriggers[symbols[r[4]]]; ok {
			packed, err := hex.DecodeString(r[5])
			if err != nil {
				return err
			}
			args := strings.Split(string(packed), "\x00")
			t.code = &routine{script: &sqltext.Script{AssignedColumns: args[:min(n, len(args))]}}
		}
		if t.code != nil {
			g.triggers = append(g.triggers, t)
		}
	}
	return nil
}

func decodeTriggerEvents(bits int) (on sqltext.Op) {
	if bits&pgInsert != 0 {
		on |= sqltext.Insert
	}
	if bits&pgUpdate != 0 {
		on |= sqltext.Update
	}
	if bits&(pgDelete|pgTruncate) != 0 {
		on |= sqltext.Delete
	}
	return on
}

// findStandardBody returns the body in the definition of a function whose source is not kept, or "".
func findStandardBody(definition string) string {
	switch m := pgStandardBody.FindStringSubmatch(definition); {
	case m == nil:
		return ""
	case m[2] != "":
		return "SELECT " + m[2]
	default:
		return m[1]
	}
}

// deparse returns f with its source, which locks the tables that it names.
func (p postgres) deparse(ctx context.Context, g *graph, f *routine) (*routine, error) {
	r, err := queryOne(ctx, p.q, `SELECT pg_get_functiondef($1::text::oid)`, f.undeparsedOID)
	if err != nil {
		return nil, err
	}
	return g.parseRoutine(findStandardBody(r[0]), ""), nil
}
