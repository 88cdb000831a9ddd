package catalog

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// Settings holds digests of the session settings that can change a result.
type Settings struct {
	// Format covers how values are compared and returned.
	Format string
	// Scope covers what a name refers to and who reads: database, search path and role.
	Scope string
}

// A Guard builds SQL conditions that make a statement fail unless it runs on one
// primary server, with given Settings. A proxy may route each statement to
// another server, so only the statement itself can verify where it ran. The
// conditions are constant, so they are evaluated even if no row matches.
type Guard struct {
	dialect sqltext.Dialect
	// server is a predicate, or "" for SQLite. format and scope are expressions
	// that compute the fields of Settings.
	server, format, scope string
}

// A Mismatch is the part of a Guard that made a statement fail.
type Mismatch uint8

// The kinds of Mismatch.
const (
	NoMismatch Mismatch = iota
	ServerMismatch
	SettingsMismatch
)

// The values that a failed condition puts in the error message. MySQL has no
// function that raises an error, so its conditions overflow an unsigned integer.
const (
	serverMarker        = "gormcache: wrong server"
	settingsMarker      = "gormcache: wrong session settings"
	mysqlServerMarker   = "18446744073709551557"
	mysqlSettingsMarker = "18446744073709551533"
)

// The settings that Settings.Format covers. A MySQL release may lack some.
var (
	postgresFormatSettings = strings.Fields(`TimeZone DateStyle IntervalStyle client_encoding extra_float_digits bytea_output
		lc_monetary lc_numeric lc_time timezone_abbreviations transform_null_equals default_text_search_config
		standard_conforming_strings row_security array_nulls quote_all_identifiers gin_fuzzy_search_limit`)
	mysqlFormatSettings = strings.Fields(`time_zone character_set_client character_set_results collation_connection sql_mode
		sql_auto_is_null div_precision_increment group_concat_max_len lc_time_names default_week_format
		system_versioning_asof transaction_isolation tx_isolation autocommit wsrep_sync_wait default_regex_flags max_sort_length old_mode`)
)

// postgresTrigramSettings are unset until a connection loads pg_trgm, which gives them these defaults.
const postgresTrigramSettings = `coalesce(nullif(current_setting('pg_trgm.similarity_threshold', true), ''), '0.3'), ` +
	`coalesce(nullif(current_setting('pg_trgm.word_similarity_threshold', true), ''), '0.6'), ` +
	`coalesce(nullif(current_setting('pg_trgm.strict_word_similarity_threshold', true), ''), '0.5')`

// sqliteDefaults is the Settings.Format of a SQLite connection that no PRAGMA has changed.
const sqliteDefaults = "1,0"

// ReadGuard returns the Guard for the server that answers q.
func ReadGuard(ctx context.Context, d sqltext.Dialect, q Queryer) (Guard, error) {
	switch d {
	case sqltext.Postgres:
		return readPostgresGuard(ctx, q)
	case sqltext.MySQL:
		return readMySQLGuard(ctx, q)
	case sqltext.SQLite:
		return Guard{dialect: d, format: `('a' LIKE 'A') || ',' || (SELECT * FROM pragma_read_uncommitted)`, scope: "''"}, nil
	}
	return Guard{}, newDialectError(d)
}

const (
	postgresStartTime = `(date_part('epoch', pg_postmaster_start_time()) * 1000000)::bigint`
	// postgresPrimaryHint makes Pgpool route a statement to the primary, as it does
	// any that names a system catalog. The planner removes it.
	postgresPrimaryHint = `(true OR EXISTS (SELECT FROM pg_catalog.pg_class))`
)

func readPostgresGuard(ctx context.Context, q Queryer) (Guard, error) {
	r, err := queryOne(ctx, q, "SELECT "+postgresStartTime+" WHERE "+postgresPrimaryHint)
	if err != nil {
		return Guard{}, err
	}
	startTime, err := strconv.ParseInt(r[0], 10, 64)
	if err != nil {
		return Guard{}, fmt.Errorf("parsing the server's start time: %w", err)
	}
	hash := func(list string) string { return "hashtextextended(concat_ws(';', " + list + "), 0)" }
	return Guard{
		dialect: sqltext.Postgres,
		server:  fmt.Sprintf("%s AND NOT pg_is_in_recovery() AND %s = %d", postgresPrimaryHint, postgresStartTime, startTime),
		format:  hash("current_setting('" + strings.Join(postgresFormatSettings, "'), current_setting('") + "'), " + postgresTrigramSettings),
		scope:   hash("current_database(), current_user, current_setting('search_path')"),
	}, nil
}

