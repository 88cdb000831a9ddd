package testenv

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
)

func TestMain(m *testing.M) {
	if os.Getenv(orphanVariable) != "" {
		exitWithoutStoppingServers()
	}
	Main(m)
}

type note struct {
	ID   uint64
	Text string
}

func openNotes(t *testing.T, d *Database, config *gorm.Config) (*gorm.DB, *Counter) {
	t.Helper()
	db, counter := d.Open(t, config)
	require.NoError(t, db.AutoMigrate(&note{}))
	require.NoError(t, db.AutoMigrate(&note{}), "the second run reads column types")
	require.NoError(t, db.Save(&note{1, "old"}).Error)
	counter.Reset()
	return db, counter
}

func TestEachStatementCountsOnce(t *testing.T) {
	EachDatabase(t, func(t *testing.T, d *Database) {
		for _, prepare := range []bool{false, true} {
			db, counter := openNotes(t, d, &gorm.Config{PrepareStmt: prepare})
			for range 2 {
				require.NoError(t, db.First(&note{}, 1).Error)
			}
			require.NoError(t, db.Raw("/* hint */ select * from notes").Scan(&note{}).Error)
			require.NoError(t, db.Raw(catalogMarker+" SELECT * FROM notes WHERE id = ?", 1).Scan(&note{}).Error)
			require.NoError(t, db.Model(&note{ID: 1}).Update("text", "new").Error)
			require.Equal(t, 3, counter.Queries())
			require.Equal(t, 1, counter.CatalogQueries())
			require.Len(t, counter.Statements(), 4)
		}
	})
}

func TestCountingPreservesResults(t *testing.T) {
	EachDatabase(t, func(t *testing.T, d *Database) {
		openNotes(t, d, nil)
		c, err := newConnector(d.Kind, d.DSN)
		require.NoError(t, err)
		counted, _, err := d.Pool()
		require.NoError(t, err)
		getResults := func(pool *sql.DB) (all []any) {
			defer func() { require.NoError(t, pool.Close()) }()
			db, err := d.OpenOn(pool)
			require.NoError(t, err)
			// Only a driver's own NamedValueChecker takes the large one.
			for _, id := range []uint64{1, 1 << 63} {
				rows, err := db.Raw("SELECT * FROM notes WHERE id = ?", id).Rows()
				if err != nil {
					all = append(all, err.Error())
					continue
				}
				types, err := rows.ColumnTypes()
				require.NoError(t, err)
				all = append(all, types, rows.Next(), rows.Err(), rows.Close())
			}
			return all
		}
		require.Equal(t, getResults(sql.OpenDB(c)), getResults(counted))
	})
}

func TestHooksBlockAndFailStatements(t *testing.T) {
	EachDatabase(t, func(t *testing.T, d *Database) {
		db, counter := openNotes(t, d, nil)
		text := func() string {
			var n note
			require.NoError(t, db.First(&n, 1).Error)
			return n.Text
		}
		done := make(chan error)
		update := func(to string) { done <- db.Model(&note{ID: 1}).Update("text", to).Error }
		injectedErr := errors.New("refused")

		hold := counter.HoldBefore(t, Statement.IsCommit)
		go update("lost")
		hold.Wait()
		require.Equal(t, "old", text())
		hold.Fail(injectedErr)
		require.ErrorIs(t, <-done, injectedErr)
		require.Equal(t, "old", text())

		hold = counter.HoldAfter(t, Statement.IsCommit)
		go update("new")
		hold.Wait()
		require.Equal(t, "new", text())
		hold.Release()
		require.NoError(t, <-done)

		remove := counter.After(func(context.Context, Statement) error { return injectedErr })
		require.ErrorIs(t, db.Find(&[]note{}).Error, injectedErr)
		remove()
		require.Equal(t, "new", text())
	})
}

func TestServerKeepsCommitsOverRestart(t *testing.T) {
	EachDatabase(t, func(t *testing.T, d *Database) {
		openNotes(t, d, nil)
		s, err := getSharedServer(d.Kind)
		require.NoError(t, err)
		require.NoError(t, s.Restart())
		db, _ := d.Open(t)
		require.NoError(t, db.First(&note{}, 1).Error)
	})
}

func TestRedisRestartsFromItsSnapshot(t *testing.T) {
	r, ctx := NewRealRedis(t, "--maxmemory", "8000000"), t.Context()
	client := r.Client(t)
	require.NoError(t, client.Set(ctx, "k", "saved", 0).Err())
	require.NoError(t, client.Save(ctx).Err())
	require.NoError(t, client.Set(ctx, "k", "lost", 0).Err())
	require.NoError(t, r.Restart())
	require.Equal(t, "saved", client.Get(ctx, "k").Val())
	require.Equal(t, "8000000", client.ConfigGet(ctx, "maxmemory").Val()["maxmemory"])
}

func TestOnlyAMissingServerOutsideCISkips(t *testing.T) {
	const variable = "GORMCACHE_TEST_NOTHING"
	_, missing := findProgram(variable, "gormcache-no-such-server")
	t.Setenv("CI", "")
	require.True(t, shouldSkip(missing))

	t.Setenv(variable, "gormcache-no-such-server")
	_, misnamed := findProgram(variable, "go")
	require.ErrorContains(t, misnamed, variable)
	require.False(t, shouldSkip(misnamed))

	t.Setenv("CI", "true")
	require.False(t, shouldSkip(missing))
}
