package proc

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
)

// HideVariables blanks values in the environment that this process started
// with, which is what ps shows. Only root can read or change that in a process
// that forbids dumps, so for anyone else there is nothing to do.
func HideVariables(names []string) {
	memory, err := os.OpenFile("/proc/self/mem", os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer memory.Close()
	const envStart = 47
	_, fields, _ := stat(os.Getpid())
	block, err := os.ReadFile("/proc/self/environ")
	if err != nil || len(fields) <= envStart {
		return
	}
	address, _ := strconv.ParseInt(fields[envStart], 10, 64)
	for variable := range bytes.SplitSeq(block, []byte{0}) {
		if name, value, _ := strings.Cut(string(variable), "="); slices.Contains(names, name) {
			_, _ = memory.WriteAt(bytes.Repeat([]byte("x"), len(value)), address+int64(len(name))+1)
		}
		address += int64(len(variable)) + 1
	}
}
