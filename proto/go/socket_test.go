//go:build linux

package mqsidecar

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// The supervisor dials with the lock held, so a wait there would hold up a stop.
func TestDialDoesNotWaitForRoomInTheBacklog(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(listener)
	if syscall.Bind(listener, &syscall.SockaddrUnix{Name: path}) != nil || syscall.Listen(listener, 0) != nil {
		t.Fatal("cannot listen on", path)
	}
	first, err := dial(path)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()

	started := time.Now()
	if _, err := dial(path); err != syscall.EAGAIN || time.Since(started) > writeTimeout*9/10 {
		t.Fatal("the second dial gave", err, "after", time.Since(started))
	}
}
