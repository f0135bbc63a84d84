package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/testenv"
)

const localStore = "~/.local/share/envofs/packs"

// sealedSkills returns the files that hold the skills of acme/dev.
func (u *user) sealedSkills() []string {
	paths, err := filepath.Glob(u.path(localStore + "/acme/dev/skills/*"))
	must(u.t, err)
	return paths
}

func TestNoSkillTextIsWrittenByAnAuthorOrAMount(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "strace")
	r, ann := startRegistry(newUser(t))
	bob, trace := r.teammate(), ann.Root+"/trace"
	skill := newUser(t).in("deploy")
	skill.write("SKILLNAME.md", "SKILLTEXT")
	// A pack of this size is also set aside in temporary files.
	skill.write("large", strings.Repeat("SKILLTEXT ", 500_000))
	ann.run("strace", "-f", "-qq", "-y", "-s", "400000", "-o", trace, "-e", "trace=/write|sendfile|splice|copy_file_range|sendto|sendmsg|mkdir|rename|link|setxattr|mmap",
		"bash", "-ec", `
		echo A=CANARY-value | envofs pack acme/dev --from-env - --skill "$1" --bundle team.envopack
		envofs push acme/dev
		export HOME=$2
		echo B=CANARY-other | envofs pack acme/dev --from-env -
		envofs push acme/dev
		envofs up acme/dev@2; cksum < .envo/skills/deploy/SKILLNAME.md; envofs down`, "bash", skill.Dir, bob.Home).ok()

	toKernel, served := regexp.MustCompile(`^\d+ +writev?\(\d+</dev/fuse[<>]`), 0
	for line := range strings.Lines(readFile(t, trace)) {
		switch isPlain := strings.Contains(line, "SKILLTEXT") || strings.Contains(line, "SKILLNAME") || strings.Contains(line, "CANARY"); {
		case isPlain && toKernel.MatchString(line):
			served++
		case isPlain && !strings.Contains(line, "<pipe:"):
			t.Errorf("plaintext left envofs: %.300s", line)
		case strings.Contains(line, "PROT_WRITE, MAP_SHARED"):
			t.Errorf("a file was mapped for writing, which the trace cannot follow: %.300s", line)
		}
	}
	if served == 0 {
		t.Error("the trace does not show the skill going to the kernel, so it proves nothing")
	}
	ann.sh(`! grep -rlE 'SKILL(TEXT|NAME)|CANARY' "$@" && ! find "$@" | grep -E 'SKILLNAME|deploy'`, ann.Home, ann.Dir, ann.Root+"/tmp", bob.Home, r.Store).ok()
}

func TestVersionsShareSkillsAndRunOpensNone(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "strace")
	u := newUser(t)
	u.write("deploy/SKILL.md", strings.Repeat("text ", 100_000))
	u.write("lint/SKILL.md", "one")
	u.packs("A=1", "--skill", "deploy", "--skill", "lint").ok()
	u.write("lint/SKILL.md", "two")
	var made author.Result
	u.packs("A=2", "--skill", "deploy", "--skill", "lint", "--json").ok().decode(&made)
	if skills := u.sealedSkills(); len(skills) != 3 {
		t.Errorf("the store has the skills %v", skills)
	}
	u.mount(made.Dir).run("cat", ".envo/skills/lint/SKILL.md").prints("two")
	u.run("strace", "-f", "-e", "trace=%file", "envofs", "run", teamRef, "--", "printenv", "A").ok().prints("2\n").says("pack.sealed").hides("dev/skills")
}

func TestMountLoadsASkillAtItsFirstReadAndOutlivesTheStore(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const size = 8 << 20
	u.write("large/data", strings.Repeat("x", size))
	u.write("small/SKILL.md", "small")
	u.packs("A=1", "--skill", "large", "--skill", "small").ok()
	view := u.mount(teamRef)
	must(t, os.RemoveAll(u.path("~/.local/share")))
	bytesRead := func() int { return procField(t, view.status().PID, "io", "rchar") }
	view.sh("stat -c %s .envo/skills/large/data; cat .envo/skills/small/SKILL.md").prints(fmt.Sprint(size, "\nsmall"))
	if n := bytesRead(); n >= size {
		t.Errorf("the server has read %d bytes before the large skill was asked for", n)
	}
	view.run("cmp", ".envo/skills/large/data", u.path("large/data")).ok()
	if n := bytesRead(); n < size {
		t.Errorf("the server has read only %d bytes, so the count proves nothing", n)
	}
}

