package integration

import (
	"bufio"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/testenv"
)

// answering runs envofs on a terminal of its own. The dialogue is pairs of a
// prompt to wait for and the keys to type. All output comes back as Stdout.
func (u *user) answering(args string, dialogue ...string) result {
	u.t.Helper()
	cmd := u.command("envofs", strings.Fields(args)...)
	terminal, tty, err := pty.Open()
	must(u.t, err)
	defer terminal.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	must(u.t, cmd.Start(), tty.Close())

	var screen strings.Builder
	var typing sync.WaitGroup
	for output := bufio.NewReader(terminal); ; {
		c, err := output.ReadByte()
		if err != nil {
			break
		}
		if screen.WriteByte(c); len(dialogue) > 0 && strings.HasSuffix(screen.String(), dialogue[0]+": ") {
			keys := dialogue[1]
			typing.Go(func() { _, _ = io.WriteString(terminal, keys) })
			dialogue = dialogue[2:]
		}
	}
	typing.Wait()
	_ = cmd.Wait()
	r := result{t: u.t, Command: "envofs " + args, Stdout: screen.String(), Exit: cmd.ProcessState.ExitCode()}
	if modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS); err != nil || modes.Lflag&unix.ECHO == 0 || len(dialogue) > 0 {
		r.fail("want every prompt shown and the echo back on; unused: %q, %v", dialogue, err)
	}
	return r
}

// detached runs a script that has no terminal, however the tests were started.
func (u *user) detached(script string) result {
	u.t.Helper()
	return u.run("setsid", "--wait", "sh", "-c", script)
}

func fixtureKeyText(t testing.TB) string { return strings.TrimSpace(readFile(t, fixture("test.key"))) }

func TestPassphraseKeyIsAskedForAndNeverOnDisk(t *testing.T) {
	t.Parallel()
	const ask = "Passphrase for the envofs key"
	u, key, bundle := newUser(t), fixtureKeyText(t), fixture("bundles/fleet-agent.v1.envopack")
	u.answering("keygen --passphrase --import", "New passphrase", "sesame 合言葉\r", "The same again", "sesame 合言葉\r").
		ok().says("plaintext copy remains in ENVO_KEY").hides("sesame", key)
	u = u.with("ENVO_KEY=")
	u.run("grep", "-rq", key, u.Home).exits(1)
	u.run("stat", "-c", "%a", u.path("~/.config/envofs/key.json")).prints("600\n")

	u.answering("inspect "+bundle, ask, "wrong\x15sesame 合言葉é\x7f\r").ok().says("OPENAI_API_KEY").hides("sesame")
	u.answering("inspect "+bundle, ask, "sesame\r").exits(1).says("passphrase is wrong")
	u.answering("inspect "+bundle, ask, "ses\x03").exits(1).says("cancelled")
	u.answering("inspect "+fixture("packs/legacy")).ok().says("LEGACY_TOKEN", "left locked")
	u.detached("envofs inspect "+bundle).exits(1).says("no terminal", "ENVO_KEY")

	view := u.in("view")
	u.answering("mount "+bundle+" view", ask, "sesame 合言葉\r").ok()
	view.envofs("refresh").ok()

	u.answering("keygen --passphrase").exits(1).says("never replaces")
	u.envofs("keygen").exits(1).says("never replaces")
}

func TestMistypedPassphraseStoresNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("ENVO_KEY=")
	u.answering("keygen --passphrase", "New passphrase", "one\r", "The same again", "two\r").exits(1).says("differ")
	u.answering("keygen --passphrase", "New passphrase", "\r").exits(1).says("empty")
	u.detached("envofs keygen --passphrase").exits(1).says("no terminal")
	u.run("ls", "-A", u.Home).prints("")
}

func TestKeyIsNeverShownOnATerminal(t *testing.T) {
	t.Parallel()
	u, key := newUser(t), fixtureKeyText(t)
	u.answering("keygen --export").exits(1).hides(key)
	u.with("ENVO_KEY=").answering("inspect --key-file - "+fixture("packs/legacy"), "Key", key+"\r").ok().hides(key)
	u.envofs("inspect", "--key-file", key, fixture("packs/legacy")).exits(1).hides(key[:8])
}

