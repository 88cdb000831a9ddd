package sqltext

import (
	"slices"
	"strings"
)

func (p *parser) markBegin() { p.MayBegin, p.EndsTransaction = true, false }

func (p *parser) parseTransactionControl(ts tokens) {
	chains := ts.has("chain") && !ts.is(ts.find("chain")-1, "no")
	switch verb := ts[0].word; {
	case verb == "begin" && (p.dialect != MySQL || len(ts[1:].trimPrefix("work")) == 0),
		ts.hasPrefix("start", "transaction"), verb == "xa" && ts.is(1, "start", "begin"):
		p.markImplicitCommit()
		p.markBegin()
	case verb == "begin", verb == "start", verb == "end" && p.dialect == MySQL:
		p.markUnknown() // a compound statement, or replication
	case verb == "savepoint":
		if p.dialect == SQLite {
			p.markBegin()
		}
	case verb == "release":
		p.MayCommit = p.MayCommit || p.dialect == SQLite // the outermost savepoint is the transaction
	case ts.hasPrefix("commit", "prepared"):
		p.WritesAnyTable = true // whatever some other connection wrote
	case ts.hasPrefix("xa", "commit"):
		p.WritesAnyTable, p.MayCommit, p.EndsTransaction = true, true, true
	case ts.hasPrefix("xa", "rollback"):
		p.EndsTransaction = true
	case ts.hasPrefix("prepare", "transaction") && len(ts) == 3:
		p.MayCommit, p.EndsTransaction = true, true
	case verb == "prepare":
		p.Prepares = true
	case verb == "xa", ts.is(1, "prepared"), ts.has("to"):
	default:
		p.MayCommit = p.MayCommit || verb == "commit" || verb == "end"
		p.EndsTransaction = true
		if chains {
			p.markBegin()
		}
	}
}

// resultSettings holds the settings that change which table a name means, which rows
// a query sees or how their values are returned.
var resultSettings = newWordSet(`search_path schema role authorization session_authorization row_security time timezone
	names client_encoding datestyle intervalstyle extra_float_digits bytea_output lc_monetary lc_numeric lc_time
	timezone_abbreviations transform_null_equals default_text_search_config standard_conforming_strings
	time_zone character char charset character_set_client character_set_connection character_set_results
	collation_connection sql_mode sql_select_limit sql_auto_is_null div_precision_increment group_concat_max_len
	lc_time_names default_week_format system_versioning_asof auto_increment_increment case_sensitive_like
	read_uncommitted wsrep_sync_wait default_regex_flags max_sort_length old_mode array_nulls quote_all_identifiers
	gin_fuzzy_search_limit pg_trgm`)

func (p *parser) parseSessionStatement(ts tokens) {
	switch {
	case ts.is(0, "pragma"):
		if n := p.countNameTokens(ts[1:]); n+1 < len(ts) && resultSettings[strings.ToLower(ts[n].text)] {
			p.Session = SessionChanged
		}
	case ts.is(0, "reset") && p.dialect == MySQL:
		p.markImplicitCommit()
	case ts.is(0, "reset", "discard"):
		if setting := strings.ToLower(ts[1:].trimLeft("session").at(0).text); setting == "all" || isResultSetting(setting) {
			p.Session = SessionChanged
		}
	case ts.is(0, "use"):
		if p.Session = SessionChanged; p.isName(ts.at(1)) {
			p.UsedDatabases = append(p.UsedDatabases, ts[1].text)
		}
	case !ts.is(0, "set"):
		p.Session, p.Attaches = SessionChanged, p.Attaches || ts.is(0, "attach")
	case p.dialect != MySQL:
		setting := ts[1:].trimPrefix("local").trimLeft("session")
		name := setting.at(0).text
		if setting.is(1, ".") {
			name += "."
		}
		if isResultSetting(name) {
			p.changeSession(ts.is(1, "local"))
		}
	case ts.is(1, "statement"): // MariaDB's SET STATEMENT ... FOR statement
		if inner := ts.from(ts.find("for") + 1); inner.is(0, "set") {
			p.markUnknown()
		} else {
			p.parseStatement(inner)
		}
	case slices.ContainsFunc(ts, func(t token) bool { return t.word == "uncommitted" || strings.EqualFold(t.text, "read-uncommitted") }):
		p.Session = SessionChanged // a load could see a row that is then rolled back
		p.DirtyRead = p.DirtyRead || !ts.is(1, "session", "global")
		fallthrough
	default:
		for item := range ts[1:].split(",") {
			name := p.parseSetVariable(item.trimLeft("session", "local", "global", "persist"))
			// New connections of every instance get the value.
			scope := strings.ToLower(item.at(0).text)
			p.ChangesSchema = p.ChangesSchema || resultSettings[name] && (item.is(0, "global", "persist") || strings.HasPrefix(scope, "@@global.") || strings.HasPrefix(scope, "@@persist."))
		}
		p.scanReferences(ts[1:])
	}
}

func (p *parser) changeSession(local bool) {
	if local {
		p.Session = max(p.Session, SessionLocal)
	} else {
		p.Session = SessionChanged
	}
}

// isResultSetting looks up a PostgreSQL setting, which has a dot if it is an extension's or the application's.
func isResultSetting(setting string) bool {
	prefix, _, isCustom := strings.Cut(strings.ToLower(setting), ".")
	return resultSettings[prefix] && (!isCustom || prefix == "pg_trgm")
}

// collectRoutineSettings finds the session settings that one statement of a MySQL routine assigns.
// Their names have an underscore, unlike the words that a local variable may share with a setting.
func (p *parser) collectRoutineSettings(ts tokens) {
	set := ts.find("set")
	if set == len(ts) || !beginsStatement(ts, set) {
		return
	}
	for item := range ts[set+1:].split(",") {
		name := strings.ToLower(item.trimLeft("session", "local").at(0).text)
		if name = name[strings.LastIndexAny(name, ".@")+1:]; resultSettings[name] && strings.Contains(name, "_") {
			p.Session = SessionChanged
		}
	}
}

// parseSetVariable reads one item of MySQL's SET, and returns the variable's name.
func (p *parser) parseSetVariable(ts tokens) string {
	name := strings.ToLower(ts.at(0).text)
	if system, ok := strings.CutPrefix(name, "@@"); ok {
		if name = system[strings.LastIndexByte(system, '.')+1:]; name == "" { // the name is in quotes
			ts = ts[1:]
			name = strings.ToLower(ts.at(0).text)
		}
	}
	switch {
	case name == "autocommit":
		value := strings.ToLower(ts.at(2).text)
		on, off := value == "1" || value == "on" || value == "true", value == "0" || value == "off" || value == "false"
		p.MayCommit = p.MayCommit || !off || len(ts) != 3
		if !on || len(ts) != 3 {
			p.markBegin()
		}
	case name == "password":
		p.MayCommit = true
	case name == "time" || name == "schema": // PostgreSQL's; here a routine's variables
	case resultSettings[name]:
		p.Session = SessionChanged
	}
	return name
}

// parseSetConfig reads the arguments of PostgreSQL's set_config(name, value, local).
func (p *parser) parseSetConfig(ts tokens) {
	if ts.at(0).kind == stringToken && ts.is(1, ",") && !isResultSetting(ts[0].text) {
		return
	}
	p.changeSession(ts.is(len(ts)-1, "true") && ts.is(len(ts)-2, ","))
}
