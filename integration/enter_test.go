package integration

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/integration/agent"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

// A visitor runs a view's enter as a container would: in a mount
// namespace of its own, and with an empty home.
type visitor struct {
	*user
	wrapper []string // words before the program
	program string
}

func visitorOf(view *user) visitor {
	home := strings.TrimSpace(view.run("mktemp", "-d").ok().Stdout)
	u := view.with("HOME=" + home)
	u.Home, u.Dir = home, home
	return visitor{u, nil, view.path(".envo/enter")}
}

func (v visitor) enter(args ...string) result {
	v.t.Helper()
	return v.run("unshare", slices.Concat([]string{"--mount"}, v.wrapper, []string{v.program}, args)...)
}

// reportingTo returns the same user in a subtest.
func (u *user) reportingTo(t testing.TB) *user {
	changed := *u
	changed.t = t
	return &changed
}

// packForEnter writes a pack of a kind that the fixtures lack.
func packForEnter(u *user, values map[string]string, edit func(*pack.Draft)) (dir string) {
	u.t.Helper()
	draft := pack.Draft{Manifest: pack.Manifest{Project: "acme", Environment: "odd", PackVersion: 1}}
	for name, value := range values {
		draft.Vars = append(draft.Vars, pack.Var{Name: name, Value: crypto.Seal([]byte(value))})
	}
	if edit != nil {
		edit(&draft)
	}
	key, err := crypto.ParseKey([]byte(readFile(u.t, fixture("test.key"))), "the fixtures")
	must(u.t, err)
	defer key.Close()
	p, err := draft.Build(key)
	must(u.t, err)
	dir = u.Root + "/odd"
	must(u.t, p.WriteDir(dir))
	return dir
}

func loginFile(provider, path, content string) pack.Credential {
	return pack.Credential{Auth: pack.Auth{Provider: provider, Kind: pack.FileKind, TargetPath: path}, Data: crypto.Seal([]byte(content))}
}

func TestEnterGivesExactValuesArgumentsAndStatus(t *testing.T) {
	t.Parallel()
	view := newUser(t).mount(fixture("packs/fleet-agent/v1"), "--secrets", "closed")
	v := visitorOf(view)
	v.user = v.with("ENVO_TOKEN=for-the-registry", "PORT=1")
	wantFleetValues(v.enter("env", "-0").hides("ENVO_KEY", "ENVO_TOKEN"), "v1")
	v.enter("--", "printf", "[%s]", "", "a b", "*", "$HOME", "'\n").ok().prints("[][a b][*][$HOME]['\n]")
	v.enter("sh", "-c", "exit 42").exits(42)
	v.enter("no-such-program").exits(127).says("no-such-program")
	v.enter().exits(2).says("usage")
	v.user = v.piping("one\ntwo\n")
	v.enter("cat").ok().prints("one\ntwo\n")
}

func TestEnterShowsNoValueWhenTraced(t *testing.T) {
	t.Parallel()
	view := newUser(t).mount(fixture("packs/fleet-agent"))
	v := visitorOf(view)
	v.wrapper = []string{"bash", "-xvc", `"$@"`, "bash"}
	v.user = v.with("SHELLOPTS=xtrace:verbose")
	v.enter("true").ok().says("+ ").hides("CANARY")
	v.read("~/.claude/skills/triage/SKILL.md")
}

