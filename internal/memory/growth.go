package memory

import (
	"context"
	"io"
)

// Copies is how many times its size a message takes at most while the bridge reads
// it, stores it and writes it in another protocol.
const Copies = 6

// A Growth asks [Process] for something whose size is not known beforehand. The zero value is ready.
type Growth struct {
	covered int
	release func()
}

// Reach is called as the thing grows. It asks each time that the size has grown by a quarter, for copies of all of it.
func (g *Growth) Reach(ctx context.Context, size, copies int) error {
	if size <= g.covered || size*copies < Small {
		return nil
	}
	g.Release()
	release, err := Process.Admit(ctx, size*copies)
	if err == nil {
		g.covered, g.release = size+size/4, release
	}
	return err
}

// Release says that the thing is gone, or that the heap shows it.
func (g *Growth) Release() {
	if g.release != nil {
		g.release()
		*g = Growth{}
	}
}

// Reader reads a message of unknown length within the budget.
type Reader struct {
	Growth
	Context context.Context
	From    io.Reader
	size    int
}

func (r *Reader) Read(p []byte) (int, error) {
	if err := r.Reach(r.Context, r.size, Copies); err != nil {
		return 0, err
	}
	n, err := r.From.Read(p)
	r.size += n
	return n, err
}
