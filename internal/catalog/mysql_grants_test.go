package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func parseTriggerGrants(text string, hasWildcards bool) grantSet {
	var lines []textRow
	for line := range strings.SplitSeq(text, "\n") {
		lines = append(lines, textRow{line})
	}
	return parseGrants(lines, hasWildcards, "TRIGGER")
}

func TestGrantsCoverSchema(t *testing.T) {
	for text, expected := range map[string]bool{
		"GRANT ALL PRIVILEGES ON *.* TO `u`@`%`":                                        true,
		"GRANT SELECT, TRIGGER ON `my\\_shop`.* TO `u`@`%`":                             true,
		`GRANT TRIGGER ON "my%".* TO "u"@"%"`:                                           true,
		"GRANT TRIGGER ON *.* TO `u`@`%`\nREVOKE TRIGGER ON `other`.* FROM `u`@`%`":     true,
		"GRANT TRIGGER ON *.* TO `u`@`%`\nREVOKE TRIGGER ON `my_shop`.* FROM `u`@`%`":   false,
		"GRANT TRIGGER ON `my%`.* TO `u`@`%`\nGRANT SELECT ON `my_shop`.* TO `u`@`%`":   false,
		"GRANT TRIGGER ON `my_shop`.`sales` TO `u`@`%`":                                 false,
		"GRANT SELECT (`a`, `TRIGGER`, `) ON *.* TO `) ON `my_shop`.`sales` TO `u`@`%`": false,
		"GRANT ALL PRIVILEGES ON FUNCTION `my_shop`.`f` TO `u`@`%`":                     false,
		"GRANT `TRIGGER`@`%` TO `u`@`%`":                                                false,
	} {
		require.Equal(t, expected, parseTriggerGrants(text, true).coversSchema("my_shop"), text)
	}
	require.False(t, parseTriggerGrants("GRANT TRIGGER ON `my%`.* TO `u`@`%`", false).coversSchema("my_shop"))
	require.Equal(t, "GRANT TRIGGER ON `a``b`.* TO `u@x`@`%`", formatGrant("TRIGGER", "a`b", "u@x@%"))
}

func FuzzParseGrants(f *testing.F) {
	f.Add("GRANT SELECT (`a`), TRIGGER ON `s\\_%`.* TO `u`@`%`\nREVOKE TRIGGER ON `s`.* FROM `u`@`%`")
	f.Fuzz(func(t *testing.T, text string) {
		if parseTriggerGrants(text, true).coversSchema("shop") {
			require.True(t, strings.Contains(text, "TRIGGER") || strings.Contains(text, "ALL PRIVILEGES"))
		}
	})
}
