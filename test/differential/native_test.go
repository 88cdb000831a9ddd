package differential

import (
	"database/sql"
	"net/netip"
	"slices"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gormcache/gormcache/test/testenv"
)

func parseUUID(text string) testenv.ValuerUUID { return testenv.ValuerUUID(uuid.MustParse(text)) }

type (
	namedUUID    uuid.UUID
	labeledID    int64
	redactedText string
)

func (labeledID) String() string    { return "id" }
func (redactedText) String() string { return "***" }

// convertKeyType returns v in a Go type that only some drivers, or only pgx, can send.
func convertKeyType(c *call, v any) any {
	switch v := v.(type) {
	case uint:
		return pick[any](c, labeledID(v), new(&v), sql.Null[uint]{V: v, Valid: true}, &sql.NullInt32{Int32: int32(v), Valid: true},
			pgtype.Int8{Int64: int64(v), Valid: true}, pgtype.Int8{})
	case string:
		return pick[any](c, redactedText(v), new(&v), sql.Null[string]{V: v, Valid: true}, pgtype.Text{String: v, Valid: true})
	case testenv.ValuerUUID:
		id := uuid.UUID(v)
		return pick[any](c, id, &id, namedUUID(id), sql.Null[uuid.UUID]{V: id, Valid: true}, pgtype.UUID{Bytes: id, Valid: true})
	}
	return v
}

// Parcel has the field types that pgx decodes itself. GORM cannot write most of
// them, so they are set in SQL.
type Parcel struct {
	ID sql.NullInt64 `gorm:"primaryKey;autoIncrement:false" cache:"queries"`
	Common
	Tags     []string                  `gorm:"->;type:text[]"`
	Arrivals []time.Time               `gorm:"->;type:timestamptz[]"`
	Grid     pgtype.Array[*int32]      `gorm:"->;type:int4[]"`
	Span     pgtype.Range[pgtype.Int4] `gorm:"->;type:int4range"`
	Details  map[string]any            `gorm:"->;type:jsonb"`
	Network  netip.Prefix              `gorm:"->;type:cidr"`
	Transit  pgtype.Interval           `gorm:"->;type:interval"`
	Carrier  uuid.UUID                 `gorm:"->;type:uuid"`
}

const createParcels = `CREATE TABLE parcels (id bigint PRIMARY KEY, n bigint, note text, tags text[] DEFAULT '{new}',
	arrivals timestamptz[], grid int4[], span int4range DEFAULT '[1,2)', details jsonb DEFAULT '{"a": 1}',
	network cidr DEFAULT '10.0.0.0/8', transit interval, carrier uuid DEFAULT '0a1b2c3d-0000-4000-8000-00000000000a')`

var parcels = table[Parcel]{
	name: "parcels", key: index{newFixedColumn("id", uint(1), uint(2), uint(3), uint(4), uint(5), uint(6))},
	newWithKey: func(key []any) Parcel { return Parcel{ID: sql.NullInt64{Int64: int64(key[0].(uint)), Valid: true}} },
	fill:       func(c *call, p *Parcel) { p.Common = c.randomCommon() },
}

// nativeColumns has each native column with the literals that it takes besides NULL.
var nativeColumns = []column{
	newFixedColumn("tags", `{}`, `{a,"b,c","NULL"}`), newFixedColumn("arrivals", `{"2024-03-31 01:00:00.5+00"}`),
	newFixedColumn("grid", `{{1,NULL},{3,4}}`, `[0:1]={5,6}`), newFixedColumn("span", `empty`, `(,7]`),
	newFixedColumn("details", `null`, `{"b": [1.5, null, "c"]}`), newFixedColumn("network", `2001:db8::/32`),
	newFixedColumn("transit", `-1 mon 2 days 00:00:03.4`), newFixedColumn("carrier", `ffffffff-ffff-4fff-bfff-000000000001`),
}

// listNativeGroups returns the families that only this kind of database has.
func listNativeGroups(kind string) []*tableGroup {
	if kind != "postgres" {
		return nil
	}
	setNativeValue := newWrite("native value", func(c *call) {
		col := pick(c, nativeColumns...)
		c.recordStatement(c.db.Exec("UPDATE parcels SET "+col.name+" = ? WHERE id = ?", pick(c, append(slices.Clip(col.values(c)), nil)...), c.randomSmallKey()), nil)
	})
	byCarrier := newCachedRead("by a standard UUID", func(c *call) {
		parcels.readUnordered(c, c.db.Where("carrier = ?", uuid.MustParse("0a1b2c3d-0000-4000-8000-00000000000a")))
	})
	return []*tableGroup{parcels.addTo(&tableGroup{
		reads: slices.Repeat(assignTable("parcels", byCarrier), 3), writes: slices.Repeat(assignTable("parcels", setNativeValue), 20),
	})}
}
