//go:build unix && (!linux || race)

package nonblock

import "syscall"

const supported = true

func write(fd uintptr, p []byte) int {
	n, _ := syscall.Write(int(fd), p)
	return n
}

func read(fd uintptr, p []byte) (int, error) { return syscall.Read(int(fd), p) }
