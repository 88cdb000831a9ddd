package catalog

import (
	"context"
	"strconv"
	"strings"

	"github.com/gormcache/gormcache/internal/sqldriver"
	"github.com/gormcache/gormcache/internal/sqltext"
)

// Reasons why a pool may not return the last committed rows.
const (
	reasonReplica     = "the server is a replica or read-only, so it may lag: open GORM on the primary, and add replicas with dbresolver"
	reasonDirtyReads  = "the connection reads uncommitted rows"
	reasonGaleraNode  = "a Galera node may lag behind the node that took a write: add wsrep_sync_wait=1 to the DSN"
	reasonGroupMember = "a member of a multi-primary replication group may lag: set group_replication_consistency to BEFORE"
	reasonForeignGTID = "the server has applied transactions of another server and has logged none of its own, so it may be a replica: " +
		"if it is not, let the user run SHOW REPLICA STATUS"
)

// maxLoadRows is the maximum number of rows that one of the cache's own queries asks for.
const maxLoadRows = 10_000

func (p postgres) findUntrustedReason(ctx context.Context) (string, error) {
	return checkTrust(ctx, sqltext.Postgres, p.q)
}

func (m *mysql) findUntrustedReason(ctx context.Context) (string, error) {
	return checkTrust(ctx, sqltext.MySQL, m.q)
}

func (s sqlite) findUntrustedReason(ctx context.Context) (string, error) {
	return checkTrust(ctx, sqltext.SQLite, s.q)
}

// checkTrust says why nothing read through q may be cached, or returns "".
func checkTrust(ctx context.Context, d sqltext.Dialect, q Queryer) (string, error) {
	if c, ok := q.(*Connection); ok && c.verified {
		return c.untrustedReason, nil
	}
	text, cause := `PRAGMA read_uncommitted`, reasonDirtyReads
	switch d {
	case sqltext.MySQL:
		return checkMySQLTrust(ctx, q)
	case sqltext.Postgres:
		text, cause = `SELECT pg_is_in_recovery() WHERE `+postgresPrimaryHint, reasonReplica
	}
	r, err := queryOne(ctx, q, text)
	if err != nil || !r.getBool(0) {
		return "", err
	}
	return cause, nil
}

// mysqlVariables holds system variables by name.
type mysqlVariables map[string]string

func (v mysqlVariables) has(name string) bool {
	_, found := v[name]
	return found
}

// readVariables uses SHOW, which omits the variables that a release lacks.
func readVariables(ctx context.Context, q Queryer, names []string) (mysqlVariables, error) {
	rows, err := queryText(ctx, q, `SHOW VARIABLES WHERE Variable_name IN ('`+strings.Join(names, "', '")+`')`)
	variables := make(mysqlVariables, len(rows))
	for _, r := range rows {
		variables[strings.ToLower(r[0])] = r[1]
	}
	return variables, err
}

func checkMySQLTrust(ctx context.Context, q Queryer) (string, error) {
	// sql_select_limit also limits the rows of SHOW, so it is read first.
	r, err := queryOne(ctx, q, `SELECT @@sql_select_limit LIMIT 1`)
	if err != nil {
		return "", err
	}
	if limit, _ := strconv.ParseUint(r[0], 10, 64); limit < maxLoadRows {
		return "the connection's sql_select_limit would make rows seem missing", nil
	}
	variables, err := readVariables(ctx, q, strings.Fields(`read_only innodb_read_only transaction_isolation tx_isolation autocommit
		system_versioning_asof wsrep_on wsrep_sync_wait group_replication_group_name group_replication_single_primary_mode
		group_replication_consistency tidb_read_staleness tidb_snapshot version server_id server_uuid gtid_mode gtid_slave_pos gtid_current_pos`))
	if err != nil {
		return "", err
	}
	if cause := variables.findUntrustedCause(); cause != "" || strings.Contains(variables["version"], "TiDB") {
		return cause, nil
	}
	return checkReplication(ctx, q, variables)
}

func (v mysqlVariables) findUntrustedCause() string {
	const snapshot = " setting keeps it on an old snapshot"
	syncWait, _ := strconv.Atoi(v["wsrep_sync_wait"])
	switch {
	case isTrue(v["read_only"]), isTrue(v["innodb_read_only"]):
		return reasonReplica
	case strings.EqualFold(v["transaction_isolation"], "READ-UNCOMMITTED"), strings.EqualFold(v["tx_isolation"], "READ-UNCOMMITTED"):
		return reasonDirtyReads
	case v.has("autocommit") && !isTrue(v["autocommit"]):
		return "the connection's autocommit" + snapshot
	case v.has("system_versioning_asof") && v["system_versioning_asof"] != "DEFAULT":
		return "the connection's system_versioning_asof" + snapshot
	case v["tidb_snapshot"] != "", v.has("tidb_read_staleness") && v["tidb_read_staleness"] != "0":
		return "the connection's tidb_snapshot or tidb_read_staleness" + snapshot
	case isTrue(v["wsrep_on"]) && syncWait&1 == 0:
		return reasonGaleraNode
	case v["group_replication_group_name"] != "" && !isTrue(v["group_replication_single_primary_mode"]) &&
		v["group_replication_consistency"] != "BEFORE" && v["group_replication_consistency"] != "BEFORE_AND_AFTER":
		return reasonGroupMember
	}
	return ""
}

// checkReplication recognises a replica that is not read_only.
func checkReplication(ctx context.Context, q Queryer, variables mysqlVariables) (string, error) {
	statements := []string{"SHOW REPLICA STATUS", "SHOW SLAVE STATUS"}
	if variables.has("gtid_slave_pos") {
		statements = []string{"SHOW ALL SLAVES STATUS"} // MariaDB's includes named connections
	}
	for _, statement := range statements {
		channels, err := queryText(ctx, q, statement)
		switch {
		case len(channels) > 0:
			return reasonReplica, nil
		case !sqldriver.IsMySQLError(err, sqldriver.MySQLSyntaxError, sqldriver.MySQLPrivilegeRequired, sqldriver.MySQLNotSupported):
			return "", err
		}
	}
	return inferReplication(ctx, q, variables)
}

// inferReplication uses what the server shows to a user without the privilege
// for SHOW REPLICA STATUS.
func inferReplication(ctx context.Context, q Queryer, variables mysqlVariables) (string, error) {
	status, err := queryText(ctx, q, `SHOW GLOBAL STATUS WHERE Variable_name IN ('Slave_running', 'Slaves_running')`)
	if err != nil {
		return "", err
	}
	for _, r := range status {
		if r.getBool(1) {
			return reasonReplica, nil
		}
	}
	foreign := variables["gtid_slave_pos"] != "" && !strings.Contains(variables["gtid_current_pos"], "-"+variables["server_id"]+"-")
	if isTrue(variables["gtid_mode"]) {
		executed, err := queryOne(ctx, q, `SELECT @@global.gtid_executed LIMIT 1`)
		if err != nil {
			return "", err
		}
		foreign = executed[0] != "" && !strings.Contains(executed[0], variables["server_uuid"])
	}
	// The members of a cluster log their transactions under the cluster's identity.
	if foreign && !isTrue(variables["wsrep_on"]) && variables["group_replication_group_name"] == "" {
		return reasonForeignGTID, nil
	}
	return "", nil
}
