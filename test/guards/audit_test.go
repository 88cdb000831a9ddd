package guards_test

import (
	"context"
	"fmt"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

var auditAll = gormcache.Config{AuditRate: 1}

func TestAuditRepairsExternalWrites(t *testing.T) {
	t.Parallel()
	for tag, kind := range map[string]string{"on": testenv.Postgres, "bloom": testenv.MariaDB, "local:false": testenv.SQLite} {
		t.Run(tag, func(t *testing.T) {
			f := newRedisFixture(t, kind, 10)
			auditor, other := f.startInstanceWith(tag, auditAll), f.startInstance(tag)
			for n, write := range []struct {
				sql       string
				id, price int64
			}{
				{"UPDATE items SET price = 8675309123 WHERE id = 1", 1, 8675309123},
				{"INSERT INTO items VALUES (50, 8675309123)", 50, 8675309123},
				{"DELETE FROM items WHERE id = 2", 2, notFound},
			} {
				before := other.readPrice(write.id)
				f.execExternally(write.sql)
				other.requirePrice(write.id, before)
				testenv.WaitUntil(t, "the audit", func() bool { auditor.readPrice(write.id); return auditor.getTableStats().AuditMismatches > uint64(n) })
				auditor.requirePrice(write.id, write.price)
				other.requirePrice(write.id, write.price)
			}
			require.EqualValues(t, 3, auditor.getTableStats().AuditMismatches)
			require.Contains(t, auditor.log.String(), "table=items columns=[price] key=1")
			require.NotContains(t, auditor.log.String(), "8675309123")
		})
	}
}

func TestAuditDetectsPsqlWrite(t *testing.T) {
	t.Parallel()
	psql, err := exec.LookPath("psql")
	if err != nil {
		t.Skip("psql is not installed")
	}
	f := newRedisFixture(t, testenv.Postgres, 10)
	inst := f.startInstanceWith("on", auditAll)
	inst.requirePrice(1, 1)
	output, err := exec.CommandContext(t.Context(), psql, "-X", "-d", f.DSN, "-c", "UPDATE items SET price = 99 WHERE id = 1").CombinedOutput()
	require.NoError(t, err, "%s", output)
	testenv.WaitUntil(t, "the repair", func() bool { return inst.readPrice(1) == 99 && inst.getTableStats().AuditMismatches == 1 })
}

type account struct {
	Login string `gorm:"primaryKey" cache:"on"`
	Email string `gorm:"uniqueIndex"`
}

func TestAuditByUniqueKeyLogsNoText(t *testing.T) {
	runWithFakeClock(t, 1, func(t *testing.T, f *fixture) {
		require.NoError(t, f.plain.AutoMigrate(&account{}))
		f.execExternally("INSERT INTO accounts VALUES ('private-login', 'private-old')")
		inst := f.startInstanceWith("", auditAll)
		isFound := func(email string) bool {
			defer advanceClock(time.Second)
			return inst.Take(&account{}, "email = ?", email).Error == nil
		}
		require.True(t, isFound("private-old"))
		require.False(t, isFound("private-new"))
		f.execExternally("UPDATE accounts SET email = 'private-new'")
		require.True(t, isFound("private-old"))
		require.False(t, isFound("private-old"))
		require.False(t, isFound("private-new"))
		require.True(t, isFound("private-new"))
		require.EqualValues(t, 2, inst.getTableStats().AuditMismatches)
		require.NotContains(t, inst.log.String(), "private")
	})
}

func TestAuditIgnoresAConcurrentWrite(t *testing.T) {
	t.Parallel()
	f := newRedisFixture(t, testenv.Postgres, 10)
	auditor, writer := f.startInstanceWith("on", auditAll), f.startInstance("on")
	for n, write := range []string{"UPDATE items SET price = 0 WHERE id = 1", "UPDATE items SET price = price + 1", "INSERT INTO items SELECT 50, 1"} {
		id, audits := []int64{1, 2, 50}[n], auditor.getTableStats().Audits
		f.waitForSync()
		auditor.readPrice(id)
		query := auditor.counter.HoldBefore(t, isAudit)
		auditor.readPrice(id)
		query.Wait()
		writer.requireNoError(writer.Exec(write))
		query.Release()
		// Audits run sequentially, so the next audit's count shows that this one has finished.
		f.waitForSync()
		auditor.readPrice(int64(5 + n))
		auditor.readPrice(int64(5 + n))
		testenv.WaitUntil(t, "both audits", func() bool { return auditor.getTableStats().Audits == audits+2 })
		require.Zero(t, auditor.getTableStats().AuditMismatches, write)
	}
}

func TestAuditHasNoFalsePositiveUnderWrites(t *testing.T) {
	t.Parallel()
	f := newRedisFixture(t, testenv.Postgres, 4)
	auditor, other := f.startInstanceWith("bloom", auditAll), f.startInstance("bloom")
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for id, inst := range map[int64]*instance{1: auditor, 2: other} {
		writers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				assert.NoError(t, inst.Model(&item{ID: id}).Update("price", gorm.Expr("price + 1")).Error)
				assert.NoError(t, inst.Exec(fmt.Sprintf("DELETE FROM items WHERE id = %d", id+2)).Error)
				assert.NoError(t, inst.Create(&item{id + 2, 1}).Error)
			}
		})
	}
	testenv.WaitUntil(t, "enough audits", func() bool { auditor.readRange(1, 4); return auditor.getTableStats().Audits >= 200 })
	require.Zero(t, auditor.getTableStats().AuditMismatches)
}