func TestEnterKeepsItsOwnNamesApartFromThePacksAndTheCallers(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	values := map[string]string{"PATH": "/opt/elsewhere", "IFS": "/e n", "CDPATH": "/", "HOME": "/odd", "view": "v", "dir": "d", "word": "w"}
	view := u.mount(packForEnter(u, values, func(d *pack.Draft) {
		d.Vars = append(d.Vars, pack.Var{Name: "ENVO_KEY", Value: crypto.Seal([]byte("another"))}, pack.Var{Name: "not.for.sh", Value: crypto.Seal(nil)})
		d.Credentials = []pack.Credential{loginFile("tool", "~/.tool", "{}")}
	}))
	v := visitorOf(view)
	inherited := map[string]string{"self": "s", "line": "l", "status": "9", "at": "7", "target": "t", "skip": "yes"}
	for name, value := range inherited {
		v.user = v.with(name + "=" + value)
	}
	r := v.enter("cat", "/proc/self/environ").hides("ENVO_KEY").says("not.for.sh=")
	wantEnviron(r, values)
	wantEnviron(r, inherited)
	v.read("~/.tool")
}

func TestEnterFindsItsViewHoweverItIsNamed(t *testing.T) {
	t.Parallel()
	u := newUser(t).in("it's a $(dir) *\n")
	u.write(".envo/state.json", "{}") // so that the mount goes on .envo/live
	u.envofs("up", fixture("packs/fleet-agent")).ok()
	for _, script := range []string{
		`.envo/enter "$@"`, `.envo/live/enter "$@"`, `"$PWD/.envo/enter" "$@"`, `cd .envo; ./enter "$@"`, `PATH=$PWD/.envo:$PATH enter "$@"`,
		`ln -s "$PWD/.envo/enter" ../start; cd /; "$OLDPWD/../start" "$@"`, `export CDPATH=/tmp:.; .envo/enter "$@"`,
	} {
		u.sh(script, "printenv", "PORT").ok().prints("8080\n")
	}
}

func TestEnterFailsWithTheDoctorsMessageWhenThePackLacksSomething(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	keys, provider := u.in("keys"), u.in("provider")
	keys.envofs("up", fixture("packs/incomplete")).exits(3)
	u.sh(`cp -R "$FIXTURES/packs/fleet-agent/v1" ../v1; sed -i 's/"provider": "codex"/"provider": "pi"/' ../v1/manifest.json`).ok()
	provider.envofs("up", u.Root+"/v1").exits(3)

	v := visitorOf(keys)
	v.enter("echo", "ran").exits(3).prints("").says("the required key STRIPE_SECRET_KEY is missing", "SENTRY_DSN", "fix: ")
	visitorOf(provider).enter("echo", "ran").exits(3).prints("").says("the credential of pi is declared")
}

func TestEnterIgnoresWhatOnlyTheHostLacks(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", fixture("packs/fleet-agent")).ok()
	u.sh("rm .claude/rules/envo.md ~/.codex/auth.json").ok()
	u.envofs("doctor").exits(3)
	visitorOf(u).enter("true").ok().hides("FAIL", "envo.md", "fix:")
}

func TestEnterWarnsOfAnExpiredLoginAndGoesOn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", packForEnter(u, nil, func(d *pack.Draft) {
		d.Credentials = []pack.Credential{loginFile("claude-code", "~/.claude/.credentials.json",
			`{"claudeAiOauth":{"accessToken":"made-up","refreshToken":"","expiresAt":1000000000000}}`)}
	})).exits(3)
	visitorOf(u).enter("echo", "ran").ok().prints("ran\n").says("warn  the token of claude-code expired", "fix: log in again")
}

func TestEnterLinksOnlyWhereNothingExistsAndRepairsItsOwnLinks(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	v := visitorOf(u)
	first := u.mount(fixture("packs/fleet-agent/v1"))
	v.write("~/.claude/.credentials.json", "mine")
	v.sh("mkdir -p ~/.claude/skills; ln -s /unplugged/skills/agents-debug ~/.claude/skills").ok()
	v.program = first.path(".envo/enter")
	v.enter("true").ok()
	v.run("stat", "-c", "%a", v.path("~/.codex")).ok().prints("700\n")

	first.envofs("down").ok()
	second := u.mount(fixture("packs/fleet-agent/v2"))
	v.program = second.path(".envo/enter")
	v.enter("true").ok()
	v.sh("cat ~/.claude/.credentials.json").ok().prints("mine")
	v.sh("ls ~/.claude/skills; readlink ~/.claude/skills/agents-debug").ok().prints("agents-debug\ntriage\n/unplugged/skills/agents-debug\n")
	v.sh("cat ~/.codex/auth.json").ok().prints(second.read(".envo/secrets/auth/codex"))
}

