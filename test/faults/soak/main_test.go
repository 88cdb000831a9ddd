//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBadArgumentsAreNamed(t *testing.T) {
	for cause, args := range map[string][]string{
		`-topology is ["ring"]`:     {"-topology", " Ring"},
		`unknown fault "flood"`:     {"-faults", "Stall, flood"},
		`unknown database "sqlite"`: {"Writes", "-database", "SQLite"},
		"1 instances":               {"-instances", "1"},
		"before the flags":          {"-v", "killed"},
		`unknown command "run"`:     {"run"},
	} {
		require.ErrorContains(t, run(args), cause)
	}
}
