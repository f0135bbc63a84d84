package bound

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

// Dir is the broker's directory in a view or a locker, and SocketFile its socket in a view.
const (
	Dir        = "broker"
	SocketFile = Dir + "/socket"
)

// SocketCommand is the hidden command of envofs that calls SocketMain.
const SocketCommand = "_socket"

// firstExtraFile is the descriptor of the first of a command's ExtraFiles.
const firstExtraFile = 3

// newSocket makes a socket that stays non-blocking when it is handed to another
// process. One from package net would be switched back, for every holder.
func newSocket(domain int) (*os.File, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(domain, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	unix.CloseOnExec(fd)
	_ = unix.SetNonblock(fd, true) // fails only for a bad descriptor
	return os.NewFile(uintptr(fd), "listener"), nil
}

func listenAt(fd int, address unix.Sockaddr) error {
	if err := unix.Bind(fd, address); err != nil {
		return err
	}
	return unix.Listen(fd, unix.SOMAXCONN)
}

func listenOnLoopback() (socket *os.File, address string, err error) {
	if socket, err = newSocket(unix.AF_INET); err != nil {
		return nil, "", err
	}
	var bound unix.Sockaddr
	err = listenAt(int(socket.Fd()), &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	if err == nil {
		bound, err = unix.Getsockname(int(socket.Fd()))
	}
	if err != nil {
		socket.Close()
		return nil, "", err
	}
	return socket, fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port), nil
}

func cannotListen(err error) error {
	return message.WithHint(fmt.Errorf("cannot listen on 127.0.0.1 for the broker: %w", err),
		"that needs a loopback interface; in an agent's sandbox, allow network access")
}

// listenInView has another process bind a socket at SocketFile, since a server
// must not touch its own mount.
//
// A socket keeps the mount through which it was bound busy, and a plain `umount`
// would fail. So that process gets a copy of the mounts, where the system allows it.
func listenInView(view string) (*os.File, error) {
	socket, err := newSocket(unix.AF_UNIX)
	if err != nil {
		return nil, err
	}
	for _, attributes := range binderAttributes() {
		binder := proc.Detached(SocketCommand, filepath.Join(view, Dir))
		var complaint bytes.Buffer
		binder.ExtraFiles, binder.Stderr, binder.SysProcAttr = []*os.File{socket}, &complaint, attributes
		if err = binder.Run(); err == nil {
			return socket, nil
		}
		if complaint.Len() > 0 {
			err = errors.New(string(bytes.TrimPrefix(bytes.TrimSpace(complaint.Bytes()), []byte(proc.Name+": "))))
		}
	}
	socket.Close()
	return nil, err
}

// SocketMain is the process that binds the socket in dir.
func SocketMain(dir string) error {
	if err := os.Chdir(dir); err != nil { // an address holds only about 100 bytes
		return err
	}
	return os.NewSyscallError("bind", listenAt(firstExtraFile, &unix.SockaddrUnix{Name: path.Base(SocketFile)}))
}
