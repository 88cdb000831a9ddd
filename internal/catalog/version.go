package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gormcache/gormcache/internal/sqldriver"
)

// A version identifies a state of the database-wide definitions. It shows DDL that
// no instance has reported, such as a migration tool's.
type version struct {
	// checksum differs between two states. It is "" if the database cannot tell.
	checksum string

	// The rest lets PostgreSQL skip the checksum: see pgChangeMarkers.
	transactions, newestObjects string
	rowCount                    int
	readAt                      time.Time
}

// pgChangeMarkers is cheap. Its first column changes when any write commits, and its second
// when a trigger, function, rule, operator, cast, partition, default or constraint is created.
const pgChangeMarkers = `SELECT txid_current_snapshot()::text, concat_ws(' ',
	(SELECT max(oid) FROM pg_trigger), (SELECT max(oid) FROM pg_proc), (SELECT max(oid) FROM pg_rewrite),
	(SELECT max(oid) FROM pg_operator), (SELECT max(oid) FROM pg_cast),
	(SELECT count(*) || ' ' || sum(inhrelid::int8) FROM pg_inherits), (SELECT max(oid) FROM pg_attrdef), (SELECT max(oid) FROM pg_constraint))`

// pgChecksum covers the row versions of all that addGlobalDefinitions reads, and the names of their
// tables. pg_depend represents whatever calls a user's function or operator.
const pgChecksum = `SELECT count(*), sum(hashtextextended(concat_ws(' ', id, version, rel::regclass), 0)) FROM (
	SELECT oid, xmin, NULL::oid FROM pg_proc WHERE oid >= 16384
	UNION ALL SELECT oid, xmin, NULL FROM pg_operator WHERE oid >= 16384
	UNION ALL SELECT oid, xmin, NULL FROM pg_cast WHERE oid >= 16384
	UNION ALL SELECT oid, xmin, tgrelid FROM pg_trigger WHERE NOT tgisinternal
	UNION ALL SELECT oid, xmin, ev_class FROM pg_rewrite WHERE ev_class >= 16384
	UNION ALL SELECT inhrelid, xmin, unnest(ARRAY[inhrelid, inhparent]) FROM pg_inherits
	UNION ALL SELECT objid, xmin, CASE classid
			WHEN 'pg_attrdef'::regclass THEN (SELECT adrelid FROM pg_attrdef WHERE oid = objid)
			WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = objid) END
		FROM pg_depend WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass) AND refobjid >= 16384
		AND classid <> 'pg_trigger'::regclass
) r(id, version, rel)`

// A checksum of more than maxChecksumRows rows is reused for checksumInterval while
// no object is created, or else each description on a busy server would scan them all.
const (
	maxChecksumRows  = 100
	checksumInterval = time.Second
)

func (p postgres) readVersion(ctx context.Context, previous version) (version, error) {
	readAt := time.Now()
	markers, err := queryOne(ctx, p.q, pgChangeMarkers)
	if err != nil {
		return version{}, err
	}
	if markers[1] == previous.newestObjects && (markers[0] == previous.transactions ||
		previous.rowCount > maxChecksumRows && readAt.Sub(previous.readAt) < checksumInterval) {
		return previous, nil
	}
	sums, err := queryOne(ctx, p.q, pgChecksum)
	if err != nil {
		return version{}, err
	}
	return version{
		checksum: strings.Join(sums, " "), rowCount: sums.getInt(0),
		transactions: markers[0], newestObjects: markers[1], readAt: readAt,
	}, nil
}

// mysqlDDLCounters counts, server-wide, the statements that can change what addGlobalDefinitions reads.
const mysqlDDLCounters = `SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_create_trigger', 'Com_drop_trigger',
	'Com_create_function', 'Com_alter_function', 'Com_drop_function', 'Com_create_procedure', 'Com_alter_procedure', 'Com_drop_procedure',
	'Com_create_udf', 'Com_create_view', 'Com_drop_view', 'Com_alter_table', 'Com_rename_table',
	'Com_grant', 'Com_grant_role', 'Com_grant_roles', 'Com_revoke', 'Com_revoke_all', 'Com_revoke_role', 'Com_revoke_roles')`

func (m *mysql) readVersion(ctx context.Context, _ version) (version, error) {
	rows, err := queryText(ctx, m.q, mysqlDDLCounters)
	if sqldriver.IsMySQLError(err, sqldriver.MySQLTableDenied) { // the counters are hidden from this user
		return version{}, nil
	}
	return version{checksum: strings.Join(slices.Concat(rows...), " ")}, err
}

func (s sqlite) readVersion(ctx context.Context, _ version) (version, error) {
	r, err := queryOne(ctx, s.q, `SELECT schema_version, (SELECT group_concat(sql) FROM temp.sqlite_master WHERE type = 'trigger')
		FROM pragma_schema_version`)
	return version{checksum: strings.Join(r, " ")}, err
}
