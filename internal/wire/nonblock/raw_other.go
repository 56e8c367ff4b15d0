//go:build !unix

package nonblock

const supported = false

func write(uintptr, []byte) int { return 0 }

func read(uintptr, []byte) (int, error) { return 0, nil }
