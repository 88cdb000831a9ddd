package acceptance

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestDirectWritesInConnection(t *testing.T) {
	const update = "UPDATE items SET stock = stock + 1 WHERE id = 1"
	ctx := t.Context()
	writes := map[string]func(conn *sql.Conn) error{
		"Exec": func(conn *sql.Conn) error { _, err := conn.ExecContext(ctx, update); return err },
		"Query": func(conn *sql.Conn) error {
			rows, err := conn.QueryContext(ctx, update)
			if err != nil {
				return err
			}
			for rows.Next() {
			}
			return errors.Join(rows.Err(), rows.Close())
		},
		"Prepare": func(conn *sql.Conn) error {
			stmt, err := conn.PrepareContext(ctx, update)
			if err != nil {
				return err
			}
			defer stmt.Close()
			_, err = stmt.ExecContext(ctx)
			return err
		},
		"BeginTx": func(conn *sql.Conn) error {
			tx, err := conn.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			_, err = tx.ExecContext(ctx, update)
			return errors.Join(err, tx.Commit())
		},
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader := startWarmReader(t, f)
		for _, prepare := range []bool{false, true} {
			writer := f.startInstanceWith(t, instanceOptions{gorm: gorm.Config{PrepareStmt: prepare}})
			writer.limitPool(t, 1)
			for name, write := range writes {
				require.NoError(t, writer.Connection(func(tx *gorm.DB) error {
					before := getStock(t, reader.DB, 1)
					require.NoError(t, write(tx.Statement.ConnPool.(*sql.Conn)), name)
					require.Equal(t, before+1, getStock(t, reader.DB, 1), name)
					reader.requireCached(t, readFirst[item](1))
					reader.requireQueryCount(t, 0, readFirst[item](2))
					return nil
				}))
			}
			pool, err := writer.DB.DB()
			require.NoError(t, err)
			require.Equal(t, 1, pool.Stats().MaxOpenConnections)
			require.Zero(t, pool.Stats().InUse)
		}
	})
}

func TestConnectionReturnsTheDriversResults(t *testing.T) {
	inConnection := func(r read) read {
		return func(db *gorm.DB) (result readResult) {
			require.NoError(t, db.Connection(func(tx *gorm.DB) error { result = r(tx); return nil }))
			return result
		}
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		inst := f.startInstance(t)
		inst.requireConsistent(t,
			inConnection(readFirst[item](1)),
			inConnection(newRead(func(db *gorm.DB, rows *[]map[string]any) *gorm.DB { return db.Table("items").Order("id").Find(rows) })),
			inConnection(newRead(func(db *gorm.DB, n *int64) *gorm.DB { return db.Raw("SELECT name FROM items").Scan(n) })),
			inConnection(newValueRead(func(db *gorm.DB) (names []string, err error) {
				err = db.Raw(selectByDialect(f, "SELECT 1", "SELECT ARRAY['a', 'b']", "SELECT 1")).Row().Scan(&names)
				return names, err
			})))
	})
}

func TestTableChangedFromAnotherDatabaseIsNotCached(t *testing.T) {
	for name, setUp := range map[string]string{
		"trigger": "CREATE TRIGGER sell AFTER DELETE ON OTHER.sales FOR EACH ROW UPDATE SHOP.items SET stock = stock - 1",
		"cascade": "ALTER TABLE SHOP.items ADD FOREIGN KEY (id) REFERENCES OTHER.sales (id) ON DELETE CASCADE",
	} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				other := newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis)
				createItems(t, f, 1)
				names := strings.NewReplacer("SHOP", f.plain.Migrator().CurrentDatabase(), "OTHER", other.plain.Migrator().CurrentDatabase())
				testenv.Execute(t, other.plain, "CREATE TABLE sales (id bigint PRIMARY KEY)", "INSERT INTO sales VALUES (1)", names.Replace(setUp))
				defer testenv.Execute(t, f.plain, "DROP TABLE items") // its foreign key would keep the other database from being dropped
				reader, writer := f.startInstance(t), other.startInstance(t)
				reader.requireConsistent(t, readFirst[item](1))
				testenv.Execute(t, writer.DB, "DELETE FROM sales")
				reader.requireConsistent(t, readFirst[item](1))
				require.Positive(t, reader.getTableStats(t).Bypasses["foreign_cause"])
			}, onlyMariaDB...)
		})
	}
}

func TestWritesToAnotherDatabase(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader := startWarmReader(t, f)
		config, err := gomysql.ParseDSN(f.DSN)
		require.NoError(t, err)
		other := newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis)
		createItems(t, other, 1)
		writer, table := other.startInstance(t), config.DBName+".items"
		update := "UPDATE " + table + " SET stock = stock + 1 WHERE id = 1"
		verifyAfterEachWrite(t, &instance{DB: writer.DB, fixture: f}, []writeStep{
			newSQLStep(update),
			newSQLStep("UPDATE items a JOIN " + table + " b ON a.id = b.id SET b.stock = b.stock + 1"),
			{"transaction", func(db *gorm.DB) error {
				return db.Transaction(func(tx *gorm.DB) error {
					defer reader.requireConsistent(t, readFirst[item](1))
					return tx.Exec(update).Error
				})
			}},
			{"manual transaction", func(db *gorm.DB) error {
				return db.Connection(func(tx *gorm.DB) error {
					testenv.Execute(t, tx, "BEGIN", update)
					reader.requireCached(t, readFirst[item](1))
					return tx.Exec("COMMIT").Error
				})
			}},
			{"USE", func(db *gorm.DB) error {
				return db.Connection(func(tx *gorm.DB) error {
					testenv.Execute(t, tx, "USE "+config.DBName)
					return tx.Exec("UPDATE items SET stock = stock + 1 WHERE id = 1").Error
				})
			}},
		}, reader.requireCached, readFirst[item](1))
	}, onlyMariaDB...)
}

func TestConnectionOfATransactionHandle(t *testing.T) {
	for _, prepare := range []bool{false, true} {
		t.Run(fmt.Sprint("prepare ", prepare), func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				reader := startWarmReader(t, f)
				tx := beginTransaction(t, f.startInstanceWith(t, instanceOptions{gorm: gorm.Config{PrepareStmt: prepare}}).DB)
				require.NoError(t, tx.Connection(func(conn *gorm.DB) error {
					_, err := conn.Statement.ConnPool.ExecContext(t.Context(), "UPDATE items SET stock = 1 WHERE id = 1")
					return err
				}))
				reader.requireConsistent(t, readFirst[item](1))
			}, onlyPostgres...)
		})
	}
}

func TestPreparedWriteInConnectionChecksItsArguments(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		f.startInstance(t).requireSameResult(t, newValueRead(func(db *gorm.DB) (any, error) {
			return nil, db.Connection(func(conn *gorm.DB) error {
				stmt, err := conn.Statement.ConnPool.PrepareContext(t.Context(), "UPDATE items SET stock = "+selectByDialect(f, "?", "$1", "?"))
				require.NoError(t, err)
				defer func() { require.NoError(t, stmt.Close()) }()
				_, err = stmt.ExecContext(t.Context())
				return err
			})
		}))
	})
}
