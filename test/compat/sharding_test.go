package compat

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

type shardKey struct{}

// shardingPool sends statements on items to the table that the context names.
type shardingPool struct{ gorm.ConnPool }

func rewriteTableName(ctx context.Context, text string) string {
	if table, ok := ctx.Value(shardKey{}).(string); ok {
		return strings.ReplaceAll(text, "items", table)
	}
	return text
}

func (p *shardingPool) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	return p.ConnPool.ExecContext(ctx, rewriteTableName(ctx, text), args...)
}

func (p *shardingPool) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	return p.ConnPool.QueryContext(ctx, rewriteTableName(ctx, text), args...)
}

func (p *shardingPool) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	return p.ConnPool.QueryRowContext(ctx, rewriteTableName(ctx, text), args...)
}

// shardingPlugin wraps each statement's pool. As with gorm.io/sharding, the wrapper always implements the
// transaction interfaces, whether or not a transaction is open.
type shardingPlugin struct{}

type alwaysTransaction struct{ shardingPool }

func (p *alwaysTransaction) BeginTx(ctx context.Context, options *sql.TxOptions) (gorm.ConnPool, error) {
	if pool, ok := p.ConnPool.(gorm.ConnPoolBeginner); ok {
		return pool.BeginTx(ctx, options)
	}
	return p, nil
}

func (p *alwaysTransaction) Commit() error   { return p.end(gorm.TxCommitter.Commit) }
func (p *alwaysTransaction) Rollback() error { return p.end(gorm.TxCommitter.Rollback) }

// end leaves the user's own transaction open, which it knows by its type.
func (p *alwaysTransaction) end(finish func(gorm.TxCommitter) error) error {
	_, isCallerOwned := p.ConnPool.(*sql.Tx)
	if tx, ok := p.ConnPool.(gorm.TxCommitter); ok && !isCallerOwned {
		return finish(tx)
	}
	return nil
}

func (shardingPlugin) Name() string { return "sharding" }

func (shardingPlugin) Initialize(db *gorm.DB) error {
	wrap := func(db *gorm.DB) { db.Statement.ConnPool = &alwaysTransaction{shardingPool{db.Statement.ConnPool}} }
	c := db.Callback()
	return errors.Join(
		c.Create().Before("*").Register("sharding", wrap), c.Query().Before("*").Register("sharding", wrap),
		c.Update().Before("*").Register("sharding", wrap), c.Delete().Before("*").Register("sharding", wrap),
		c.Row().Before("*").Register("sharding", wrap), c.Raw().Before("*").Register("sharding", wrap))
}

// verifyShards uses db, whose statements are rewritten, beside an instance whose are not.
func verifyShards(t *testing.T, db *gorm.DB, d *testenv.Database, r *testenv.Redis) {
	plain := seedDatabase(t, d, "unsharded")
	for _, table := range []string{"items_a", "items_b"} {
		require.NoError(t, plain.Table(table).AutoMigrate(&Item{}))
		require.NoError(t, plain.Table(table).Create(&Item{Name: table}).Error)
	}
	in := func(table string) *gorm.DB { return db.WithContext(context.WithValue(t.Context(), shardKey{}, table)) }
	peer, counter := startInstance(t, d, r)

	check := func(unsharded, a string) {
		t.Helper()
		for range 2 {
			requireCachedName(t, unsharded, peer, counter)
			require.Equal(t, a, readItemName(t, in("items_a")))
			require.Equal(t, "items_b", readItemName(t, in("items_b")))
			require.Equal(t, unsharded, readItemName(t, db))
		}
	}
	check("unsharded", "items_a")
	require.NoError(t, renameItem(in("items_a"), "updated"))
	check("unsharded", "updated")
	require.NoError(t, in("items_a").Exec("UPDATE items SET name = 'raw'").Error)
	check("unsharded", "raw")

	// A write that the pool leaves as it is still reaches the other instance.
	require.NoError(t, renameItem(db, "passed on"))
	check("passed on", "raw")
	require.NoError(t, db.Exec("UPDATE items SET name = 'raw'").Error)
	check("raw", "raw")
}

func TestPluginThatRewritesTables(t *testing.T) {
	runOnDatabasesInBothOrders(t, func(t *testing.T, d *testenv.Database, r *testenv.Redis, use registerPlugins) {
		db, _ := d.Open(t)
		use(db, newCache(t, r), shardingPlugin{})
		verifyShards(t, db, d, r)

		peer, counter := startInstance(t, d, r)
		requireCachedName(t, "raw", peer, counter)
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			defer func() { require.Equal(t, "raw", readItemName(t, peer)) }()
			return renameItem(tx, "committed")
		}))
		requireCachedName(t, "committed", peer, counter)

		tx := db.Begin()
		require.NoError(t, renameItem(tx, "rolled back"))
		require.NoError(t, tx.Rollback().Error)
		requireCachedName(t, "committed", peer, counter)
	})
}

func TestPoolThatRewritesTables(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		db, err := d.OpenOn(&shardingPool{newResolverPool(t, d).pool})
		require.NoError(t, err)
		r := testenv.NewRedis(t)
		require.NoError(t, db.Use(newCache(t, r)))
		verifyShards(t, db, d, r)
	})
}
