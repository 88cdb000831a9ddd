package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/livepage"
)

const baselineDuration, faultDuration = 10 * time.Second, 10 * time.Second

// serve shows the live page of one instance, which it puts through the drills
// in turn until ctx ends.
func serve(ctx context.Context, out printer, s *shop, port int) (err error) {
	inst, err := s.openCached(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, inst.close()) }()
	if err := inst.warm(ctx, &Product{}, popularCount); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w; choose another -port", err)
	}
	out.printf("The live page is at http://%s/ until you press Ctrl-C.\n", listener.Addr())

	server := &http.Server{Handler: livepage.Handler(inst.cache), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		_, err := repeat(ctx, 500*time.Millisecond, func() error { return runBypassedReads(inst) })
		return err
	})
	group.Go(func() error {
		for i := 0; ctx.Err() == nil; i++ {
			runDrillPhase(ctx, out, inst, drills[i%len(drills)])
		}
		return server.Close()
	})
	return group.Wait()
}

// runDrillPhase runs normal traffic for baselineDuration, and then d's fault for faultDuration.
func runDrillPhase(ctx context.Context, out printer, inst *instance, d drill) {
	ctx, stop := context.WithTimeout(ctx, baselineDuration+faultDuration)
	defer stop()
	target := &drillTarget{instance: inst}
	inst.queryCounter.reset(d.queryTime)
	var traffic sync.WaitGroup
	traffic.Go(func() { target.runLoad(ctx, d, saleLoad) })
	out.printf("%s  Ordinary traffic.\n", time.Now().Format(time.TimeOnly))
	if sleepContext(ctx, baselineDuration) {
		out.printf("%s  %s\n", time.Now().Format(time.TimeOnly), d.description)
		target.injectFault(ctx, d, saleLoad)
	}
	traffic.Wait()
	inst.dialer.reconnect()
	if err := target.counter.firstError.Load(); err != nil {
		out.printf("%d calls failed, the first with: %v\n", target.counter.failures.Load(), *err)
	}
}

// runBypassedReads makes a purchase, and some of the reads that a cache must leave to
// the database, so that the page has reasons to show.
func runBypassedReads(inst *instance) error {
	id := 1 + rand.Int64N(popularCount)
	return errors.Join(
		inst.buy(id),
		inst.db.Transaction(func(tx *gorm.DB) error { return tx.First(&Product{}, id).Error }),
		inst.db.Where("price < ?", 500).Limit(10).Find(&[]Product{}).Error,
		inst.db.WithContext(gormcache.Bypass(context.Background())).First(&Offer{}, id).Error,
	)
}
