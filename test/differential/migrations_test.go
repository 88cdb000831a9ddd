package differential

import (
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

// getOperationsPerMigration returns n, where one operation in n is a migration and its reversal.
// Each costs as much as 1,000 other operations, so they become rarer in a long run.
func getOperationsPerMigration(operationsDone int) int { return 300 + operationsDone/20 }

// A migration is DDL for any table, whose name replaces #, and the DDL that reverts it.
type migration struct {
	name          string
	apply, revert []string
}

func listMigrations(kind string) []migration {
	dropIndex := []string{"DROP INDEX migrated"}
	var changeTypes []migration
	switch kind {
	case "postgres":
		changeTypes = []migration{
			{"change collation", []string{"ALTER TABLE # ALTER COLUMN note TYPE citext"}, []string{"ALTER TABLE # ALTER COLUMN note TYPE text"}},
			{"change type", []string{"ALTER TABLE # ALTER COLUMN note TYPE char(300)"}, []string{"ALTER TABLE # ALTER COLUMN note TYPE text"}},
		}
	case "mariadb":
		dropIndex = []string{"DROP INDEX migrated ON #"}
		changeTypes = []migration{
			{"change collation", []string{"ALTER TABLE # MODIFY note text COLLATE utf8mb4_bin"}, []string{"ALTER TABLE # MODIFY note text"}},
			{"change type", []string{"ALTER TABLE # MODIFY n decimal(30,0)"}, []string{"ALTER TABLE # MODIFY n bigint"}},
		}
	}
	return append(changeTypes,
		migration{"add and drop a column", []string{"ALTER TABLE # ADD COLUMN extra integer DEFAULT 7"}, []string{"ALTER TABLE # DROP COLUMN extra"}},
		migration{"rename a column", []string{"ALTER TABLE # RENAME COLUMN note TO remark"}, []string{"ALTER TABLE # RENAME COLUMN remark TO note"}},
		migration{ // the only way to change a type in SQLite
			"replace a column",
			[]string{"ALTER TABLE # RENAME COLUMN note TO old_note", "ALTER TABLE # ADD COLUMN note varchar(300) DEFAULT 'new'"},
			[]string{"ALTER TABLE # DROP COLUMN note", "ALTER TABLE # RENAME COLUMN old_note TO note"},
		},
		migration{"add and drop an index", []string{"CREATE INDEX migrated ON # (n)"}, dropIndex},
		// It fails alike on both databases if n has duplicates.
		migration{"add and drop a unique index", []string{"CREATE UNIQUE INDEX migrated ON # (n)"}, dropIndex},
	)
}

// migrate applies a migration, runs one write, and reverts the migration. It repeats the recent reads
// after each DDL statement.
func (w *worker) migrate(recent []operation) {
	migrations := listMigrations(w.kind)
	m, table := migrations[w.IntN(len(migrations))], w.pickOperation(w.group.contents).table
	execute := func(statements []string) {
		for _, statement := range statements {
			statement = strings.ReplaceAll(statement, "#", table)
			w.compareWrite(operation{callTemplate{name: m.name + ": " + statement, table: table, run: func(c *call) {
				c.recordReturn(nil, c.db.Exec(statement).Error)
			}}, w.Uint64()})
			w.closeConnections()
			for _, op := range recent {
				w.read(op, w.pickInstance())
			}
		}
	}
	execute(m.apply)
	w.write(w.pickOperation(w.group.writes))
	execute(m.revert)
}

// closeConnections discards the drivers' prepared statements. Whether one fails after
// DDL depends on its connection's history, so plain GORM would disagree with itself.
func (w *worker) closeConnections() {
	const defaultIdleConnections = 2
	for _, inst := range w.instances {
		for _, h := range []handle{inst.cached, inst.plain, inst.reference} {
			pool := testenv.GetPool(w.t, h.db)
			pool.SetMaxIdleConns(0)
			for deadline := time.Now().Add(time.Minute); pool.Stats().OpenConnections > 0; time.Sleep(time.Millisecond) {
				require.True(w.t, time.Now().Before(deadline), "a connection is still in use")
			}
			pool.SetMaxIdleConns(defaultIdleConnections)
		}
	}
}
