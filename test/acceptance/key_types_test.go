package acceptance

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net/netip"
	"testing"
	"uuid"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

type (
	namedUUID      uuid.UUID
	prefixedNumber int64
	redactedText   string
	namedBytes     []byte
)

func (n prefixedNumber) String() string { return fmt.Sprint("user-", int64(n)) }
func (redactedText) String() string     { return "***" }

type keyedRow[K any] struct {
	ID   K `gorm:"primaryKey;autoIncrement:false;type:custom" cache:"on"`
	Note string
}

func makeUUID(n int) uuid.UUID { return uuid.UUID{0: 0xab, 6: 0x40, 8: 0x80, 15: byte(n)} }
func makeText(n int) string    { return fmt.Sprint("key number ", n) }

// requireCachedByKey checks that rows with keys of type K are cached, and that
// each write by key drops only that key.
func requireCachedByKey[K any](t *testing.T, inst *instance, table, columnType string, makeKey func(n int) K) {
	t.Logf("%T on %s", makeKey(1), columnType)
	testenv.Execute(t, inst.fixture.plain, fmt.Sprintf("CREATE TABLE %s (id %s PRIMARY KEY, note text)", table, columnType))
	onTable := func(db *gorm.DB) *gorm.DB { return db.Table(table) }
	byKey := func(n int) read { return readFirst[keyedRow[K]]("id = ?", makeKey(n)).withScope(onTable) }
	byStruct := readFirst[keyedRow[K]](&keyedRow[K]{ID: makeKey(2)}).withScope(onTable)
	byList := newRead(func(db *gorm.DB, dest *[]keyedRow[K]) *gorm.DB {
		return db.Table(table).Find(dest, "id IN ?", []K{makeKey(2), makeKey(4)})
	})
	requireNoError(t, inst.fixture.plain.Table(table).Create([]keyedRow[K]{{ID: makeKey(1)}, {ID: makeKey(2)}}))
	inst.requireCached(t, byKey(1), byKey(3), byStruct, byList)

	requireNoError(t, inst.Table(table).Model(&keyedRow[K]{ID: makeKey(1)}).Update("note", "updated"))
	requireNoError(t, inst.Table(table).Create(&keyedRow[K]{ID: makeKey(3)}))
	inst.requireQueryCount(t, 1, byKey(1), byKey(3))
	requireNoError(t, inst.Table(table).Delete(&keyedRow[K]{ID: makeKey(1)}))
	require.Equal(t, 1, inst.requireSameResult(t, byKey(1)))
	require.Zero(t, inst.requireSameResult(t, byStruct)+inst.requireSameResult(t, byList))
}

func TestKeyTypesAreCachedByKey(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		inst := f.startInstance(t)
		uuidColumn, bytesColumn := selectByDialect(f, "text", "uuid", "char(36)"), selectByDialect(f, "blob", "bytea", "binary(12)")
		requireCachedByKey(t, inst, "t1", "bigint", func(n int) sql.NullInt64 { return sql.NullInt64{Int64: int64(n), Valid: true} })
		requireCachedByKey(t, inst, "t2", "smallint", func(n int) sql.Null[uint8] { return sql.Null[uint8]{V: uint8(n), Valid: true} })
		requireCachedByKey(t, inst, "t3", "bigint", func(n int) pgtype.Int8 { return pgtype.Int8{Int64: int64(n), Valid: true} })
		requireCachedByKey(t, inst, "t4", "bigint", func(n int) *prefixedNumber { return new(prefixedNumber(n)) })
		requireCachedByKey(t, inst, "t5", "varchar(20)", func(n int) *sql.NullString { return &sql.NullString{String: makeText(n), Valid: true} })
		requireCachedByKey(t, inst, "t6", "varchar(20)", func(n int) redactedText { return redactedText(makeText(n)) })
		requireCachedByKey(t, inst, "t7", uuidColumn, func(n int) testenv.ValuerUUID { return testenv.ValuerUUID(makeUUID(n)) })
		requireCachedByKey(t, inst, "t8", bytesColumn, func(n int) namedBytes { return namedBytes(makeText(n)) })
		if f.isOneOf(notMariaDB) {
			requireCachedByKey(t, inst, "t9", uuidColumn, makeUUID)
		}
		if f.isOneOf(onlyPostgres) {
			requireCachedByKey(t, inst, "t10", "uuid", func(n int) namedUUID { return namedUUID(makeUUID(n)) })
			requireCachedByKey(t, inst, "t11", "uuid", func(n int) pgtype.UUID { return pgtype.UUID{Bytes: makeUUID(n), Valid: true} })
			requireCachedByKey(t, inst, "t12", "text", func(n int) pgtype.Text { return pgtype.Text{String: makeText(n), Valid: true} })
		}
	})
}

