package catalog

import (
	"context"
	"sync"
	"time"

	"github.com/gormcache/gormcache/internal/sqltext"
)

// maxSnapshotAge bounds how long a change that no version reflects goes unnoticed,
// such as another program's DDL that was still running on MySQL when the snapshot was read.
const maxSnapshotAge = 30 * time.Second

// A Catalog describes the tables that one pool reaches. It reads the database-wide
// definitions once for all of them, so that a description costs the same however many
// tables there are. It is safe for concurrent use.
type Catalog struct {
	dialect  sqltext.Dialect
	declared Declared

	sqliteMaster sqliteMasterIndex

	mu          sync.Mutex
	lastVersion version
	current     *snapshot
	// loading is not nil while a snapshot is being read, and is closed afterwards.
	loading   chan struct{}
	loadCount uint64
}

// A snapshot is the database-wide graph, and the state observed before it was read.
type snapshot struct {
	graph      *graph
	generation uint64
	checksum   string
	loadNumber uint64
	readAt     time.Time
}

// New returns a Catalog that has read nothing yet.
func New(d sqltext.Dialect, declared Declared) *Catalog {
	return &Catalog{dialect: d, declared: declared}
}

// getSnapshot returns a fork of a graph that was read after the call began, or that neither
// request.Generation nor the database's version shows to be outdated.
func (c *Catalog) getSnapshot(ctx context.Context, reader dialectReader, request Request) (*graph, error) {
	c.mu.Lock()
	previous, earlierLoads := c.lastVersion, c.loadCount
	c.mu.Unlock()
	latest, err := reader.readVersion(ctx, previous)
	if err != nil {
		return nil, err
	}
	for onWait := request.OnSnapshotWait; ; onWait = nil {
		c.mu.Lock()
		if latest.readAt.After(c.lastVersion.readAt) {
			c.lastVersion = latest
		}
		s, loading := c.current, c.loading
		if s != nil && (s.loadNumber > earlierLoads || s.isCurrent(request.Generation, latest)) {
			c.mu.Unlock()
			return s.fork(latest), nil
		}
		if loading == nil {
			c.loading, c.loadCount = make(chan struct{}), c.loadCount+1
			s = &snapshot{generation: request.Generation, checksum: latest.checksum, loadNumber: c.loadCount, readAt: time.Now()}
		}
		c.mu.Unlock()

		if onWait != nil {
			defer onWait()()
		}
		if loading == nil {
			if err := c.loadSnapshot(ctx, reader, s); err != nil {
				return nil, err
			}
			return s.fork(latest), nil
		}
		select {
		case <-loading:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *snapshot) fork(latest version) *graph {
	g := s.graph.fork()
	g.newestObjects = latest.newestObjects
	return g
}

func (s *snapshot) isCurrent(generation uint64, latest version) bool {
	return s.generation == generation && s.checksum == latest.checksum && s.checksum != "" && time.Since(s.readAt) < maxSnapshotAge
}

// loadSnapshot sets s.graph and publishes s, and wakes the waiters on failure too.
func (c *Catalog) loadSnapshot(ctx context.Context, reader dialectReader, s *snapshot) error {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if s.graph != nil {
			c.current = s
		}
		close(c.loading)
		c.loading = nil
	}()
	g := newGraph(c.dialect, c.declared)
	if err := reader.addGlobalDefinitions(ctx, g); err != nil {
		return err
	}
	g.buildIndexes()
	s.graph = g
	return nil
}
