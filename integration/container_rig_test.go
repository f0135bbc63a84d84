package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/testenv"
)

// These two have no name, no home and no privileges.
const (
	guestUID    = 1234
	strangerUID = 5678
)

// A containerEngine runs a shell on a root filesystem that holds only busybox.
type containerEngine string

const (
	podman     containerEngine = "podman" // run by root, on runc
	bubblewrap containerEngine = "bwrap"  // run by the container's user
)

func forBothEngines(t *testing.T, test func(*testing.T, containerEngine)) {
	for _, engine := range []containerEngine{podman, bubblewrap} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(t, engine)
		})
	}
}

// A containerSpec is how to start a container.
type containerSpec struct {
	UID   uint32
	Binds []string // HOST:CONTAINER, or for podman also HOST:CONTAINER:OPTIONS
	// Entrypoint goes before the shell.
	Entrypoint []string
	// PodmanFlags are more flags for `podman run`.
	PodmanFlags []string
}

// A container is a running shell.
type container struct {
	host *user
	dir  string // holds the root filesystem, and all that the engine stores
	in   io.Writer
	out  *bufio.Reader
}

const containerHome = "/home/agent"

func (e containerEngine) start(u *user, spec containerSpec) *container {
	u.t.Helper()
	needRealRoot(u.t)
	testenv.Program(u.t, string(e))
	dir, err := os.MkdirTemp(u.Root, "container")
	must(u.t, err, os.Chmod(dir, 0o755))
	c := &container{host: u.as(0).with("ENVO_KEY="), dir: dir}
	c.host.Dir = dir
	busyboxRoot(u.t, c.path(""))

	var argv []string
	starter := c.host
	if e == podman {
		testenv.Program(u.t, "runc")
		must(u.t, os.Mkdir(dir+"/run", 0o755), os.Mkdir(dir+"/shm", 0o755))
		argv = c.podman("run", "--rm", "--name", "agent", "-i", "--network", "none",
			"--ulimit", "nofile=1024:1024", "--ulimit", "nproc=4096:4096",
			"--user", fmt.Sprintf("%d:%[1]d", spec.UID), "-e", "HOME="+containerHome)
		for _, bind := range spec.Binds {
			argv = append(argv, "-v", bind)
		}
		argv = slices.Concat(argv, spec.PodmanFlags, []string{"--rootfs", c.path("")})
	} else {
		starter = starter.as(spec.UID)
		argv = []string{"bwrap", "--unshare-net", "--unshare-pid", "--die-with-parent", "--clearenv",
			"--setenv", "HOME", containerHome, "--setenv", "PATH", "/bin",
			"--bind", c.path(""), "/", "--proc", "/proc", "--dev", "/dev"}
		for _, bind := range spec.Binds {
			argv = append(append(argv, "--bind"), strings.Split(bind, ":")[:2]...)
		}
	}

	cmd := starter.command(argv[0], slices.Concat(argv[1:], spec.Entrypoint, []string{"sh"})...)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	log, logErr := os.Create(dir + "/log")
	cmd.Stderr = log
	must(u.t, inErr, outErr, logErr, cmd.Start(), log.Close())
	c.in, c.out = in, bufio.NewReader(out)
	u.t.Cleanup(func() {
		in.Close()
		_ = cmd.Wait() // the shell's last status
	})
	c.sh("id -u").ok().prints(fmt.Sprintln(spec.UID))
	return c
}

// podman returns a command line that keeps all of podman's state in c.dir.
func (c *container) podman(args ...string) []string {
	return append([]string{
		"unshare", "--mount", "--propagation", "unchanged",
		"sh", "-ec", `mount --bind run /run; mount --bind shm /dev/shm; exec podman "$@"`, "sh",
		"--runtime", "runc", "--root", c.dir + "/storage", "--runroot", "/run/storage", "--tmpdir", "/run/libpod",
		"--storage-driver", "vfs", "--cgroup-manager", "cgroupfs", "--events-backend", "none", "--network-config-dir", "/run/networks",
	}, args...)
}

