package bypass

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReasonsAreDistinctLabelsWithExplanations(t *testing.T) {
	seen := map[Reason]bool{}
	for _, r := range Reasons {
		description, remedy := r.Explain()
		assert.Regexp(t, `^[a-z]+(_[a-z]+)*$`, string(r))
		assert.True(t, description != "" && remedy != "" && !seen[r], r)
		seen[r] = true
	}
}
