package acceptance

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

var pgxExecModes = []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"}

type (
	nativePoint struct {
		X     int32
		Label *string
	}
	nativeMood     string
	nativeDocument struct {
		Name string
		Size any
	}
	// nativeInteger, nativeTimestamp and nativeText implement pgx's interfaces, and not sql.Scanner.
	nativeInteger   struct{ Number int64 }
	nativeTimestamp struct{ Instant pgtype.Timestamptz }
	nativeText      struct{ Text string }
)

func (n *nativeInteger) ScanInt64(v pgtype.Int8) error { n.Number = v.Int64; return nil }

func (n *nativeTimestamp) ScanTimestamptz(v pgtype.Timestamptz) error { n.Instant = v; return nil }

func (n *nativeText) ScanText(v pgtype.Text) error { n.Text = v.String; return nil }

// nativeRow maps the table in which column "value" has the type under test.
type nativeRow[T any] struct {
	ID    int64 `cache:"queries"`
	Value T     `gorm:"type:native"`
}

// nativeCase is a column type, the literals of its rows, and reads into one Go type.
type nativeCase struct {
	columnType string
	literals   []string
	goType     string
	buildReads func(table string) []read
	// fails is set if plain GORM cannot scan the first row, bypassed if only the driver can.
	fails, bypassed bool
}

func newNativeCase[T any](columnType string, literals ...string) nativeCase {
	c := nativeCase{columnType: columnType, literals: literals, goType: fmt.Sprintf("%T", new(T))}
	c.buildReads = func(table string) []read {
		reads := []read{
			readFirst[nativeRow[T]](1),
			readFirst[nativeRow[T]](len(literals) + 1),
			readAll[nativeRow[T]]([]int{1, 2, 3, 4}),
			readAll[nativeRow[T]]("id > ?", 0),
			newRead(func(db *gorm.DB, dest *map[string]any) *gorm.DB { return db.Model(new(nativeRow[T])).Take(dest, 1) }),
			newRead(func(db *gorm.DB, dest *[]map[string]any) *gorm.DB {
				return db.Model(new(nativeRow[T])).Order("id").Find(dest)
			}),
		}
		for i, r := range reads {
			reads[i] = r.withScope(func(db *gorm.DB) *gorm.DB { return db.Table(table) })
		}
		return reads
	}
	return c
}

func (c nativeCase) expectFailure() nativeCase { c.fails = true; return c }
func (c nativeCase) expectBypass() nativeCase  { c.bypassed = true; return c }

const sampleUUIDText = "0a1b2c3d-0000-4000-8000-00000000000a"

