package metadata

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/bypass"
	"github.com/gormcache/gormcache/internal/policy"
	"github.com/gormcache/gormcache/internal/scan"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/internal/stats"
	"github.com/gormcache/gormcache/invalidation"
	"github.com/gormcache/gormcache/keying"
)

// maxTablesPerModel bounds the tables that one model is cached in, through Table(...).
const maxTablesPerModel = 10_000

// ModelOptions configures Models.
type ModelOptions struct {
	Pools *Pools
	// Cache holds the entries of the database called DatabaseName.
	Cache        *guards.Cache
	DatabaseName string
	// HasNamespace is set if Config.Namespace stands for the database's name and server.
	HasNamespace bool
	// SeparatesDatabases is set if each database has its own invalidation client.
	SeparatesDatabases bool
	// Tags holds the tags that Config.Models gives.
	Tags    map[reflect.Type]string
	Scanner *scan.Scanner
	Stats   *stats.Set
}

// Models holds the models seen so far, which the program's types bound, for one database.
type Models struct {
	ModelOptions
	// bySchema is copied on write, under mu: every read looks there.
	bySchema atomic.Pointer[map[*schema.Schema]*Model]
	mu       sync.Mutex
	// queryModels maps a table's name to a *Model whose tag has queries.
	queryModels       sync.Map
	registeredSymbols registeredSymbols
}

// A Model is a Go type that GORM has parsed.
type Model struct {
	TableName sqltext.Name
	Policy    *policy.Policy // nil if it is not cached
	TagErr    error
	Stats     *stats.Table // nil without a tag
	// DefaultBinder is that of its own table in the default source, or nil.
	DefaultBinder *Binder

	models      *Models
	schema      *schema.Schema
	isValidKey  func(string) bool
	logTagError sync.Once

	mu      sync.RWMutex
	binders map[binderKey]*Binder
}

type binderKey struct {
	source *Source
	name   sqltext.Name
}

// NewModels returns an empty set of models.
func NewModels(options ModelOptions) *Models {
	ms := &Models{ModelOptions: options}
	ms.bySchema.Store(&map[*schema.Schema]*Model{})
	return ms
}

// GetModel returns the model with GORM's schema s, and adds it if necessary.
func (ms *Models) GetModel(s *schema.Schema) *Model {
	if known := (*ms.bySchema.Load())[s]; known != nil {
		return known
	}
	m := ms.newModel(s)
	if known := ms.addModel(m); known != m || m.Policy == nil {
		return known
	}
	if m.Policy.Queries {
		ms.queryModels.LoadOrStore(m.TableName.Table, m)
	}
	// A query may join tables whose models have not been read yet.
	s.Relationships.Mux.RLock()
	var related []*schema.Schema
	for _, relation := range s.Relationships.Relations {
		related = append(related, relation.FieldSchema, relation.JoinTable)
	}
	s.Relationships.Mux.RUnlock()
	for _, other := range related {
		if other != nil {
			ms.GetModel(other)
		}
	}
	return m
}

// addModel returns m, unless another model was added for its schema first.
func (ms *Models) addModel(m *Model) *Model {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	bySchema := map[*schema.Schema]*Model{m.schema: m}
	maps.Copy(bySchema, *ms.bySchema.Load())
	ms.bySchema.Store(&bySchema)
	return bySchema[m.schema]
}

func (ms *Models) newModel(s *schema.Schema) *Model {
	m := &Model{models: ms, schema: s, TableName: sqltext.SplitName(s.Table), binders: map[binderKey]*Binder{}}
	tag, hasTag, err := policy.FindTag(s.ModelType)
	if configured, isListed := ms.Tags[s.ModelType]; isListed && (!hasTag && err == nil || configured != "") {
		tag, hasTag, err = cmp.Or(configured, "on"), true, nil
	}
	if err == nil && hasTag {
		m.Policy, err = policy.Parse(s.Name, tag)
	}
	if m.TagErr = err; m.Policy != nil || err != nil {
		m.Stats = ms.Stats.GetTable(invalidation.GetStatsName((&keying.Table{Name: m.TableName.Table}).ID()))
	}
	if m.Policy == nil {
		return m
	}
	if validator, ok := reflect.New(s.ModelType).Interface().(interface{ ValidCacheKey(string) bool }); ok {
		m.isValidKey = validator.ValidCacheKey
	}
	if ms.Pools.defaultSource != nil {
		m.DefaultBinder = m.GetBinder(ms.Pools.defaultSource, m.TableName)
	}
	return m
}

// FindQueryModel returns a model of the table whose tag has queries, or nil.
func (ms *Models) FindQueryModel(table string) *Model {
	value, _ := ms.queryModels.Load(table)
	m, _ := value.(*Model)
	return m
}

// IsTagged reports whether the model's reads are counted: it is cached, or its tag is invalid.
func (m *Model) IsTagged() bool { return m.Stats != nil }

// GetBypassReason says why no read of a tagged model can be cached, or "".
func (m *Model) GetBypassReason() bypass.Reason {
	switch cache := m.models.Cache; {
	case m.TagErr != nil:
		m.logTagError.Do(func() {
			cache.Logger.Error("gormcache: a model is not cached because its cache tag is invalid", "model", m.schema.Name, "error", m.TagErr)
		})
		return bypass.InvalidTag
	case cache.Client.IsClosed():
		return bypass.Closed
	case !m.Policy.Local && cache.Redis == nil:
		return bypass.NotLocal
	}
	return ""
}

// GetBinder returns the model's binder for a table, or nil if it has too many.
func (m *Model) GetBinder(source *Source, name sqltext.Name) *Binder {
	key := binderKey{source, name}
	m.mu.RLock()
	binder := m.binders[key]
	m.mu.RUnlock()
	if binder != nil {
		return binder
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.binders[key] == nil && len(m.binders) < maxTablesPerModel {
		m.binders[key] = &Binder{Model: m, Source: source, Name: name}
	}
	return m.binders[key]
}

// Check reports what is wrong with the model's tag, and with its table if that exists already.
func (m *Model) Check(ctx context.Context) error {
	if m.DefaultBinder == nil {
		return m.TagErr
	}
	binding := m.DefaultBinder.Rebind(ctx)
	if binding.Table == nil {
		m.DefaultBinder.current.Store(nil) // a migration may be about to create it
	}
	return binding.Err
}

// WaitUntilReady waits until the tables of the models seen so far are cached.
func (ms *Models) WaitUntilReady(ctx context.Context) error {
	var failures []error
	for _, m := range *ms.bySchema.Load() {
		if m.DefaultBinder == nil {
			continue
		}
		binding := m.DefaultBinder.GetCachedBinding()
		if !binding.IsRegistered || m.DefaultBinder.isSuperseded(binding) {
			binding = m.DefaultBinder.Rebind(ctx)
		}
		if failures = append(failures, binding.Err); binding.IsRegistered {
			failures = append(failures, binding.Table.WaitUntilReady(ctx))
		}
	}
	return errors.Join(append(failures, ctx.Err())...)
}
