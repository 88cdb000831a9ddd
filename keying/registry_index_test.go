package keying

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func newTenantTable(tenant int) *Table {
	return &Table{Schema: fmt.Sprint("tenant", tenant), Name: "items", Key: Index{{Name: "id", Kind: Integer, Max: 100}}, Columns: []string{"id"}}
}

func TestRegistryIsUnchangedByLaterRecords(t *testing.T) {
	base := NewRegistry([]*Table{newTenantTable(0)})
	first, second := base.WithTable(newTenantTable(1)), base.WithTable(newTenantTable(2))
	require.Same(t, first, first.WithTable(newTenantTable(0)))
	for registry, expected := range map[*Registry][]*Table{
		base: {newTenantTable(0)}, first: {newTenantTable(0), newTenantTable(1)}, second: {newTenantTable(0), newTenantTable(2)},
	} {
		require.Equal(t, expected, registry.ListTables())
		require.Len(t, newChange(registry, "DELETE FROM items").Tables, len(expected))
	}

	change := newChange(base, "DELETE FROM items WHERE id = 1")
	require.True(t, change.ExtendToRegistry(first))
	require.Zero(t, change.Tables["tenant0.items"].Scopes)
	require.Equal(t, Rows, change.Tables["tenant1.items"].Scopes)
}

func TestRegistrationCostIsIndependentOfTheTableCount(t *testing.T) {
	var registry *Registry
	measure := func(tableCount int) float64 {
		for tenant := registry.orEmpty().count; tenant < tableCount; tenant++ {
			registry = registry.WithTable(newTenantTable(tenant))
		}
		change := newChange(registry, "DELETE FROM tenant1.items")
		return testing.AllocsPerRun(50, func() {
			registry = registry.WithTable(newTenantTable(registry.count))
			require.False(t, change.ExtendToRegistry(registry))
		})
	}
	require.InEpsilon(t, measure(10), measure(2000), 0.2)
}
