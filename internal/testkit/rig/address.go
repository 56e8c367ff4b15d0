//go:build linux

package rig

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// Reserve returns a loopback address that nothing listens on, and that the system gives to no
// other socket until the test ends. So a server can stop there, and find the port free when it
// starts again. It must set SO_REUSEADDR, as Go and PostgreSQL do.
func Reserve(t testing.TB) string {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal("reserving a port:", err)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(err)
	t.Cleanup(func() { _ = unix.Close(socket) })
	check(unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	// Set after the bind, this cannot have led to a port that is shared already.
	check(unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	bound, err := unix.Getsockname(socket)
	check(err)
	return fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port)
}
