package fs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/testenv"
)

func file(content string) *fs.File { return &fs.File{Content: crypto.Seal([]byte(content))} }

func secret(content string, admit func(fs.Caller) syscall.Errno) *fs.Secret {
	return &fs.Secret{Content: crypto.Seal([]byte(content)), Perm: 0o400, Admit: admit}
}

func admitAll(fs.Caller) syscall.Errno { return 0 }

type nodes map[string]fs.Node

func (n nodes) tree() *fs.Dir {
	root := new(fs.Dir)
	for path, node := range n {
		root.Add(path, node)
	}
	return root
}

// serve mounts a tree, and returns its server and its mountpoint with a final slash.
func serve(t *testing.T, n nodes) (*fs.Server, string) {
	t.Helper()
	testenv.FUSE(t)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	server, err := fs.Mount(dir, n.tree(), fs.Options{Source: "test"})
	must(t, err)
	t.Cleanup(func() {
		table, err := mount.ReadTable()
		m, _ := table.At(dir)
		must(t, errors.Join(err, m.Unmount()))
	})
	// The runtime adds each opened file to its poller without letting go of its
	// thread, which can deadlock a process that is its own server. After this
	// poll of go-fuse's built-in file, the kernel no longer asks.
	fd, err := unix.Open(dir+"/.go-fuse-epoll-hack", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	must(t, err)
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	must(t, unix.Close(fd))
	return server, dir + "/"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("%s holds %.40q (%v), want %.40q", path, got, err, want)
	}
}

func stat(t *testing.T, path string) (info unix.Stat_t) {
	t.Helper()
	must(t, unix.Stat(path, &info))
	return info
}

