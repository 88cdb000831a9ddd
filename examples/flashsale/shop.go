package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
)

// Product is cached for ten minutes, and a Bloom filter answers for ids that
// do not exist. The tag is all that the cache asks of a model.
type Product struct {
	ID    int64 `cache:"ttl:10m;bloom"`
	Name  string
	Price int64
	Sold  int64
}

// Offer lives for one to two seconds, so that a drill can watch it expire.
type Offer struct {
	ID    int64 `cache:"ttl:1s;jitter:100%"`
	Price int64
}

const (
	productCount = 2000
	offerCount   = 1000
	popularCount = 200 // the products that most shoppers look at
)

func getPrice(id int64) int64 { return 100 + id*37%9900 }

// shop is the servers and the rows, which all its instances share.
type shop struct {
	id            string // random, so that nothing of anyone else's has our names
	database      *database
	redis         *redisServer
	admin         *instance
	instanceCount int
}

func openShop(ctx context.Context, o options) (_ *shop, err error) {
	s := &shop{id: "flashsale_" + strings.ToLower(rand.Text()[:8])}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	if s.database, err = newDatabase(o, s.id); err != nil {
		return nil, err
	}
	if s.redis, err = newRedisServer(ctx, o.redis); err != nil {
		return nil, err
	}
	if s.admin, err = s.openPlain(); err != nil {
		return nil, err
	}
	if err := s.createTables(ctx); err != nil {
		return nil, fmt.Errorf("creating the shop's tables: %w", err)
	}
	return s, nil
}

func (s *shop) createTables(ctx context.Context) error {
	db := s.admin.db.WithContext(ctx)
	if err := db.Migrator().CreateTable(&Product{}, &Offer{}); err != nil {
		return err
	}
	var allProducts []Product
	for _, id := range makeIDs(productCount) {
		allProducts = append(allProducts, Product{ID: id, Name: fmt.Sprint("Product ", id), Price: getPrice(id)})
	}
	var allOffers []Offer
	for _, id := range makeIDs(offerCount) {
		allOffers = append(allOffers, Offer{ID: id, Price: getPrice(id)})
	}
	return errors.Join(db.CreateInBatches(allProducts, 50).Error, db.CreateInBatches(allOffers, 50).Error)
}

// makeIDs counts from 1 to n.
func makeIDs(n int) []int64 {
	all := make([]int64, n)
	for i := range all {
		all[i] = int64(i + 1)
	}
	return all
}

func (s *shop) close() (err error) {
	if s.admin != nil {
		err = errors.Join(s.admin.db.Migrator().DropTable(&Product{}, &Offer{}), s.admin.close())
	}
	if s.redis != nil {
		err = errors.Join(err, s.redis.close(s.id))
	}
	if s.database != nil {
		err = errors.Join(err, s.database.close())
	}
	return err
}
