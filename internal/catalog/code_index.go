package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// A CodeIndex holds the stored code that one pool can run. Table records list only the
// code that their reader can see, so a writer adds what its own privileges, database or
// registered functions show. It is immutable. PostgreSQL shows all code to every user.
type CodeIndex struct {
	dialect sqltext.Dialect
	// schema is where the pool's unqualified names resolve.
	schema string
	// byName is by the folded schema and symbol.
	byName map[relationName][]*storedCode
	// databases are those that unreadable code may write.
	databases []string
	version   version
	readAt    time.Time
}

// storedCode is a routine, a view, or what a write to a table triggers.
type storedCode struct {
	script *sqltext.Script
	schema string
	// on, if not 0, narrows the writes that run it.
	on sqltext.Op
	// isTrigger is set for code whose writes within schema are the readers' to account for.
	isTrigger bool
	// mayWriteAnyTable is set if it may write any table of the caller's database.
	mayWriteAnyTable bool
	// namedDatabases are the visible databases whose names occur in its source.
	namedDatabases []string
}

// writePrefix marks the symbol of writing a table.
const writePrefix = "write "

// maxUnreadableTargets bounds the databases that one call of unreadable code
// invalidates, each of which costs the writer a session in Redis.
const maxUnreadableTargets = 32

// ReadCodeIndex returns previous, which may be nil, if it is still current.
func ReadCodeIndex(ctx context.Context, d sqltext.Dialect, q Queryer, declared Declared, previous *CodeIndex) (*CodeIndex, error) {
	index := &CodeIndex{dialect: d, byName: map[relationName][]*storedCode{}, readAt: time.Now()}
	var reader interface {
		dialectReader
		buildCodeIndex(ctx context.Context, g *graph, index *CodeIndex) error
	}
	switch d {
	case sqltext.MySQL:
		reader = &mysql{q: q}
	case sqltext.SQLite:
		reader = sqlite{q: q}
	default:
		return index, nil
	}
	var err error
	if index.version, err = reader.readVersion(ctx, version{}); err == nil {
		if previous != nil && previous.version == index.version && index.version.checksum != "" && time.Since(previous.readAt) < maxSnapshotAge {
			return previous, nil
		}
		err = reader.buildCodeIndex(ctx, newGraph(d, declared), index)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the stored routines: %w", err)
	}
	return index, nil
}

// IsEmpty reports whether Expand changes no script.
func (index *CodeIndex) IsEmpty() bool { return index == nil || len(index.byName) == 0 }

func (index *CodeIndex) add(schema, symbol string, code *storedCode) {
	key := toLower(relationName{Schema: schema, Table: symbol})
	code.schema, index.byName[key] = schema, append(index.byName[key], code)
}

// Expand returns script with the writes of the code that it may run, or script itself if
// there are none. selected are further schemas in which its unqualified names may resolve.
func (index *CodeIndex) Expand(script *sqltext.Script, selected []string) *sqltext.Script {
	if index.IsEmpty() {
		return script
	}
	e := expansion{index: index}
	e.follow(script, index.schema, "")
	for _, schema := range slices.Concat(selected, script.UsedDatabases) {
		e.follow(script, schema, "")
	}
	for i := 0; i < len(e.queue); i++ {
		e.visit(e.queue[i])
	}
	if len(e.writes) == 0 && !e.isUnknown {
		return script
	}
	expanded := *script
	expanded.Writes, expanded.WritesAnyTable = slices.Concat(script.Writes, e.writes), script.WritesAnyTable || e.isUnknown
	expanded.OtherDatabases, expanded.Deterministic = e.databases, false
	return &expanded
}

// expansion is a breadth-first search of the code that a script runs.
type expansion struct {
	index *CodeIndex
	queue []invocation
	seen  map[invocation]bool

	writes    []sqltext.Write
	isUnknown bool
	databases []string
}

type invocation struct {
	code *storedCode
	// triggerSchema is that of the trigger which leads to code, if one does.
	triggerSchema string
}