func TestEnterRunsWithoutAUsableHome(t *testing.T) {
	t.Parallel()
	view := newUser(t).mount(fixture("packs/fleet-agent"))
	v := visitorOf(view)
	for home, note := range map[string]string{"-uHOME": "", "HOME=": "", "HOME=relative": "", "HOME=/dev/null": "not linked", "HOME=/proc/none": "not linked"} {
		v.wrapper = []string{"env", home}
		v.enter("printenv", "PORT").ok().prints("8080\n").says(note).hides("mkdir", "ln:")
	}
	v.run("ls", "-A").ok().prints("")
}

func TestEnterNeedsNeitherProcNorDev(t *testing.T) {
	if testing.Short() {
		t.Skip("the short run is that of the race detector, whose runtime complains without /proc")
	}
	t.Parallel()
	u := newUser(t)
	view := u.mount(packForEnter(u, map[string]string{"PATH": "/opt"}, func(d *pack.Draft) {
		d.Credentials = []pack.Credential{loginFile("pi", "~/.pi/agent/auth.json", "{}")}
	}))
	busyboxRoot(t, u.Root+"/rootfs")
	u.sh(`mkdir ../rootfs/view; "$1" --ro-bind ../rootfs / --tmpfs /home --setenv HOME /home/new --setenv PATH /bin --bind "$2" /view \
		/view/.envo/enter cat /home/new/.pi/agent/auth.json 2>&1`, testenv.Program(t, "bwrap"), view.Dir).
		ok().prints("envofs: the pack's value replaces the inherited one of PATH; `--keep PATH` lets that win\n{}")
}

func TestEnterLinksNothingOnTheHost(t *testing.T) {
	t.Parallel()
	view := newUser(t).mount(fixture("packs/fleet-agent"))
	other := visitorOf(view)
	view.run(other.program, "true").ok()
	view.run("unshare", "--mount", other.program, "true").ok() // a sandbox that shares HOME
	other.run(other.program, "true").ok()                      // another HOME, but no container
	view.run("find", view.Home, other.Home, "-type", "l").ok().prints("")
}

func TestEnterKeepsThePacksNamesAsText(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const odd = "~/a b/$(touch ran)`touch ran`;'\"*\n/-x"
	view := u.mount(packForEnter(u, nil, func(d *pack.Draft) {
		d.Credentials = []pack.Credential{
			loginFile("odd", odd, "odd"), loginFile("pi", "~/.pi/agent/auth.json", "{}"),
			loginFile("above", "~/../above", "{}"), loginFile("absolute", u.Root+"/absolute", "{}"),
		}
	}))
	v := visitorOf(view)
	v.enter("cat", v.path(odd)).ok().prints("odd").says("above is not linked", "absolute is not linked")
	v.run("readlink", v.path("~/.pi/agent/auth.json")).ok().says("/secrets/auth/pi")
	v.run("find", u.Root, "-name", "ran", "-o", "-name", "above", "-o", "-name", "absolute").ok().prints("")
}