func names(t *testing.T, dir string) (found []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

func noise(size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return string(content)
}

func TestMountPassesFSTest(t *testing.T) {
	n := nodes{
		"empty": file(""), "a/b/c/手順 1.md": file("text"), "a/large": file(noise(300_000)), "a/none": new(fs.Dir),
		"secret": secret("value", admitAll), "live": fs.Live(func() []byte { return []byte("now") }),
		"trigger": fs.Trigger(func() error { return errors.New("a read must not trigger") }),
	}
	_, dir := serve(t, n)
	must(t, fstest.TestFS(os.DirFS(dir), "empty", "a/b/c/手順 1.md", "a/large", "a/none", "secret", "live", "trigger"))
}

// This is the one case of posixtest that writes nothing. The tests below repeat
// what its seek, direct I/O and directory offset cases do after writing.
func TestMountPassesPosixtestListing(t *testing.T) {
	n := nodes{}
	for i := range 300 {
		n[fmt.Sprint("file", i)] = file("")
	}
	_, dir := serve(t, n)
	posixtest.ReadDirConsistency(t, dir)
}

func TestReadsAreExactAtAnyOffset(t *testing.T) {
	content := noise(1<<20 + 13)
	_, dir := serve(t, nodes{"file": file(content), "small": file(content[:5000]), "secret": secret(content, admitAll)})
	random := rand.New(rand.NewPCG(1, 2))
	for name, want := range map[string]string{"file": content, "small": content[:5000], "secret": content} {
		for _, flags := range []int{0, unix.O_DIRECT} {
			f, err := os.OpenFile(dir+name, os.O_RDONLY|flags, 0)
			must(t, err)
			for range 200 {
				offset, buffer := random.IntN(len(want)+100), make([]byte, 1+random.IntN(200_000))
				n, _ := f.ReadAt(buffer, int64(offset))
				if rest := want[min(offset, len(want)):]; string(buffer[:n]) != rest[:min(len(rest), len(buffer))] {
					t.Fatalf("%s: wrong bytes at %d+%d", name, offset, len(buffer))
				}
			}
			must(t, f.Close())
		}
	}
}

func TestSeekFindsTheEndAndNoHoles(t *testing.T) {
	_, dir := serve(t, nodes{"file": file("0123456789")})
	f, err := os.Open(dir + "file")
	must(t, err)
	defer f.Close()
	for whence, want := range map[int]int64{io.SeekStart: 2, io.SeekEnd: 12, unix.SEEK_DATA: 2, unix.SEEK_HOLE: 10} {
		if got, err := f.Seek(2, whence); got != want || err != nil {
			t.Errorf("Seek(2, %d) = %d, %v; want %d", whence, got, err, want)
		}
	}
	if _, err := f.Seek(11, unix.SEEK_DATA); !errors.Is(err, unix.ENXIO) {
		t.Errorf("seeking data past the end gave %v", err)
	}
}

func TestListingResumesAtAnyOffset(t *testing.T) {
	n := nodes{}
	for i := range 700 {
		n[fmt.Sprintf("%s-%d", strings.Repeat("x", i%200), i)] = file("")
	}
	_, dir := serve(t, n)
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(fd)
	next := func() (batch []string, offset int64) {
		offset, err := unix.Seek(fd, 0, io.SeekCurrent)
		must(t, err)
		buffer := make([]byte, 512)
		size, err := unix.Getdents(fd, buffer)
		must(t, err)
		_, _, batch = unix.ParseDirent(buffer[:size], -1, nil)
		return batch, offset
	}
	batches, total := map[int64][]string{}, 0
	for batch, offset := next(); len(batch) > 0; batch, offset = next() {
		batches[offset], total = batch, total+len(batch)
	}
	if total != len(n) {
		t.Fatalf("listed %d names, want %d", total, len(n))
	}
	for offset, want := range batches {
		_, err := unix.Seek(fd, offset, io.SeekStart)
		must(t, err)
		if got, _ := next(); !slices.Equal(got, want) {
			t.Fatalf("at offset %d: %q, then %q", offset, want, got)
		}
	}
}

func TestListingAcrossASwapHasEachLastingNameOnce(t *testing.T) {
	version := func(prefix string) nodes {
		n := nodes{}
		for i := range 2000 {
			n[fmt.Sprint("lasting", i)], n[fmt.Sprint(prefix, i)] = file(""), file("")
		}
		return n
	}
	server, dir := serve(t, version("a-old"))
	listing, err := os.Open(dir)
	must(t, err)
	defer listing.Close()
	before, err := listing.Readdirnames(1000)
	must(t, err)
	server.Swap(version("z-new").tree())
	after, err := listing.Readdirnames(-1)
	must(t, err)
	lasting := slices.DeleteFunc(append(before, after...), func(name string) bool { return !strings.HasPrefix(name, "lasting") })
	if slices.Sort(lasting); len(lasting) != 2000 || len(slices.Compact(lasting)) != 2000 {
		t.Errorf("got %d lasting names, want each of 2000 once", len(lasting))
	}
	if now := names(t, dir); len(now) != 4000 || now[3999][0] != 'z' || now[0][0] != 'l' {
		t.Errorf("a fresh listing has %d names, from %s to %s", len(now), now[0], now[len(now)-1])
	}
}

func TestEveryChangeFailsWithEROFS(t *testing.T) {
	_, dir := serve(t, nodes{"d/f": file("x"), "e": new(fs.Dir), "s": secret("x", admitAll), "t": fs.Trigger(func() error { return nil })})
	open := func(path string, flags int) error {
		_, err := unix.Open(dir+path, flags, 0o600)
		return err
	}
	for name, err := range map[string]error{
		"unlink": unix.Unlink(dir + "d/f"), "unlink trigger": unix.Unlink(dir + "t"), "rmdir": unix.Rmdir(dir + "e"),
		"mkdir": unix.Mkdir(dir+"n", 0o700), "mknod": unix.Mkfifo(dir+"n", 0o600), "create": open("n", unix.O_CREAT|unix.O_WRONLY),
		"tmpfile": open("d", unix.O_TMPFILE|unix.O_WRONLY), "rename": unix.Rename(dir+"d/f", dir+"n"),
		"link": unix.Link(dir+"d/f", dir+"n"), "symlink": unix.Symlink("x", dir+"n"),
		"chmod": unix.Chmod(dir+"d/f", 0o777), "chmod trigger": unix.Chmod(dir+"t", 0o777), "truncate": unix.Truncate(dir+"d/f", 0),
		"utimes": os.Chtimes(dir+"d/f", time.Now(), time.Now()), "setxattr": unix.Setxattr(dir+"d/f", "user.a", nil, 0),
		"removexattr": unix.Removexattr(dir+"d/f", "user.a"), "access": unix.Access(dir+"d", unix.W_OK),
		"write": open("d/f", unix.O_WRONLY), "write secret": open("s", unix.O_RDWR), "O_TRUNC": open("d/f", unix.O_TRUNC),
	} {
		if !errors.Is(err, unix.EROFS) {
			t.Errorf("%s: got %v, want EROFS", name, err)
		}
	}
	wantContent(t, dir+"d/f", "x")
}

func TestSwapShowsChangesAndKeepsTheRest(t *testing.T) {
	server, dir := serve(t, nodes{
		"keep/same": file("same"), "d/edited": file("old"), "gone/f": file("f"), "becomes-dir": file("f"), "mode": file("#!"),
	})
	paths := []string{"keep", "keep/same", "d", "d/edited"}
	before := map[string]unix.Stat_t{}
	for _, path := range append(paths, "gone/f", "becomes-dir", "mode") {
		before[path] = stat(t, dir+path)
	}
	wantContent(t, dir+"keep/same", "same")
	wantContent(t, dir+"d/edited", "old")
	if _, err := os.Stat(dir + "d/added"); err == nil || len(names(t, dir+"d")) != 1 {
		t.Fatal("d/added is there too early")
	}
	decrypted := server.Counters().BytesDecrypted

	server.Swap(nodes{
		"keep/same": file("same"), "d/edited": file("new"), "d/added": file("added"), "becomes-dir/f": file("f"),
		"mode": &fs.File{Content: crypto.Seal([]byte("#!")), Executable: true},
	}.tree())

	wantContent(t, dir+"keep/same", "same")
	if server.Counters().BytesDecrypted != decrypted {
		t.Error("an unchanged file lost its cached pages")
	}
	wantContent(t, dir+"d/edited", "new")
	wantContent(t, dir+"d/added", "added")
	wantContent(t, dir+"becomes-dir/f", "f")
	if got := names(t, dir); !slices.Equal(got, []string{"becomes-dir", "d", "keep", "mode"}) || len(names(t, dir+"d")) != 2 {
		t.Errorf("the root lists %q, and d lists %q", got, names(t, dir+"d"))
	}
	if _, err := os.Stat(dir + "gone/f"); !errors.Is(err, os.ErrNotExist) || stat(t, dir+"mode").Mode&0o111 == 0 {
		t.Errorf("gone/f gives %v, and mode is %o", err, stat(t, dir+"mode").Mode)
	}
	for _, path := range paths {
		old, now := before[path], stat(t, dir+path)
		if touched := old.Mtim != now.Mtim; touched != (path[0] == 'd') {
			t.Errorf("%s: new mtime is %v", path, touched)
		}
		if renumbered := old.Ino != now.Ino; renumbered != (path == "d/edited") {
			t.Errorf("%s: new inode number is %v", path, renumbered)
		}
	}
}

func TestOpenFileKeepsItsVersion(t *testing.T) {
	old := noise(400_000)
	server, dir := serve(t, nodes{"file": file(old), "secret": secret(old, admitAll)})
	var open []*os.File
	for _, name := range []string{"file", "secret"} {
		f, err := os.Open(dir + name)
		must(t, err)
		defer f.Close()
		open = append(open, f)
	}
	server.Swap(nodes{"file": file("new"), "secret": secret("new", admitAll)}.tree())
	for _, f := range open {
		wantContent(t, f.Name(), "new")
		info, err := f.Stat()
		must(t, err)
		if got, err := io.ReadAll(f); err != nil || string(got) != old || info.Size() != int64(len(old)) {
			t.Errorf("%s: read %d bytes of %d (%v), want the old %d", f.Name(), len(got), info.Size(), err, len(old))
		}
	}
}

func TestLiveFileIsFreshAndHasItsSize(t *testing.T) {
	var length atomic.Int64
	_, dir := serve(t, nodes{"live": fs.Live(func() []byte { return bytes.Repeat([]byte("x"), int(length.Load())) })})
	number := stat(t, dir+"live").Ino
	for _, n := range []int64{10, 10_000, 0, 10} {
		length.Store(n)
		wantContent(t, dir+"live", strings.Repeat("x", int(n)))
		if info := stat(t, dir+"live"); info.Size != n || info.Ino != number {
			t.Errorf("size %d and number %d, want %d and %d", info.Size, info.Ino, n, number)
		}
	}
}

func TestTriggerRunsOnWriteAloneAndFailsIt(t *testing.T) {
	var runs atomic.Int64
	_, dir := serve(t, nodes{"t": fs.Trigger(func() error {
		if runs.Add(1) > 1 {
			return errors.New("failed")
		}
		return nil
	})})
	wantContent(t, dir+"t", "")
	must(t, os.WriteFile(dir+"t", nil, 0))
	must(t, os.WriteFile(dir+"t", []byte("1\n"), 0))
	if err := os.WriteFile(dir+"t", []byte("1\n"), 0); !errors.Is(err, unix.EIO) || runs.Load() != 2 {
		t.Errorf("got %v after %d runs, want EIO after 2", err, runs.Load())
	}
	wantContent(t, dir+"t", "")
}

func TestSecretAsksAtEveryOpen(t *testing.T) {
	var verdict atomic.Uintptr
	_, dir := serve(t, nodes{"s": secret("value", func(caller fs.Caller) syscall.Errno {
		if _, err := os.Stat(fmt.Sprint("/proc/self/task/", caller.Thread)); err != nil || int(caller.UID) != os.Geteuid() {
			t.Errorf("the caller %+v is not us", caller)
		}
		return syscall.Errno(verdict.Load())
	})})
	wantContent(t, dir+"s", "value")
	verdict.Store(uintptr(syscall.EACCES))
	if _, err := os.ReadFile(dir + "s"); !errors.Is(err, os.ErrPermission) {
		t.Errorf("the second open gave %v", err)
	}
}

func TestStaleSecretIsOpenedAnew(t *testing.T) {
	var server atomic.Pointer[fs.Server]
	s, dir := serve(t, nodes{"s": secret("expired", func(fs.Caller) syscall.Errno {
		server.Load().Swap(nodes{"s": secret("renewed and longer", admitAll)}.tree())
		return syscall.ESTALE
	})})
	server.Store(s)
	wantContent(t, dir+"s", "renewed and longer")
}

func TestUnlistedDirectoryIsReachedByName(t *testing.T) {
	hidden := &fs.Dir{Unlisted: true}
	hidden.Add("f", file("found"))
	_, dir := serve(t, nodes{"hidden": hidden, "shown": file("")})
	wantContent(t, dir+"hidden/f", "found")
	if got := names(t, dir); !slices.Equal(got, []string{"shown"}) {
		t.Errorf("the root lists %q", got)
	}
}

func TestReplacedInodesAreDropped(t *testing.T) {
	version := func(i int) nodes { return nodes{"f": file(fmt.Sprint(i)), fmt.Sprintf("d%d/e/f", i): file("x")} }
	server, dir := serve(t, version(0))
	for i := 1; i <= 200; i++ {
		server.Swap(version(i).tree())
		wantContent(t, dir+"f", fmt.Sprint(i))
		wantContent(t, fmt.Sprintf("%sd%d/e/f", dir, i), "x")
	}
	const inTree = 5
	for deadline := time.Now().Add(30 * time.Second); server.Counters().Inodes > inTree; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d inodes remain, want %d", server.Counters().Inodes, inTree)
		}
	}
}