// enqueue reports whether the symbol names any code.
func (e *expansion) enqueue(schema, symbol, triggerSchema string) bool {
	return e.enqueueFor(sqltext.AnyRowOp, schema, symbol, triggerSchema)
}

// enqueueFor is enqueue for the code that op runs.
func (e *expansion) enqueueFor(op sqltext.Op, schema, symbol, triggerSchema string) bool {
	overloads := e.index.byName[toLower(relationName{Schema: schema, Table: symbol})]
	for _, code := range overloads {
		if code.on != 0 && code.on&op == 0 {
			continue
		}
		call := invocation{code, triggerSchema}
		if code.isTrigger {
			call.triggerSchema = code.schema
		}
		if e.seen == nil {
			e.seen = map[invocation]bool{}
		}
		if !e.seen[call] {
			e.seen[call], e.queue = true, append(e.queue, call)
		}
	}
	return len(overloads) > 0
}

// follow enqueues the code that script runs, and reports whether all its calls were found.
func (e *expansion) follow(script *sqltext.Script, schema, triggerSchema string) (isComplete bool) {
	qualify := func(name relationName) string {
		if name.Schema == "" || e.index.dialect == sqltext.SQLite {
			return schema
		}
		return name.Schema
	}
	isComplete = true
	for _, symbol := range script.Symbols {
		found := e.enqueue(schema, symbol, triggerSchema)
		isQualified := func(name relationName) bool { return name.Table == symbol }
		isComplete = isComplete && (found || !slices.Contains(script.Calls, symbol) || slices.ContainsFunc(script.Routines, isQualified))
	}
	for _, name := range script.Routines {
		isComplete = e.enqueue(qualify(name), name.Table, triggerSchema) && isComplete
	}
	for _, name := range script.Reads {
		if name.Schema != "" {
			e.enqueue(qualify(name), sqltext.TablePrefix+name.Table, triggerSchema)
		}
	}
	for i := range script.Writes {
		w := &script.Writes[i]
		e.enqueueFor(w.Op, qualify(w.Table), writePrefix+w.Table.Table, triggerSchema)
	}
	return isComplete
}

func (e *expansion) visit(call invocation) {
	code := call.code
	isComplete := e.follow(code.script, code.schema, call.triggerSchema)
	for _, w := range code.script.Writes {
		if w.Table.Schema == "" {
			w.Table.Schema = code.schema
		}
		if !strings.EqualFold(w.Table.Schema, call.triggerSchema) {
			e.writes = append(e.writes, sqltext.Write{Table: w.Table, Op: w.Op})
		}
	}
	// A user without the TRIGGER privilege would otherwise invalidate everything with each write.
	if call.triggerSchema != "" && e.index.dialect == sqltext.MySQL {
		return
	}
	e.isUnknown = e.isUnknown || code.mayWriteAnyTable
	if e.index.dialect == sqltext.MySQL && (code.script.Unparsed || code.script.ChangesSchema || !isComplete) {
		e.isUnknown = true
		e.databases = slices.Concat(e.databases, e.index.databases, code.namedDatabases, []string{code.schema})
		slices.Sort(e.databases)
		e.databases = slices.Compact(e.databases)
	}
}

const mysqlRoutines = `SELECT ROUTINE_SCHEMA, ROUTINE_NAME, CASE WHEN ROUTINE_BODY = 'SQL' THEN ROUTINE_DEFINITION END, SQL_MODE, ROUTINE_TYPE
	FROM information_schema.ROUTINES WHERE ROUTINE_TYPE IN ('FUNCTION', 'PROCEDURE') AND ROUTINE_SCHEMA` + mysqlNotSystemSchema + mysqlNoLimit

