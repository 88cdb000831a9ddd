package invalidation

import (
	"context"
	"time"

	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation/internal/protocol"
)

// A Keyspace is a set of entries that the same scopes invalidate: a table's rows, the
// pointers of its unique indexes, or one query's result.
type Keyspace struct {
	Kind store.EntryKind // Row, Pointer or Result
	// Tables has one element, or for a Result each table that the query reads.
	Tables []*Table
}

// A Token makes every decision on whether a read may serve, share or store an entry:
//
//	token := client.BeginRead()
//	token.WaitForPoll(ctx)            // and RequireRegistration, for each table
//	token = token.Observe(keyspace)   // before each lookup or query
//	token.CanServe(entry), token.CanStore(key), ...
//
// It is a small value, and a copy is independent of the original.
type Token struct {
	client *Client
	began  time.Duration
	// isCurrent is set if the client knows of every write that returned before began, and
	// every writer knows of the read's tables. Without it, no entry is served.
	isCurrent bool

	// The rest is set by Observe.
	keyspace *Keyspace
	revision protocol.Revision
	stamps   stamps
}

// stamps are what a keyspace's valid entries match at one moment.
type stamps struct {
	inRedis store.ExpectedStamps
	salt    uint64 // applied to those in memory
}

// BeginRead returns a token for a read that begins now. It allows nothing until WaitForPoll.
func (c *Client) BeginRead() Token { return Token{client: c, began: c.Now()} }

// GetStartTime returns when the read began.
func (t *Token) GetStartTime() time.Duration { return t.began }

// WaitForPoll waits until the client knows of every write that returned before the read
// began, and returns CanUseCache. A busy instance has that poll already.
func (t *Token) WaitForPoll(ctx context.Context) bool {
	t.isCurrent = t.client.waitForWritesBefore(ctx, t.began)
	return t.isCurrent
}

// WaitForNewPoll is WaitForPoll for a poll that is sent now, which also has the fences and
// releases of the writes that overlap the read.
func (t *Token) WaitForNewPoll(ctx context.Context) bool {
	t.isCurrent = t.isCurrent && t.client.Sync(ctx)
	return t.isCurrent
}

// RequireRegistration follows WaitForPoll. schemaStamp is the one under which a table of
// the read was registered, or 0 if it is not. A schema change ends every registration.
func (t *Token) RequireRegistration(schemaStamp uint64) {
	t.isCurrent = t.isCurrent && schemaStamp != 0 && schemaStamp == t.client.GetSchemaStamp()
}

// CanUseCache reports whether the read may use entries at all.
func (t *Token) CanUseCache() bool { return t.isCurrent }

// Observe returns the token with the present revision and stamps of keyspace. What is read
// from a tier or the database afterwards is valid for as long as those are.
func (t Token) Observe(keyspace *Keyspace) Token {
	t.keyspace, t.revision, t.stamps = keyspace, t.client.view.GetRevision(), keyspace.getStamps()
	return t
}

func (k *Keyspace) getStamps() stamps {
	first := k.Tables[0]
	table := first.state.GetStamps()
	s := stamps{inRedis: store.ExpectedStamps{Kind: k.Kind}, salt: table.Salt}
	switch k.Kind {
	case store.Row:
		s.inRedis.Stamp, s.inRedis.NullStamp = xorStamp(table.Rows, first.descriptionDigest), xorStamp(table.PrimaryNulls, first.descriptionDigest)
	case store.Pointer:
		s.inRedis.Stamp, s.inRedis.NullStamp = xorStamp(table.Rows, first.descriptionDigest), xorStamp(table.UniqueNulls, first.descriptionDigest)
	default:
		for _, t := range k.Tables {
			stamp := xorStamp(t.state.GetStamps().Queries, t.descriptionDigest)
			if s.inRedis.Stamp += stamp; stamp == 0 {
				s.inRedis.Stamp = 0
				break
			}
		}
	}
	return s
}

// xorStamp preserves 0, which stands for a fence.
func xorStamp(stamp, operand uint64) uint64 {
	if stamp == 0 {
		return 0
	}
	return stamp ^ operand
}

func (s stamps) getMemoryStamp(kind store.EntryKind) uint64 {
	return xorStamp(s.inRedis.GetStamp(kind), s.salt)
}

func (s stamps) matches(e *store.Entry) bool {
	return e.Stamp != 0 && e.Stamp == s.getMemoryStamp(e.Kind)
}

