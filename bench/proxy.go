package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"
)

// proxyVariable makes this program a proxy. It holds a loopback address and
// the nanoseconds to add to a round trip.
const proxyVariable = "GORMCACHE_BENCH_PROXY"

// proxy delays the traffic to one server. It is a process of its own, since in
// ours its timers would queue behind the goroutines being measured.
type proxy struct {
	addr  string
	cmd   *exec.Cmd
	stdin io.Closer
}

func startProxy(target string, latency time.Duration) (*proxy, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &proxy{cmd: exec.Command(self)}
	p.cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s %d", proxyVariable, target, latency))
	p.cmd.Stderr = os.Stderr
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		p.close()
		return nil, fmt.Errorf("starting the delay proxy: %w", err)
	}
	p.addr = strings.TrimSpace(line)
	return p, nil
}

func (p *proxy) close() {
	_ = p.stdin.Close()
	_ = p.cmd.Wait()
}

// serveIfProxy does not return in a process that startProxy started. That
// process ends with its standard input, and so with its parent.
func serveIfProxy() {
	setting, isSet := os.LookupEnv(proxyVariable)
	if !isSet {
		return
	}
	var target string
	var latency time.Duration
	must(fmt.Sscan(setting, &target, &latency))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr())
	go func() {
		for {
			client := must(listener.Accept())
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			go forward(server, client, latency/2)
			go forward(client, server, latency/2)
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// forward keeps reading while data waits, so that the delay limits no throughput.
func forward(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 256)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	timer := newPreciseTimer()
	defer timer.close()
	for p := range chunks {
		timer.sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			_ = from.Close()
		}
	}
}
