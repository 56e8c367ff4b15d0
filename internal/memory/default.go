package memory

import "github.com/KimMachineGun/automemlimit/memlimit"

// DefaultLimit is three quarters of the cgroup's limit, which leaves room for stacks,
// SQLite and the binary. With no such limit it is what a laptop can spare.
func DefaultLimit() int64 {
	const withoutCgroup = 768 << 20
	if limit, err := memlimit.FromCgroup(); err == nil && limit > 0 {
		return int64(limit / 4 * 3)
	}
	return withoutCgroup
}