func TestEnterRunsAndMasksInAnImageWithNoShell(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	view := u.mount(fixture("packs/fleet-agent/v1"), "--secrets", "closed")
	// busybox goes by its name, and so is only env here.
	u.sh(`mkdir -p ../rootfs/{view,bin}; cp "$1" ../rootfs/bin/env`, testenv.Program(t, "busybox")).ok()
	inImage := func(args ...string) result {
		return u.run(testenv.Program(t, "bwrap"), slices.Concat([]string{"--unshare-pid", "--clearenv", "--ro-bind", "../rootfs", "/", "--bind", view.Dir, "/view"}, args)...)
	}
	wantFleetValues(inImage("/view/.envo/enter", "env", "-0"), "v1")
	inImage("/view/.envo/enter", "--mask", "env").ok().says("DATABASE_URL=<envofs:DATABASE_URL>").hides("CANARY")
	inImage("--setenv", "CLAUDECODE", "1", "/view/.envo/enter", "env").ok().says("<envofs:DATABASE_URL>").hides("CANARY")
	inImage("/view/.envo/enter", "--agent", "env").ok().says("PORT=8080").hides("DATABASE_URL=")
	inImage("/view/.envo/enter", "--only", "PORT", "env").ok().prints("PWD=/\nPORT=8080\n")
}

func TestEnterMasksForAnAgentOnTheHost(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", u.publish(guardedRelease)).ok()
	u.underAgent("claude", ".envo/enter printenv TOKEN").ok().prints("<envofs:TOKEN>\n")
	u.underAgent("claude", `.envo/enter -c '(sleep 0.2; printenv TOKEN) &'`).ok().prints("<envofs:TOKEN>\n")
	u.sh(".envo/enter printenv TOKEN").ok().prints("CANARY-value\n")
}

func TestEnterIsTheBinaryAndRecursiveToolsPassItBy(t *testing.T) {
	t.Parallel()
	view := newUser(t).mount(fixture("packs/fleet-agent"))
	view.run("cmp", ".envo/enter", binDir+"/envofs").ok()
	view.sh("find . -size +1M; tar c .envo | tar t").ok().hides("enter")
}

func TestMaskedCommandOutlivesTheViewThatItsEnterCameFrom(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", u.publish(guardedRelease)).ok()
	u.sh(`.envo/enter --mask -c 'sleep 1; envofs down >&2; printenv TOKEN; exit 7'`).exits(7).prints("<envofs:TOKEN>\n")
}

func TestDoctorSaysWhenEnterIsNotStatic(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds envofs again")
	}
	t.Parallel()
	u := newUser(t)
	build := exec.Command("go", "build", "-buildmode=pie", "-o", u.Root+"/dynamic", "./cmd/envofs")
	build.Dir, build.Env = testenv.Root(), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	const warning = "not a static build"
	u.run(u.Root+"/dynamic", "up", u.publish(guardedRelease)).ok().hides(warning)
	u.envofs("doctor").ok().says(warning, "CGO_ENABLED=0")
	u.mount(fixture("packs/fleet-agent")).envofs("doctor").hides(warning)
}

func TestAgentsStartedThroughEnterFindTheSkillsAndValues(t *testing.T) {
	t.Parallel()
	for _, cli := range agent.All {
		t.Run(cli.Harness, func(t *testing.T) {
			cli.Require(t)
			v := visitorOf(newUser(t).mount(fixture("packs/fleet-agent"), "--harness", cli.Harness))
			r := cli.Run(t, agent.Turn{
				Home: v.Home, Wrapper: []string{"unshare", "--mount", v.program},
				Script: []agent.Step{agent.Shell(`echo "port $PORT"; find "$HOME" -path '*/shell_snapshots/*'`), agent.Skill("triage")},
			})
			if !strings.Contains(r.Outputs[0], "port 8080") || strings.Contains(r.Outputs[0], ".codex/shell_snapshots") {
				t.Errorf("want the value and no snapshot of it, got %s", r.Outputs[0])
			}
			_, body, _ := strings.Cut(readFile(t, fixture("packs/fleet-agent/v2/skills/triage/SKILL.md")), "\n---\n")
			if !strings.Contains(strings.Join(r.Outputs, ""), strings.TrimSpace(body)) && !r.Sent(strings.TrimSpace(body)) {
				t.Errorf("the skill did not reach the model: %s", r.Outputs[1])
			}
		})
	}
}
