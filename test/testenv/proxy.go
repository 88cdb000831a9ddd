package testenv

import (
	"net"
	"sync"
	"time"
)

// LinkFaults are the faults that a [Proxy] injects. The zero value forwards all traffic.
type LinkFaults struct {
	// Refuse closes existing connections and each new one.
	Refuse bool
	// Stall buffers data, and delivers it once Stall is cleared.
	Stall bool
	// Delay is added to each chunk of data, in each direction.
	Delay time.Duration
}

// Proxy is a loopback TCP proxy that injects network faults.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	faults  LinkFaults
	conns   map[net.Conn]bool
}

// NewProxy forwards to target until its owner ends.
func NewProxy(owner Owner, target string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(owner, err)
	p := &Proxy{listener: listener, target: target, conns: map[net.Conn]bool{}}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	owner.Cleanup(func() {
		_ = listener.Close()
		p.SetFaults(LinkFaults{Refuse: true})
		p.running.Wait()
	})
	return p
}

// Addr is where clients connect.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// SetFaults applies faults to all current and future connections.
func (p *Proxy) SetFaults(faults LinkFaults) {
	p.mu.Lock()
	p.faults = faults
	p.mu.Unlock()
	if faults.Refuse {
		p.CloseConnections()
	}
	p.changed.Broadcast()
}

// CloseConnections closes the current connections and discards their buffered data.
func (p *Proxy) CloseConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.Close()
	}
	clear(p.conns)
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer p.unregister(client)
	if !p.register(client) {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer p.unregister(server)
	if !p.register(server) {
		return
	}
	p.running.Go(func() {
		p.forward(server, client)
		_ = server.Close()
	})
	p.forward(client, server)
}

func (p *Proxy) register(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[conn] = true
	return !p.faults.Refuse
}

func (p *Proxy) unregister(conn net.Conn) {
	_ = conn.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, conn)
}

func (p *Proxy) forward(to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		time.Sleep(p.waitWhileStalled().Delay)
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (p *Proxy) waitWhileStalled() LinkFaults {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.faults.Stall {
		p.changed.Wait()
	}
	return p.faults
}
