package guards

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"slices"

	"github.com/gormcache/gormcache/internal/policy"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqldriver"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
)

// A Query is a whole statement whose result is cached until any table that it reads is written.
type Query struct {
	// Tables are the distinct tables that it reads, at least one.
	Tables []*Table
	Key    []byte
	SQL    string
	Args   []any
	// IsPrepared is set if the caller would prepare it, which may change the protocol and so the values.
	IsPrepared bool
	// IsPartitioned is set if its key stands for the search path and the role that it runs with.
	IsPartitioned bool
	// IsUncacheable is set if writes may not invalidate the result, so that not even
	// staleIfError may keep it. The read's token must not allow the cache.
	IsUncacheable bool

	policy   policy.Policy
	keyspace keyspace
}

// AppendQueryPrefix appends the prefix of the key of a query whose first table is t.
func (t *Table) AppendQueryPrefix(dst []byte) []byte {
	return append(append(dst, t.id...), store.QueryInfix...)
}

// ReadResult returns the query's result.
func (q *Query) ReadResult(r *Read) (*row.Set, Tier, error) {
	q.initKeyspace(q.keyspace.invalidationKeyspace.Tables[:0])
	answers := resetAnswers(&r.answers, 1)
	r.keys = append(r.keys[:0], q.Key)
	err := q.keyspace.read(r, r.keys, answers)
	tier := q.Tables[0].countAnswers(answers)
	if err != nil {
		return nil, tier, err
	}
	return answers[0].entry.Set, tier, nil
}

// initKeyspace applies the strictest of the tables' tags.
func (q *Query) initKeyspace(buffer []*invalidation.Table) {
	q.policy = *q.Tables[0].Policy
	for _, t := range q.Tables {
		p := t.Policy
		q.policy.TTL, q.policy.Local = min(q.policy.TTL, p.TTL), q.policy.Local && p.Local
		q.policy.StaleWhileRefresh = min(q.policy.StaleWhileRefresh, p.StaleWhileRefresh)
		q.policy.StaleIfError = min(q.policy.StaleIfError, p.StaleIfError)
		buffer = append(buffer, t.invalidation)
	}
	if q.IsUncacheable {
		q.policy.StaleIfError = 0
	}
	q.keyspace = keyspace{table: q.Tables[0], policy: &q.policy, loader: q, invalidationKeyspace: invalidation.Keyspace{Kind: store.Result, Tables: buffer}}
}

func (q *Query) buildAnswer(e *store.Entry) *store.Entry {
	q.decode(e)
	return e
}

func (*Query) decode(e *store.Entry) bool {
	set, ok := row.DecodeSet(e.Data)
	e.Set = &set
	return ok
}

// cloneForBackground copies q, because the caller may reuse it and change what its arguments point to.
func (q *Query) cloneForBackground(*keyspace) *keyspace {
	clone := *q
	clone.Tables, clone.Key, clone.Args = slices.Clone(q.Tables), nil, slices.Clone(q.Args)
	for i, arg := range clone.Args {
		clone.Args[i] = cloneArgument(arg)
	}
	clone.initKeyspace(nil)
	return &clone.keyspace
}

func cloneArgument(arg any) any {
	value := reflect.ValueOf(arg)
	if _, ok := arg.(driver.Valuer); ok {
		// It succeeded when the key was made.
		arg, _ = driver.DefaultParameterConverter.ConvertValue(arg)
	} else if value.Kind() == reflect.Pointer && !value.IsNil() {
		return cloneArgument(value.Elem().Interface())
	}
	if bytes, ok := arg.([]byte); ok {
		return slices.Clone(bytes)
	}
	return arg
}

// hasOneServer reports whether all the tables were described on one server, and
// has them described again if not.
func (q *Query) hasOneServer() bool {
	expected := q.Tables[0].Database.conditions.full
	if !slices.ContainsFunc(q.Tables[1:], func(t *Table) bool { return t.Database.conditions.full != expected }) {
		return true
	}
	for _, t := range q.Tables {
		t.requestDescription()
	}
	return false
}

func (q *Query) fetch(ctx context.Context, keys []string) (map[string]string, error) {
	if !q.hasOneServer() {
		return nil, errUnverified
	}
	s := statement{text: q.SQL, args: q.Args, isPrepared: q.IsPrepared, isPartitioned: q.IsPartitioned}
	if !q.IsPartitioned { // a partition has a search path of its own
		for _, t := range q.Tables {
			s.resolutionCondition += t.resolutionCondition
		}
	}
	set, err := q.Tables[0].query(ctx, s)
	if errors.Is(err, errUnverified) && s.resolutionCondition != "" {
		for _, t := range q.Tables[1:] {
			t.requestDescription()
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = ErrMustBypass // an analytical query may exceed loadTimeout
	}
	if sqldriver.IsSchemaMismatch(err) || sqldriver.IsMySQLError(err, sqldriver.MySQLSyntaxError) {
		err = ErrMustBypass // the message would quote the text with the guard's condition
	}
	if err != nil {
		return nil, err
	}
	return map[string]string{keys[0]: set.Encode()}, nil
}