type failingContent struct{ size int }

func (c failingContent) Len() int                        { return c.size }
func (c failingContent) Sum() uint64                     { return uint64(c.size) }
func (failingContent) ReadAt([]byte, int64) (int, error) { return 0, io.ErrUnexpectedEOF }

func TestContentThatFailsGivesEIO(t *testing.T) {
	_, dir := serve(t, nodes{"small": &fs.File{Content: failingContent{5}}, "large": &fs.File{Content: failingContent{1 << 20}}})
	for _, name := range []string{"small", "large"} {
		if content, err := os.ReadFile(dir + name); !errors.Is(err, syscall.EIO) {
			t.Errorf("%s gave %d bytes and %v", name, len(content), err)
		}
	}
}

func TestLazyDirectoryIsFilledAtTheFirstLookAndFollowsASwap(t *testing.T) {
	var fills atomic.Int32
	holding := func(name string) nodes {
		return nodes{"lazy": fs.LazyDir(func(d *fs.Dir) {
			fills.Add(1)
			d.Add(name, file(name))
		})}
	}
	server, dir := serve(t, holding("first"))
	stat(t, dir+"lazy")
	server.Swap(holding("second").tree())
	if fills.Load() != 0 {
		t.Error("it was filled before anyone looked")
	}
	if _, err := os.Stat(dir + "lazy/third"); err == nil {
		t.Error("third is there too early")
	}
	wantContent(t, dir+"lazy/second", "second")
	server.Swap(holding("third").tree())
	wantContent(t, dir+"lazy/third", "third")
	if got := names(t, dir+"lazy"); !slices.Equal(got, []string{"third"}) || fills.Load() != 2 {
		t.Errorf("it lists %v after %d fills", got, fills.Load())
	}
}
