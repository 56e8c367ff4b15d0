//go:build !unix

package nowait

const supported = false

func (c *Conn) writeOnce(uintptr) bool { return true }
