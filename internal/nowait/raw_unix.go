//go:build unix

package nowait

import "syscall"

const supported = true

func (c *Conn) writeOnce(fd uintptr) bool {
	if n, _ := syscall.Write(int(fd), c.pending); n > 0 {
		c.pending = c.pending[n:]
	}
	return true
}

func read(fd uintptr, p []byte) (int, error) {
	for {
		if n, err := syscall.Read(int(fd), p); err != syscall.EINTR { //nolint:errorlint // it is a bare Errno
			return n, err
		}
	}
}
