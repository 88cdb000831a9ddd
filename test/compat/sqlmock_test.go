package compat

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// mockDialect is a driver and the exact SQL that GORM sends through it.
type mockDialect struct {
	open                func(*sql.DB) gorm.Dialector
	first, list, update string
}

var mockDialects = map[string]mockDialect{
	"postgres": {
		open:   func(pool *sql.DB) gorm.Dialector { return postgres.New(postgres.Config{Conn: pool}) },
		first:  `SELECT * FROM "items" WHERE "items"."id" = $1 ORDER BY "items"."id" LIMIT $2`,
		list:   `SELECT * FROM "items" WHERE name = $1`,
		update: `UPDATE "items" SET "name"=$1 WHERE "id" = $2`,
	},
	"mysql": {
		open: func(pool *sql.DB) gorm.Dialector {
			return mysql.New(mysql.Config{Conn: pool, SkipInitializeWithVersion: true})
		},
		first:  "SELECT * FROM `items` WHERE `items`.`id` = ? ORDER BY `items`.`id` LIMIT ?",
		list:   "SELECT * FROM `items` WHERE name = ?",
		update: "UPDATE `items` SET `name`=? WHERE `id` = ?",
	},
}

// runStrictMockTest is a user's test that ignores the cache: each statement is expected exactly and in
// order, and the same read returns different rows.
func runStrictMockTest(t *testing.T, d mockDialect, plugins ...gorm.Plugin) {
	var statementCount int
	pool, mock, err := sqlmock.New(sqlmock.QueryMatcherOption(sqlmock.QueryMatcherFunc(func(expected, actual string) error {
		// The cache could ignore an error from its own query, so the matcher reports it.
		statementCount++
		err := sqlmock.QueryMatcherEqual.Match(expected, actual)
		if err != nil {
			t.Error(err)
		}
		return err
	})))
	require.NoError(t, err)
	row := func(name string) *sqlmock.Rows { return sqlmock.NewRows([]string{"id", "name"}).AddRow(1, name) }
	errInjected := errors.New("broken")
	mock.ExpectQuery(d.first).WithArgs(1, 1).WillReturnRows(row("one"))
	mock.ExpectQuery(d.first).WithArgs(1, 1).WillReturnRows(row("two"))
	mock.ExpectQuery(d.first).WithArgs(1, 1).WillReturnRows(sqlmock.NewRows(nil))
	mock.ExpectQuery(d.first).WithArgs(1, 1).WillReturnError(errInjected)
	mock.ExpectQuery(d.list).WithArgs("one").WillReturnRows(row("one")).RowsWillBeClosed()
	mock.ExpectBegin()
	mock.ExpectExec(d.update).WithArgs("new", 1).WillReturnResult(sqlmock.NewResult(0, 1))
	mock.ExpectCommit()
	mock.ExpectBegin()
	mock.ExpectExec(d.update).WithArgs("lost", 1).WillReturnError(errInjected)
	mock.ExpectRollback()
	mock.ExpectExec("DELETE FROM items").WillReturnResult(sqlmock.NewResult(0, 3))
	mock.ExpectClose()

	db, err := gorm.Open(d.open(pool), &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	for _, plugin := range plugins {
		require.NoError(t, db.Use(plugin))
	}
	require.Equal(t, "one", readItemName(t, db))
	require.Equal(t, "two", readItemName(t, db))
	require.ErrorIs(t, db.First(&Item{}, 1).Error, gorm.ErrRecordNotFound)
	require.Equal(t, errInjected, db.First(&Item{}, 1).Error)
	var items []Item
	require.NoError(t, db.Find(&items, "name = ?", "one").Error)
	require.Equal(t, []Item{{ID: 1, Name: "one"}}, items)
	require.NoError(t, renameItem(db, "new"))
	require.Equal(t, errInjected, db.Transaction(func(tx *gorm.DB) error { return renameItem(tx, "lost") }))
	require.EqualValues(t, 3, db.Exec("DELETE FROM items").RowsAffected)
	require.NoError(t, pool.Close())
	require.NoError(t, mock.ExpectationsWereMet())
	require.Equal(t, 8, statementCount)
}

func TestStrictMockPassesUnchanged(t *testing.T) {
	for name, d := range mockDialects {
		t.Run(name, func(t *testing.T) {
			t.Run("without the cache", func(t *testing.T) { runStrictMockTest(t, d) })
			t.Run("with Redis", func(t *testing.T) { runStrictMockTest(t, d, newCache(t, testenv.NewRedis(t), &Note{})) })
			t.Run("SingleProcess", func(t *testing.T) {
				cache := gormcache.New(gormcache.Config{SingleProcess: true})
				runStrictMockTest(t, d, cache)
				require.NoError(t, cache.Close())
			})
		})
	}
}
