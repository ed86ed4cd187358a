package harness

import (
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
)

// Store is a "semel store" process, which unlike the state folder's own stays
// away once it is killed.
type Store struct {
	*Process
	// Endpoint stays the same through restarts.
	Endpoint string

	dir     string
	address atomic.Pointer[string]
}

// Store starts a store, which the processes started from now on use.
func (s *Site) Store() *Store {
	s.t.Helper()
	dir, err := os.MkdirTemp(s.Dir, "etcd-")
	check(s.t, err)
	store := &Store{dir: dir}
	store.start(s)
	// A port that is given up between two runs could go to another test.
	store.Endpoint = "http://" + s.relay(store.address.Load)
	s.Setenv("SEMEL_ETCD", store.Endpoint)
	return store
}

func (st *Store) start(site *Site) {
	site.t.Helper()
	st.Process = site.Start("store", "--listen", "127.0.0.1:0", "--data-dir", st.dir, "--log-format", "json", "--log-level", "info")
	var ready struct{ Endpoint string }
	st.Logged("store is ready", &ready)
	address := strings.TrimPrefix(ready.Endpoint, "http://")
	st.address.Store(&address)
}

// Kill ends the store as kill -9 does.
func (st *Store) Kill() {
	st.address.Store(nil)
	st.Process.Kill()
}

// Restart kills the store if it runs, and starts it again with its data.
func (st *Store) Restart() {
	st.site.t.Helper()
	st.Kill()
	st.start(st.site)
}

// relay returns an address that leads to wherever target says, if anywhere.
func (s *Site) relay(target func() *string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.t, err)
	s.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go Join(conn, target())
		}
	}()
	return listener.Addr().String()
}

// Join copies both ways between conn and an address until either side closes.
// With no address it only closes conn.
func Join(conn net.Conn, address *string) {
	defer conn.Close()
	if address == nil {
		return
	}
	other, err := net.Dial("tcp", *address)
	if err != nil {
		return
	}
	go func() {
		defer other.Close()
		_, _ = io.Copy(other, conn)
	}()
	_, _ = io.Copy(conn, other)
}
