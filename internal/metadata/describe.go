package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/planner"
	"github.com/gormcache/gormcache/internal/policy"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

const (
	// MaxCatalogAge is how soon a change of definitions that the plugin did not see, such
	// as a migration tool's, is noticed.
	MaxCatalogAge = time.Minute
	// CatalogTimeout bounds one reading of the catalog.
	CatalogTimeout       = 10 * time.Second
	catalogRetryInterval = 500 * time.Millisecond
	// maxRegistrationAttempts bounds the attempts to register a table whose definition keeps changing.
	maxRegistrationAttempts = 3
)

// bind describes the table and registers it. old is the last binding, or nil.
func (binder *Binder) bind(cacheContext context.Context, call *BindCall, old *Binding) *Binding {
	ms, client := binder.Model.models, binder.Model.models.Cache.Client
	binder.Source.descriptions.acquire(call, old != nil && old.Table != nil)
	defer binder.Source.descriptions.release()
	ctx, cancel := context.WithTimeout(cacheContext, CatalogTimeout)
	defer cancel()
	endWait := call.startRedisWait()
	isCurrent := client.WaitForCompletedWrites(ctx)
	endWait()
	schemaStamp := client.GetSchemaStamp()
	endWait = call.startSharedWait()
	binder.Source.tracker.verifyDefaults(ctx)
	endWait()

	b, err := binder.describeAndRegister(ctx, call, old, schemaStamp, isCurrent)
	lifetime := MaxCatalogAge
	if err != nil {
		lifetime, b = catalogRetryInterval, &Binding{Reason: bypass.NoCatalog}
		if old != nil && old.Reason != bypass.NoCatalog && !errors.Is(err, catalog.ErrNoTable) {
			// The database may be down; the old description still serves the guards.
			*b = *old
			b.IsRegistered, b.wasRedisDown = old.IsRegistered && old.schemaStamp == schemaStamp, false
		} else if errors.Is(err, catalog.ErrOtherSettings) {
			lifetime = 0 // the next read with these settings has a connection that has them
		} else if old == nil && cacheContext.Err() == nil && !errors.Is(err, catalog.ErrNoTable) {
			ms.Cache.Logger.Warn("gormcache: a table is not cached until its definition can be read", "table", binder.Name.Table, "error", err)
		}
	} else if b.Table != nil && schemaStamp != 0 && !b.IsRegistered {
		if b.wasRedisDown = !isCurrent || !client.IsAvailable(); !b.wasRedisDown {
			lifetime = catalogRetryInterval
		}
	}
	if b.Err != nil && (old == nil || old.Err == nil) {
		ms.Cache.Logger.Warn("gormcache: a table is not cached", "table", binder.Name.Table, "error", b.Err)
	}
	if old != nil && old.Table != nil && old.Table != b.Table {
		old.Table.Stop()
	}
	if b.IsRegistered {
		b.Table.Start()
	}
	now := client.Now()
	b.schemaStamp, b.expiresAt, b.RedisTimeoutOrigin = schemaStamp, now+lifetime, now-call.redisWait
	return b
}

