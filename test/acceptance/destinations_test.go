package acceptance

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

// secret is a Scanner that no struct serialiser could copy, and that keeps the
// bytes it is given.
type secret struct{ bytes []byte }

func (s *secret) Scan(value any) error {
	switch v := value.(type) {
	case nil:
		s.bytes = nil
	case []byte:
		s.bytes = v
	default:
		return fmt.Errorf("cannot scan %T", value)
	}
	return nil
}

func (s secret) Value() (driver.Value, error) { return s.bytes, nil }
func (secret) GormDataType() string           { return "bytes" }

type record struct {
	ID       int64 `cache:"on"`
	Text     string
	Number   int64
	Hidden   string `json:"-"`
	Secret   secret
	Ratio    float32
	Amount   float64
	Active   bool
	Bytes    []byte
	At       time.Time
	Maybe    *string
	MaybeAt  *time.Time
	Nullable sql.NullString
	Labels   []string `gorm:"serializer:json"`
}

func newFullRecord() record {
	at := time.Date(2024, time.July, 1, 12, 0, 0, 0, time.FixedZone("", 2*3600))
	return record{Text: "text", Number: 1<<53 + 1, Hidden: "hidden", Secret: secret{[]byte("secret")}, Ratio: 0.1, Amount: 1e-7,
		Active: true, Bytes: []byte{0, 255}, At: at, Maybe: new("maybe"), MaybeAt: &at,
		Nullable: sql.NullString{String: "set", Valid: true}, Labels: []string{"a", "b"}}
}

// createRecords adds a full record, one of empty values and one of NULLs.
func createRecords(t *testing.T, f *fixture) {
	createTable(t, f, newFullRecord(), record{Bytes: []byte{}, Maybe: new(""), At: time.Unix(1e9, 0).UTC()})
	testenv.Execute(t, f.plain, "INSERT INTO records (id) VALUES (3)")
}

func withoutSecret(db *gorm.DB) *gorm.DB { return db.Omit("secret") }

// readRecordAsMap reads into a map. GORM then asks the driver to fill a []string
// with labels, which the cache leaves to the database unless it knows the driver.
func readRecordAsMap(id int64, omitted ...string) read {
	return newRead(func(db *gorm.DB, m *map[string]any) *gorm.DB { return db.Model(&record{}).Omit(omitted...).Take(m, id) })
}

func TestValuesKeepTheirTypesInBothTiers(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createRecords(t, f)
		if f.isOneOf(onlyMariaDB) {
			f = f.withDSNOption(t, "loc=Europe%2FBerlin")
		}
		loader, other := f.startInstance(t), f.startInstance(t)
		for _, id := range makeIDRange(1, 3) {
			asMap := readRecordAsMap(id, "secret", "labels")
			loader.requireQueryCount(t, 1, readFirst[record](id))
			for _, inst := range []*instance{loader, other} {
				inst.requireQueryCount(t, 0, readFirst[record](id), asMap)
				inst.requireConsistent(t, readRecordAsMap(id, "secret"))
			}
		}
	})
}

func TestConnectionsWithDifferentDecodingShareNoEntries(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createRecords(t, f)
		for _, setting := range []string{"loc=UTC", "loc=America%2FNew_York", "interpolateParams=true", "time_zone=%27%2B05:00%27"} {
			f.withDSNOption(t, setting).startInstance(t).requireCached(t, readFirst[record](1).withScope(withoutSecret), readRecordAsMap(1, "secret", "labels"))
		}
	}, onlyMariaDB...)
}

func TestHitFillsAUsedDestinationAsGORMDoes(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createRecords(t, f)
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 1, readAll[record](makeIDRange(1, 4)).withScope(withoutSecret))
		for _, id := range makeIDRange(1, 4) {
			inst.requireQueryCount(t, 0,
				newRead(func(db *gorm.DB, r *record) *gorm.DB { *r = newFullRecord(); return db.First(r, id) }),
				newRead(func(db *gorm.DB, r **record) *gorm.DB { return db.First(r, id) }),
				newRead(func(db *gorm.DB, all *[]record) *gorm.DB { return db.Find(all, id) }),
				newRead(func(db *gorm.DB, all *[]record) *gorm.DB {
					*all = []record{newFullRecord(), newFullRecord()}
					return db.Find(all, id)
				}),
				newRead(func(db *gorm.DB, all *[]map[string]any) *gorm.DB {
					*all = []map[string]any{{"kept": true}}
					return db.Model(&record{}).Select("id", "number", "at").Find(all, id)
				}),
			)
		}
	})
}

func TestHitLeavesTheStatementAsGORMDoes(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, note{Text: "one"}, note{Text: "two"})
		inst := f.startInstance(t)
		inst.requireCached(t, readAll[note](makeIDRange(1, 3)))
		require.Same(t, gorm.ErrRecordNotFound, inst.First(&note{}, 3).Error)

		inst.requireQueryCount(t, 0, newValueRead(func(db *gorm.DB) (int64, error) {
			result := gorm.WithResult()
			err := db.Clauses(result).Find(&[]note{}, makeIDRange(1, 3)).Error
			return result.RowsAffected, err
		}))
		// The first call's destination key stays on a reused statement.
		inst.requireConsistent(t, newRead(func(db *gorm.DB, all *[]note) *gorm.DB {
			reused := db.Where("id IN ?", makeIDRange(1, 2))
			reused.Take(&note{Model: gorm.Model{ID: 2}})
			return reused.Limit(-1).Find(all)
		}))

		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, inst.WithContext(cancelled).First(&note{}, 1).Error, context.Canceled)
	})
}

func TestSavingACachedRowKeepsItsOtherColumns(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createRecords(t, f)
		var expected, cached, actual record
		requireNoError(t, f.plain.First(&expected, 1))
		f.startInstance(t).requireCached(t, readFirst[record](1))
		inst := f.startInstance(t)
		requireNoError(t, inst.First(&cached, 1))
		require.Zero(t, inst.counter.Queries())

		expected.Text, cached.Text = "changed", "changed"
		requireNoError(t, inst.Save(&cached))
		requireNoError(t, f.plain.First(&actual, 1))
		require.Equal(t, expected.Hidden, actual.Hidden)
		require.Equal(t, "secret", string(actual.Secret.bytes))
		expected.Secret = actual.Secret
		require.Equal(t, expected, actual)
	})
}

type viewerKey struct{}

type hookedItem struct {
	ID     int64 `cache:"on"`
	Stock  int64
	Viewer any `gorm:"-"`
}

func (hookedItem) TableName() string { return "items" }

func (h *hookedItem) AfterFind(tx *gorm.DB) error {
	h.Stock += 10
	h.Viewer = tx.Statement.Context.Value(viewerKey{})
	if h.Viewer == "panic" {
		panic("in AfterFind")
	}
	return nil
}

func withViewer(viewer string) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB {
		return db.WithContext(context.WithValue(db.Statement.Context, viewerKey{}, viewer))
	}
}

func TestAfterFindRunsOncePerCallWithItsContext(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 1, readAll[hookedItem](makeIDRange(1, 2)).withScope(withViewer("ann")))
		inst.requireQueryCount(t, 0, readFirst[hookedItem](1).withScope(withViewer("bo")), readAll[hookedItem](makeIDRange(1, 2)).withScope(withViewer("cy")))
		require.Equal(t, hookedItem{1, 110, "di"}, readFirst[hookedItem](1)(withViewer("di")(inst.DB)).Value)
	})
}
