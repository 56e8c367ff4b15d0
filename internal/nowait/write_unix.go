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