// withSessionBus gives the user a private D-Bus that can start no service.
func (u *user) withSessionBus() *user {
	u.t.Helper()
	config := u.Root + "/bus.conf"
	must(u.t, os.WriteFile(config, []byte(`<busconfig><type>session</type><listen>unix:dir=`+u.Root+`/tmp</listen>
		<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`), 0o644))
	session := u.command(testenv.Program(u.t, "dbus-run-session"), "--config-file", config, "--",
		"sh", "-c", `echo "$DBUS_SESSION_BUS_ADDRESS"; exec cat`)
	hold, err := session.StdinPipe()
	must(u.t, err)
	out, err := session.StdoutPipe()
	must(u.t, err, session.Start())
	u.t.Cleanup(func() { _, _ = hold.Close(), session.Wait() })
	address, err := bufio.NewReader(out).ReadString('\n')
	must(u.t, err)
	return u.with("DBUS_SESSION_BUS_ADDRESS="+strings.TrimSpace(address), "XDG_RUNTIME_DIR="+u.Root+"/tmp")
}

// startKeyring starts gnome-keyring on the user's bus, unlocked.
func (u *user) startKeyring() (stop func()) {
	u.t.Helper()
	daemon := u.piping("login password").command(testenv.Program(u.t, "gnome-keyring-daemon"), "--foreground", "--unlock", "--components=secrets")
	must(u.t, daemon.Start())
	stop = sync.OnceFunc(func() { _, _ = daemon.Process.Kill(), daemon.Wait() })
	u.t.Cleanup(stop)
	eventually(u.t, "the login keyring is served", func() bool {
		return strings.Contains(u.run(testenv.Program(u.t, "dbus-send"), "--session", "--print-reply", "--dest=org.freedesktop.secrets",
			"/org/freedesktop/secrets", "org.freedesktop.Secret.Service.ReadAlias", "string:default").Stdout, "collection/login")
	})
	return stop
}

func TestKeychainTakesOverTheMasterKey(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("ENVO_KEY=").withSessionBus()
	u.envofs("keygen").ok() // while no keychain answers
	stop := u.startKeyring()
	key, master := u.read("~/.config/envo/master.key"), u.path("~/.config/envo/master.key")
	u.with("TOKEN=CANARY-token").envofs("pack", "acme/dev", "--set", "TOKEN").ok()

	u.envofs("keygen", "--keychain", "--import").ok().says("in the keychain", "plaintext copy remains in "+master).hides(key[:16])
	must(t, os.Remove(master))
	u.run("grep", "-rq", key[:64], u.Home).exits(1)
	u.envofs("keygen", "--keychain").exits(1).says("never replaces")

	stop()
	u.envofs("keygen", "--export").exits(1).says("cannot read the key from the keychain")
	u.startKeyring()
	u.envofs("keygen", "--export").ok().prints(key)
	if got := u.mount("acme/dev").read(".envo/secrets/keys/TOKEN"); got != "CANARY-token" {
		t.Errorf("got %q", got)
	}
}

func TestNewKeychainKeysDoNotReplaceEachOther(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("ENVO_KEY=").withSessionBus()
	u.startKeyring()
	u.envofs("keygen", "--keychain").ok().hides("plaintext")
	first := u.envofs("keygen", "--export").ok().Stdout
	other := u.with("XDG_CONFIG_HOME=" + u.Root + "/config")
	other.envofs("keygen", "--keychain").ok()
	other.envofs("keygen", "--export").ok().hides(first)
	u.envofs("keygen", "--export").ok().prints(first)
}

func TestUnavailableKeychainNeverFallsBackToAFile(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("ENVO_KEY=")
	for _, u := range []*user{u.withSessionBus(), u.with("DBUS_SESSION_BUS_ADDRESS=unix:path=" + u.Root + "/absent")} {
		u.envofs("keygen", "--keychain").exits(1).says("cannot store the key in the keychain", "--passphrase")
		u.run("ls", "-A", u.Home).prints("")
	}
}

const offer = "Passphrase for the key (empty for none)"

func TestPlainKeygenUsesAKeychainThatAnswers(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("ENVO_KEY=").withSessionBus()
	u.startKeyring()
	u.answering("keygen").ok().says("a new key is in the keychain").hides("Passphrase")
	key := strings.TrimSpace(u.envofs("keygen", "--export").ok().Stdout)
	u.with("TOKEN=CANARY-token").envofs("pack", "acme/dev", "--set", "TOKEN").ok()
	u.envofs("doctor").ok().says("the keychain").hides("plaintext")
	u.run("grep", "-rq", key, u.Home).exits(1)
	u.envofs("keygen").exits(1).says("never replaces")
}

