//go:build unix

package faults

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gormcache/gormcache/test/faults/history"
)

const (
	readersPerInstance = 3
	readsPerBurst      = 24
)

// runReader reads in bursts at the instance's rate. When reads are slow it sleeps as long as the burst
// took, so that an outage does not saturate the machine.
func (inst *instance) runReader(random *rand.Rand) {
	period := time.Second * readersPerInstance * readsPerBurst / time.Duration(inst.ReadsPerSecond)
	for !inst.state.stop.Load() {
		start := time.Now()
		for range readsPerBurst {
			inst.readAny(random)
		}
		busyTime := time.Since(start)
		time.Sleep(max(period-busyTime, min(busyTime, 20*time.Millisecond)))
	}
}

func (inst *instance) readAny(random *rand.Rand) {
	key := func(keyspace uint32, count int32) history.Key {
		if lastWritten := inst.shared.lastWrittenKey[keyspace].Load(); lastWritten > 0 && random.IntN(4) == 0 {
			return history.Key{Space: keyspace, ID: lastWritten}
		}
		return history.Key{Space: keyspace, ID: 1 + random.Int32N(count)}
	}
	// Around the newest ticket: some exist, some are about to.
	ticket := func(newest int32) history.Key {
		return history.Key{Space: tickets, ID: max(1, newest+3-random.Int32N(8))}
	}
	switch n := random.IntN(100); {
	case n < 40:
		inst.read(key(items, hotItems))
	case n < 62:
		inst.read(history.Key{Space: items, ID: 1 + random.Int32N(initialRowCounts[items]+10)})
	case n < 66:
		inst.readList(key(items, hotItems).ID, 1+random.Int32N(hotItems), 1+random.Int32N(initialRowCounts[items]+10))
	case n < 68:
		inst.read(key(profiles, initialRowCounts[profiles]))
	case n < 72:
		inst.read(key(settings, initialRowCounts[settings]))
	case n < 75:
		inst.read(key(ledgers, initialRowCounts[ledgers]))
	case n < 82:
		inst.read(key(accounts, inst.Instances*accountsPerInstance))
	case n < 89:
		inst.read(key(emails, inst.Instances*accountsPerInstance))
	case n < 93:
		inst.read(ticket(inst.shared.explicitTicket.Load()))
	case n < 97:
		inst.read(ticket(inst.shared.generatedTicket.Load()))
	default:
		inst.read(key(events, inst.Instances))
	}
}

func (inst *instance) read(key history.Key) {
	call := history.Now()
	value, err := readRegister(inst.db, key)
	inst.appendRecords(history.Record{
		Call: call, Return: history.Now(), Key: key, Version: value.Version, Absent: value.Absent,
		Outcome: inst.classifyOutcome(call, err, history.Read, history.ReadFailed),
	})
}

func (inst *instance) readList(ids ...int32) {
	var rows []Item
	call := history.Now()
	err := inst.db.Find(&rows, ids).Error
	record := history.Record{Call: call, Return: history.Now(), Outcome: inst.classifyOutcome(call, err, history.Read, history.ReadFailed)}
	records := make([]history.Record, len(ids))
	for i, id := range ids {
		records[i] = record
		records[i].Key = history.Key{Space: items, ID: id}
		if at := slices.IndexFunc(rows, func(row Item) bool { return row.ID == id }); at >= 0 {
			records[i].Version = rows[at].Version
		} else {
			records[i].Absent = true
		}
	}
	inst.appendRecords(records...)
}
