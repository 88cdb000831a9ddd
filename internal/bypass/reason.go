// Package bypass lists the reasons for which a read is not cached. It is not public API.
package bypass

// Reason says why a read is not cached; "" says that it is. The values are
// metric labels, so the set is fixed.
type Reason string

// Reasons that concern the model, the connection or the table.
const (
	Untagged         Reason = "untagged"
	InvalidTag       Reason = "invalid_tag"
	Bypassed         Reason = "bypassed"
	InTransaction    Reason = "in_transaction"
	PinnedConnection Reason = "pinned_connection"
	ForeignPool      Reason = "foreign_pool"
	OtherDatabase    Reason = "other_database"
	ForeignCause     Reason = "foreign_cause"
	SessionChanged   Reason = "session_changed"
	TemporaryTable   Reason = "temporary_table"
	UntrustedPool    Reason = "untrusted_pool"
	NoCatalog        Reason = "no_catalogue"
	View             Reason = "view"
	RowSecurity      Reason = "row_security"
	MissingPrivilege Reason = "missing_privilege"
	Interpolated     Reason = "interpolated"
	NotLocal         Reason = "not_local"
	Closed           Reason = "closed"
	UnkeyableTable   Reason = "unkeyable_table"
)

// Reasons that concern the statement or its result.
const (
	Locking          Reason = "locking"
	RawSQL           Reason = "raw_sql"
	Streamed         Reason = "streamed"
	Joined           Reason = "joined"
	Aggregated       Reason = "aggregated"
	CustomClause     Reason = "custom_clause"
	NoKey            Reason = "no_key"
	OtherCondition   Reason = "other_condition"
	UnkeyableValue   Reason = "unkeyable_value"
	OtherColumns     Reason = "other_columns"
	OtherOrder       Reason = "other_order"
	Paged            Reason = "paged"
	TooLarge         Reason = "too_large"
	Undecidable      Reason = "undecidable"
	NotDeterministic Reason = "not_deterministic"
	UntaggedTable    Reason = "untagged_table"

	UnsupportedDestination Reason = "unsupported_destination"
)

const orQueries = ", or add `queries` to the model's cache tag"

var explanations = []struct {
	reason      Reason
	why, remedy string
}{
	{Untagged, "the model has no cache tag", "add `cache:\"on\"` to one of its fields, or list it in Config.Models"},
	{InvalidTag, "the model's cache tag cannot be parsed, or belongs to another library", "correct the tag as the logged error says, or list the model in Config.Models with Tagged"},
	{Bypassed, "the context comes from Bypass", "use a context without it"},
	{InTransaction, "a transaction must see its own writes and its own snapshot", "read before the transaction begins, if the row need not be part of it"},
	{PinnedConnection, "a pinned connection may have settings and temporary tables of its own", "read outside db.Connection"},
	{ForeignPool, "the connection pool beneath GORM is not one that the cache knows, and may rewrite statements", "open GORM on a *sql.DB"},
	{OtherDatabase, "the statement goes to another database than the cache's", "give that database a gorm.DB and a Cache of its own"},
	{ForeignCause, "a write to another MySQL database can change the table, and that database's instances would not announce it", "give the instances of both databases one Config.Namespace"},
	{SessionChanged, "a driver hook switches the connection's settings, or they cannot be read or have too many variants", "name the tenant with Config.Partition, put the settings in the DSN, or use SET LOCAL in a transaction"},
	{TemporaryTable, "a temporary table of the same name shadows the table on some connection", "drop the temporary table, or give it another name"},
	{UntrustedPool, "the server is a replica or read-only, or the connection's settings hide the last committed rows", "open GORM on the primary, with autocommit on, no dirty reads and no sql_select_limit"},
	{NoCatalog, "the table's definition could not be read from the database's catalogue", "check that the table exists and that the user may read its definition"},
	{View, "the model is a view, and writes go to other tables", "declare the view's base tables in Config"},
	{RowSecurity, "row-level security shows different rows to different callers", "supply a partition from the context in Config"},
	{MissingPrivilege, "the database user's privileges hide the definition of a view", "run the GRANT statement in the log"},
	{Interpolated, "the driver gives a prepared statement other values than the cache's own query", "drop PrepareStmt, or else MySQL's interpolateParams or PostgreSQL's extra_float_digits below 1" + orQueries},
	{NotLocal, "local:false keeps rows in Redis only, and there is no Redis", "remove local:false, or set Config.Redis"},
	{Closed, "the cache is closed", "close it after the last read"},
	{UnkeyableTable, "the table has no primary key whose values can be compared outside the database", "use an integer, UUID, text or binary primary key" + orQueries},
	{Locking, "a locking read must take its locks in the database", "drop the locking clause, if the lock is not needed"},
	{RawSQL, "the statement is raw SQL", "use First, Take or Find with a key" + orQueries},
	{Streamed, "Row, Rows, Scan and Exec hand the driver's own result to the caller", "use First, Take, Find, Pluck or Count"},
	{Joined, "the statement reads more than one table", "use Preload instead of Joins" + orQueries},
	{Aggregated, "the statement counts, groups or uses DISTINCT", "read the rows by key" + orQueries},
	{CustomClause, "the statement has a hint, a clause or a clause builder that the cache does not know", "remove it" + orQueries},
	{NoKey, "the conditions name neither a whole primary key nor a whole unique index", "pass the key as an argument, not as a literal" + orQueries},
	{OtherCondition, "a condition is not =, IN or IS NULL on a column whose values can be compared outside the database", "check that condition in Go after reading by key" + orQueries},
	{UnkeyableValue, "only the database can tell which rows an argument equals", "pass a value of the column's own type, in its plain spelling"},
	{OtherColumns, "the statement selects more than plain columns of the table", "select columns by their exact names" + orQueries},
	{OtherOrder, "only the database can put the rows in that order", "order by an integer primary key or sort in Go" + orQueries},
	{Paged, "an OFFSET, a LIMIT or the destination picks among the rows", "read all the keys into a slice" + orQueries},
	{TooLarge, "the list has over 10,000 keys, or the row or result is over 1 MiB", "read in smaller batches"},
	{Undecidable, "only the database can tell whether a stored value equals the argument, or the load ran on a replica or with other session settings", "use a binary collation for that column, or route transactions to the primary"},
	{UnsupportedDestination, "only the driver can scan a column into the Go type of its destination", "give that type a Scan method, or use a serializer"},
	{NotDeterministic, "the result may change without any write", "pass times and random values as arguments"},
	{UntaggedTable, "the statement reads a table whose model lacks `queries`", "add `queries` to the cache tag of every model that it reads"},
}

// Reasons lists every Reason.
var Reasons = func() []Reason {
	all := make([]Reason, len(explanations))
	for i, e := range explanations {
		all[i] = e.reason
	}
	return all
}()

// Explain says in words why the read is not cached, and what would change that.
func (r Reason) Explain() (description, remedy string) {
	for _, e := range explanations {
		if e.reason == r {
			return e.why, e.remedy
		}
	}
	return "", ""
}
