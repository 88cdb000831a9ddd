package scan

import (
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/internal/row"
)

// The names in this file are for test/scan, which is in another module because it needs the servers' drivers.

// FillByPlan is [Layout.Scan] without the fallback to a replay.
func (l *Layout) FillByPlan(db *gorm.DB, rows []row.Row) bool { return l.scanByPlan(db, rows, nil) }

// FillByReplay is [Layout.Scan] by replay only.
func (l *Layout) FillByReplay(db *gorm.DB, rows []row.Row) bool {
	return l.scanByReplay(db, nil, rows, nil)
}
