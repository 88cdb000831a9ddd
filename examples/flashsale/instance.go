package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache"
)

const (
	poolSize = 32
	maxLoads = 4
)

// instance is one copy of the shop's server, with or without the plugin.
type instance struct {
	db           *gorm.DB
	pool         *sql.DB
	queryCounter *queryCounter

	// These are nil without the plugin.
	cache  *gormcache.Cache
	client *redis.Client
	dialer *faultDialer
}

func (s *shop) openPlain() (*instance, error) {
	inst := &instance{queryCounter: &queryCounter{Connector: s.database.connector}}
	inst.pool = sql.OpenDB(inst.queryCounter)
	inst.pool.SetMaxOpenConns(poolSize)
	inst.pool.SetMaxIdleConns(poolSize)
	var err error
	inst.db, err = gorm.Open(s.database.dialector(inst.pool), &gorm.Config{
		Logger:         logger.Discard,
		NamingStrategy: schema.NamingStrategy{TablePrefix: s.database.tablePrefix},
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("connecting to %s: %w", s.database.name, err), inst.close())
	}
	return inst, nil
}

func (s *shop) openCached(ctx context.Context) (*instance, error) {
	inst, err := s.openPlain()
	if err != nil {
		return nil, err
	}
	inst.client, inst.dialer = s.redis.connect()
	s.instanceCount++
	inst.cache = gormcache.New(gormcache.Config{
		Redis:     inst.client,
		Namespace: fmt.Sprint(s.id, "_", s.instanceCount), // each run starts with an empty cache
		Models:    []any{&Product{}, &Offer{}},
		MaxLoads:  maxLoads,
		Logger:    slog.New(slog.DiscardHandler),
	})
	if err := inst.db.Use(inst.cache); err != nil {
		return nil, errors.Join(err, inst.close())
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := inst.cache.Ready(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("waiting for the cache: %w", err), inst.close())
	}
	return inst, nil
}

// withInstancePair calls f with a new instance without the plugin and a new one with it.
func (s *shop) withInstancePair(ctx context.Context, f func(plain, cached *instance) error) error {
	plain, err := s.openPlain()
	if err != nil {
		return err
	}
	cached, err := s.openCached(ctx)
	if err != nil {
		return errors.Join(err, plain.close())
	}
	return errors.Join(f(plain, cached), cached.close(), plain.close())
}

func (inst *instance) close() (err error) {
	if inst.cache != nil {
		err = errors.Join(inst.cache.Close(), inst.client.Close())
	}
	return errors.Join(err, inst.pool.Close())
}

// warm loads the first n rows of model, if there is a cache to load them into.
func (inst *instance) warm(ctx context.Context, model any, n int) error {
	if inst.cache == nil {
		return nil
	}
	var keys []any
	for _, id := range makeIDs(n) {
		keys = append(keys, id)
	}
	return inst.cache.Warm(ctx, inst.db.Model(model), gormcache.WarmOptions{Keys: keys})
}

// The shop's calls follow. They are the same with and without the plugin, and
// each checks its answer.

func (inst *instance) viewProduct(id int64) error {
	var p Product
	err := inst.db.First(&p, id).Error
	if id <= productCount {
		return checkPrice(id, p.Price, err)
	}
	if errors.Is(err, gorm.ErrRecordNotFound) {
		return nil
	}
	return errors.Join(err, fmt.Errorf("product %d was not reported missing", id))
}

func (inst *instance) viewOffer(id int64) error {
	var o Offer
	err := inst.db.First(&o, id).Error
	return checkPrice(id, o.Price, err)
}

func checkPrice(id, price int64, err error) error {
	if err == nil && price != getPrice(id) {
		return fmt.Errorf("row %d has the price %d, not %d", id, price, getPrice(id))
	}
	return err
}

func (inst *instance) buy(id int64) error {
	return inst.db.Model(&Product{ID: id}).Update("sold", gorm.Expr("sold + 1")).Error
}

// buyAndCheck fails if a read after the purchase does not show it.
func (inst *instance) buyAndCheck(id int64) error {
	var before, after Product
	if err := errors.Join(inst.db.First(&before, id).Error, inst.buy(id), inst.db.First(&after, id).Error); err != nil {
		return err
	}
	if after.Sold <= before.Sold {
		return fmt.Errorf("product %d was stale after a purchase", id)
	}
	return nil
}
