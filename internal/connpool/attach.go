package connpool

import (
	"context"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

// finishAttach follows a SQLite script that has ATTACH, on the connection that ran it. Its
// writes to the attached database could not be fenced before that database's name was known.
func (i *Interceptor) finishAttach(ctx context.Context, statement outgoingStatement, args []any) {
	i.pools.InspectSQLiteConnection(context.WithoutCancel(ctx), statement.pool)
	if w := statement.write; w != nil {
		changes := changeSet{poolDatabase: new(keying.Change), otherDatabases: i.clients.getOtherDatabaseChanges(w.client, statement.script, args)}
		// The tracker has seen the script's BEGIN and COMMIT already.
		late := &write{client: w.client, target: w.target, statement: keying.Statement{Script: new(sqltext.Script)}}
		i.clients.prepareFences(w.client, i.getTracker(w.target).recordStatement(late, changes)).finish()
	}
}
