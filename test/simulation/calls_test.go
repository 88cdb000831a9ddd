//go:build unix

package simulation

import (
	"errors"
	"strconv"
	"time"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/faults/history"
)

// Fields is a row of the one table, which each model caches in its own way.
type Fields struct {
	ID      int
	Code    string
	Version int32
}

type (
	item struct {
		Fields `cache:"ttl:1h;nullTTL:1h;queries"`
	}
	remoteItem struct {
		Fields `cache:"ttl:1h;nullTTL:1h;local:false"`
	}
)

func code(id int) string { return "c" + strconv.Itoa(id) }

func (item) TableName() string       { return "items" }
func (remoteItem) TableName() string { return "items" }

// The indexes of readings.
const (
	byKey = iota
	fromRedis
	byUniqueKeyFromRedis
)

var readVariants = []struct {
	name string
	do   func(db *gorm.DB, id int) (Fields, error)
}{
	byKey:     {"by key", func(db *gorm.DB, id int) (Fields, error) { return take[item](db, id) }},
	fromRedis: {"from Redis", func(db *gorm.DB, id int) (Fields, error) { return take[remoteItem](db, id) }},
	byUniqueKeyFromRedis: {"by unique key from Redis", func(db *gorm.DB, id int) (Fields, error) {
		return take[remoteItem](db, "code = ?", code(id))
	}},
	{"by unique key", func(db *gorm.DB, id int) (Fields, error) { return take[item](db, "code = ?", code(id)) }},
	{"as a query", func(db *gorm.DB, id int) (Fields, error) { return take[item](db, "id + 0 = ?", id) }},
	{"in a list", func(db *gorm.DB, id int) (Fields, error) {
		var found []item
		err := db.Find(&found, []int{id, id%items + 1}).Error
		for _, it := range found {
			if it.ID == id {
				return it.Fields, err
			}
		}
		return Fields{}, err
	}},
}

func take[Model item | remoteItem](db *gorm.DB, conditions ...any) (Fields, error) {
	var found Model
	err := db.Take(&found, conditions...).Error
	if errors.Is(err, gorm.ErrRecordNotFound) {
		err = nil
	}
	return item(found).Fields, err
}

// A writeFunc gives a row a version, unless it has a greater one.
type writeFunc func(db *gorm.DB, id int, version int32) error

func update(db *gorm.DB, id int, version int32) error {
	return db.Model(&item{}).Where("id = ? AND version < ?", id, version).Update("version", version).Error
}

var updates = []writeFunc{
	update,
	func(db *gorm.DB, id int, version int32) error {
		return db.Exec("UPDATE items SET version = ? WHERE id = ? AND version < ?", version, id, version).Error
	},
	func(db *gorm.DB, id int, version int32) error {
		return db.Transaction(func(tx *gorm.DB) error { return update(tx, id, version) })
	},
}

// updateByCondition names no key, so the whole table is fenced.
func updateByCondition(db *gorm.DB, id int, version int32) error {
	return db.Exec("UPDATE items SET version = ? WHERE id + 0 = ? AND version < ?", version, id, version).Error
}

func insert(db *gorm.DB, id int, version int32) error {
	return db.Exec("INSERT INTO items (id, code, version) VALUES (?, ?, ?)", id, code(id), version).Error
}

func remove(db *gorm.DB, id int, _ int32) error { return db.Delete(&item{}, id).Error }

// call requires one call to succeed within a second.
func (in *instance) call(what string, do func() error) error {
	began := time.Now()
	err := do()
	if took := time.Since(began); !in.dead.Load() && (err != nil || took > time.Second) {
		in.simulation.t.Errorf("a %s took %v, with error %v", what, took, err)
	}
	return err
}

func (in *instance) read(variant, id int) {
	r := history.Record{Call: in.simulation.nextSequence(), Key: history.Key{ID: int32(id)}, Outcome: history.Read, Method: uint8(variant)}
	err := in.call("read "+readVariants[variant].name, func() error {
		found, err := readVariants[variant].do(in.db, id)
		r.Version, r.Absent = found.Version, found.ID == 0
		return err
	})
	if err == nil && !in.dead.Load() {
		in.simulation.record(r)
	}
}

// isHit reads, and reports whether that needed no query. The instance must be
// doing nothing else.
func (in *instance) isHit(variant, id int) bool {
	before := in.queries.Load()
	in.read(variant, id)
	return in.queries.Load() == before
}

// isCached reports whether a second read is a hit.
func (in *instance) isCached(id int) bool {
	in.read(byKey, id)
	return in.isHit(byKey, id)
}

func (w *simulation) beginWrite(id int) history.Record {
	return history.Record{Call: w.nextSequence(), Key: history.Key{ID: int32(id)}, Version: w.versions.Add(1), Outcome: history.Committed}
}

func (in *instance) write(do writeFunc, id int) { in.executeWrite(do, in.simulation.beginWrite(id)) }

func (in *instance) delete(id int) {
	r := in.simulation.beginWrite(id)
	r.Absent = true
	in.executeWrite(remove, r)
}

func (in *instance) executeWrite(do writeFunc, r history.Record) {
	if err := in.call("write", func() error { return do(in.db, int(r.Key.ID), r.Version) }); err != nil {
		r.Outcome = history.RolledBack
	} else if in.dead.Load() {
		// Nobody saw it return, but it has committed, and its fence must show by now.
		time.Sleep(delta)
		r.Outcome = history.Settled
	}
	in.simulation.record(r)
}
