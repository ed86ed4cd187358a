//go:build faults && linux

package faults

import (
	"net"
	"strings"
	"sync"
	"testing"
)

// direction is a set of ways in which bytes travel.
type direction int

const (
	toStore direction = 1 << iota
	fromStore
)

// link is a TCP proxy between one process and the members of etcd.
type link struct {
	endpoints string // for --etcd

	mu      sync.Mutex
	changed *sync.Cond
	held    direction
	waiting int // reads that are held
	conns   map[net.Conn]bool
	// admit, if set, sees what the process writes, and says whether it arrives.
	admit func([]byte) bool
}

func newLink(t *testing.T, members []string, admit func([]byte) bool) *link {
	l := &link{conns: map[net.Conn]bool{}, admit: admit}
	l.changed = sync.NewCond(&l.mu)
	var endpoints []string
	for _, member := range members {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close(); l.cut() })
		endpoints = append(endpoints, listener.Addr().String())
		go l.accept(listener, member)
	}
	l.endpoints = strings.Join(endpoints, ",")
	return l
}

func (l *link) accept(listener net.Listener, member string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", member)
		if err != nil {
			near.Close()
			continue
		}
		l.mu.Lock()
		l.conns[near], l.conns[far] = true, true
		l.mu.Unlock()
		go l.copy(far, near, toStore)
		go l.copy(near, far, fromStore)
	}
}

func (l *link) copy(to, from net.Conn, way direction) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		l.pass(from, way)
		if way == toStore && l.admit != nil && !l.admit(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// pass waits while the way is held.
func (l *link) pass(from net.Conn, way direction) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting++
	for l.held&way != 0 && l.conns[from] {
		l.changed.Wait()
	}
	l.waiting--
}

// hold keeps bytes back in the given ways, and lets the others go on.
func (l *link) hold(ways direction) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = ways
	l.changed.Broadcast()
}

func (l *link) holdsBytes() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiting > 0
}

// cut closes every connection, loses what was held, and lets new ones through.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.conns {
		conn.Close()
	}
	clear(l.conns)
	l.held = 0
	l.changed.Broadcast()
}
