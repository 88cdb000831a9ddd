package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const orphanVariable = "GORMCACHE_TEST_LEAVE_ORPHANS"

// exitWithoutStoppingServers starts servers, prints where they are and exits without stopping them.
func exitWithoutStoppingServers() {
	if s, err := StartServer(Postgres); err == nil {
		fmt.Println(s.Addr(), s.dir)
	}
	if r, err := StartRedis(); err == nil {
		fmt.Println(r.Addr, r.Dir)
	}
	os.Exit(0)
}

func TestServersExitWithTheirParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ties a child's life to its parent's")
	}
	_, err := findRedis()
	Check(t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), orphanVariable+"=1")
	out, err := cmd.Output()
	require.NoError(t, err)
	require.NotEmpty(t, out)
	for line := range strings.Lines(string(out)) {
		addr, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		require.Eventually(t, func() bool {
			c, err := net.Dial("tcp", addr)
			if err == nil {
				_ = c.Close()
			}
			return err != nil && os.RemoveAll(dir) == nil
		}, 30*time.Second, 10*time.Millisecond, "%s still listens", dir)
	}
}
