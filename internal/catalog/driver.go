package catalog

import (
	"context"
	"fmt"
	"time"
	"uuid"

	"github.com/gormcache/gormcache/internal/sqldriver"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// probeTime shows how a driver sends times: in which zone and format, and how truncated.
var probeTime = time.Date(2020, 1, 15, 23, 59, 59, 999_999_999, time.FixedZone("probe", 3600))

// probeEncodings finds the argument types that reach the database as a UUID's
// text. A driver that cannot send one fails before the server runs the query.
func probeEncodings(ctx context.Context, d sqltext.Dialect, q Queryer) (encodings keying.Encoding) {
	type namedArray [16]byte
	id := uuid.MustParse("0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d")
	roundTrips := func(text string, arg any) bool {
		r, err := queryOne(ctx, q, text, arg)
		return err == nil && r[0] == id.String()
	}
	if d == sqltext.Postgres && roundTrips(`SELECT $1::text`, id) || d != sqltext.Postgres && roundTrips(`SELECT ? LIMIT 1`, id) {
		encodings |= keying.StandardUUID
	}
	if d == sqltext.Postgres && roundTrips(`SELECT $1::uuid`, namedArray(id)) {
		encodings |= keying.ByteArrayUUID
	}
	return encodings
}

// The functions below digest what decides a driver's values for Identity.Driver.

func probePostgresDriver(ctx context.Context, q Queryer) (string, error) {
	values, err := digestResult(ctx, q, `SELECT $1::int4, 0.1::float4, 0.1::float8, 1.50::numeric, 'a'::bytea, '{1}'::int[], '{}'::jsonb,
		'00000000-0000-0000-0000-000000000000'::uuid, '2020-01-15 12:00:00'::timestamp, '2020-01-15 12:00:00+00'::timestamptz,
		'2020-01-15'::date, '1 day'::interval,
		current_setting('TimeZone'), current_setting('DateStyle'), current_setting('IntervalStyle'), current_setting('bytea_output'),
		least(current_setting('extra_float_digits')::int, 1), current_setting('client_encoding'), current_setting('lc_monetary'),
		current_setting('lc_numeric'), current_setting('lc_time'), current_setting('default_text_search_config'),
		current_setting('standard_conforming_strings'), current_setting('transform_null_equals'), current_setting('array_nulls'),
		current_setting('xmlbinary'), current_setting('xmloption'), current_setting('timezone_abbreviations'),
		current_setting('quote_all_identifiers')`, 1)
	if err != nil {
		return "", err
	}
	native, err := scansNatively(ctx, q)
	if err != nil {
		return "", err
	}
	return digestWithOptions(ctx, q, values, fmt.Sprint(native))
}

func probeMySQLDriver(ctx context.Context, q Queryer) (string, error) {
	// The arguments make the driver use the protocol that it uses for loads.
	// The name of the system's zone changes with daylight saving time, so it is omitted.
	values, err := digestResult(ctx, q, `SELECT p.n, CAST(1 AS UNSIGNED), 0.1e0, 1.50, 'a', CAST('2020-01-15 12:00:00' AS DATETIME), CONCAT(?) AS sent,
		@@time_zone, @@character_set_client, @@character_set_results, @@collation_connection, @@sql_mode,
		@@sql_select_limit, @@div_precision_increment, @@group_concat_max_len, @@lc_time_names, @@default_week_format
		FROM (SELECT 1 AS n) p WHERE p.n = ? LIMIT 1`, probeTime, 1)
	if err != nil {
		return "", err
	}
	// Each of these is missing from some server.
	settings, err := digestResult(ctx, q, `SHOW SESSION VARIABLES WHERE Variable_name IN ('block_encryption_mode', 'default_collation_for_utf8mb4',
		'default_regex_flags', 'max_sort_length', 'old_mode', 'sql_auto_is_null', 'system_versioning_asof', 'windowing_use_high_precision')`)
	if err != nil {
		return "", err
	}
	return digestWithOptions(ctx, q, values, settings)
}

func probeSQLiteDriver(ctx context.Context, q Queryer) (string, error) {
	values, err := digestResult(ctx, q, `SELECT p.n, ?, 0.1, 'a', x'61', '2020-01-15 12:00:00', quote(?), 'a' LIKE 'A' FROM (SELECT 1 AS n) p`, 1, probeTime)
	if err != nil {
		return "", err
	}
	// This fails where double-quoted strings are off, which is then part of the result.
	_, quotingErr := digestResult(ctx, q, `SELECT "a"`)
	parts := []string{values, fmt.Sprint(quotingErr == nil)}
	// Drivers convert by a column's declared type, which no expression has, so the driver itself counts.
	if pool, ok := findPool(q); ok {
		parts = append(parts, fmt.Sprintf("%T", pool.Driver()))
	}
	return digestWithOptions(ctx, q, parts...)
}

// digestWithOptions digests parts and the driver options that no query reveals.
func digestWithOptions(ctx context.Context, q Queryer, parts ...string) (string, error) {
	conn, release, err := findConn(ctx, q)
	if conn == nil {
		return digest(parts), err
	}
	defer release()
	options, err := sqldriver.ReadOptions(conn)
	for _, option := range options {
		if zone, isZone := option.Value.(*time.Location); isZone {
			option.Value = sampleZoneOffsets(zone)
		}
		parts = append(parts, fmt.Sprint(option))
	}
	return digest(parts), err
}
