package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// withCurl binds in the host's curl and what it links to. The root filesystem has no roots of its own.
func withCurl(spec containerSpec) containerSpec {
	for _, dir := range []string{"/usr", "/lib", "/lib64"} {
		if _, err := os.Stat(dir); err == nil {
			spec.Binds = append(spec.Binds, dir+":"+dir+":ro")
		}
	}
	return spec
}

func TestContainerWithoutANetworkReachesOnlyTheBoundHostUntilDown(t *testing.T) {
	t.Parallel()
	forBothEngines(t, func(t *testing.T, engine containerEngine) {
		u, hosts := newBinder(t)
		u.envofs("up", boundRef, "--allow-uid", "1234").ok()
		c := engine.start(u, withCurl(containerSpec{UID: guestUID, Binds: []string{u.Dir + ":/project"}, Entrypoint: []string{"/project/.envo/enter"}}))
		sh := func(script string) result { return c.sh("PATH=/bin:/usr/bin; " + script) }

		sh(callBound).prints(accepted)
		sh(strings.Replace(callBound, "check", "echo", 1)).says("X-Key: sk_live_envofsStandIn").hides(boundValue)
		sh(`env; cd /project/.envo; cat secrets/environ secrets/env secrets/env.sh secrets/keys/* broker/*/*.pem`).ok().hides(boundValue, "PRIVATE KEY")
		sh(`/project/.envo/enter -c '` + callBound + `'`).prints(accepted)
		sh(`env -i TMPDIR=/absent /project/.envo/enter -c '/usr/bin/` + callBound + `'`).prints(accepted)

		// The socket itself is no way out either, even with the password.
		sh("curl -sS https://other.test/echo").says("502")
		sh("curl -sS http://other.test/echo").hides("Host: other.test")
		const atSocket = `login=${HTTPS_PROXY#http://}; curl -sSi --noproxy '*' --unix-socket /project/.envo/broker/socket ` +
			`-H "Proxy-Authorization: Basic $(printf %s "${login%@*}" | base64)" `
		sh(atSocket+"-X CONNECT --request-target other.test:443 http://other.test").says("403", "only bound hosts")
		sh(atSocket + "--request-target http://other.test/echo http://other.test").says("403")
		if seen := hosts.seenBy("other.test"); seen != "" {
			t.Errorf("another host was reached:\n%s", seen)
		}

		u.setBoundKey(nextBoundValue)
		u.envofs("refresh").ok()
		sh(callBound).says("wrong key")

		before := hosts.seenBy(boundHost)
		u.envofs("down").ok()
		sh(strings.Replace(callBound, "-sS", "-v", 1)).says("502", "the broker cannot be reached")
		if after := hosts.seenBy(boundHost); after != before || !strings.Contains(after, nextBoundValue) {
			t.Errorf("want the new value and nothing after down, but the host has seen:\n%s", after)
		}
	})
}

func TestSocketOfARunIsBoundOnDemandAndOnlyByEnvofs(t *testing.T) {
	t.Parallel()
	u, _ := newBinder(t)
	testenv.Program(t, "socat")
	shell := u.startShell("envofs", "run", boundRef, "--attach", "--")
	shell.sh("socat -u UNIX-LISTEN:.envo/broker/socket,accept-timeout=0.1 -").exits(1)
	shell.sh("env -i unshare --net sh -c 'PATH=/usr/sbin:/usr/bin:/sbin:/bin; busybox ip link set lo up; .envo/enter sh' <<'END'\n" + callBound + "\nEND").prints(accepted)
}

func TestEnterCollectsOrphansWhereItStaysAsAContainersFirstProcess(t *testing.T) {
	t.Parallel()
	u, _ := newBinder(t)
	u.envofs("up", boundRef).ok()
	c := podman.start(u, containerSpec{Binds: []string{u.Dir + ":/project"}, Entrypoint: []string{"/project/.envo/enter"}})
	c.sh("cat /proc/1/comm").prints("envofs\n")
	orphan := strings.TrimSpace(c.sh("sh -c 'while test -e /proc/$$; do :; done & echo $!'").Stdout)
	eventually(t, "the orphan is gone", func() bool { return c.sh("test -e /proc/"+orphan).Exit != 0 })
}