var nativeCases = []nativeCase{
	newNativeCase[[]string]("text[]", `{a,"b,c","\"",""}`, `{}`),
	newNativeCase[[]*string]("varchar(9)[]", `{a,NULL}`),
	newNativeCase[*[]int32]("int4[]", `{1,-2}`, `{}`),
	newNativeCase[[][]int64]("int8[][]", `{{1,2},{3,4}}`).expectFailure(),
	newNativeCase[[]float64]("float8[]", `{0.1,1e300}`),
	newNativeCase[[][]byte]("bytea[]", `{"\\x00ff","\\x"}`),
	newNativeCase[[]time.Time]("timestamp[]", `{"2024-07-01 02:03:04.5"}`),
	newNativeCase[[]time.Time]("timestamptz[]", `{"2024-07-01 02:03:04.5+02"}`),
	newNativeCase[[]uuid.UUID]("uuid[]", "{"+sampleUUIDText+"}"),
	newNativeCase[[]sql.NullInt64]("int8[]", `{1,NULL}`),
	newNativeCase[[]any]("numeric[]", `{1.50,NULL}`),
	newNativeCase[pgtype.Array[int32]]("int4[]", `[2:3][1:1]={{1},{2}}`),
	newNativeCase[pgtype.Range[pgtype.Int4]]("int4range", `[1,5)`, `empty`, `(,3]`),
	newNativeCase[pgtype.Range[time.Time]]("tstzrange", `["2024-01-01 00:00+00","2024-07-01 00:00+00")`),
	newNativeCase[map[string]any]("jsonb", `{"a": [1, null], "big": 9007199254740993}`, `null`),
	newNativeCase[nativeDocument]("json", `{"Name":  "a", "Size": 1.0}`),
	newNativeCase[[]int]("jsonb", `[1, 2]`),
	newNativeCase[json.RawMessage]("json", `{"a":  1}`),
	newNativeCase[nativeDocument]("xml", `<d><Name>a</Name></d>`),
	newNativeCase[netip.Prefix]("cidr", `10.0.0.0/8`, `2001:db8::/32`),
	newNativeCase[netip.Addr]("inet", `192.0.2.1`),
	newNativeCase[*net.IPNet]("inet", `192.0.2.1/24`),
	newNativeCase[net.HardwareAddr]("macaddr", `08:00:2b:01:02:03`).expectFailure(),
	newNativeCase[pgtype.Interval]("interval", `1 mon 2 days 03:04:05.6`),
	newNativeCase[[]time.Duration]("interval[]", `{"1 hour"}`),
	newNativeCase[pgtype.Numeric]("numeric", `1.50`, `NaN`),
	newNativeCase[pgtype.Point]("point", `(1.5,2)`),
	newNativeCase[pgtype.Timestamptz]("timestamptz", `2024-07-01 02:03:04+02`, `infinity`),
	newNativeCase[uuid.UUID]("uuid", sampleUUIDText),
	newNativeCase[*uuid.UUID]("uuid", sampleUUIDText),
	newNativeCase[[16]byte]("uuid", sampleUUIDText),
	newNativeCase[sql.Null[uuid.UUID]]("text", sampleUUIDText),
	newNativeCase[pgtype.PreallocBytes]("bytea", `\x00ff`, ``),
	newNativeCase[nativeInteger]("int2", `-7`),
	newNativeCase[nativeTimestamp]("timestamptz", `2024-07-01 02:03:04+02`, `-infinity`),
	newNativeCase[nativeText]("numeric", `1.50`),
	newNativeCase[[]string]("tag_list", `{a,b}`),
	newNativeCase[map[string]*string]("hstore", `a=>1,b=>NULL`),
	newNativeCase[pgtype.Hstore]("hstore", `a=>1`),
	newNativeCase[nativePoint](`"LabeledPoint"`, `(1,"a b")`, `(2,)`),
	newNativeCase[[]nativePoint](`"LabeledPoint"[]`, `{"(1,a)","(2,)"}`),
	newNativeCase[[]nativeMood]("mood[]", `{happy,sad}`),
	newNativeCase[[]string]("unregistered[]", `{x}`),
	newNativeCase[[]string]("text[]", `{a,NULL}`).expectFailure(),
	newNativeCase[[]int32]("int8[]", `{4294967296}`).expectFailure(),
	newNativeCase[map[string]int]("jsonb", `{"a": "b"}`).expectFailure(),
	newNativeCase[uuid.UUID]("text", sampleUUIDText).expectFailure(),
	newNativeCase[time.Duration]("interval", `1 hour`).expectFailure(),
	newNativeCase[nativeText]("bool", `true`).expectBypass(),
	newNativeCase[[]string]("int4", `1`).expectBypass(),
}

func createNativeTypes(t *testing.T, f *fixture) {
	testenv.Execute(t, f.plain, `CREATE EXTENSION hstore`, `CREATE TYPE "LabeledPoint" AS (x int4, label text)`,
		`CREATE TYPE mood AS ENUM ('happy', 'sad')`, `CREATE TYPE unregistered AS ENUM ('x')`, `CREATE DOMAIN tag_list AS text[]`)
}

