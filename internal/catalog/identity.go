package catalog

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
	"weak"

	"github.com/gormcache/gormcache/internal/sqldriver"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// Identity says which database a pool reaches, and how.
type Identity struct {
	// Database is the name that invalidations are shared under. Copies of a
	// database may have it in common, as all in-memory ones of a process do.
	Database string
	// Server differs between two servers. On PostgreSQL a restart changes it too.
	Server string
	// Schema is where a name without one is looked for first.
	Schema string
	// SearchPath is PostgreSQL's search_path setting.
	SearchPath string
	User       string
	// Driver differs when two pools would return other types or values for one row.
	Driver string
	// Encodings are the argument types that the driver can send, of those that not all can.
	Encodings keying.Encoding
	// Interpolates is set when a query with arguments is sent as plain text, so
	// that preparing it gives other types and other digits of a float.
	Interpolates bool
}

// Identify reads the Identity of the database behind q.
func Identify(ctx context.Context, d sqltext.Dialect, q Queryer) (id Identity, err error) {
	switch d {
	case sqltext.Postgres:
		id, err = identifyPostgres(ctx, q)
	case sqltext.MySQL:
		id, err = identifyMySQL(ctx, q)
	case sqltext.SQLite:
		id, err = identifySQLite(ctx, q)
	default:
		err = newDialectError(d)
	}
	if err != nil {
		return Identity{}, fmt.Errorf("identifying the database: %w", err)
	}
	id.Encodings = probeEncodings(ctx, d, q)
	id.Driver = digest([]string{id.Driver, fmt.Sprint(id.Encodings, id.Interpolates)})
	return id, nil
}

// identifyPostgres identifies a server by the microsecond at which it started, and at
// which its statistics began, which a crash of one backend resets. A cold copy
// has the same files, so a restart cannot be told from the start of a copy.
func identifyPostgres(ctx context.Context, q Queryer) (Identity, error) {
	r, err := queryOne(ctx, q, `SELECT current_database(), current_schema(), current_user, current_setting('search_path'),
		current_setting('port'), (SELECT oid::text FROM pg_database WHERE datname = current_database()),
		(SELECT (extract(epoch FROM stats_reset) * 1000000)::bigint FROM pg_stat_archiver), `+postgresStartTime)
	if err != nil {
		return Identity{}, err
	}
	// Some of pgx's exec modes receive floats as text, which extra_float_digits may round.
	rounding, err := queryOne(ctx, q, `SELECT current_setting('extra_float_digits')::int < 1`)
	if err != nil {
		return Identity{}, err
	}
	driver, err := probePostgresDriver(ctx, q)
	return Identity{Database: r[0], Schema: r[1], SearchPath: r[3], User: r[2], Server: digest(r[4:]), Driver: driver, Interpolates: rounding.getBool(0)}, err
}

// identifyMySQL adds where the server runs to its UUID, which a copy of its files shares.
func identifyMySQL(ctx context.Context, q Queryer) (Identity, error) {
	r, err := queryOne(ctx, q, `SELECT DATABASE(), CURRENT_USER(), @@version LIKE '%MariaDB%', @@hostname, @@port, @@datadir, @@global.server_id LIMIT 1`)
	if err != nil {
		return Identity{}, err
	}
	variable := "@@server_uuid"
	if r.getBool(2) {
		variable = "@@server_uid" // older releases lack it
	}
	uid, err := queryOne(ctx, q, "SELECT "+variable+" LIMIT 1")
	if err != nil && !sqldriver.IsMySQLError(err, sqldriver.MySQLUnknownVariable) {
		return Identity{}, err
	}
	names, _, err := queryValues[any](ctx, q, `SELECT ? LIMIT 1`, 1) // the server names a column as it received it
	if err != nil {
		return Identity{}, err
	}
	driver, err := probeMySQLDriver(ctx, q)
	return Identity{Database: r[0], Schema: r[0], User: r[1], Server: digest(append(r[3:], uid...)), Driver: driver, Interpolates: names[0] != "?"}, err
}

func identifySQLite(ctx context.Context, q Queryer) (Identity, error) {
	r, err := queryOne(ctx, q, `SELECT file FROM pragma_database_list WHERE name = 'main'`)
	if err != nil {
		return Identity{}, err
	}
	id := Identity{Schema: sqliteMain}
	if info, err := os.Stat(r[0]); err != nil {
		id.Database, id.Server = getMemoryDatabaseName(), getMemoryServerID(q)
	} else {
		if id.Database, err = filepath.EvalSymlinks(r[0]); err != nil {
			return Identity{}, err
		}
		host, err := os.Hostname()
		if err != nil {
			return Identity{}, err
		}
		id.Server = digest([]string{host, id.Database, getFileID(info)})
	}
	id.Driver, err = probeSQLiteDriver(ctx, q)
	return id, err
}

// getMemoryDatabaseName returns a name shared by a process's in-memory databases: SQLite does not tell
// whether two pools reach the same one, so each must receive the other's writes.
var getMemoryDatabaseName = sync.OnceValue(func() string { return "memory-" + rand.Text() })

// memoryServers holds an identity for each reachable pool on an in-memory database.
var memoryServers sync.Map

func getMemoryServerID(q Queryer) string {
	db, ok := findPool(q)
	if !ok {
		return rand.Text()
	}
	key := weak.Make(db)
	id, known := memoryServers.LoadOrStore(key, rand.Text())
	if !known {
		runtime.AddCleanup(db, func(key weak.Pointer[sql.DB]) { memoryServers.Delete(key) }, key)
	}
	return id.(string)
}

// digestResult digests the names, Go types and values that the driver gives for a query.
func digestResult(ctx context.Context, q Queryer, text string, args ...any) (string, error) {
	parts, rows, err := queryValues[any](ctx, q, text, args...)
	for _, row := range rows {
		for _, v := range row {
			parts = append(parts, fmt.Sprintf("%T %v", v, v))
			if t, ok := v.(time.Time); ok {
				parts = append(parts, sampleZoneOffsets(t.Location()))
			}
		}
	}
	return digest(parts), err
}

// sampleZoneOffsets samples a zone over past years, since "Local" names another on each machine.
func sampleZoneOffsets(zone *time.Location) string {
	rules := []byte(zone.String())
	for t := time.Unix(0, 0).UTC(); t.Year() < 2024; t = t.Add(30 * 24 * time.Hour) {
		_, offset := t.In(zone).Zone()
		rules = fmt.Append(rules, " ", offset)
	}
	return string(rules)
}

func digest(parts []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:12])
}
