package integration

import (
	"fmt"
	"testing"
)

// awaitSizeOf waits until the mount's server uses no more than it did before, and
// no process has been left beside it and its janitor.
func (u *user) awaitSizeOf(before usage) {
	u.t.Helper()
	const slackKiB = 8 << 10
	var after usage
	defer func() { u.t.Logf("before: %+v, after: %+v", before, after) }()
	eventually(u.t, "the server is back to its size", func() bool {
		u.envofs("refresh").ok() // the server collects garbage after each
		after = u.serverUsage()
		return (after.residentKiB < before.residentKiB+slackKiB || raceEnabled()) &&
			after.descriptors <= before.descriptors && len(backgroundBelow(u.Root)) == 2
	})
}

func TestSoakAgentsCommandsThroughRefreshes(t *testing.T) {
	u := newUser(t)
	version := func(n int) release {
		return release{Version: n, Vars: map[string]string{"A": fmt.Sprintf("CANARY-%06d-5c1e", n), "B": fmt.Sprintf("CANARY-%06d-5c1e", n)}}
	}
	u.envofs("up", u.publish(version(1))).ok()
	n := 1
	refreshUnderAgents := func(rounds int) {
		defer readers(t, 3, func(int) error {
			// Each command has both values of one version, and shows neither.
			output, err := u.command("envofs", "run", "--agent", "--", "dash", "-ec",
				`for i in 1 2 3 4; do bash -c 'test -n "$A" -a "$A" = "$B" && echo "$A"'; done 2>&1 | grep -v '^envofs: masked' | cut -c1-8 | uniq`).CombinedOutput()
			if err == nil && string(output) != "<envofs:\n" {
				err = fmt.Errorf("the agent saw %q", output)
			}
			return err
		})()
		for range rounds {
			n++
			u.publish(version(n))
			u.envofs("refresh").ok()
		}
	}
	refreshUnderAgents(10)
	before := u.serverUsage()
	refreshUnderAgents(soakRounds(600))
	u.awaitSizeOf(before)
}

func TestSoakMergingAuthorsUnderAWatchingMount(t *testing.T) {
	r, reader := startRegistry(newUser(t))
	reader.packs("SHARED=1").ok()
	reader.pushes().ok()
	reader.envofs("up", teamRef, "--watch=100ms").ok()
	team := []*user{r.teammate(), r.teammate(), r.teammate()}
	write := func(batch string, rounds int) {
		atOnce(t, team, fmt.Sprintf(`for n in $(seq %d); do echo "%s_$1_$n=1" | envofs pack acme/dev --from-env -; envofs push acme/dev; done`, rounds, batch))
	}
	write("FIRST", 2)
	before := reader.serverUsage()
	before.descriptors += 2 // connections to the registry come and go
	write("LATER", soakRounds(100))
	eventually(t, "the mount has every author's variables", func() bool { return len(reader.status().SecretKeys) == 1+len(team)*(2+soakRounds(100)) })
	reader.awaitSizeOf(before)
}
