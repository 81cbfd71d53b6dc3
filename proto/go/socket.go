//go:build !windows

package mqsidecar

import (
	"os"
	"syscall"
	"time"
)

const writeTimeout = 10 * time.Second

// socket blocks in the kernel, unlike those of package net, whose poller wakes up to three of the
// runtime's threads for each read and write.
type socket struct{ *os.File }

// shutDown ends reads and writes, also those under way.
func (s *socket) shutDown() {
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
}

func dial(path string) (*socket, error) {
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	if err := connect(fd, path); err != nil {
		_ = syscall.Close(fd)
		return nil, err
	}
	return &socket{os.NewFile(uintptr(fd), path)}, nil
}

// connect fails at once if the sidecar's backlog is full.
func connect(fd int, path string) error {
	if err := syscall.SetNonblock(fd, true); err != nil {
		return err
	}
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: path}); err != nil {
		return err
	}
	if err := syscall.SetNonblock(fd, false); err != nil {
		return err
	}
	timeout := syscall.NsecToTimeval(writeTimeout.Nanoseconds())
	return syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &timeout)
}