// path returns where the host sees a path of the root filesystem.
func (c *container) path(path string) string { return filepath.Join(c.dir, "rootfs", path) }

// sh runs a script in the container, and returns all its output as Stdout.
func (c *container) sh(script string) result {
	t := c.host.t
	t.Helper()
	r, err := converse(t, c.in, c.out, script)
	if err != nil {
		t.Fatalf("the container has ended: %s%s", r.Stdout, readFile(t, c.dir+"/log"))
	}
	return r
}

// converse has a running shell carry out a script.
func converse(t testing.TB, in io.Writer, out *bufio.Reader, script string) (result, error) {
	// A failed write shows as a failed read.
	_, _ = fmt.Fprintf(in, "(%s\n) </dev/null 2>&1; printf '\\001%%d\\002' $?\n", script)
	text, err := out.ReadString('\x02')
	if err != nil {
		return result{Stdout: text}, err
	}
	output, status, _ := strings.Cut(strings.TrimSuffix(text, "\x02"), "\x01")
	exit, err := strconv.Atoi(status)
	return result{t: t, Command: script, Stdout: output, Exit: exit}, err
}

// busyboxRoot makes a root filesystem in which any user can make mountpoints.
func busyboxRoot(t testing.TB, root string) {
	t.Helper()
	busybox := readFile(t, testenv.Program(t, "busybox"))
	for _, dir := range []string{"", "/bin", "/dev", "/etc", "/home", containerHome, "/proc", "/tmp"} {
		must(t, os.Mkdir(root+dir, 0o777), os.Chmod(root+dir, 0o777))
	}
	must(t, os.WriteFile(root+"/bin/busybox", []byte(busybox), 0o755))
	for applet := range strings.FieldsSeq(`sh ln mkdir readlink rm stat cat env id ls sha256sum test`) {
		must(t, os.Symlink("busybox", root+"/bin/"+applet))
	}
}

// allowOtherUsers lets ordinary users pass --allow-uid. The file is the whole
// suite's, so the test that calls this must not be parallel.
func allowOtherUsers(t *testing.T) {
	t.Helper()
	needRealRoot(t)
	conf := filepath.Join(suiteDir, "etc/fuse.conf")
	must(t, os.WriteFile(conf, []byte("user_allow_other\n"), 0o644))
	t.Cleanup(func() { must(t, os.WriteFile(conf, nil, 0o644)) })
}

// shareMounts makes mounts below dir propagate, as all do on a host that systemd has booted.
func shareMounts(t *testing.T, dir string) {
	t.Helper()
	must(t, unix.Mount(dir, dir, "", unix.MS_BIND, ""), unix.Mount("", dir, "", unix.MS_SHARED, ""))
	t.Cleanup(func() {
		unmountBelow(t, dir)
		must(t, unix.Unmount(dir, unix.MNT_DETACH))
	})
}

// fleetVersions returns an environment directory with the fixture's v1, and a
// function that adds v2.
func fleetVersions(u *user) (source string, release func()) {
	u.t.Helper()
	source = u.Root + "/fleet"
	add := func(version string) {
		u.sh(`mkdir -p "$1"; cp -R "$FIXTURES/packs/fleet-agent/$2" "$1"`, source, version).ok()
	}
	add("v1")
	return source, func() { add("v2") }
}

// wantFleetValues checks the output of `env -0` against a version of the fixture.
func wantFleetValues(r result, version string) {
	r.t.Helper()
	var values map[string]string
	must(r.t, json.Unmarshal([]byte(readFile(r.t, fixture("expected/fleet-agent."+version+".values.json"))), &values))
	wantEnviron(r, values)
}

// wantEnviron checks that stdout, a list of variables that NULs end, has these.
func wantEnviron(r result, values map[string]string) {
	r.t.Helper()
	got := strings.Split(r.ok().Stdout, "\x00")
	for name, value := range values {
		if !slices.Contains(got, name+"="+value) {
			r.fail("want %s=%.200q", name, value)
		}
	}
}
