package planner

import (
	"strings"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// isReserved reports whether a word without quotes is not taken for a column of
// that name: `order = ?` fails, and PostgreSQL's `user = ?` tests the current role.
func isReserved(d sqltext.Dialect, word string) bool {
	word = strings.ToLower(word)
	// In MySQL _utf8 and similar words introduce a string.
	return reservedWords[d][word] || d == sqltext.MySQL && strings.HasPrefix(word, "_")
}

var reservedWords = map[sqltext.Dialect]map[string]bool{
	sqltext.Postgres: newReservedSet(`analyse analyze any array asc asymmetric authorization binary both cast
		collation column concurrently cross current_catalog current_role current_schema current_user deferrable
		desc do end fetch for freeze full grant ilike initially inner isnull lateral leading left like localtime
		localtimestamp natural notnull offset only outer overlaps placing right session_user similar some
		symmetric system_user tablesample trailing user variadic verbose window`),
	sqltext.SQLite: newReservedSet(`add alter autoincrement between cast commit deferrable delete drop escape exists
		index insert isnull nothing notnull raise set transaction update values`),
	sqltext.MySQL: newReservedSet(`accessible add alter analyze asc asensitive before between bigint binary blob both by
		call cascade change char character column condition continue convert cross cube cume_dist current_role
		current_user cursor database databases day_hour day_microsecond day_minute day_second dec decimal declare
		delayed delete delete_domain_id dense_rank desc describe deterministic distinctrow div do_domain_ids double
		drop dual each elseif empty enclosed escaped exists exit explain fetch first_value float float4 float8 for
		force fulltext function generated get grant grouping groups high_priority hour_microsecond hour_minute
		hour_second if ignore ignore_domain_ids index infile inner inout insensitive insert int int1 int2 int3 int4
		int8 integer interval io_after_gtids io_before_gtids iterate json_table key keys kill lag last_value lateral
		lead leading leave left like linear lines load localtime localtimestamp lock long longblob longtext loop
		low_priority manual master_bind master_demote_to_replica master_demote_to_slave master_ssl_verify_server_cert
		match maxvalue mediumblob mediumint mediumtext middleint minute_microsecond minute_second mod modifies natural
		no_write_to_binlog nth_value ntile numeric of offset optimize optimizer_costs option optionally out outer
		outfile over page_checksum parallel parse_vcol_expr partition percent_rank portion precision procedure purge
		qualify range rank read read_write reads real recursive ref_system_id regexp release rename repeat replace
		require resignal restrict return revoke right rlike row row_number rows schema schemas second_microsecond
		sensitive separator set show signal smallint spatial specific sql sql_big_result sql_buffer_result sql_cache
		sql_calc_found_rows sql_no_cache sql_small_result sqlexception sqlstate sqlwarning ssl starting
		stats_auto_recalc stats_persistent stats_sample_pages stored straight_join system tablesample terminated
		tinyblob tinyint tinytext trailing trigger undo unlock unsigned update usage use utc_date utc_time
		utc_timestamp values varbinary varchar varcharacter varying vector virtual while window write xor year_month
		zerofill`),
}

// newReservedSet returns a dialect's own words together with those that all reserve.
func newReservedSet(own string) map[string]bool {
	const shared = `all and as case check collate constraint create current_date current_time current_timestamp
		default distinct else except false foreign from group having in intersect into is join limit not null on or
		order primary references returning select table then to true union unique using when where with `
	set := map[string]bool{}
	for word := range strings.FieldsSeq(shared + own) {
		set[word] = true
	}
	return set
}
