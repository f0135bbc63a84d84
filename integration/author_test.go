package integration

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

// packed runs `envofs pack` and opens the version that it made.
func (u *user) packed(ref string, flags ...string) *pack.Pack {
	u.t.Helper()
	var made author.Result
	u.envofs(append([]string{"pack", ref, "--json"}, flags...)...).ok().hides("CANARY").decode(&made)
	return openPackDir(u.t, u.path(made.Dir))
}

func openPackDir(t testing.TB, dir string) *pack.Pack {
	t.Helper()
	key, err := crypto.ParseKey([]byte(fixtureKeyText(t)), "test.key")
	must(t, err)
	p, err := pack.OpenDir(dir, key)
	must(t, err)
	return p
}

func unsealed(s crypto.Sealed) string {
	text := s.Open()
	defer text.Close()
	return string(text.Bytes())
}

func wantPackValues(t testing.TB, p *pack.Pack, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, v := range p.Env.Vars {
		got[v.Name] = unsealed(v.Value)
	}
	if !maps.Equal(got, want) {
		t.Errorf("%v holds %.200q, want %.200q", p.Manifest, got, want)
	}
}

func fleetValues(t testing.TB) (values map[string]string) {
	must(t, json.Unmarshal([]byte(readFile(t, fixture("expected/fleet-agent.v1.values.json"))), &values))
	return values
}

func TestEnvFilesAsPeopleSaveThemPackToTheSameValues(t *testing.T) {
	t.Parallel()
	u, literal := newUser(t), readFile(t, fixture("expected/fleet-agent.v1.envfile"))
	packSavedForms(t, u, "literal", literal, "--literal")
	packSavedForms(t, u, "escaped", strings.NewReplacer(
		"$", `\$`, `"say \"hi\" it's # not a comment"`, "`say \"hi\" it's # not a comment`", `"C:\\new\\table"`, `'C:\new\table'`).Replace(literal))
	u.piping("A=caf\xe9\n").envofs("pack", "acme/latin", "--from-env", "-").exits(1).says("A is not UTF-8")
	u.piping("\uFEFFA=caf\xe9\n").envofs("pack", "acme/latin", "--from-env", "-").exits(1).says("A is not UTF-8")
}

// packSavedForms packs a file that has the fleet's values, as various programs would save it.
func packSavedForms(t *testing.T, u *user, project, clean string, flags ...string) {
	eachLine := func(format string) (text string) {
		for line := range strings.Lines(clean) {
			if name, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), "="); ok {
				text += fmt.Sprintf(format, name, value)
			}
		}
		return text
	}
	windows := "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n")
	inUTF16 := func(order binary.ByteOrder) string {
		text, _ := binary.Append(nil, order, utf16.Encode([]rune(windows)))
		return string(text)
	}
	for name, text := range map[string]string{
		"clean":      clean,
		"notepad":    windows,
		"powershell": inUTF16(binary.LittleEndian),
		"big-endian": inUTF16(binary.BigEndian),
		"unended":    strings.TrimSpace(clean),
		"exported":   eachLine("export %s=%s\n"),
		"spaced":     eachLine("\n\t%s = %s  \n"),
		"commented":  eachLine("%s=%s # a \"note\"\n"),
		"real-lines": strings.NewReplacer(`-\n`, "-\r\n", `l\n`, "l\r\n", `v\n`, "v\r\n").Replace(windows),
	} {
		wantPackValues(t, u.piping(text).packed(project+"/"+name, append(flags, "--from-env", "-")...), fleetValues(t))
	}
}

func TestPipeLosesOneTrailingNewline(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for piped, want := range map[string]string{"a": "a", "a\n": "a", "a\r\n": "a", " a\nb \n\n": " a\nb \n"} {
		wantPackValues(t, u.piping(piped).packed("acme/dev", "--set", "A"), map[string]string{"A": want})
	}
}

func TestPromptTakesAValueWholeAndWithoutEcho(t *testing.T) {
	t.Parallel()
	u, long := newUser(t), strings.Repeat("CANARY", 1500)
	u.answering("pack acme/dev --store s --set A --set B", "Value of A", long+"\r", "Value of B", "CANARY é\r").ok().hides("CANARY")
	wantPackValues(t, openPackDir(t, u.path("s/acme/dev/v1")), map[string]string{"A": long, "B": "CANARY é"})
	u.answering("pack acme/dev --store s --set A", "Value of A", "CANARY\rCANARY\r").exits(1).says("several were pasted").hides("CANARY")
	u.answering("pack acme/dev --store s --set A", "Value of A", "CAN\x03").exits(1)
	u.answering("pack acme/dev --store s --set A", "Value of A", "CANRY\x1b[D\x1b[DA\r").exits(1).says("arrow")
	u.run("ls", "-A", "s/acme/dev").prints("v1\n")
}