// readMySQLGuard takes the server's identity from SHOW VARIABLES, as the checks in
// trust.go do, so that a proxy sends both to the same server.
func readMySQLGuard(ctx context.Context, q Queryer) (Guard, error) {
	variables, err := readVariables(ctx, q, append([]string{
		"version", "server_id", "hostname", "port", "read_only", "innodb_read_only", "wsrep_on", "activate_all_roles_on_login",
	}, mysqlFormatSettings...))
	if err != nil {
		return Guard{}, err
	}
	format := []string{"@@sql_select_limit"} // if it is 0, SHOW returns no variables
	for _, name := range mysqlFormatSettings {
		switch {
		case !variables.has(name):
		case strings.HasSuffix(name, "_isolation"): // the other levels give one statement the same rows
			format = append(format, "@@"+name+" = 'READ-UNCOMMITTED'")
		default:
			format = append(format, "@@"+name)
		}
	}
	scope := "DATABASE(), CURRENT_USER()"
	if variables.has("activate_all_roles_on_login") || strings.Contains(variables["version"], "MariaDB") {
		scope += ", CURRENT_ROLE()"
	}
	hash := func(list string) string { return "LEFT(SHA2(CONCAT_WS(';', " + list + "), 256), 16)" }
	return Guard{dialect: sqltext.MySQL, server: buildMySQLServerPredicate(variables), format: hash(strings.Join(format, ", ")), scope: hash(scope)}, nil
}

func buildMySQLServerPredicate(variables mysqlVariables) string {
	switch {
	case strings.Contains(variables["version"], "TiDB"):
		return "TRUE" // every node reads the same storage
	case isTrue(variables["wsrep_on"]):
		return "@@wsrep_on AND NOT @@read_only" // with wsrep_sync_wait, every node has the last commit
	}
	var terms []string
	for _, name := range []string{"read_only", "innodb_read_only"} {
		if variables.has(name) {
			terms = append(terms, "NOT @@"+name)
		}
	}
	for _, name := range []string{"server_id", "port"} {
		if number, err := strconv.ParseUint(variables[name], 10, 64); err == nil {
			terms = append(terms, fmt.Sprintf("@@global.%s = %d", name, number))
		}
	}
	return strings.Join(append(terms, "HEX(@@hostname) = '"+strings.ToUpper(hex.EncodeToString([]byte(variables["hostname"])))+"'"), " AND ")
}

// ReadSettings returns the Settings of the connection that answers q, and the
// name of its current database.
func (g Guard) ReadSettings(ctx context.Context, q Queryer) (_ Settings, database string, err error) {
	tail := "''"
	switch g.dialect {
	case sqltext.Postgres:
		tail = "current_database() WHERE " + postgresPrimaryHint
	case sqltext.MySQL:
		tail = "DATABASE() LIMIT 1"
	}
	r, err := queryOne(ctx, q, "SELECT "+g.format+", "+g.scope+", "+tail)
	if err != nil {
		return Settings{}, "", fmt.Errorf("reading the session settings: %w", err)
	}
	return Settings{Format: r[0], Scope: r[1]}, r[2], nil
}

// IsSQLiteDefault reports whether s is that of a SQLite connection without PRAGMAs.
func (s Settings) IsSQLiteDefault() bool { return s.Format == sqliteDefaults }

// BuildCondition returns a condition that is true on the guard's server with the
// expected settings, and raises an error elsewhere. An empty field of expected is
// not verified. A SQLite condition is for VerifyConnection.
func (g Guard) BuildCondition(expected Settings) string {
	var terms []string
	for _, part := range [][2]string{{g.format, expected.Format}, {g.scope, expected.Scope}} {
		if part[1] != "" {
			terms = append(terms, part[0]+" = '"+strings.ReplaceAll(part[1], "'", "''")+"'")
		}
	}
	settings := "TRUE"
	if terms != nil {
		settings = strings.Join(terms, " AND ")
	}
	switch g.dialect {
	case sqltext.Postgres:
		return fmt.Sprintf("(SELECT (CASE WHEN (%s) IS NOT TRUE THEN '%s' WHEN %s THEN 'true' ELSE '%s' END)::boolean)",
			g.server, serverMarker, settings, settingsMarker)
	case sqltext.MySQL:
		return fmt.Sprintf("%s + IF(%s, 0, 100) > 0 AND %s + IF(%s, 0, 100) > 0", mysqlServerMarker, g.server, mysqlSettingsMarker, settings)
	}
	return settings
}

// BuildResolutionCondition returns a PostgreSQL condition that raises a ServerMismatch
// unless the search path resolves one quoted name to the relation that another names in full.
func BuildResolutionCondition(name, fullName string) string {
	escape := strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace
	return "(SELECT (CASE WHEN to_regclass(E'" + escape(name) + "') = to_regclass(E'" + escape(fullName) +
		"') THEN 'true' ELSE '" + serverMarker + "' END)::boolean)"
}

// errSQLiteSettings is the error of VerifyConnection.
var errSQLiteSettings = errors.New(settingsMarker)

// VerifyConnection evaluates a SQLite condition on q, which must be one connection.
// Within a statement SQLite would evaluate it only for the rows that match.
func VerifyConnection(ctx context.Context, q Queryer, condition string) error {
	r, err := queryOne(ctx, q, "SELECT "+condition)
	if err == nil && !r.getBool(0) {
		return errSQLiteSettings
	}
	return err
}

// FindMismatch classifies the error of a statement that had a Guard's condition.
func FindMismatch(err error) Mismatch {
	if err == nil {
		return NoMismatch
	}
	switch text := err.Error(); {
	case strings.Contains(text, serverMarker), strings.Contains(text, mysqlServerMarker):
		return ServerMismatch
	case strings.Contains(text, settingsMarker), strings.Contains(text, mysqlSettingsMarker):
		return SettingsMismatch
	}
	return NoMismatch
}