// procField returns the number after a label in a file of /proc/PID.
func procField(t *testing.T, pid int, file, label string) int {
	_, rest, _ := strings.Cut(readFile(t, fmt.Sprintf("/proc/%d/%s", pid, file)), label+":")
	n, err := strconv.Atoi(strings.Fields(rest)[0])
	must(t, err)
	return n
}

func TestDamagedSkillGivesEIOUntilItIsPackedAgain(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]string{
		"content": `printf XXXX | dd of="$1" bs=1 seek=2000 conv=notrunc`,
		"index":   `truncate -s 30 "$1"`,
		"missing": `rm "$1"`,
	} {
		t.Run(name, func(t *testing.T) {
			_, u := startRegistry(newUser(t))
			local := u.alone()
			u.write("deploy/SKILL.md", strings.Repeat("text ", 1000))
			u.write("lint/SKILL.md", "intact")
			u.packs("A=1", "--skill", "deploy").ok()
			damaged := u.sealedSkills()[0]
			u.packs("A=2", "--skill", "lint").ok()
			u.sh(damage, damaged).ok()

			view := local.in("view")
			local.envofs("mount", teamRef, view.Dir)
			view.run("cat", ".envo/skills/deploy/SKILL.md").exits(1).prints("").says("Input/output error")
			view.run("cat", ".envo/skills/lint/SKILL.md").prints("intact")
			view.envofs("doctor").exits(3).says(`cannot read the skill "deploy"`, "--skill")
			local.gets(teamRef, "A").prints("2\n")
			u.pushes().exits(1).says(`cannot read the skill "deploy"`)
			u.packs("A=CANARY-value").exits(1).says(`cannot read the skill "deploy"`)
			u.envofs("pack", teamRef, "--require", "A").exits(1).says(`cannot read the skill "deploy"`)
			u.envofs("export", teamRef+"@1", "--format", "pack", "--output", "out").exits(1).says(`cannot read the skill "deploy"`)
			u.run("test", "-e", "out").exits(1)

			u.envofs("pack", teamRef, "--skill", "deploy").ok().says("acme/dev v3")
			view.envofs("refresh").ok()
			view.run("cmp", ".envo/skills/deploy/SKILL.md", u.path("deploy/SKILL.md")).ok()
			view.envofs("doctor").ok()
			u.envofs("export", teamRef+"@1", "--format", "pack", "--output", "out").ok()
		})
	}
}

func TestSealedSkillIsSearchedForANewSecret(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("deploy/SKILL.md", "Authorization: Basic Q0FOQVJZLTRmMWM5YTdlMjBiMw==\nteam platform-blue")
	u.packs("TEAM=platform-blue", "--plain", "TEAM", "--skill", "deploy").ok()
	u.packs("TOKEN=CANARY-4f1c9a7e20b3").exits(1).says("holds the value of TOKEN")
	u.envofs("pack", teamRef, "--drop-plain", "TEAM").exits(1).says("holds the value of TEAM")
	u.packs("TOKEN=CANARY-another-value", "-m", "now CANARY-another-value").exits(1).says("the message holds the value of TOKEN")
}

func TestOpenFileKeepsNoMoreThanItsSkillAlive(t *testing.T) {
	t.Parallel()
	if raceEnabled() {
		t.Skip("the race detector's own memory hides the server's")
	}
	const packSize = 24 << 20
	for _, source := range []string{"team.envopack", teamRef} {
		u := newUser(t)
		version := func(n int) {
			u.write("small/SKILL.md", fmt.Sprint("version ", n))
			u.write("large/data", strings.Repeat(fmt.Sprint(n%10), packSize))
			u.envofs("pack", teamRef, "--skill", "small", "--skill", "large", "--bundle", "team.envopack").ok()
		}
		version(0)
		view := u.mount(source)
		pid := view.status().PID
		settlesBelow := func(what string, limit int) {
			t.Helper()
			eventually(t, what, func() bool { return procField(t, pid, "status", "RssAnon")<<10 < limit })
		}
		var held []*os.File
		holdAcrossRefresh := func(path string) {
			view.run("cksum", ".envo/skills/large/data").ok()
			file, err := os.Open(view.path(path))
			must(t, err)
			held = append(held, file)
			version(len(held))
			view.envofs("refresh").ok()
		}
		for range 4 {
			holdAcrossRefresh(".envo/skills/small/SKILL.md")
		}
		holdAcrossRefresh(".envo/skills/large/data")
		view.run("cksum", ".envo/skills/large/data").ok()
		settlesBelow("the small files hold no pack", 7*packSize/2)
		for n, file := range held {
			text := make([]byte, 9)
			if _, err := file.Read(text); err != nil || !strings.HasSuffix(string(text), fmt.Sprint(n)) {
				t.Errorf("a held file reads %q, %v", text, err)
			}
			must(t, file.Close())
		}
		settlesBelow("the closed file's skill is freed", 2*packSize)
	}
}

