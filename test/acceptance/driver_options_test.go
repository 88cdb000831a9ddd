package acceptance

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

type tinyFlag struct {
	ID    int64 `cache:"queries"`
	Level driverValue
}

type tinyKey struct {
	ID driverValue `gorm:"primaryKey" cache:"bloom"`
}

func TestTinyInt1IsBool(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		testenv.Execute(t, f.plain, "CREATE TABLE tiny_flags (id bigint PRIMARY KEY, level tinyint(1) UNIQUE)",
			"INSERT INTO tiny_flags VALUES (1, 2), (2, 1), (3, 0)",
			"CREATE TABLE tiny_keys (id tinyint(1) PRIMARY KEY)", "INSERT INTO tiny_keys VALUES (0), (2)")
		reads := []read{readFirst[tinyFlag](1), readAll[tinyFlag]("id > ?", 0), readAll[tinyKey]([]int{0, 1, 2}), readFirst[tinyKey](1), readFirst[tinyKey](2)}
		for _, level := range []any{0, 1, 2, true} {
			reads = append(reads, readAll[tinyFlag]("id IN ? AND level = ?", []int{1, 2, 3}, level), readFirst[tinyFlag]("level = ?", level))
		}
		asBool, asNumber := f.withDSNOption(t, "tinyInt1IsBool=true").startInstance(t), f.startInstance(t)
		for _, inst := range []*instance{asBool, asNumber, asBool} {
			inst.requireConsistent(t, reads...)
			waitUntilCached(t, inst, reads[:2]...) // a Bloom scan may add a query at any time
		}
	}, onlyMariaDB...)
}

type optionRow struct {
	ID     int64 `cache:"queries"`
	Name   driverValue
	Moment driverValue
	Ratio  driverValue
}

// Each instance reads just after one with the default options has filled Redis.
func TestDriverOptionsShareNoWrongEntry(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		testenv.Execute(t, f.plain, "CREATE TABLE option_rows (id bigint PRIMARY KEY, name varchar(9), moment "+selectByDialect(f, "datetime", "timestamptz", "datetime(6)")+", ratio float4)",
			"INSERT INTO option_rows VALUES (1, '1', '2024-07-01 02:03:04.5', 0.123456789), (2, 'é', NULL, NULL)")
		moment := time.Date(2024, 7, 1, 2, 3, 4, 600_000_000, time.UTC)
		reads := []read{
			readFirst[optionRow](1), readFirst[optionRow](2), readAll[optionRow]("moment < ?", moment), readAll[optionRow]("name LIKE ?", "É"),
			readAll[optionRow]("id > ?", 0),
			newRead(func(db *gorm.DB, dest *[]driverValue) *gorm.DB {
				return db.Model(&optionRow{}).Where("id = ?", 1).Pluck("coalesce(?, name)", dest)
			}),
			readAll[optionRow]("'a' LIKE ? AND id > 0", "A"),
		}
		if f.isOneOf(onlyPostgres) {
			reads = append(reads, readAll[optionRow]("name >= ?", 1)) // an error in some exec modes
		}
		standard := f.startInstance(t)
		for _, option := range selectByDialect(f,
			[]string{"_time_format=sqlite", "_pragma=case_sensitive_like(1)"},
			[]string{"default_query_exec_mode=simple_protocol", "default_query_exec_mode=exec", "TimeZone=Asia/Tokyo", "default_query_exec_mode=exec extra_float_digits=-3"},
			[]string{"timeTruncate=1s", "parseTime=false", "loc=Asia%2FTokyo", "columnsWithAlias=true", "charset=latin1", "interpolateParams=true"},
		) {
			t.Log(option)
			optionFixture := f.withDSNOption(t, option)
			standard.requireConsistent(t, reads...)
			optionFixture.startInstance(t).requireConsistent(t, reads...)

			// Preparing changes the protocol under some options, so the oracle prepares too.
			optionFixture.plain = optionFixture.plain.Session(&gorm.Session{PrepareStmt: true})
			optionFixture.startInstanceWith(t, instanceOptions{gorm: gorm.Config{PrepareStmt: true}}).requireConsistent(t, reads...)
		}
	})
}

func TestNullInt64KeyInEveryQueryForm(t *testing.T) {
	type nullKeyedRow struct {
		ID sql.NullInt64 `gorm:"primaryKey" cache:"on"`
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		key := sql.NullInt64{Int64: 1, Valid: true}
		createTable(t, f, nullKeyedRow{key})
		inst := f.startInstance(t)
		inst.requireCached(t, readFirst[nullKeyedRow](key), readAll[nullKeyedRow]("id IN ?", []sql.NullInt64{key}),
			newValueRead(func(db *gorm.DB) (nullKeyedRow, error) {
				dest := nullKeyedRow{key}
				return dest, db.First(&dest).Error
			}))
		require.Empty(t, inst.getTableStats(t).Bypasses)
	})
}
