package integration

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// firstUse is what a new user does with the envofs on PATH.
const firstUse = `
	envofs keygen
	echo GREETING=hello-from-the-pack | envofs pack acme/dev --from-env -
	mkdir view
	envofs mount acme/dev view
	view/.envo/enter printenv GREETING
	envofs down view
	command -v envofs
	envofs version
`

// inAProject prepares a new home for the README's example. Scripts stand in for npm
// and Claude Code, which another test runs for real.
const inAProject = `
	export HOME=$PWD/another-home PATH=$PWD/another-home/bin:$PATH
	mkdir -p ~/bin ~/shop; cd ~/shop
	echo STRIPE_KEY=sk_test_CANARYw4Lp7RtY9cNb >.env
	printf '#!/bin/sh\ntest -n "$STRIPE_KEY" && echo the tests pass\n' >~/bin/npm
	printf '#!/bin/sh\nbash -c env\n' >~/bin/claude
	chmod +x ~/bin/*
`

// newcomer is an ordinary user with no key, whose PATH has dir and the system's.
func newcomer(t *testing.T, dir string) *user {
	u := newOrdinaryUser(t)
	return u.with("ENVO_KEY=", "PATH="+u.path(dir)+":/usr/bin:/bin")
}

// builder is whoever runs the tests, with their Go caches and no network.
func builder(t *testing.T) *user {
	t.Helper()
	if testing.Short() || raceEnabled() {
		t.Skip("this builds a release, which takes long and has no race detector")
	}
	testenv.Program(t, "git")
	download := exec.Command("go", "list", "-deps", "-tags", "manual", "./cmd/envofs") // only the man page needs some modules
	download.Dir = testenv.Root()
	must(t, download.Run())
	caches, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	must(t, err)
	build, modules, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
	return newUser(t).with("GOCACHE="+build, "GOMODCACHE="+modules, "GOPROXY=off", "CGO_ENABLED=0", "ARCHES="+runtime.GOARCH)
}

// compile is sh without a time limit, since the build cache may be cold.
func compile(b *user, script string, args ...string) {
	b.t.Helper()
	cmd := exec.CommandContext(b.t.Context(), "bash", append([]string{"-ec", script, "bash"}, args...)...)
	cmd.Dir, cmd.Env = b.Dir, b.Env
	if output, err := cmd.CombinedOutput(); err != nil {
		b.t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func TestInstallation(t *testing.T) {
	t.Parallel()
	b := builder(t)
	testenv.Program(t, "dpkg-deb")
	// The checkout may have changes, or may be no repository at all.
	b.sh(`git init -q origin
		tar -C "$1" --anchored --exclude=./{.git,.tools,bin,dist} -c . | tar -C origin --no-same-owner -x
		git -C origin add -A; git -C origin commit -qm release; git -C origin tag v1.2.3
		git clone -q "file://$PWD/origin" clone`, testenv.Root()).ok()
	compile(b, "origin/scripts/dist release")
	release, installer := b.path("release"), b.path("release/install")
	archive := "envofs_1.2.3_linux_" + runtime.GOARCH + ".tar.gz"

	t.Run("a release is reproducible", func(t *testing.T) {
		b := b.reportingTo(t)
		compile(b.with("TZ=Asia/Tokyo"), "umask 077; git clone -q origin elsewhere; elsewhere/scripts/dist again")
		b.sh("diff -r release again; cd release; sha256sum -c SHA256SUMS").ok().says(archive+": OK", ".deb: OK", "install: OK")
	})

	t.Run("from a git URL", func(t *testing.T) {
		b := b.reportingTo(t)
		compile(b.with("GOBIN="+b.path("gobin")), "cd clone; go install ./cmd/envofs")
		newcomer(t, b.path("gobin")).sh(firstUse).ok().says("hello-from-the-pack", "gobin/envofs", "envofs v1.2.3")
	})

	t.Run("from an archive", func(t *testing.T) {
		u := newcomer(t, "~/.local/bin")
		u.run(installer, release).ok().says("installed envofs 1.2.3")
		u.sh(firstUse).ok().says("hello-from-the-pack", ".local/bin/envofs")
		u.sh("envofs-registry --help").says("token create")
		u.sh("ldd ~/.local/bin/envofs").says("not a dynamic executable")

		view := u.mount("acme/dev")
		view.sh(`envofs down; cd ..; envofs mount acme/dev "$1"; "$2" "$3"; envofs doctor "$1"`, view.Dir, installer, release).ok()
	})

	t.Run("from a URL", func(t *testing.T) {
		testenv.Program(t, "curl")
		server := httptest.NewServer(http.FileServer(http.Dir(release)))
		defer server.Close()
		u := newcomer(t, "a prefix/bin")
		u.run(installer, server.URL+"/missing").exits(1).says("cannot fetch SHA256SUMS")
		u.run(installer, "--prefix", "a prefix", server.URL+"/").ok()
		u.sh("envofs version; ls 'a prefix/share/man/man1'").ok().says("1.2.3", "envofs.1")
	})

	t.Run("the script refuses what it cannot trust", func(t *testing.T) {
		u := newcomer(t, "~/.local/bin")
		u.sh(`cp -R "$1" release; echo >>"release/$2"`, release, archive).ok()
		u.run(installer, "release").exits(1).says("does not match its checksum")
		u.sh("sed -i /tar.gz/d release/SHA256SUMS").ok()
		u.run(installer, "release").exits(1).says("lists no archive")
		u.run(installer, "ftp://127.0.0.1/envofs").exits(1).says("must be https")
		u.run(installer, "--prefix", b.Home, release).exits(1).says("cannot write")
		u.run(installer, "--prefix").exits(2).says("usage")
		u.run("find", u.Home, u.Root+"/tmp", "-mindepth", "1").ok().prints("")
	})

	t.Run("from the Debian package", func(t *testing.T) {
		testenv.Program(t, "man")
		u := newcomer(t, "/usr/sbin")
		// dpkg changes overlays, which end with this mount namespace.
		u.as(0).with("PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin").run("unshare", "--mount", "bash", "-ec", `
			mount -t tmpfs run /run
			for dir in usr var; do
				mkdir /run/$dir /run/$dir.work
				mount -t overlay $dir -o lowerdir=/$dir,upperdir=/run/$dir,workdir=/run/$dir.work /$dir
			done
			PATH=/usr/sbin:/usr/bin:/sbin:/bin
			dpkg --no-triggers -i "$1"/*.deb
			setpriv --reuid ordinary --regid 4242 --clear-groups bash -ec "$2"
			mount -t envofs "$FIXTURES/packs/fleet-agent" view -o "key-file=$FIXTURES/test.key"
			umount view
			man envofs | grep FSTAB
			ls /usr/lib/systemd/user/envofs@.service /usr/share/{bash-completion/completions/envofs,fish/vendor_completions.d/envofs.fish}
			zsh -fc 'autoload -U compinit; compinit -uD; echo "zsh: $_comps[envofs]"'
			dpkg --no-triggers -r envofs
			test ! -e /usr/bin/envofs`, "bash", release, firstUse+inAProject+readmeExample(t)).
			ok().says("hello-from-the-pack", "/usr/bin/envofs", "envofs 1.2.3", "zsh: _envofs", "the tests pass", "STRIPE_KEY=<envofs:STRIPE_KEY>").hides("CANARY")
	})
}
