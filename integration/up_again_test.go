package integration

import (
	"testing"

	"github.com/envofs/envofs/crypto"
)

func TestSecondUpGivesTheMountANewToken(t *testing.T) {
	t.Parallel()
	r, author := startRegistry(newUser(t))
	author.with("A=first-value").sh(`envofs pack acme/dev --set A; envofs push acme/dev`).ok()
	old, id := r.mint("old", "--scope", "pull")
	fresh, _ := r.mint("new", "--scope", "pull")
	reader := newUser(t).with("ENVO_REGISTRY=" + r.URL)
	reader.with("ENVO_TOKEN="+old).envofs("up", "acme/dev").ok()
	pid := reader.status().PID

	author.run("envofs-registry", "token", "revoke", id, "--store", r.Store).ok()
	author.with("A=second-value").sh(`envofs pack acme/dev --set A; envofs push acme/dev`).ok()
	eventually(t, "the old token is refused", func() bool { return reader.envofs("refresh").Exit == 1 })
	reader.with("ENVO_TOKEN=envo_mistyped").envofs("up", "acme/dev", "--harness", "pi").exits(1).says("stays mounted as it was")
	reader.run("test", "!", "-e", ".pi").ok()

	reader.with("ENVO_TOKEN="+fresh, "ENVO_KEY=").envofs("up", "acme/dev").ok().says("acme/dev v2")
	reader.envofs("up", "acme/dev").ok() // without a token, the mount keeps its own
	reader.sh(`envofs refresh >&2; cat .envo/secrets/keys/A`).ok().prints("second-value")
	if reader.status().PID != pid {
		t.Error("another server was started")
	}
	reader.run("grep", "-rlD", "skip", "-e", old, "-e", fresh, reader.Home).exits(1)
}

func TestSecondUpGivesTheMountANewKey(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(skillRelease(1, "s"))
	u.envofs("up", source).ok()
	key := crypto.NewKey()
	defer key.Close()
	digits := key.Hex()
	defer digits.Close()
	keyFile := u.Root + "/new.key"
	u.write(keyFile, string(digits.Bytes()))
	publish := func(version int) {
		u.publishBytes(bundleOf(t, skillRelease(version, "s").build(t, key)))
	}

	u.envofs("up", source, "--key-file", keyFile).exits(1).says("stays mounted as it was", "does not match")
	u.envofs("refresh").ok()
	publish(2)
	u.envofs("refresh").exits(1)
	u.envofs("up", source, "--key-file", keyFile).ok().says("acme/dev v2")
	publish(3)
	u.envofs("up", source).ok().says("acme/dev v3") // the old key in ENVO_KEY does not replace it
	u.envofs("refresh").ok()
}

func TestSecondUpAddsAHarnessForEnterToo(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(skillRelease(1, "s"))
	u.sh(`envofs up $1; envofs up $1 --harness codex`, source).ok()
	c := bubblewrap.start(u, containerSpec{Binds: []string{u.Dir + ":/project"}, Entrypoint: []string{enterInProject}})
	c.sh("cat ~/.claude/skills/s/SKILL.md ~/.agents/skills/s/SKILL.md").ok()
}

func TestSecondUpChangesTheModeWithTheKeyAndStartsAWatch(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(skillRelease(1, "s"))
	u.envofs("up", source, "--secrets", "closed").ok()
	u.with("CLAUDECODE=1").envofs("up", source, "--secrets", "open").exits(1).says("an agent cannot", "envofs run -c")
	u.with("ENVO_KEY=").envofs("up", source, "--secrets", "open").exits(1).says("no key")
	u.envofs("up", source, "--watch=100ms").ok()
	u.run("cat", ".env.d/dev.local").exits(1)
	u.envofs("up", source, "--secrets", "open").ok()
	u.run("cat", ".env.d/dev.local").ok()
	u.publish(skillRelease(2, "s"))
	eventually(t, "the watch finds v2", func() bool { return u.status().PackVersion == 2 })
}

func TestUpThatJoinsARunBringsItsModeAndOutlastsIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(skillRelease(1, "s"))
	run := u.command("envofs", "run", source, "--attach", "--", "cat")
	stdin, err := run.StdinPipe()
	must(t, err, run.Start())
	eventually(t, "the run has attached", func() bool { return u.envofs("status", ".").Exit == 0 })
	u.run("cat", ".env.d/dev.local").exits(1).says("Permission denied")

	u.envofs("up", source).ok()
	u.run("cat", ".env.d/dev.local").ok()
	must(t, stdin.Close(), run.Wait())
	u.run("cat", ".env.d/dev.local", ".claude/skills/s/SKILL.md").ok()
}