// describeAndRegister returns the table's binding under the schema generation, and
// registers it if the client is current.
func (binder *Binder) describeAndRegister(ctx context.Context, call *BindCall, old *Binding, schemaStamp uint64, isCurrent bool) (*Binding, error) {
	ms := binder.Model.models
	conn, err := binder.Source.connectCatalog(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { conn.Close() }()
	// Asked each time, since the pool may have failed over to another server.
	identity, err := catalog.Identify(ctx, binder.Source.Dialect, conn)
	if err != nil {
		return nil, err
	}
	request := catalog.Request{
		Name: binder.Name, Generation: computeDigest(schemaStamp, identity.Server, identity.Database, identity.User, identity.Schema),
		OnSnapshotWait: call.startSharedWait,
	}
	b, err := binder.describe(ctx, conn, identity, request, old)
	conn.Close()
	if err != nil || b.Table == nil || schemaStamp == 0 {
		return b, err
	}
	b.IsRegistered = old != nil && old.IsRegistered && old.Table == b.Table && old.schemaStamp == schemaStamp
	// DDL is published only for registered tables, so a description counts only if it
	// still holds after the registration:
	//
	//	we describe; ALTER TABLE finds no record and commits; we register
	for attempt := 0; !b.IsRegistered && attempt < maxRegistrationAttempts && isCurrent && b.Table != nil; attempt++ {
		endWait := call.startRedisWait()
		isAccepted := ms.Cache.Client.Register(b.Table.Definition)
		if endWait(); !isAccepted {
			break
		}
		registered := b.Table
		if err := ms.waitForPropagation(ctx, registered.Definition, schemaStamp); err != nil {
			return nil, err
		}
		next, err := binder.Source.connectCatalog(ctx)
		if err != nil {
			return nil, err
		}
		conn = next
		if b, err = binder.describe(ctx, conn, identity, request, b); err != nil {
			return nil, err
		}
		conn.Close()
		b.IsRegistered = b.Table == registered
	}
	return b, nil
}

func (binder *Binder) describe(ctx context.Context, conn *catalog.Connection, identity catalog.Identity, request catalog.Request, old *Binding) (*Binding, error) {
	ms, m, source := binder.Model.models, binder.Model, binder.Source
	description, err := source.catalog.Describe(ctx, conn, request)
	if errors.Is(err, catalog.ErrUndeclaredView) {
		return binder.newErrorBinding(bypass.View, err), nil
	}
	if err != nil {
		return nil, err
	}
	// Writers find each other by their database's name, so no other is cached.
	if !ms.isInvalidatedBy(source, identity.Database) || binder.Source.Dialect != sqltext.Postgres && !strings.EqualFold(description.Table.Schema, identity.Schema) {
		return &Binding{Reason: bypass.OtherDatabase}, nil
	}
	newBypass := func(reason bypass.Reason, cause string) (*Binding, error) {
		if old == nil || old.Reason != reason {
			why, remedy := reason.Explain()
			ms.Cache.Logger.Warn("gormcache: a table is not cached: "+why, "table", binder.Name.Table, "cause", cause, "remedy", remedy)
		}
		return &Binding{Reason: reason}, nil
	}
	switch {
	case description.ForeignCause != "" && ms.SeparatesDatabases:
		return newBypass(bypass.ForeignCause, description.ForeignCause)
	case description.Untrusted:
		return newBypass(bypass.UntrustedPool, description.UncacheableReason)
	case description.MissingPrivilege:
		return newBypass(bypass.MissingPrivilege, description.UncacheableReason)
	}
	if description.UncacheableReason != "" {
		return binder.newErrorBinding(bypass.NotDeterministic, errors.New(description.UncacheableReason)), nil
	}

	b := &Binding{IsQueryOnly: description.View || description.RowSecurity, HasRowSecurity: description.RowSecurity, Interpolates: identity.Interpolates}
	b.Expressions, b.ColumnClasses = description.Expressions, description.Classes
	ms.Pools.expressions.Store(description.Expressions)
	record := &description.Table
	qualifiedName, callerName := binder.Source.Dialect.Quote(record.Schema)+"."+binder.Source.Dialect.Quote(record.Name), binder.Source.Dialect.Quote(binder.Name.Table)
	if binder.Name.Schema != "" {
		callerName = qualifiedName
	} else {
		if ms.Pools.GetPartition != nil {
			record.Causes = append(record.Causes, listPartitionCauses(record)...)
		}
		record.Causes = append(record.Causes, identity.ListShadowingCauses(record)...)
	}
	if ms.HasNamespace && binder.Source.Dialect == sqltext.MySQL {
		removeDatabaseName(record)
	}
	b.Layout = ms.Scanner.GetLayout(record.Columns, keying.ListTypeOIDs(description.Columns))
	record.CachesQueries, record.HasBloomFilter = m.Policy.Queries || b.IsQueryOnly || ms.Pools.GetPartition != nil, m.Policy.Bloom
	tablePlanner := planner.New(binder.Source.Dialect, m.schema, record, description.Columns)
	tablePlanner.AllowEncodings(identity.Encodings)
	if err := checkKeys(m.Policy, tablePlanner, b.IsQueryOnly); err != nil {
		return binder.newErrorBinding(bypass.UnkeyableTable, err), nil
	}

	if ms.HasNamespace && (source.Pool == ms.Pools.DefaultPool || identity.Server == ms.Pools.DefaultIdentity.Server) {
		identity.Server = ""
	}
	if !b.IsQueryOnly {
		identity.User = ""
	}
	settings := *source.settings.Load()
	descriptionDigest := computeDigest(row.Version, settings.Format, identity.Server, identity.Driver, identity.User, record.ID(), record.Key, description.Columns, keying.ListTypeOIDs(description.Columns))
	if b.digest = computeDigest(descriptionDigest, conn.Guard.BuildCondition(settings), record, b.HasRowSecurity); old != nil && old.digest == b.digest {
		b.Table = old.Table
		return b, nil
	}
	for _, hidden := range description.HiddenDefinitions {
		ms.Cache.Logger.Warn("gormcache: the database user's privileges hide a definition that may change a cached table", "table", binder.Name.Table, "hidden", hidden)
	}
	b.Table = ms.Cache.NewTable(guards.TableOptions{
		Database: source.WithGuard(conn.Guard, settings), QualifiedName: qualifiedName, CallerTableName: callerName, Definition: record, Planner: tablePlanner,
		Policy: m.Policy, IsValidKey: m.isValidKey, DescriptionDigest: descriptionDigest, Stats: m.Stats,
	})
	return b, nil
}

// isInvalidatedBy reports whether writes to database, which source has selected, invalidate ms.Cache.
func (ms *Models) isInvalidatedBy(source *Source, database string) bool {
	isSingleProcess := ms.Cache.Redis == nil && !ms.HasNamespace
	return database == ms.DatabaseName || isSingleProcess && source.Dialect == sqltext.MySQL && source.Pool == ms.Pools.DefaultPool
}

// listPartitionCauses covers a partition with a search path of its own, whose queries read
// a table of the same name in another schema. An Effect of Alter invalidates only Queries.
func listPartitionCauses(record *keying.Table) []keying.Cause {
	causes := []keying.Cause{{Table: record.Name, On: sqltext.AnyRowOp | sqltext.Alter, Effect: sqltext.Alter}}
	for _, cause := range record.Causes {
		if cause.Schema == record.Schema {
			cause.Schema, cause.Effect = "", sqltext.Alter
			causes = append(causes, cause)
		}
	}
	return causes
}

// removeDatabaseName takes a MySQL database's name, which is also the schema's, out
// of a record, since the namespace stands for it.
func removeDatabaseName(record *keying.Table) {
	for i := range record.Causes {
		if record.Causes[i].Schema == record.Schema {
			record.Causes[i].Schema = ""
		}
	}
	record.Schema = ""
}

func (binder *Binder) newErrorBinding(reason bypass.Reason, cause error) *Binding {
	return &Binding{Reason: reason, Err: fmt.Errorf("model %s, table %s: %w", binder.Model.schema.Name, binder.Name.Table, cause)}
}

// checkKeys reports a tag that the table's primary key cannot support.
func checkKeys(policy *policy.Policy, tablePlanner *planner.Planner, isQueryOnly bool) error {
	keyer := tablePlanner.GetPrimaryKeyer()
	if policy.Range != nil && (keyer == nil || len(keyer.Index()) != 1 || keyer.Index()[0].Kind != keying.Integer) {
		return errors.New("range needs a primary key of one integer column")
	}
	if policy.Bloom && (keyer == nil || isQueryOnly) {
		return errors.New("bloom needs a table that is not a view and has no row-level security, with a primary key that has a canonical form: integer, UUID, binary, or text under a known collation")
	}
	return nil
}

func computeDigest(parts ...any) uint64 {
	text, _ := json.Marshal(parts) // plain data
	return xxhash.Sum64(text)
}