func TestPlainKeygenOffersAPassphraseOnATerminal(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("ENVO_KEY=")
	u.answering("keygen", offer, "\x03").exits(1).says("cancelled")
	u.answering("keygen", offer, "one\r", "The same again", "two\r").exits(1).says("differ")
	u.run("ls", "-A", u.Home).prints("")
	u.answering("keygen", offer, "sesame\r", "The same again", "sesame\r").ok().says("key.json (passphrase)")
	u.run("test", "!", "-e", u.path("~/.config/envo")).ok()
	u.answering("pack acme/dev --set TOKEN", "Passphrase for the envofs key", "sesame\r", "Value of TOKEN", "CANARY-token\r").ok()

	u = newUser(t).with("ENVO_KEY=")
	u.answering("keygen", offer, "\r").ok().says("master.key")
	u.answering("keygen").exits(1).says("never replaces").hides(offer)
}

func TestPlainKeygenWritesAFileWhereNoKeychainAnswers(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(u *user) *user{
		"no bus":               func(u *user) *user { return u },
		"a bus and no service": (*user).withSessionBus,
		"a bus that is silent": func(u *user) *user {
			bus, err := net.Listen("unix", u.Root+"/bus")
			must(u.t, err)
			u.t.Cleanup(func() { _ = bus.Close() })
			return u.with("DBUS_SESSION_BUS_ADDRESS=unix:path=" + u.Root + "/bus")
		},
		"a locked keyring": func(u *user) *user {
			u = u.withSessionBus()
			u.startKeyring()
			u.run("dbus-send", "--session", "--print-reply", "--dest=org.freedesktop.secrets", "/org/freedesktop/secrets",
				"org.freedesktop.Secret.Service.Lock", "array:objpath:/org/freedesktop/secrets/collection/login").ok()
			return u
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := arrange(newUser(t).with("ENVO_KEY="))
			u.write("bin/dbus-launch", "#!/bin/sh\ntouch launched")
			u.sh(`chmod +x bin/*; PATH=$PWD/bin:$PATH envofs keygen`).ok().says("master.key")
			u.run("test", "!", "-e", "launched").ok()
		})
	}
}

func TestKeyIsNotExportedToAnAgent(t *testing.T) {
	t.Parallel()
	u, key := newUser(t), fixtureKeyText(t)
	u.envofs("keygen", "--export").ok().says(key)
	u.with("CLAUDECODE=1").envofs("keygen", "--export").exits(1).says("agent").hides(key)
	u.sh(`cp "$(command -v bash)" claude; ./claude -c 'envofs keygen --export; exit'`).exits(1).says("agent").hides(key)
}

func TestDoctorWarnsOfAPlaintextKeyBesideItsPacksUntilItsAdviceIsTaken(t *testing.T) {
	t.Parallel()
	const warning = "is plaintext, on the same disk"
	u := newUser(t).with("ENVO_KEY=", "TOKEN=CANARY-token").withSessionBus()
	master := u.path("~/.config/envo/master.key")
	u.envofs("keygen").ok()
	u.envofs("keygen", "--output", "team.key").ok()
	u.envofs("pack", "acme/team", "--set", "TOKEN", "--key-file", "team.key").ok()
	u.envofs("doctor").ok().hides(warning) // master.key opens nothing yet
	u.envofs("doctor", "--key-file", "team.key").ok().says(u.path("team.key") + " " + warning)

	u.envofs("pack", "acme/dev", "--set", "TOKEN").ok()
	u.envofs("doctor").ok().says(master+" "+warning, "`envofs keygen --import --key-file "+master+"`")
	up := u.in("up")
	up.envofs("up", "acme/dev").ok().hides(warning)
	up.envofs("doctor").ok().says(master + " " + warning)
	u.in("run").envofs("run", "acme/dev", "--attach", "--", "true").ok().hides(warning)

	u.startKeyring()
	u.envofs("keygen", "--import", "--key-file", master).ok().says("in the keychain")
	u.envofs("doctor").ok().says(warning)
	must(t, os.Remove(master))
	u.envofs("doctor").ok().hides(warning)
	up.envofs("doctor").ok().hides(warning)
}
