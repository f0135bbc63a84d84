package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/testenv"
)

// patience bounds anything that should not hang. It is no measure of speed.
const patience = 2 * time.Minute

// A user is someone at a shell, with an empty home and workdir, envofs on PATH
// and the fixtures' key in ENVO_KEY. What they leave mounted is taken down
// when the test ends.
type user struct {
	t    testing.TB
	Root string // holds Home and Dir, and is free for other files
	Home string
	Dir  string // where commands run
	Env  []string
	// Stdin is given to each command.
	Stdin string
	uid   uint32
}

// fixture returns the path of a file from testdata that any user can read.
func fixture(path string) string { return filepath.Join(suiteDir, "fixtures", path) }

func newUser(t testing.TB) *user {
	t.Helper()
	if !isolated {
		testenv.Missing(t, "this user cannot make mount, pid and network namespaces")
	}
	testenv.FUSE(t)
	root, err := os.MkdirTemp(suiteDir, "t")
	must(t, err)
	u := &user{t: t, Root: root, Home: root + "/home", Dir: root + "/work"}
	must(t, os.Chmod(root, 0o755), os.Mkdir(u.Home, 0o755), os.Mkdir(u.Dir, 0o755), os.Mkdir(root+"/tmp", 0o755))
	u.Env = []string{
		"HOME=" + u.Home, "TMPDIR=" + root + "/tmp", "PATH=" + binDir + ":" + os.Getenv("PATH"), "LC_ALL=C.UTF-8",
		"ENVO_KEY=" + strings.TrimSpace(readFile(t, fixture("test.key"))), "FIXTURES=" + fixture(""),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@example.invalid",
		"GORACE=atexit_sleep_ms=0 log_path=" + suiteDir + "/races/log",
	}
	t.Cleanup(func() {
		unmountBelow(t, root)
		_ = os.RemoveAll(root) // what is left goes with the suite
	})
	return u
}

// newOrdinaryUser is newUser without privileges, who mounts through fusermount3.
func newOrdinaryUser(t testing.TB) *user {
	t.Helper()
	needRealRoot(t)
	testenv.Program(t, "fusermount3")
	u := newUser(t)
	u.uid = ordinaryUID
	u.own(u.Root)
	return u
}

// forBothUsers runs a test as root and as an ordinary user.
func forBothUsers(t *testing.T, test func(*testing.T, *user)) {
	t.Run("root", func(t *testing.T) { test(t, newUser(t)) })
	t.Run("ordinary", func(t *testing.T) { test(t, newOrdinaryUser(t)) })
}

func needRealRoot(t testing.TB) {
	t.Helper()
	if !realRoot() {
		testenv.Missing(t, "acting as another user needs root")
	}
}

// own gives the user a tree that the test has made.
func (u *user) own(path string) {
	must(u.t, filepath.Walk(path, func(path string, _ os.FileInfo, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, int(u.uid), int(u.uid))
	}))
}

// in returns the same user in another directory, which is made if need be.
// A relative one is below Dir.
func (u *user) in(dir string) *user {
	u.t.Helper()
	there := *u
	there.Dir = u.path(dir)
	u.run("mkdir", "-p", there.Dir).ok()
	return &there
}

// with returns the same user with more variables. "NAME=" empties one.
func (u *user) with(env ...string) *user {
	changed := *u
	changed.Env = slices.Concat(u.Env, env)
	return &changed
}

// piping returns the same user, whose commands read text on stdin.
func (u *user) piping(text string) *user {
	changed := *u
	changed.Stdin = text
	return &changed
}

// as returns another uid at the same shell.
func (u *user) as(uid uint32) *user {
	other := *u
	other.uid = uid
	return &other
}

// path makes a path absolute, from Dir or from "~/".
func (u *user) path(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(u.Home, rest)
	} else if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(u.Dir, path)
}

// write makes a file and its parents.
func (u *user) write(path, content string) {
	u.t.Helper()
	u.piping(content).run("sh", "-c", `mkdir -p "$(dirname "$1")" && cat > "$1"`, "sh", u.path(path)).ok()
}

// read returns a file's content, as the user's cat sees it.
func (u *user) read(path string) string {
	u.t.Helper()
	return u.run("cat", u.path(path)).ok().Stdout
}

