package netns

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A role says what a socket from the helper is for. Each message on the channel
// is a role with a socket, or the text of an error. The channel closes when the
// helper becomes the command.
type role string

const (
	roleTCP     role = "tcp"     // accepts redirected connections
	roleDNS     role = "dns"     // receives queries to any server
	roleQueue   role = "queue"   // receives the first packets of loopback connections
	roleSockets role = "sockets" // looks up the namespace's listeners
)

// execError comes after the sockets: the namespace is ready, and the command would not start.
type execError string

func (e execError) Error() string { return string(e) }

func newChannel() (ours *net.UnixConn, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, theirs := os.NewFile(uintptr(pair[0]), "channel"), os.NewFile(uintptr(pair[1]), "channel")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

func send(channel int, r role, socket syscall.Conn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = unix.Sendmsg(channel, []byte(r), unix.UnixRights(int(fd)), nil, 0) })
	return errors.Join(err, failure)
}

func receive(channel *net.UnixConn) (map[role][]*os.File, error) {
	files := map[role][]*os.File{}
	text, control := make([]byte, 4096), make([]byte, unix.CmsgSpace(4))
	for {
		n, controlSize, _, _, err := channel.ReadMsgUnix(text, control)
		switch {
		case errors.Is(err, io.EOF):
			return files, nil
		case err != nil:
			return nil, err
		case controlSize == 0 && len(files) > 0:
			return nil, execError(text[:n])
		case controlSize == 0:
			return nil, errors.New(string(text[:n]))
		}
		messages, err := unix.ParseSocketControlMessage(control[:controlSize])
		if err != nil {
			return nil, err
		}
		fds, err := unix.ParseUnixRights(&messages[0])
		if err != nil {
			return nil, err
		}
		r := role(text[:n])
		files[r] = append(files[r], os.NewFile(uintptr(fds[0]), string(r)))
	}
}