type textKeyedRow struct {
	ID     string `cache:"queries"`
	Number int64
}

// Each argument is read when the row is cached, so that a hit would hide the driver's error.
func TestKeyArgumentsKeepTheDriversErrors(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		id := makeUUID(1)
		options := selectByDialect(f, []string{"_txlock=immediate"},
			[]string{"default_query_exec_mode=cache_statement", "default_query_exec_mode=exec", "default_query_exec_mode=simple_protocol"},
			[]string{"interpolateParams=false", "interpolateParams=true"})
		tables := selectByDialect(f, []string{"text"}, []string{"uuid", "text"}, []string{"char(36)"})
		for i, columnType := range tables {
			testenv.Execute(t, f.plain, fmt.Sprintf("CREATE TABLE t%d (id %s PRIMARY KEY, number bigint)", i, columnType),
				fmt.Sprintf("INSERT INTO t%d VALUES ('%s', 7)", i, id))
		}
		for _, option := range options {
			inst := f.withDSNOption(t, option).startInstance(t)
			for i := range tables {
				onTable := func(db *gorm.DB) *gorm.DB { return db.Table(fmt.Sprint("t", i)) }
				inst.requireCached(t, readFirst[textKeyedRow]("id = ?", id.String()).withScope(onTable))
				for _, arg := range []any{id, &id, new(&id), namedUUID(id), [16]byte(id), id[:], sql.Null[uuid.UUID]{V: id, Valid: true}, (*uuid.UUID)(nil), redactedText(id.String())} {
					inst.requireConsistent(t, readFirst[textKeyedRow]("id = ?", arg).withScope(onTable), readFirst[textKeyedRow]("id <= ?", arg).withScope(onTable), readFirst[textKeyedRow](arg).withScope(onTable))
				}
				for _, arg := range []any{prefixedNumber(7), new(new(7)), sql.NullInt16{Int16: 7, Valid: true}, sql.NullInt64{}, pgtype.Text{String: "7", Valid: true}} {
					inst.requireConsistent(t, readFirst[textKeyedRow]("id = ? AND number = ?", id.String(), arg).withScope(onTable))
				}
			}
		}
	})
}

func TestNativeArgumentsAreCachedUnderQueries(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		testenv.Execute(t, f.plain, "CREATE TABLE text_keyed_rows (id text PRIMARY KEY, owner uuid, address inet)",
			fmt.Sprintf("INSERT INTO text_keyed_rows VALUES ('a', '%s', '192.0.2.1'), ('b', '%s', '192.0.2.2')", makeUUID(1), makeUUID(2)))
		f.startInstance(t).requireCached(t, readAll[textKeyedRow]("owner = ?", makeUUID(1)), readAll[textKeyedRow]("owner = ?", makeUUID(2)),
			readAll[textKeyedRow]("address = ?", netip.MustParseAddr("192.0.2.1")), readAll[textKeyedRow]("address = ?", netip.MustParseAddr("192.0.2.2")))
	}, onlyPostgres...)
}

type panickingValuer struct{}

func (panickingValuer) Value() (driver.Value, error) { panic("valuer") }

func TestValuerPanicsReachTheCaller(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, textKeyedRow{ID: "a"})
		inst := f.startInstance(t)
		inst.requireCached(t, readFirst[textKeyedRow]("id = ?", "a"))
		for _, r := range []read{
			readFirst[textKeyedRow]("id = ?", panickingValuer{}), readFirst[textKeyedRow](map[string]any{"id": panickingValuer{}}),
			readAll[textKeyedRow]("id IN ?", []any{"a", panickingValuer{}}), readAll[textKeyedRow]("number > ?", panickingValuer{}),
		} {
			require.PanicsWithValue(t, "valuer", func() { r(f.plain) })
			require.PanicsWithValue(t, "valuer", func() { r(inst.DB) })
		}
		inst.requireQueryCount(t, 0, readFirst[textKeyedRow]("id = ?", "a"))
	})
}
