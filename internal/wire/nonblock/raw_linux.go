//go:build !race

package nonblock

import (
	"syscall"
	"unsafe"
)

const supported = true

// These calls never block, so the scheduler is not told of them: that would wake its
// monitor thread for each token. The race detector needs the ordinary ones.

func write(fd uintptr, p []byte) int {
	n, _, _ := syscall.RawSyscall(syscall.SYS_WRITE, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	return int(n)
}

func read(fd uintptr, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