func TestConcurrentPacksLoseNoChange(t *testing.T) {
	t.Parallel()
	const count = 16
	u, want := newUser(t), map[string]string{}
	var packs []*exec.Cmd
	for i := range count {
		name := fmt.Sprint("KEY_", i)
		want[name] = fmt.Sprint("value ", i)
		packs = append(packs, u.piping(want[name]).command("envofs", "pack", "acme/dev", "--store", "s", "--set", name, "--bundle", "b"))
		must(t, packs[i].Start())
	}
	for _, cmd := range packs {
		must(t, cmd.Wait())
	}
	wantPackValues(t, openPackDir(t, u.path(fmt.Sprint("s/acme/dev/v", count))), want)
	u.envofs("inspect", "b").ok().says(fmt.Sprint("acme/dev v", count))
	u.sh("ls -A; ls -A s/acme/dev | wc -l").prints(fmt.Sprintf("b\ns\n%d\n", count))
}

func TestFullDiskLeavesTheStoreAsItWas(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	disk := u.in("s").Dir
	must(t, syscall.Mount("small", disk, "tmpfs", 0, "size=256k"))
	defer func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) }()
	u.write("large/data", strings.Repeat("x", 1<<20))
	u.piping("1").packed("acme/dev", "--store", "s", "--set", "A")
	before := u.run("find", ".").ok().Stdout
	for _, ref := range []string{"acme/dev", "new/dev"} {
		u.envofs("pack", ref, "--store", "s", "--skill", "large", "--bundle", "b").exits(1).says("no space left")
		u.run("find", ".").prints(before)
	}
}

func TestPackClearsAwayWhatAKilledOneLeft(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("s/acme/dev/.envofs+unfinished/manifest.json", "half")
	u.piping("1").packed("acme/dev", "--store", "s", "--set", "A")
	u.run("ls", "-A", "s/acme/dev").prints("v1\n")
}

func TestSkillKeepsItsModesAndHasItsLinksFollowed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`mkdir -p real/empty shared; echo 'echo ran' > real/run; chmod +x real/run; echo text > shared/notes
		ln -s ../shared real/docs; ln -s real tool; for i in $(seq 100); do : > real/$i; done`).ok()
	u.packed("acme/dev", "--skill", "tool/", "--bundle", "b")
	u.sh("rm -r real shared").ok()
	u.piping("1").packed("acme/dev", "--set", "A")
	for _, source := range []string{"acme/dev", u.path("b")} {
		u.mount(source).sh("cd .envo/skills/tool; ./run; cat docs/notes; find . -type l").ok().prints("ran\ntext\n")
	}
}

func TestEveryPackCapturesTheLoginAfresh(t *testing.T) {
	t.Parallel()
	issuer := testenv.NewIssuer(t)
	u := newUser(t).with(issuer.Env()...).with("GROQ_API_KEY=CANARY-groq")
	holds := func(p *pack.Pack, provider, token string) bool {
		for _, c := range p.Credentials {
			if c.Provider == provider {
				return strings.Contains(unsealed(c.Data), token)
			}
		}
		return false
	}
	own, spare := issuer.LogIn("ann", time.Hour), issuer.LogIn("ann", time.Hour)
	u.write("~/.codex/auth.json", own.File("codex"))
	u.write("spare.json", spare.File("claude-code"))
	u.packed("acme/dev", "--auth", "codex", "--auth", "groq")
	p := u.packed("acme/dev", "--auth", "claude-code=spare.json", "--renewable")
	if !holds(p, "codex", own.Access) || holds(p, "codex", own.Refresh) || !holds(p, "claude-code", spare.Refresh) {
		t.Error("only the renewable login should have its refresh token")
	}

	later := issuer.LogIn("ann", time.Hour)
	u.write("~/.codex/auth.json", later.File("codex"))
	p = u.in("elsewhere").with("GROQ_API_KEY=CANARY-rotated").packed("acme/dev")
	if !holds(p, "codex", later.Access) || !holds(p, "groq", "rotated") || !holds(p, "claude-code", spare.Refresh) {
		t.Error("a later pack did not capture as the first did")
	}

	u.write("notes/SKILL.md", later.Access)
	u.envofs("pack", "acme/dev", "--skill", "notes").exits(1).says(`a token of "codex"`).hides(later.Access)
	u.envofs("pack", "acme/dev", "--unset", "GROQ_API_KEY").exits(1).says("--drop-auth groq")

	u.write("~/.codex/auth.json", issuer.LogIn("bob", time.Hour).File("codex"))
	u.envofs("pack", "acme/dev").exits(1).says("codex", "account")
	must(t, os.Remove(u.path("~/.codex/auth.json")))
	u.envofs("pack", "acme/dev").exits(1).says("cannot capture the codex credential", "--drop-auth codex", "--keep-auth")
	if p = u.packed("acme/dev", "--keep-auth"); !holds(p, "codex", later.Access) || !holds(p, "groq", "rotated") {
		t.Error("--keep-auth changed a credential")
	}
	if p = u.packed("acme/dev", "--drop-auth", "codex"); holds(p, "codex", "") || len(p.Manifest.Auth) != 2 {
		t.Errorf("the providers are %v", p.Manifest.Auth)
	}
}

