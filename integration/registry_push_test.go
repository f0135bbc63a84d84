package integration

import (
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/author"
)

func TestPushTakesEveryKindOfLocalSource(t *testing.T) {
	t.Parallel()
	_, u := startRegistry(newUser(t))
	u.envofs("push", fleetRef).exits(1).says("local store", "envofs pack")
	u.sh(`mkdir -p ~/.local/share/envofs/packs/acme/fleet-agent && cp -R "$FIXTURES/packs/fleet-agent/v1" "$_"`).ok()
	for i, args := range [][]string{
		{fleetRef},
		{fixture("packs/fleet-agent/v1")},
		{fixture("bundles/fleet-agent.v1.envopack")},
		{fixture("bundles/fleet-agent.v1.registry"), "--ref", fleetRef},
	} {
		var receipt author.Receipt
		u.envofs(append([]string{"push", "--json"}, args...)...).ok().decode(&receipt)
		if receipt.Ref != fleetRef || (receipt.Outcome == author.UpToDate) != (i > 0) || receipt.PackVersion != 1 {
			t.Errorf("%v: got %+v", args, receipt)
		}
	}
	u.envofs("push", fixture("bundles/fleet-agent.v1.envopack"), "--ref", "acme/copy").ok().says("pushed acme/copy v1")
	u.mount("acme/copy").run("cat", fleetKey).prints(fleetKeyV1)
}

func TestPushNamesWhatItWouldDropAndNeedsForce(t *testing.T) {
	t.Parallel()
	r, u := startRegistry(newUser(t))
	r.put(fleetRef, "v2")
	push := []string{"push", fixture("packs/legacy/v1"), "--ref", fleetRef}
	u.envofs(push...).exits(1).says("no common version", "DATABASE_URL", "skill agents-debug", "--force").hides("CANARY")
	u.with("ENVO_KEY=" + strings.Repeat("a", 64)).envofs(push...).exits(1).says("does not match")
	u.mount(fleetRef).run("cat", fleetKey).prints(fleetKeyV2)
	u.envofs(append(push, "--force")...).ok().says("acme/fleet-agent v3", "skill triage")
}

func TestPushDoesNotReplaceWhatItCannotOpen(t *testing.T) {
	t.Parallel()
	r, u := startRegistry(newUser(t))
	r.put("acme/staging", "v1")
	u.envofs("push", fixture("packs/fleet-agent"), "--ref", "acme/staging").exits(1).says("cannot see what the push would replace", "--force")
}

func TestPushExplainsARefusal(t *testing.T) {
	t.Parallel()
	alone := newUser(t)
	source := fixture("packs/fleet-agent")
	alone.envofs("push", source).exits(1).says("no registry or token is configured")
	r, u := startRegistry(alone, "--max-size", "1KiB")
	u.envofs("push", source).exits(1).says("makes a bundle of", "1024 bytes", "--max-size")
	puller, _ := r.mint("agent")
	u.with("ENVO_TOKEN="+puller).envofs("push", source).exits(1).says("may pull but not push", "envofs whoami")
	u.envofs("push", source, "--ref", "../x").exits(2)
}
