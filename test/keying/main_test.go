package keying_test

import (
	"testing"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
