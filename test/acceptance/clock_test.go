package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIndirectClockReadsAreNotCached(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createMemos(t, f)
		inst := f.startInstance(t)
		for _, condition := range selectByDialect(f,
			[]string{"date(+body) > 0", "date(x'6e6f77') > 0", "date(char(110,111,119)) > 0"},
			[]string{"created_at < 'no'\n'w'", `created_at < E'no\x77'`, "created_at < ANY('{now}')"},
			[]string{"created_at > TIME '10:00'", "created_at > time(created_at)", "created_at > sec_to_time(score)", "created_at > CAST('10:00' AS time)"},
		) {
			query := readMemoCount(condition)
			require.Equal(t, "<nil>", query(f.plain).Error)
			inst.requireConsistent(t, query)
			require.NotZero(t, inst.requireSameResult(t, query), condition)
		}
	})
}
