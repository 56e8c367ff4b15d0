//go:build !unix

package nowait

const supported = false

func (c *Conn) writeOnce(uintptr) bool { return true }

func read(uintptr, []byte) (int, error) { return 0, nil }
