package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// In the fixtures every secret value and token has CANARY in it, and the text
// below is in a skill.
const skillText = "name: agents-debug"

func TestNoCanaryIsWrittenToAnyFile(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "strace")
	for _, attach := range []string{`envofs mount "$1" "$PWD" --ref acme/fleet-agent; cd "$PWD"`, `git init -q; envofs up "$1" --ref acme/fleet-agent || test $? = 3`} {
		u := newUser(t)
		source, trace := u.Root+"/bundle", u.Root+"/trace"
		u.run("cp", fixture("bundles/fleet-agent.v1.registry"), source).ok()
		u.run("strace", "-f", "-qq", "-y", "-s", "1000000", "-o", trace, "-e",
			"trace=/write|sendfile|splice|copy_file_range|sendto|sendmsg|execve|symlink|setxattr|mmap",
			"bash", "-ec", attach+`
			readAll() { cksum .env.d/* .envo/secrets/{env*,*/*} .envo/skills/*/SKILL.md .envo/doctor* .envo/control/*; }
			readAll; cp $FIXTURES/bundles/fleet-agent.v2.registry "$1"; envofs refresh; readAll
			envofs doctor || true; envofs status; envofs down`, "bash", source).ok().hides("CANARY")

		key := strings.TrimSpace(readFile(t, fixture("test.key")))
		toKernel, toPipe := regexp.MustCompile(`^\d+ +writev?\(\d+</dev/fuse[<>]`), regexp.MustCompile(`^\d+ +write\(\d+<pipe:`)
		var canaries, skills int
		for line := range strings.Lines(readFile(t, trace)) {
			canary, skill := strings.Contains(line, "CANARY"), strings.Contains(line, skillText)
			switch {
			case toKernel.MatchString(line) && canary:
				canaries++
			case toKernel.MatchString(line) && skill:
				skills++
			case canary, skill, strings.Contains(line, key) && !toPipe.MatchString(line):
				t.Errorf("plaintext left envofs: %.300s", line)
			case strings.Contains(line, "PROT_WRITE, MAP_SHARED"):
				t.Errorf("a file was mapped for writing, which the trace cannot follow: %.300s", line)
			}
		}
		if canaries == 0 || skills == 0 {
			t.Errorf("the trace shows %d secrets and %d skills going to the kernel, so it proves nothing", canaries, skills)
		}
		u.run("grep", "-rlE", "CANARY|"+skillText, u.Home, u.Dir, u.Root+"/tmp").exits(1)
	}
}

// inMemory returns those of texts that a process has in its writable memory,
// as they are or in base64.
func inMemory(t *testing.T, pid int, texts ...string) (found []string) {
	t.Helper()
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	must(t, err)
	defer memory.Close()
	for mapping := range strings.Lines(readFile(t, fmt.Sprintf("/proc/%d/maps", pid))) {
		var start, end int64
		var permissions string
		if _, _ = fmt.Sscanf(mapping, "%x-%x %s", &start, &end, &permissions); !strings.HasPrefix(permissions, "rw") {
			continue
		}
		region := make([]byte, end-start)
		n, _ := memory.ReadAt(region, start) // it may have been unmapped since
		for _, text := range texts {
			forms := []string{text}
			for skip := 0; skip < 3 && len(text) > 10; skip++ {
				forms = append(forms, base64.StdEncoding.EncodeToString([]byte(text[skip:][:(len(text)-skip)/3*3])))
			}
			for _, form := range forms {
				if at := bytes.Index(region[:n], []byte(form)); at >= 0 {
					found = append(found, fmt.Sprintf("%q at %x in %s", region[max(0, at-16):min(n, at+48)], start+int64(at), mapping))
				}
			}
		}
	}
	return found
}

func TestServerMemoryHoldsPlaintextOnlyWhileItIsOpen(t *testing.T) {
	t.Parallel()
	if raceEnabled() {
		t.Skip("the race detector maps too much memory to search")
	}
	u := newUser(t)
	source := u.Root + "/bundle"
	u.run("cp", fixture("bundles/fleet-agent.v1.registry"), source).ok()
	view := u.mount(source, "--ref", "acme/fleet-agent")
	pid := view.status().PID
	secrets := []string{"CANARY", "fake-openai-CANARY-4f1c9a7e20b3", "BEGIN TEST BLOCK", "pa$$word", strings.TrimSpace(readFile(t, fixture("test.key")))}
	wantClean := func(when string, texts ...string) {
		t.Helper()
		if found := inMemory(t, pid, texts...); len(found) > 0 {
			t.Fatalf("%s, the server holds:\n%s", when, strings.Join(found, ""))
		}
	}
	view.sh(`ls -lR . .envo/secrets; cat .envo/doctor .envo/ENVIRONMENT.md`).ok()
	wantClean("before the first open", append(secrets, skillText)...)

	u.run("cp", fixture("bundles/fleet-agent.v2.registry"), source).ok()
	view.envofs("refresh").ok()
	wantClean("after a refresh", append(secrets, skillText)...)

	held, err := os.Open(view.path(".envo/secrets/env"))
	must(t, err)
	if len(inMemory(t, pid, "CANARY")) == 0 {
		t.Fatal("an open secret is not found, so the search proves nothing")
	}
	view.run("grep", "-qE", `^VmLck:\s+[1-9]`, fmt.Sprintf("/proc/%d/status", pid)).ok()
	view.sh(`for i in {1..30}; do cksum .env.d/* .envo/secrets/{env*,*/*} & done; wait`).ok()
	must(t, held.Close())
	// The kernel reports a close a moment after it.
	eventually(t, "the plaintext is wiped after the last close", func() bool { return len(inMemory(t, pid, secrets...)) == 0 })

	wantClean("before a skill is read", skillText)
	view.run("grep", "-q", skillText, ".envo/skills/agents-debug/SKILL.md").ok()
}