// registerNativeTypes is an AfterConnect hook. It adds types, and replaces two built-in codecs.
func registerNativeTypes(ctx context.Context, conn *pgx.Conn) error {
	var hstoreOID uint32
	if err := conn.QueryRow(ctx, `SELECT 'hstore'::regtype::oid`).Scan(&hstoreOID); err != nil {
		return err
	}
	types := conn.TypeMap()
	types.RegisterType(&pgtype.Type{Name: "hstore", OID: hstoreOID, Codec: pgtype.HstoreCodec{}})
	types.RegisterType(&pgtype.Type{Name: "timestamp", OID: pgtype.TimestampOID, Codec: &pgtype.TimestampCodec{ScanLocation: time.FixedZone("east", 3600)}})
	types.RegisterType(&pgtype.Type{Name: "jsonb", OID: pgtype.JSONBOID, Codec: &pgtype.JSONBCodec{
		Marshal: json.Marshal,
		Unmarshal: func(data []byte, dest any) error {
			decoder := json.NewDecoder(strings.NewReader(string(data)))
			decoder.UseNumber()
			return decoder.Decode(dest)
		},
	}})
	for _, name := range []string{`"LabeledPoint"`, `"LabeledPoint"[]`, "mood", "mood[]"} {
		loaded, err := conn.LoadType(ctx, name)
		if err != nil {
			return err
		}
		types.RegisterType(loaded)
	}
	return nil
}

func newNativeConnector(t *testing.T, dsn string) driver.Connector {
	config, err := pgx.ParseConfig(dsn)
	require.NoError(t, err)
	return stdlib.GetConnector(*config, stdlib.OptionAfterConnect(registerNativeTypes))
}

// connectorFixture is a fixture whose oracle and instances all use one connector.
type connectorFixture struct {
	*fixture
	connector driver.Connector
	config    gorm.Config
}

func newConnectorFixture(t *testing.T, f *fixture, connector driver.Connector, config gorm.Config) connectorFixture {
	c := connectorFixture{&fixture{Database: f.Database, redis: f.redis, caches: new([]*gormcache.Cache)}, connector, config}
	c.plain, c.counter = c.openPool(t)
	return c
}

func (c connectorFixture) openPool(t *testing.T) (*gorm.DB, *testenv.Counter) {
	pool, counter := testenv.OpenCountedPool(c.connector)
	t.Cleanup(func() { _ = pool.Close() })
	db, err := c.OpenOn(pool, &c.config)
	require.NoError(t, err)
	return db, counter
}

func (c connectorFixture) startInstance(t *testing.T) *instance {
	db, counter := c.openPool(t)
	return c.attachCache(t, db, counter, gormcache.Config{})
}

func (c nativeCase) createTable(t *testing.T, f *fixture, table string) {
	testenv.Execute(t, f.plain, fmt.Sprintf("CREATE TABLE %s (id int8 PRIMARY KEY, value %s)", table, c.columnType))
	for i, literal := range c.literals {
		testenv.Execute(t, f.plain, fmt.Sprintf("INSERT INTO %s VALUES (%d, '%s')", table, i+1, literal))
	}
	testenv.Execute(t, f.plain, fmt.Sprintf("INSERT INTO %s VALUES (%d, NULL)", table, len(c.literals)+1))
}

// withErrorOnly drops the value of a read that fails: GORM then sets fields from
// pooled holders, which keep whatever an earlier read left in them.
func (r read) withErrorOnly() read {
	return func(db *gorm.DB) readResult {
		result := r(db)
		if result.Error != "<nil>" {
			result.Value = nil
		}
		return result
	}
}

