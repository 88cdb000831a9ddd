package acceptance

import (
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// GORM adds a condition for a key that is set in the destination, which must not
// be the key that the read itself has just put there.
func TestReadLeavesNoConditionOnItsStatement(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 3)
		inst := f.startInstance(t)
		var logged strings.Builder
		debug := inst.Session(&gorm.Session{Logger: logger.New(log.New(&logged, "", 0), logger.Config{LogLevel: logger.Info})})
		// A miss, a hit, and a hit that is logged.
		for _, db := range []*gorm.DB{inst.DB, inst.DB, debug} {
			query := db.Where("id IN ?", makeIDRange(1, 3))
			requireNoError(t, query.First(&item{}))
			var all []item
			requireNoError(t, query.Limit(-1).Find(&all))
			require.Len(t, all, 3)
		}
		require.Contains(t, logged.String(), "WHERE id IN (1,2,3) ORDER BY")
		require.NotContains(t, logged.String(), " AND ")
	})
}
