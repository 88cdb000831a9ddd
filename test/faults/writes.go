//go:build unix

package faults

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/faults/history"
)

var errRollBack = errors.New("rolled back on purpose")

// runWriter calls write in a loop, with an average delay of meanDelay.
func (inst *instance) runWriter(random *rand.Rand, meanDelay time.Duration, write func(*rand.Rand)) {
	for !inst.state.stop.Load() {
		write(random)
		time.Sleep(time.Duration(random.Int64N(int64(2 * meanDelay))))
	}
}

// write appends records to the journal, calls do with a new version, and records the outcome. do may fill
// in fields of the stored records.
func (inst *instance) write(method uint8, records []history.Record, do func(version int32, stored []history.Record) error) {
	// The clock is read first, so that no write with a later version can have returned before this call
	// started.
	call := history.Now()
	version := inst.shared.version.Add(1)
	for i := range records {
		r := &records[i]
		r.Call, r.Outcome, r.Method = call, history.Pending, method
		if r.Version == 0 {
			r.Version = version
		}
		inst.shared.lastWrittenKey[r.Key.Space].Store(r.Key.ID)
	}
	stored := inst.appendRecords(records...)
	err := do(version, stored)
	returned, outcome := history.Now(), history.RolledBack
	if !errors.Is(err, errRollBack) {
		outcome = inst.classifyOutcome(call, err, history.Committed, history.WriteFailed)
	}
	for i := range stored {
		stored[i].Return = returned
		stored[i].End(outcome)
	}
}

func newRecords(keyspace uint32, ids ...int32) (records []history.Record) {
	for _, id := range ids {
		records = append(records, history.Record{Key: history.Key{Space: keyspace, ID: id}})
	}
	return records
}

// updateVersion keeps the greater version, so that concurrent writes commute.
func updateVersion(db *gorm.DB, version int32) error {
	return db.Update("version", gorm.Expr("GREATEST(version, ?)", version)).Error
}

func (inst *instance) updateItem(id int32) {
	inst.write(inDefaultTransaction, newRecords(items, id), func(version int32, _ []history.Record) error {
		return updateVersion(inst.db.Model(&Item{ID: id}), version)
	})
}

// writeOwnItem never waits for a row that another instance has locked.
func (inst *instance) writeOwnItem(random *rand.Rand) {
	inst.updateItem(inst.Number + inst.Instances*random.Int32N(hotItems/inst.Instances))
}

// writeShared writes rows that every instance writes.
func (inst *instance) writeShared(random *rand.Rand) {
	pick := func(keyspace uint32) int32 { return 1 + random.Int32N(initialRowCounts[keyspace]) }
	update := func(method uint8, records []history.Record, do func(version int32) error) {
		inst.write(method, records, func(version int32, _ []history.Record) error { return do(version) })
	}
	sleepBriefly := func() { time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond) }
	item := 1 + random.Int32N(hotItems)
	switch n := random.IntN(100); {
	case n < 24:
		inst.updateItem(item)
	case n < 32:
		// These rows are rarely rewritten, so a stale entry would remain long enough to be read.
		inst.updateItem(pick(items))
	case n < 40:
		update(inAutocommit, newRecords(items, item), func(version int32) error {
			return updateVersion(inst.db.Session(&gorm.Session{SkipDefaultTransaction: true}).Table("items").Where("id = ?", item), version)
		})
	case n < 46:
		update(inRawSQL, newRecords(items, item), func(version int32) error {
			return inst.db.Exec("UPDATE items SET version = GREATEST(version, ?) WHERE id = ?", version, item).Error
		})
	case n < 64:
		profile, result := pick(profiles), []error{nil, nil, errRollBack}[random.IntN(3)]
		update(inExplicitTransaction, append(newRecords(items, item), newRecords(profiles, profile)...), func(version int32) error {
			return inst.db.Transaction(func(tx *gorm.DB) error {
				err := errors.Join(updateVersion(tx.Model(&Item{ID: item}), version), updateVersion(tx.Model(&Profile{ID: profile}), version),
					tx.First(&Item{}, item).Error)
				sleepBriefly()
				return cmp.Or(err, result)
			})
		})
	case n < 70:
		id := pick(profiles)
		update(inDefaultTransaction, newRecords(profiles, id), func(version int32) error { return updateVersion(inst.db.Model(&Profile{ID: id}), version) })
	case n < 74:
		id := pick(settings)
		update(inDefaultTransaction, newRecords(settings, id), func(version int32) error { return updateVersion(inst.db.Model(&Setting{ID: id}), version) })
	case n < 77:
		var all []int32
		for id := range initialRowCounts[settings] {
			all = append(all, id+1)
		}
		update(tableWide, newRecords(settings, all...), func(version int32) error {
			return updateVersion(inst.db.Model(&Setting{}).Where("version >= 0"), version)
		})
	case n < 79:
		id := pick(ledgers)
		update(inUntrackedTransaction, newRecords(ledgers, id), func(version int32) error {
			return inst.db.Connection(func(conn *gorm.DB) error {
				return conn.Transaction(func(tx *gorm.DB) error {
					defer sleepBriefly()
					return updateVersion(tx.Model(&Ledger{ID: id}), version)
				})
			})
		})
	case n < 89:
		id := inst.shared.explicitTicket.Add(1)
		update(asInsert, newRecords(tickets, id), func(version int32) error { return inst.db.Create(&Ticket{ID: id, Version: version}).Error })
	default:
		inst.insertGeneratedTicket()
	}
}

