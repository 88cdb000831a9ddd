package testenv

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestProxyInjectsLinkFaults(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = echo.Close() })
	go func() {
		for {
			conn, err := echo.Accept()
			if err != nil {
				return
			}
			go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
		}
	}()
	proxy := NewProxy(t, echo.Addr().String())
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", proxy.Addr())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	roundTrip := func(conn net.Conn, text string, timeout time.Duration) (string, error) {
		_ = conn.SetDeadline(time.Now().Add(timeout))
		_, _ = io.WriteString(conn, text)
		reply := make([]byte, 1)
		_, err := conn.Read(reply)
		return string(reply), err
	}

	conn := dial()
	proxy.SetFaults(LinkFaults{Stall: true})
	_, err = roundTrip(conn, "a", 50*time.Millisecond)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	proxy.SetFaults(LinkFaults{})
	reply, err := roundTrip(conn, "", time.Minute)
	require.NoError(t, err)
	require.Equal(t, "a", reply, "a stall loses nothing")

	proxy.SetFaults(LinkFaults{Delay: 20 * time.Millisecond})
	start := time.Now()
	_, err = roundTrip(conn, "b", time.Minute)
	require.NoError(t, err)
	require.GreaterOrEqual(t, time.Since(start), 40*time.Millisecond)

	proxy.SetFaults(LinkFaults{Refuse: true})
	for _, conn := range []net.Conn{conn, dial()} {
		_, err = roundTrip(conn, "c", time.Minute)
		require.Error(t, err)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	}
}