// CanServe reports whether an entry from memory is valid. A write by key evicts its
// entries from memory, so only the generations need checking.
func (t *Token) CanServe(e *store.Entry) bool { return t.isCurrent && t.stamps.matches(e) }

// CanServeStale is CanServe under staleIfError, where writes may be unknown. With
// allowsInvalidated, an entry need only come from the same description of the table.
func (t *Token) CanServeStale(e *store.Entry, allowsInvalidated bool) bool {
	return t.stamps.matches(e) || allowsInvalidated && e.DescriptionDigest == uint32(t.keyspace.Tables[0].descriptionDigest)
}

// CanReadRedis reports whether key's entry in Redis may be served, if it has
// GetExpectedStamps. A write deletes it only when it releases its fence.
func (t *Token) CanReadRedis(key []byte) bool {
	return t.isCurrent && !t.client.IsLocal() && !t.client.view.IsFenced(key)
}

// CanAcquireLease reports whether a load of key may be stored in Redis.
func (t *Token) CanAcquireLease(key []byte) bool {
	return t.stamps.inRedis.Stamp != 0 && t.CanReadRedis(key)
}

// GetExpectedStamps returns what valid entries have in Redis.
func (t *Token) GetExpectedStamps() store.ExpectedStamps { return t.stamps.inRedis }

// SetStamp marks e as read after Observe. Its Stamp becomes 0 if its scope is fenced.
func (t *Token) SetStamp(e *store.Entry) {
	e.Stamp, e.DescriptionDigest = t.stamps.getMemoryStamp(e.Kind), uint32(t.keyspace.Tables[0].descriptionDigest)
}

// IsBlockedByFence reports whether a fence keeps a load of key from being stored in memory
// or, with needsRedis, in Redis. WaitForNewPoll may show that it has been released.
func (t *Token) IsBlockedByFence(key string, needsRedis bool) bool {
	expected, view := t.stamps.inRedis, t.client.view
	return expected.Stamp == 0 || expected.NullStamp == 0 && expected.Kind != store.Result ||
		view.IsFencedInMemory(key) || needsRedis && view.IsFenced([]byte(key))
}

// CanStore reports whether no write to key can have returned since Observe.
func (t *Token) CanStore(key string) bool { return t.client.view.IsUnchangedSince(key, t.revision) }

// StoreIfUnchanged puts e in memory if CanStore holds, atomically.
func (t *Token) StoreIfUnchanged(e *store.Entry) {
	t.client.view.RunIfUnchanged(e.Key, t.revision, func() { t.client.options.Memory.Set(e) })
}

// IsOutdated reports whether key or its keyspace may have been written since Observe.
func (t *Token) IsOutdated(key string) bool {
	return t.keyspace.getStamps() != t.stamps || !t.CanStore(key)
}

// A SharedAnswer is the entry that another read's load found for a key.
type SharedAnswer struct {
	// Token is the load's.
	Token *Token
	Key   string
	// Entry has another key if it is the row that a unique key leads to.
	Entry          *store.Entry
	IsFromDatabase bool
	// IsLoadNewer is set if the load was created after the asking read began.
	IsLoadNewer bool
}

// CanShare reports whether the read may take another's answer, which may predate a write:
//
//	the load reads the old row; a write commits and returns; this read begins and joins
func (t *Token) CanShare(answer SharedAnswer) bool {
	load, e := answer.Token, answer.Entry
	switch {
	case answer.IsFromDatabase && (answer.IsLoadNewer || e.LoadedAt > t.began):
		return true
	case !t.isCurrent || !load.isCurrent:
		return false
	}
	return answer.IsLoadNewer || load.keyspace.getStamps().matches(e) && load.CanStore(answer.Key) && load.CanStore(e.Key)
}

// CanBuildFilter reports whether a Bloom filter of the keyspace can be started: no write
// whose new keys are unknown is in progress.
func (t *Token) CanBuildFilter() bool { return t.stamps.inRedis.NullStamp != 0 }

// CanUseFilter reports whether a Bloom filter that was started under another token has
// been told of every key created since.
func (t *Token) CanUseFilter(filterToken *Token) bool {
	return t.stamps.inRedis.NullStamp == filterToken.stamps.inRedis.NullStamp && t.stamps.salt == filterToken.stamps.salt
}
