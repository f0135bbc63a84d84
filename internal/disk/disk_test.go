package disk_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/disk"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestOnlyACommitChangesTheFileAndItKeepsItsMode(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	must(t, disk.Replace(path, []byte("one"), 0o600))
	want := func(content string) {
		t.Helper()
		got, _ := os.ReadFile(path)
		info, err := os.Stat(path)
		must(t, err)
		entries, _ := os.ReadDir(dir)
		if string(got) != content || info.Mode() != 0o600 || len(entries) != 1 {
			t.Errorf("it holds %q with mode %v, among %v", got, info.Mode(), entries)
		}
	}
	staged, err := disk.Stage(path, []byte("two"), 0o644)
	must(t, err)
	staged.Discard()
	want("one")
	must(t, disk.Replace(path, []byte("three"), 0o644))
	want("three")
}

func TestLockThatIsKeptNamesItsHolder(t *testing.T) {
	dir := t.TempDir()
	unlock, err := disk.LockDir(dir, 0)
	must(t, err)
	_, err = disk.LockDir(dir, time.Millisecond)
	if err == nil || !disk.IsLocked(dir) {
		t.Fatal("the lock was given twice")
	}
	if runtime.GOOS == "linux" && !strings.Contains(err.Error(), fmt.Sprintf("pid %d ", os.Getpid())) {
		t.Errorf("got %v", err)
	}
	unlock()
	if disk.IsLocked(dir) {
		t.Error("the lock was not given back")
	}
}
