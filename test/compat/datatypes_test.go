package compat

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/datatypes"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

type settings struct {
	Theme string
	Limit int64
}

type Profile struct {
	ID       datatypes.UUID `cache:"queries"`
	Raw      datatypes.JSON
	Map      datatypes.JSONMap
	Settings datatypes.JSONType[settings]
	Tags     datatypes.JSONSlice[string]
	Born     datatypes.Date
	Wakes    datatypes.Time
	Home     datatypes.URL
	Token    datatypes.BinUUID
	Nick     datatypes.NullString
	Visits   datatypes.NullInt64
}

func TestDatatypes(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		plain, _ := d.Open(t)
		if d.Kind == testenv.MariaDB {
			// datatypes.UUID asks for LONGTEXT, which cannot be a key.
			require.NoError(t, plain.Exec(`CREATE TABLE profiles (id char(36) PRIMARY KEY, raw json, map json, settings json,
				tags json, born date, wakes time(6), home text, token binary(16), nick text, visits bigint)`).Error)
		} else {
			require.NoError(t, plain.AutoMigrate(&Profile{}))
		}
		r := testenv.NewRedis(t)
		db, counter := startInstance(t, d, r)
		peer, peerCounter := startInstance(t, d, r)
		full := Profile{
			ID: datatypes.NewUUIDv4(), Raw: datatypes.JSON(`{"role": "admin"}`), Map: datatypes.JSONMap{"big": int64(1<<53 + 1)},
			Settings: datatypes.NewJSONType(settings{"dark", 3}), Tags: datatypes.NewJSONSlice([]string{"a", "b"}),
			Born: datatypes.Date(time.Date(1990, 2, 3, 0, 0, 0, 0, time.UTC)), Wakes: datatypes.NewTime(6, 30, 0, 5000),
			Home:  datatypes.URL(url.URL{Scheme: "https", Host: "example.com", Path: "/a b"}),
			Token: datatypes.NewBinUUIDv4(), Nick: datatypes.NewNull("ann"),
		}
		empty := Profile{ID: datatypes.NewUUIDv4()}
		require.NoError(t, db.Create([]*Profile{&full, &empty}).Error)

		requireSameResults := func() {
			t.Helper()
			for _, id := range []datatypes.UUID{full.ID, empty.ID} {
				var expected Profile
				require.NoError(t, plain.First(&expected, "id = ?", id).Error)
				for cached, counter := range map[*gorm.DB]*testenv.Counter{db: counter, peer: peerCounter} {
					requireCached(t, func() {
						var actual Profile
						require.NoError(t, cached.First(&actual, "id = ?", id).Error)
						require.Equal(t, expected, actual)
						// What one caller does to its copy must not reach the next.
						clear(actual.Raw)
						clear(actual.Map)
						clear(actual.Tags)
					}, counter)
				}
			}
			for _, role := range []string{"admin", "guest", "admin"} {
				var expected, actual []Profile
				hasRole := datatypes.JSONQuery("raw").Equals(role, "role")
				require.NoError(t, plain.Find(&expected, hasRole).Error)
				require.NoError(t, peer.Find(&actual, hasRole).Error)
				require.Equal(t, expected, actual)
			}
		}
		requireSameResults()
		path := "role"
		if d.Kind == testenv.Postgres {
			path = "{role}"
		}
		require.NoError(t, db.Model(&full).UpdateColumn("raw", datatypes.JSONSet("raw").Set(path, "guest")).Error)
		requireSameResults()
		require.NoError(t, db.Model(&empty).Update("tags", datatypes.NewJSONSlice([]string{"c"})).Error)
		requireSameResults()
	})
}
