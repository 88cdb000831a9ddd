//go:build unix

package faults

import (
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/faults/history"
)

// Item is read by key and in lists, and written by every instance.
type Item struct {
	ID      int32 `gorm:"autoIncrement:false" cache:"ttl:20s"`
	Version int32
}

// Profile has no copy in memory.
type Profile struct {
	ID      int32 `gorm:"autoIncrement:false" cache:"local:false"`
	Version int32
}

// Setting is also updated table-wide.
type Setting struct {
	ID      int32 `gorm:"autoIncrement:false" cache:"on"`
	Version int32
}

// Ledger is written in transactions whose commit the plugin cannot see.
type Ledger struct {
	ID      int32 `gorm:"autoIncrement:false" cache:"on"`
	Version int32
}

// Account is inserted, deleted and renamed, and read by either of its keys. A
// missing row has no version, so each account has one writer.
type Account struct {
	ID      int32  `gorm:"autoIncrement:false" cache:"on"`
	Email   string `gorm:"uniqueIndex;size:40"`
	Version int32
}

// Ticket is only inserted, with generated and with explicit keys.
type Ticket struct {
	ID      int32 `cache:"bloom;ttl:20s"`
	Version int32
}

// Event is counted. Each instance inserts its own, so its count is a version.
type Event struct {
	ID    int32 `gorm:"autoIncrement:false" cache:"queries"`
	Owner int32 `gorm:"index"`
}

// The spaces of history.Key.
const (
	items uint32 = iota
	profiles
	settings
	ledgers
	accounts
	emails
	tickets
	events
	keyspaceCount
)

var (
	keyspaceNames = [keyspaceCount]string{"items", "profiles", "settings", "ledgers", "accounts", "accounts by email", "tickets", "count of events"}
	// initialRowCounts is how many rows each table starts with. Keys count from 1.
	initialRowCounts = [keyspaceCount]int32{items: 500, profiles: 16, settings: 8, ledgers: 64}
)

const (
	hotItems            = 16
	accountsPerInstance = 4
	// Generated tickets start here and explicit ones stay below, where they do
	// not move MariaDB's counter.
	firstGenerated = 1 << 30
	eventsPerOwner = 1 << 24
)

func listModels() []any {
	return []any{&Item{}, &Profile{}, &Setting{}, &Ledger{}, &Account{}, &Ticket{}, &Event{}}
}

func formatEmail(id int32) string { return fmt.Sprintf("user%d", id) }

func getInitialValue(key history.Key) history.Value {
	return history.Value{Absent: key.Space != events && (key.ID < 1 || key.ID > initialRowCounts[key.Space])}
}

func createTables(db *gorm.DB) error {
	if err := db.AutoMigrate(listModels()...); err != nil {
		return err
	}
	for keyspace, count := range initialRowCounts {
		var rows []map[string]any
		for id := range count {
			rows = append(rows, map[string]any{"id": id + 1, "version": 0})
		}
		if count > 0 {
			if err := db.Table(keyspaceNames[keyspace]).Create(rows).Error; err != nil {
				return err
			}
		}
	}
	restart := "ALTER TABLE tickets AUTO_INCREMENT = %d"
	if db.Name() == "postgres" {
		restart = "ALTER SEQUENCE tickets_id_seq RESTART WITH %d"
	}
	return db.Exec(fmt.Sprintf(restart, firstGenerated)).Error
}

// readRegister reads one register. On a handle without the plugin it returns the database's value.
func readRegister(db *gorm.DB, key history.Key) (history.Value, error) {
	var (
		version *int32
		result  *gorm.DB
	)
	switch key.Space {
	case items:
		var row Item
		version, result = &row.Version, db.First(&row, key.ID)
	case profiles:
		var row Profile
		version, result = &row.Version, db.Take(&row, "id = ?", key.ID)
	case settings:
		var row Setting
		version, result = &row.Version, db.First(&row, key.ID)
	case ledgers:
		var row Ledger
		version, result = &row.Version, db.First(&row, key.ID)
	case accounts:
		var row Account
		version, result = &row.Version, db.Find(&row, key.ID)
	case emails:
		var row Account
		version, result = &row.Version, db.Where("email = ?", formatEmail(key.ID)).First(&row)
	case tickets:
		var row Ticket
		version, result = &row.Version, db.First(&row, key.ID)
	default:
		var count int64
		err := db.Model(&Event{}).Where("owner = ?", key.ID).Count(&count).Error
		return history.Value{Version: int32(count)}, err
	}
	if errors.Is(result.Error, gorm.ErrRecordNotFound) {
		return history.Value{Absent: true}, nil
	}
	return history.Value{Version: *version, Absent: result.RowsAffected == 0}, result.Error
}