// insertGeneratedTicket leaves the key 0 in the journal unless it learns it.
// The supervisor then finds the row by its version.
func (inst *instance) insertGeneratedTicket() {
	inst.write(asGeneratedInsert, newRecords(tickets, 0), func(version int32, stored []history.Record) error {
		ticket := Ticket{Version: version}
		if err := inst.db.Create(&ticket).Error; err != nil {
			return err
		}
		stored[0].Key.ID = ticket.ID
		inst.shared.generatedTicket.Store(ticket.ID)
		return nil
	})
}

// writeOwned writes the rows that only this goroutine writes. It reads their state from the database,
// because the process may have been killed during the previous write.
func (inst *instance) writeOwned(random *rand.Rand) {
	uncached, call := inst.db.WithContext(gormcache.Bypass(context.Background())), history.Now()
	key := history.Key{Space: events, ID: inst.Number}
	if random.IntN(4) > 0 {
		key = history.Key{Space: accounts, ID: inst.Number + inst.Instances*random.Int32N(accountsPerInstance)}
	}
	now, err := readRegister(uncached, key)
	switch {
	case err != nil:
		inst.countError(call, err)
	case key.Space == events:
		counted := history.Record{Key: key, Version: now.Version + 1}
		inst.write(asInsert, []history.Record{counted}, func(int32, []history.Record) error {
			return inst.db.Create(&Event{ID: key.ID*eventsPerOwner + counted.Version, Owner: key.ID}).Error
		})
	default:
		inst.writeAccount(random, key.ID, !now.Absent)
	}
}

func (inst *instance) writeAccount(random *rand.Rand, id int32, exists bool) {
	records := append(newRecords(accounts, id), newRecords(emails, id)...)
	byID, byEmail := &records[0], &records[1]
	switch {
	case !exists:
		inst.write(asInsert, records, func(version int32, _ []history.Record) error {
			return inst.db.Create(&Account{ID: id, Email: formatEmail(id), Version: version}).Error
		})
	case random.IntN(3) == 0:
		byID.Absent, byEmail.Absent = true, true
		inst.write(asDelete, records, func(int32, []history.Record) error { return inst.db.Delete(&Account{}, id).Error })
	default:
		address := formatEmail(id)
		if random.IntN(2) == 0 {
			address, byEmail.Absent = "former"+address, true
		}
		inst.write(inDefaultTransaction, records, func(version int32, _ []history.Record) error {
			return inst.db.Model(&Account{ID: id}).Updates(Account{Email: address, Version: version}).Error
		})
	}
}
