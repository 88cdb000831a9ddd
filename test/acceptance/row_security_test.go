package acceptance

import (
	"context"
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// enableRowSecurity returns one fixture for each of tenants 1 and 2. They share a role, whose policy reads
// the tenant from a connection setting.
func enableRowSecurity(t *testing.T, f *fixture) (tenants []*fixture) {
	createInvoices(t, f)
	role := f.plain.Migrator().CurrentDatabase() + "_app"
	testenv.Execute(t, f.plain, "CREATE ROLE "+role+" LOGIN", "GRANT ALL ON invoices TO "+role, "ALTER TABLE invoices ENABLE ROW LEVEL SECURITY",
		"CREATE POLICY own ON invoices USING (tenant_id = current_setting('app.tenant')::bigint)")
	for _, tenant := range makeIDRange(1, 2) {
		tenants = append(tenants, f.withDSNOption(t, fmt.Sprintf("user=%s app.tenant=%d", role, tenant)))
	}
	return tenants
}

func listInvoiceReads(scope func(*gorm.DB) *gorm.DB) []read {
	return []read{readFirst[invoice](1).withScope(scope), readFirst[invoice](2).withScope(scope), readCount[invoice]("total > 5").withScope(scope)}
}

func newPartitionOptions() instanceOptions {
	return instanceOptions{cache: gormcache.Config{Partition: func(ctx context.Context, _ string) string {
		if tenant, set := ctx.Value(tenantKey{}).(int64); set {
			return fmt.Sprint(tenant)
		}
		return ""
	}}}
}

func TestRowSecurityIsNotCachedWithoutAPartition(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		for _, tenant := range enableRowSecurity(t, f) {
			anonymous := listInvoiceReads(withContext(t.Context()))
			tenant.startInstance(t).requireBypass(t, anonymous...)
			tenant.startInstanceWith(t, newPartitionOptions()).requireBypass(t, anonymous...)
		}
	}, onlyPostgres...)
}

func TestRowSecurityIsCachedForEachPartition(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		tenants := enableRowSecurity(t, f)
		one, two := tenants[0].startInstanceWith(t, newPartitionOptions()), tenants[1].startInstanceWith(t, newPartitionOptions())
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{
			newSQLStep("UPDATE invoices SET total = 1 WHERE id = 2"),
			newSQLStep("UPDATE invoices SET tenant_id = 2 WHERE id = 1"),
			newSQLStep("DELETE FROM invoices WHERE id = 1"),
		}, func(t *testing.T, _ ...read) {
			one.requireCached(t, listInvoiceReads(withTenant(1))...)
			two.requireCached(t, listInvoiceReads(withTenant(2))...)
		}, readAll[invoice]())
	}, onlyPostgres...)
}