func TestNativeTypesAreCachedAndEqual(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createNativeTypes(t, f)
		for i, c := range nativeCases {
			c.createTable(t, f, fmt.Sprint("native_", i))
		}
		for _, mode := range pgxExecModes {
			t.Run(mode, func(t *testing.T) {
				f.redis = testenv.NewRedis(t)
				modeFixture := newConnectorFixture(t, f, newNativeConnector(t, f.DSN+" default_query_exec_mode="+mode), gorm.Config{})
				loader, redisReader := modeFixture.startInstance(t), modeFixture.startInstance(t)
				var cached []read
				for i, c := range nativeCases {
					reads := c.buildReads(fmt.Sprint("native_", i))
					for i, r := range reads {
						reads[i] = r.withErrorOnly()
					}
					result := reads[0](modeFixture.plain)
					if !c.bypassed { // whether those fail depends on the mode
						assert.Equal(t, c.fails, result.Error != "<nil>", "%s into %s: %s", c.columnType, c.goType, result.Error)
					}
					if loader.requireConsistent(t, reads...); c.bypassed {
						require.Equal(t, 1, loader.requireSameResult(t, reads[0]), "%s into %s", c.columnType, c.goType)
					} else {
						cached = append(cached, reads...)
					}
				}
				loader.requireCached(t, cached...)
				redisReader.requireQueryCount(t, 0, cached...)
			})
		}
	}, onlyPostgres...)
}

// createMoodTable returns reads whose codec has state, and so must not run concurrently.
func createMoodTable(t *testing.T, f *fixture) []read {
	createNativeTypes(t, f)
	c := newNativeCase[[]nativeMood]("mood[]", `{happy,sad}`)
	c.createTable(t, f, "moods")
	return c.buildReads("moods")
}

func TestNativeTypesUnderConcurrentReads(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reads := createMoodTable(t, f)
		documents := newNativeCase[map[string]any]("jsonb", `{"a": [1]}`)
		documents.createTable(t, f, "documents")
		reads = append(reads, documents.buildReads("documents")...)

		config, err := pgxpool.ParseConfig(f.DSN + " pool_max_conns=30")
		require.NoError(t, err)
		config.AfterConnect = registerNativeTypes
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		pooled := newConnectorFixture(t, f, stdlib.GetPoolConnector(pool), gorm.Config{})
		inst := pooled.startInstance(t)
		var readers sync.WaitGroup
		for _, r := range reads {
			readers.Go(func() {
				for range 20 {
					assert.Equal(t, r(pooled.plain), r(inst.DB))
				}
			})
		}
		readers.Wait()
		inst.requireCached(t, reads...)
	}, onlyPostgres...)
}

func TestNativeTypesKeepThePoolsOnlyConnection(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reads := createMoodTable(t, f)
		inst := newConnectorFixture(t, f, newNativeConnector(t, f.DSN), gorm.Config{PrepareStmt: true}).startInstance(t)
		inst.limitPool(t, 1)
		getBackendID := func() (id int) {
			requireNoError(t, inst.Raw("SELECT pg_backend_pid()").Scan(&id))
			return id
		}
		before := getBackendID()
		inst.requireCached(t, reads...)
		require.Equal(t, before, getBackendID())
	}, onlyPostgres...)
}

// refusingConnector fails to connect while refuses is set.
type refusingConnector struct {
	driver.Connector
	refuses atomic.Bool
}

func (c *refusingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	if c.refuses.Load() {
		return nil, errors.New("too many connections")
	}
	return c.Connector.Connect(ctx)
}

func TestNativeTypesBypassUntilTheTypeMapLoads(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reads := createMoodTable(t, f)
		connector := &refusingConnector{Connector: newNativeConnector(t, f.DSN)}
		inst := newConnectorFixture(t, f, connector, gorm.Config{}).startInstance(t)
		inst.limitPool(t, 1)
		requireNoError(t, inst.Exec("SELECT 1"))
		connector.refuses.Store(true)
		inst.requireConsistent(t, reads...)
		require.Equal(t, 1, inst.requireSameResult(t, reads[0]))
		require.NotZero(t, inst.getTableStats(t).Bypasses["unsupported_destination"])

		connector.refuses.Store(false)
		require.Eventually(t, func() bool { return inst.requireSameResult(t, reads[0]) == 0 }, testenv.WaitTimeout, 50*time.Millisecond)
	}, onlyPostgres...)
}

