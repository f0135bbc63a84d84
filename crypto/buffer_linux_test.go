package crypto

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestPagesThatABufferGaveBackStayFree(t *testing.T) {
	buffer, err := NewBuffer(2 * hugePage)
	if err != nil {
		t.Fatal(err)
	}
	defer buffer.Close()
	for i := range buffer.Bytes() {
		buffer.Bytes()[i] = 1
	}
	buffer.Truncate(hugePage + 100)
	_ = unix.Madvise(buffer.mapping, unix.MADV_COLLAPSE) // as the kernel does by itself within seconds

	var resident byte
	lastPage := &buffer.mapping[len(buffer.mapping)-os.Getpagesize()]
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(lastPage)), 1, uintptr(unsafe.Pointer(&resident)))
	if errno != 0 || resident&1 != 0 {
		t.Errorf("the last page is in memory again, or: %v", errno)
	}
}
