package fs_test

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/envofs/envofs/fs"
)

func TestLockIsTakenOnceOutlivesASwapAndOpensNoOtherWrite(t *testing.T) {
	server, dir := serve(t, nodes{"d/file": file("one"), "d/file.lock": fs.Lock{}})
	lock := dir + "d/file.lock"
	want := func(what string, err, wanted error) {
		t.Helper()
		if !errors.Is(err, wanted) {
			t.Errorf("%s: got %v, want %v", what, err, wanted)
		}
	}
	for _, content := range []string{"two", "three"} {
		want("touching it while it is free", os.Chtimes(lock, time.Now(), time.Now()), syscall.ENOENT)
		must(t, os.Mkdir(lock, 0o777))
		touched := time.Now().Add(time.Minute)
		must(t, os.Chtimes(lock, touched, touched))
		server.Swap(nodes{"d/file": file(content), "d/file.lock": fs.Lock{}}.tree())
		want("taking it twice", os.Mkdir(lock, 0o777), syscall.EEXIST)
		if info, err := os.Stat(lock); err != nil || !info.ModTime().Equal(touched) {
			t.Errorf("stat gives %v, %v", info, err)
		}
		if entries, err := os.ReadDir(dir + "d"); err != nil || len(entries) != 1 {
			t.Errorf("the listing is %v, %v", entries, err)
		}
		want("making a file in it", os.WriteFile(lock+"/x", nil, 0o600), syscall.EROFS)
		want("making a directory in it", os.Mkdir(lock+"/x", 0o777), syscall.EROFS)
		must(t, syscall.Rmdir(lock))
	}
	want("making another directory", os.Mkdir(dir+"d/other.lock", 0o777), syscall.EROFS)
	want("removing another directory", syscall.Rmdir(dir+"d"), syscall.EROFS)
}
