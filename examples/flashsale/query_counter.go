package main

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

// queryCounter counts SELECTs at the driver, below both GORM and the cache, and can add latency to them.
type queryCounter struct {
	driver.Connector

	mu                     sync.Mutex
	delay                  time.Duration
	queries, running, peak int
}

// reset starts counting afresh, with delay added to each query.
func (m *queryCounter) reset(delay time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.delay, m.queries, m.peak = delay, 0, 0
}

// getCounts returns the number of queries, and the most that ran at once.
func (m *queryCounter) getCounts() (queries, peak int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.queries, m.peak
}

// begin counts and delays a query, and returns the function that marks its end.
func (m *queryCounter) begin() (end func()) {
	m.mu.Lock()
	m.queries++
	m.running++
	m.peak = max(m.peak, m.running)
	delay := m.delay
	m.mu.Unlock()
	time.Sleep(delay)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.running--
	}
}

func (m *queryCounter) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := m.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	full, ok := conn.(fullConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("cannot count the queries of a %T", conn), conn.Close())
	}
	return countedConn{full, m}, nil
}

// fullConn is what all three drivers' connections can do.
type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

type countedConn struct {
	fullConn
	counter *queryCounter
}

// QueryContext sees each query once, even if the driver then asks for it to be
// prepared. The cache's reads of the catalog start with a comment.
func (c countedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if strings.HasPrefix(query, "SELECT") {
		defer c.counter.begin()()
	}
	return c.fullConn.QueryContext(ctx, query, args)
}

// CheckNamedValue keeps the driver's own conversion of arguments.
func (c countedConn) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := c.fullConn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}
