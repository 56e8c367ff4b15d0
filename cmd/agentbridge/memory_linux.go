package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// releaseStartupPages unmaps the pages of the binary that are resident. Starting
// touches every SDK, and the kernel maps much around each touch, though most of it
// never runs again. What does run comes back from the page cache.
func releaseStartupPages() {
	self, _ := os.Executable()
	maps, _ := os.ReadFile("/proc/self/smaps") // without either, nothing is released
	var start, end uintptr
	for line := range strings.Lines(string(maps)) {
		switch fields := strings.Fields(line); {
		case !strings.HasSuffix(fields[0], ":"):
			if start, end = 0, 0; strings.HasSuffix(line, " "+self+"\n") && !strings.Contains(fields[1], "w") {
				_, _ = fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			}
		// A mapping with anonymous pages has been relocated or patched, and is no longer the file's.
		case fields[0] == "Anonymous:" && fields[1] == "0" && start < end:
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