func (m *mysql) buildCodeIndex(ctx context.Context, g *graph, index *CodeIndex) (err error) {
	if m.session, err = queryOne(ctx, m.q, mysqlSession); err != nil {
		return err
	}
	index.schema = m.session[0]
	var schemas, routines, triggers, views []textRow
	for rows, text := range map[*[]textRow]string{&schemas: mysqlSchemas, &routines: mysqlRoutines, &triggers: mysqlTriggers, &views: mysqlViews} {
		if *rows, err = queryText(ctx, m.q, text); err != nil {
			return err
		}
	}
	visible := map[string]string{}
	for _, r := range schemas {
		if visible[strings.ToLower(r[0])] = r[0]; len(schemas) <= maxUnreadableTargets {
			index.databases = append(index.databases, r[0])
		}
	}
	for _, r := range routines {
		f, err := m.parseRoutine(ctx, g, r[4], r[1], r)
		if err != nil {
			return err
		}
		code, symbol := &storedCode{script: f.script}, r[1]
		if r[4] == "PROCEDURE" {
			symbol = sqltext.ProcedurePrefix + symbol
		}
		isSeparator := func(c rune) bool { return strings.ContainsRune(" \t\r\n.,;()'\"`", c) }
		for word := range strings.FieldsFuncSeq(strings.ToLower(f.source), isSeparator) {
			if name, found := visible[word]; found {
				code.namedDatabases = append(code.namedDatabases, name)
			}
		}
		index.add(r[0], symbol, code)
	}
	for _, r := range triggers {
		f, err := m.parseRoutine(ctx, g, "TRIGGER", r[6], r)
		if err != nil {
			return err
		}
		index.add(r[0], writePrefix+r[1], &storedCode{script: f.script, isTrigger: true, on: parseTriggerEvents(r[4])})
	}
	for _, r := range views {
		index.addMySQLView(g, r.getName(0), r[2], r.getBool(3))
	}
	return nil
}

func (index *CodeIndex) addMySQLView(g *graph, view relationName, definition string, isUpdatable bool) {
	parsed := sqltext.Parse(sqltext.MySQL, definition)
	script := &sqltext.Script{Symbols: parsed.Symbols, Reads: parsed.Reads, Routines: parsed.Routines}
	code := &storedCode{script: script}
	if names, declared := g.declaredTriggers.lookUp(view); declared {
		script.Writes = listAnyWrites(names)
	} else {
		code.mayWriteAnyTable, script.Calls = definition == "" || parsed.WritesAnyTable, findStoredCalls(parsed, definition)
	}
	index.add(view.Schema, sqltext.TablePrefix+view.Table, code)
	if isUpdatable {
		written := *script
		written.Writes = slices.Concat(script.Writes, listAnyWrites(parsed.Reads))
		index.add(view.Schema, writePrefix+view.Table, &storedCode{script: &written, isTrigger: true})
	}
}

func listAnyWrites(tables []relationName) (writes []sqltext.Write) {
	for _, table := range tables {
		writes = append(writes, sqltext.Write{Table: table, Op: sqltext.AnyRowOp})
	}
	return writes
}

// buildCodeIndex leaves the index empty unless an application-defined function may write.
func (s sqlite) buildCodeIndex(ctx context.Context, g *graph, index *CodeIndex) error {
	index.schema = sqliteMain
	functions, err := queryText(ctx, s.q, sqliteFunctions)
	if err != nil || !slices.ContainsFunc(functions, mayWriteSQLite) {
		return err
	}
	if err := s.addGlobalDefinitions(ctx, g); err != nil {
		return err
	}
	g.buildIndexes()
	for _, symbol := range g.writers.findFunctions(&causeSearch{}) {
		index.add(sqliteMain, symbol, &storedCode{script: &sqltext.Script{}, mayWriteAnyTable: true})
	}
	// Index each write that leads, through triggers and cascades, to such a function.
	r := &causeSearch{graph: g.fork(), effects: map[searchStep]sqltext.Op{}}
	r.addUnreadableCode()
	if err := r.run(ctx, s); err != nil {
		return err
	}
	for reached := range r.effects {
		index.add(sqliteMain, writePrefix+reached.table.Table, &storedCode{script: &sqltext.Script{}, mayWriteAnyTable: true, on: reached.op})
	}
	return nil
}