// legacyConnector wraps pgx as a library does that predates driver.RowsColumnScanner.
type legacyConnector struct{ driver.Connector }

type legacyConn struct{ *stdlib.Conn }

func (c legacyConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return legacyConn{conn.(*stdlib.Conn)}, nil
}

func (c legacyConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := c.Conn.QueryContext(ctx, query, args)
	return struct{ driver.Rows }{rows}, err
}

func TestWrapperWithoutNativeScanningKeepsItsResults(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		arrayReads := createMoodTable(t, f)
		ids := newNativeCase[uuid.UUID]("text", sampleUUIDText)
		ids.createTable(t, f, "ids")
		legacy := newConnectorFixture(t, f, legacyConnector{newNativeConnector(t, f.DSN)}, gorm.Config{})
		inst := legacy.startInstance(t)
		require.Contains(t, arrayReads[0](legacy.plain).Error, "unsupported Scan")
		for _, r := range arrayReads {
			inst.requireConsistent(t, r.withErrorOnly())
		}
		inst.requireCached(t, ids.buildReads("ids")[0])

		// The wrapper hides the types of a query's columns too, so its entries must stay its own.
		native := newConnectorFixture(t, f, newNativeConnector(t, f.DSN), gorm.Config{}).startInstance(t)
		for _, r := range ids.buildReads("ids") {
			inst.requireConsistent(t, r.withErrorOnly())
			native.requireConsistent(t, r.withErrorOnly())
		}
	}, onlyPostgres...)
}

func TestNativeTypesInPlucksAndJoins(t *testing.T) {
	type taggedShelf struct {
		ID   int64    `cache:"queries"`
		Tags []string `gorm:"type:text[]"`
	}
	type taggedBook struct {
		ID            int64 `cache:"queries"`
		TaggedShelfID int64
		TaggedShelf   *taggedShelf
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		require.NoError(t, f.plain.AutoMigrate(&taggedShelf{}, &taggedBook{}))
		testenv.Execute(t, f.plain, `ALTER TABLE tagged_shelves ADD spans int8multirange`,
			`INSERT INTO tagged_shelves VALUES (1, '{a,b}', '{[1,3),[7,9)}')`, `INSERT INTO tagged_books VALUES (1, 1)`)
		inst := f.startInstance(t)
		inst.requireCached(t,
			readFirst[taggedBook](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Joins("TaggedShelf") }),
			readFirst[taggedBook](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Preload("TaggedShelf") }),
			newRead(func(db *gorm.DB, dest *[][]string) *gorm.DB {
				return db.Model(&taggedShelf{}).Where("id = ?", 1).Pluck("tags", dest)
			}),
			newRead(func(db *gorm.DB, dest *[][]int64) *gorm.DB {
				return db.Model(&taggedShelf{}).Pluck("ARRAY[id, id]", dest)
			}),
			newRead(func(db *gorm.DB, dest *[][][]int64) *gorm.DB {
				return db.Model(&taggedShelf{}).Pluck("ARRAY[[id, 2], [3, 4]]", dest)
			}),
			// pgx panics on a field of either type, so they can only be plucked.
			newRead(func(db *gorm.DB, dest *[]pgtype.FlatArray[byte]) *gorm.DB {
				return db.Model(&taggedShelf{}).Pluck("ARRAY[id, 255]", dest)
			}),
			newRead(func(db *gorm.DB, dest *[]pgtype.Multirange[pgtype.Range[int64]]) *gorm.DB {
				return db.Model(&taggedShelf{}).Pluck("spans", dest)
			}),
		)
		inst.requireConsistent(t, newRead(func(db *gorm.DB, dest *[]string) *gorm.DB {
			return db.Model(&taggedShelf{}).Where("id = ?", 1).Pluck("tags", pgtype.NewMap().SQLScanner(dest))
		}))
	}, onlyPostgres...)
}