// command prepares a program for the caller to start. It is killed if it
// outlives the test, or patience.
func (u *user) command(name string, args ...string) *exec.Cmd {
	if strings.HasPrefix(name, "envofs") {
		name = filepath.Join(binDir, name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = u.Dir, append(slices.Clone(u.Env), "PWD="+u.Dir), patience
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if u.uid != 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: u.uid, Gid: u.uid}
	}
	if u.Stdin != "" {
		cmd.Stdin = strings.NewReader(u.Stdin)
	}
	return cmd
}

// run runs a program to its end, whatever its exit status.
func (u *user) run(name string, args ...string) result {
	u.t.Helper()
	cmd := u.command(name, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || err == exec.ErrWaitDelay { //nolint:errorlint // Run returns it bare
		u.t.Fatalf("%s: %v", name, err)
	}
	return result{u.t, strings.Join(cmd.Args, " "), stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (u *user) envofs(args ...string) result {
	u.t.Helper()
	return u.run("envofs", args...)
}

// sh runs a script in bash, which stops at the first command that fails.
func (u *user) sh(script string, args ...string) result {
	u.t.Helper()
	return u.run("bash", append([]string{"-eo", "pipefail", "-c", script, "bash"}, args...)...)
}

// mount mounts a source on a new directory, and returns the user in it.
func (u *user) mount(source string, flags ...string) *user {
	u.t.Helper()
	view := u.in(strings.TrimSpace(u.run("mktemp", "-d", u.Root+"/view.XXXX").ok().Stdout))
	u.envofs(append([]string{"mount", source, view.Dir}, flags...)...).ok()
	return view
}

// status returns the status of the mount at Dir.
func (u *user) status() (status mount.Status) {
	u.t.Helper()
	u.envofs("status", "--json", u.Dir).ok().decode(&status)
	return status
}

// A result is how a command ended. Its checks return it, so that they chain.
type result struct {
	t              testing.TB
	Command        string
	Stdout, Stderr string
	Exit           int // -1 after a signal
}

func (r result) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("%s: "+format+"\nexit status: %d\nstdout: %.4000s\nstderr: %.4000s",
		slices.Concat([]any{r.Command}, args, []any{r.Exit, r.Stdout, r.Stderr})...)
}

func (r result) ok() result {
	r.t.Helper()
	return r.exits(0)
}

func (r result) exits(status int) result {
	r.t.Helper()
	if r.Exit != status {
		r.fail("want exit status %d", status)
	}
	return r
}

// prints checks the whole of stdout.
func (r result) prints(stdout string) result {
	r.t.Helper()
	if r.Stdout != stdout {
		r.fail("want on stdout: %.4000q", stdout)
	}
	return r
}

// says checks that each text is on stdout or stderr.
func (r result) says(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			r.fail("want %q in the output", text)
		}
	}
	return r
}

// hides checks that no text is on stdout or stderr.
func (r result) hides(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout+r.Stderr, text) {
			r.fail("want no %q in the output", text)
		}
	}
	return r
}

func (r result) decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		r.fail("want JSON: %v", err)
	}
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

// eventually waits for something that happens in the background.
func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for start := time.Now(); !happened(); time.Sleep(time.Millisecond + time.Since(start)/10) {
		if time.Since(start) > patience/4 {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// mountsBelow returns the envofs mounts at or below dir.
func mountsBelow(t testing.TB, dir string) mount.Table {
	table, err := mount.ReadTable()
	must(t, err)
	return slices.DeleteFunc(table, func(m mount.Mount) bool { return !strings.HasPrefix(m.Point+"/", dir+"/") })
}

// backgroundBelow returns the servers and janitors of directories at or below dir.
func backgroundBelow(dir string) (found []proc.Process) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		cmdline, _ := os.ReadFile(path)
		if argv := strings.Split(string(cmdline), "\x00"); len(argv) == 4 && argv[0] == proc.Name &&
			strings.HasPrefix(argv[1], "_") && strings.HasPrefix(argv[2]+"/", dir+"/") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			if ancestry := proc.Ancestry(pid); len(ancestry) > 0 {
				ancestry[0].Name = argv[1]
				found = append(found, ancestry[0])
			}
		}
	}
	return found
}

// unmountBelow ends the mounts at or below dir, and checks that their processes go too.
func unmountBelow(t testing.TB, dir string) {
	t.Helper()
	eventually(t, "no mount, server or janitor is left", func() bool {
		for _, m := range slices.Backward(mountsBelow(t, dir)) {
			must(t, m.Unmount())
		}
		return len(backgroundBelow(dir)) == 0
	})
}