func TestFullDiskLeavesTheSealedStoreAsItWas(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	disk := u.in(u.path("~/.local/share")).Dir
	must(t, syscall.Mount("small", disk, "tmpfs", 0, "size=256k"))
	defer func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) }()
	u.write("large/data", strings.Repeat("x", 1<<20))
	u.write("small/data", "x")
	u.packs("A=1", "--bundle", "b").ok()
	const survey = `find ~/.local/share .; cksum b`
	before := u.sh(survey).ok().Stdout
	u.packs("A=2", "--skill", "small", "--skill", "large", "--bundle", "b").exits(1).says("no space left")
	u.sh(survey).prints(before)
}

func TestPruneSparesWhatIsNotPushedAndLiveMounts(t *testing.T) {
	t.Parallel()
	_, u := startRegistry(newUser(t))
	for version := 1; version <= 4; version++ {
		u.write("deploy/SKILL.md", fmt.Sprint("version ", min(version, 3)))
		u.packs(fmt.Sprint("N=", version), "--skill", "deploy").ok()
		if version == 2 {
			u.pushes().ok()
		}
	}
	view := u.mount(teamRef + "@1")
	u.envofs("ls").ok().says("v1-v4", "v3-v4", view.Dir+" (v1)")
	u.envofs("prune", "--keep", "1").exits(1).says("nothing was deleted", "not pushed: acme/dev@3", "--force")
	u.envofs("prune", teamRef, "--keep", "2").ok().says("deleted 2 versions and 2 skills")
	view.run("cat", ".envo/skills/deploy/SKILL.md").prints("version 1")
	u.envofs("prune", "--keep", "1", "--force").ok().says("1 version and 0 skills", "not pushed  acme/dev@3")
	u.mount(teamRef+"@4").run("cat", ".envo/skills/deploy/SKILL.md").prints("version 3")
	u.pushes().ok()
	u.envofs("prune", teamRef, "--all").ok()
	u.run("ls", u.path(localStore)).prints("")
	u.packs("N=5").ok().says("acme/dev v5")
}

func TestExportRefusesAnAgent(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.packs("A=1").ok()
	u.underAgent("claude", "envofs export acme/dev --format pack --output out").exits(1).says("does not serve an agent")
	u.run("ls").prints("")
}

func TestProgramsInASkillsNodeModulesRun(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	u := newUser(t)
	u.write("tool/node_modules/it's/lib.js", `module.exports = "found"`)
	u.write("tool/node_modules/it's/bin/cli.js", "#!/usr/bin/env node\nconsole.log(require('../lib.js'), process.argv[2])")
	u.sh(`cd tool/node_modules; chmod +x */bin/cli.js; mkdir .bin; cd .bin; ln -s ../it*/bin/cli.js cli`).ok()
	u.envofs("pack", teamRef, "--skill", "tool").ok().hides("copies")
	u.mount(teamRef).sh(`.envo/skills/tool/node_modules/.bin/cli 'a b'; PATH=$PWD/.envo/skills/tool/node_modules/.bin:$PATH cli c`).prints("found a b\nfound c\n")
	u.sh(`cd tool/node_modules; ln -s it* linked`).ok()
	u.envofs("pack", teamRef, "--skill", "tool").ok().says("became copies", "node_modules/linked")
}

func TestWatchTriesAgainOnceAVersionCanBeRead(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t)
	u.packs("N=1", "--bundle", "team.envopack").ok()
	view := u.mount("team.envopack", "--watch=100ms")
	u.packs("N=2", "--bundle", "next").ok()
	u.as(0).sh("chown 0 next; chmod 600 next; touch -d '1 hour ago' next; mv next team.envopack").ok()
	eventually(t, "the watch has failed", func() bool { return view.status().LastRefresh.Err() != nil })
	u.own(u.path("team.envopack"))
	eventually(t, "the watch has refreshed", func() bool { return view.read(".envo/secrets/keys/N") == "2" })
}