// A bundleSlot is a registry that holds one bundle, or fails with a status.
type bundleSlot struct {
	url    string
	bundle atomic.Pointer[[]byte]
	status atomic.Int32
}

func newBundleSlot(t testing.TB) *bundleSlot {
	slot := new(bundleSlot)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := slot.status.Load(); status != 0 {
			w.WriteHeader(int(status))
		} else if bundle := slot.bundle.Load(); bundle == nil {
			http.NotFound(w, r)
		} else {
			_, _ = w.Write(*bundle)
		}
	}))
	t.Cleanup(server.Close)
	slot.url = server.URL
	return slot
}

func (s *bundleSlot) publish(t testing.TB, path string) {
	bundle := []byte(readFile(t, path))
	s.bundle.Store(&bundle)
}

func TestPackStartsFromTheNewerOfStoreAndRegistry(t *testing.T) {
	t.Parallel()
	slot := newBundleSlot(t)
	env := []string{"ENVO_REGISTRY=" + slot.url, "A=a", "B=b", "C=c", "D=d"}
	ann, bob := newUser(t).with(env...), newUser(t).with(env...)

	ann.packed("acme/dev", "--set", "A", "--bundle", "b")
	slot.publish(t, ann.path("b"))
	bob.envofs("pack", "acme/dev", "--set", "B").ok().says("acme/dev v2", "v1 in the registry")
	bob.envofs("pack", "acme/dev", "--unset", "A", "--bundle", "b").ok().says("v2 in the store")
	slot.publish(t, bob.path("b"))
	wantPackValues(t, ann.packed("acme/dev", "--set", "C", "--bundle", "b"), map[string]string{"B": "b", "C": "c"})

	// Both have now made a v4.
	bob.packed("acme/dev", "--set", "D")
	slot.publish(t, ann.path("b"))
	bob.envofs("pack", "acme/dev").ok().says("acme/dev v5", "v4 in the store", "v4 in the registry")
	bob.envofs("pack", "acme/dev", "--set", "A").ok().says("acme/dev v6", "v5 in the store")
	bob.envofs("run", "acme/dev@6", "--", "sh", "-c", "echo $A$B$C$D").prints("abcd\n")
	bob.envofs("pack", "acme/dev", "--base", "registry").ok().says("v6 in the store is left behind; it differs in A, D")
	bob.envofs("run", "acme/dev@7", "--", "sh", "-c", "echo $B$C; envofs diff acme/dev acme/dev@7").prints("bc\n")
}

func TestRegistryThatDoesNotAnswerCannotForkTheHistory(t *testing.T) {
	t.Parallel()
	slot := newBundleSlot(t)
	u := newUser(t).with("ENVO_REGISTRY="+slot.url, "A=a")
	slot.publish(t, fixture("bundles/fleet-agent.v2.registry"))
	u.envofs("pack", "acme/fleet-agent", "--set", "A", "--keep-auth").ok().says("v3", "v2 in the registry")
	for _, status := range []int32{http.StatusBadGateway, http.StatusUnauthorized} {
		slot.status.Store(status)
		u.envofs("pack", "acme/fleet-agent", "--unset", "A", "--keep-auth").exits(1).says("--base store")
	}
	u.envofs("pack", "acme/fleet-agent", "--unset", "A", "--keep-auth", "--base", "store").ok().says("acme/fleet-agent v4")
}

func TestPackSaysOnceThatAnUnknownProgramsLoginIsTakenWhole(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("tool.json", `{"refresh_token":"CANARY-0123456789abcdefghij"}`)
	u.envofs("pack", "acme/dev", "--auth", "tool=tool.json").ok().says("packed whole", "refresh token").hides("CANARY")
	u.envofs("pack", "acme/dev", "--require", "A").ok().hides("packed whole")
}

func TestAnExportedValueIsNotPackedUnasked(t *testing.T) {
	t.Parallel()
	const question = "Value of KEY (or only Enter, for the one that this shell has exported)"
	u := newUser(t).with("KEY=CANARY-development")
	u.answering("pack acme/prod --set KEY", question, "CANARY-production\r").ok().hides("CANARY", "taking")
	u.answering("pack acme/prod --set KEY", question, "\x03").exits(1)
	u.envofs("get", "acme/prod", "KEY").prints("CANARY-production")
	u.answering("pack acme/dev --set KEY", question, "\r").ok()
	u.envofs("get", "acme/dev", "KEY").prints("CANARY-development")
	u.envofs("pack", "acme/ci", "--set", "KEY").ok().says("taking KEY from this command's environment").hides("CANARY")
}
