package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/testenv"
)

func TestEnvoReadsThePacksAndBundlesThatPackWrites(t *testing.T) {
	t.Parallel()
	envo, issuer := testenv.Envo(t), testenv.NewIssuer(t)
	u, login := newUser(t).with(issuer.Env()...), issuer.LogIn("ann", time.Hour)
	skill := fixture("packs/fleet-agent/v1/skills/agents-debug")
	u.write("~/.codex/auth.json", login.File("codex"))
	u.with("GROQ_API_KEY=CANARY-groq").packed("acme/dev", "--store", "s", "--bundle", "dev.envopack", "--harness", "claude-code",
		"--from-env", fixture("expected/fleet-agent.v1.envfile"), "--literal", "--plain", "PORT", "--require", "DATABASE_URL",
		"--skill", skill, "--auth", "groq", "--auth", "codex", "--renewable")
	_, envFile, _ := strings.Cut(readFile(t, fixture("expected/fleet-agent.v1.envfile")), "# profile: fleet-agent\n")
	slot := newBundleSlot(t)
	slot.publish(t, u.path("dev.envopack"))

	u.envofs("pack", "acme/dev", "--bundle", "dev.envopack", "--keep-auth").ok()
	u.envofs("export", "acme/dev", "--format", "pack", "--output", "exported").ok()

	for _, args := range [][]string{
		{"pull", u.path("exported")},
		{"pull", u.path("s/acme/dev/v1")},
		{"up", u.path("dev.envopack")},
		{"up", "acme/dev"},
	} {
		reader := newUser(t).with("ENVO_REGISTRY="+slot.url, "ENVO_TOKEN=envo_test")
		reader.run(envo, args...).ok()
		reader.run("cat", ".env.d/dev.local").prints(envFile + "GROQ_API_KEY=CANARY-groq\n")
		reader.run("diff", "-r", skill, ".claude/skills/agents-debug").ok()
		reader.run("cat", reader.path("~/.codex/auth.json")).prints(login.File("codex"))
		reader.run(envo, "doctor").ok()
	}
}

func TestEnvoReadsAPackThatMarksASecret(t *testing.T) {
	t.Parallel()
	envo, u := testenv.Envo(t), newUser(t)
	u.packs("PORT=8080", "--drop-plain", "PORT", "--require", "PORT", "--bundle", "dev.envopack").ok()
	u.run(envo, "up", u.path("dev.envopack")).ok()
	u.run(envo, "doctor").ok()
	u.run("grep", "-v", "^#", ".env.d/dev.local").prints("PORT=8080\n")
}

// envoPacks has envo pack this env file, and returns the pack's directory.
func (u *user) envoPacks(envo, envFile string, providers ...string) string {
	u.t.Helper()
	u.run(envo, "environment", "create", "dev", "--yes").ok()
	must(u.t, os.RemoveAll(u.path(".env.d")))
	u.write(".env.d/dev.local", envFile)
	for _, provider := range providers {
		u.run(envo, "auth", "add", provider).ok()
	}
	u.run(envo, "pack").ok()
	return u.path(".envo/packs/dev/v1")
}

func TestEnvFileIsByteForByteWhatEnvoMaterializes(t *testing.T) {
	t.Parallel()
	envo := testenv.Envo(t)
	for i, text := range []string{
		"A=1",
		"\n\nA=1 \t\u00a0\n\n\n",
		"\uFEFFA=1\r\n# note\r\n",
		"GROQ_API_KEY=own\nA=1\u0085\n",
		"export XAI_API_KEY=own\n",
		"A=\"one\nGROQ_API_KEY=two\"\nnot an assignment\n",
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			dir := newUser(t).with(`GROQ_API_KEY=a "b" $c `, "XAI_API_KEY=x").envoPacks(envo, text, "groq", "xai")
			reader := newUser(t)
			reader.run(envo, "pull", dir).ok()
			reader.run("cat", ".env.d/dev.local").prints(unsealed(openPackDir(t, dir).Env.File))
		})
	}
}

func TestPackContinuesFromAHandEditedPackOfEnvos(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("GROQ_API_KEY=CANARY-groq")
	dir := u.envoPacks(testenv.Envo(t), "PEM=\"first\nCANARYq3x9\nlast\"\nPORT=80\n", "groq")
	u.with("ENVO_KEY=").envofs("inspect", dir).ok().says("4 listed").hides("CANARY")
	u.sh("mkdir -p s/work; cp -R .envo/packs/dev s/work").ok()
	p := u.with("GROQ_API_KEY=").piping("new").packed("work/dev", "--store", "s", "--set", "A", "--keep-auth")
	wantPackValues(t, p, map[string]string{"PEM": "first\nCANARYq3x9\nlast", "PORT": "80", "A": "new", "GROQ_API_KEY": "CANARY-groq"})
	u.with("ENVO_KEY=").envofs("inspect", "s/work/dev").ok().says("v2", "PEM").hides("CANARY")
}

func TestPackRefusesToDropTextOfAnEarlierVersion(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envoPacks(testenv.Envo(t), "A=1\nCANARY\n")
	u.sh("mkdir -p s/work; cp -R .envo/packs/dev s/work").ok()
	u.envofs("pack", "work/dev", "--store", "s", "--require", "A").exits(1).says("line 2").hides("CANARY")
}
