package sqltext

// nonCallKeywords holds the words that a bracket may follow without making a call.
var nonCallKeywords = newWordSet(`select from where having join on using in exists and or xor not is between like ilike
	escape case when then else any all some distinct by limit offset union intersect except as values value
	set over filter group partition materialized lateral row array conflict returning interval zone sets
	rollup cube index key div regexp rlike glob varying if elsif elseif while until return copy insert to with`)

// parameterlessFunctions holds the functions that are called without brackets.
var parameterlessFunctions = newWordSet(`current_date current_time current_timestamp localtime localtimestamp utc_date utc_time
	utc_timestamp current_user current_role current_schema current_catalog session_user system_user user sysdate`)

// postgresSQLRunners are the built-in functions that run SQL which an argument holds or names.
var postgresSQLRunners = newWordSet(`query_to_xml query_to_xml_and_xmlschema cursor_to_xml table_to_xml table_to_xml_and_xmlschema
	schema_to_xml schema_to_xml_and_xmlschema database_to_xml database_to_xml_and_xmlschema ts_stat ts_rewrite`)

const sqliteClockNames = " date time datetime julianday unixepoch "

var sqliteClocks = newWordSet(sqliteClockNames)

const commonPureFunctions = `count sum avg min max abs round ceil ceiling floor sign sqrt power pow exp ln log log10 mod pi
	sin cos tan asin acos atan atan2 degrees radians coalesce nullif cast lower upper length trim ltrim rtrim
	substr substring replace concat concat_ws octet_length row_number rank dense_rank percent_rank cume_dist
	ntile lag lead first_value last_value nth_value json_array json_object `

const serverPureFunctions = `greatest least char_length character_length bit_length position left right lpad rpad repeat
	reverse ascii md5 extract date time timestamp stddev stddev_pop stddev_samp variance var_pop var_samp bit_and
	bit_or bit_xor regexp_replace regexp_substr regexp_instr regexp_like char varchar decimal numeric grouping `

// builtIns lists the functions known to write no table. The result of a pure one
// depends only on its arguments.
var builtIns = map[Dialect]struct{ pure, readOnly wordSet }{
	Postgres: {
		pure: newWordSet(commonPureFunctions + serverPureFunctions + `trunc cbrt width_bucket btrim initcap strpos split_part
			starts_with translate overlay chr format encode decode sha256 sha512 to_hex to_char to_number to_date
			to_timestamp date_trunc date_part date_bin make_date make_time make_timestamp make_interval timezone
			isfinite string_agg array_agg bool_and bool_or every percentile_cont percentile_disc mode array_length
			array_position array_append array_cat array_remove array_to_string string_to_array cardinality unnest
			generate_series regexp_match regexp_matches regexp_split_to_array to_json to_jsonb row_to_json json_agg
			jsonb_agg json_object_agg jsonb_object_agg json_build_object jsonb_build_object json_build_array
			jsonb_build_array json_extract_path json_extract_path_text jsonb_extract_path jsonb_extract_path_text
			json_array_length jsonb_array_length json_array_elements jsonb_array_elements json_array_elements_text
			jsonb_array_elements_text json_each jsonb_each json_each_text jsonb_each_text json_typeof jsonb_typeof
			jsonb_set jsonb_strip_nulls jsonb_exists jsonb_object_keys to_tsvector to_tsquery plainto_tsquery
			phraseto_tsquery websearch_to_tsquery ts_rank ts_rank_cd setweight num_nulls num_nonnulls quote_ident
			quote_literal quote_nullable`),
		readOnly: newWordSet(`now clock_timestamp statement_timestamp transaction_timestamp timeofday age random
			gen_random_uuid uuidv4 uuidv7 nextval currval lastval setval current_setting current_database
			current_schema current_schemas current_timestamp current_time localtime localtimestamp version
			txid_current pg_current_xact_id pg_xact_status pg_backend_pid pg_sleep pg_notify pg_typeof
			pg_trigger_depth pg_advisory_lock pg_advisory_unlock pg_advisory_xact_lock pg_try_advisory_lock
			pg_try_advisory_xact_lock pg_get_serial_sequence to_regclass inet_client_addr`),
	},
	MySQL: {
		pure: newWordSet(commonPureFunctions + serverPureFunctions + `ifnull isnull convert truncate log2 lcase ucase mid instr locate
			substring_index field find_in_set elt format hex unhex sha1 sha2 crc32 strcmp space binary year month day
			dayofmonth dayofweek dayofyear weekday week yearweek quarter hour minute second last_day date_format
			date_add date_sub adddate subdate datediff timediff timestampdiff timestampadd str_to_date from_unixtime
			to_days convert_tz group_concat json_extract json_unquote json_quote json_value json_contains
			json_contains_path json_overlaps json_length json_keys json_type json_valid json_search json_set
			json_insert json_replace json_remove json_merge_patch json_arrayagg json_objectagg uuid_to_bin
			bin_to_uuid inet_aton inet_ntoa conv bin oct quote sha to_base64 from_base64 monthname dayname makedate
			time_format sec_to_time time_to_sec int integer tinyint smallint mediumint bigint float double bit
			datetime varbinary enum`),
		readOnly: newWordSet(`now sysdate curdate curtime current_date current_time current_timestamp localtime
			localtimestamp utc_date utc_time utc_timestamp unix_timestamp rand uuid uuid_short last_insert_id
			row_count found_rows database schema user current_user session_user version connection_id sleep
			get_lock release_lock is_free_lock nextval lastval setval match against`),
	},
	SQLite: {
		pure: newWordSet(commonPureFunctions + sqliteClockNames + `strftime ifnull iif instr hex unhex quote printf format char
			unicode typeof total trunc log2 group_concat string_agg likely unlikely zeroblob json json_extract
			json_type json_valid json_quote json_set json_insert json_replace json_remove json_patch
			json_array_length json_group_array json_group_object json_each json_tree`),
		readOnly: newWordSet(`random randomblob changes total_changes last_insert_rowid sqlite_version raise`),
	},
}
