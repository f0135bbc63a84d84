package integration

import (
	"strings"
	"testing"
)

// newPaster is newBinder with a variable that has the bound value pasted in.
func newPaster(t *testing.T) *user {
	t.Helper()
	u, _ := newBinder(t)
	u.piping("PASTED='Bearer "+boundValue+"'\nBUILT=<${PASTED}>\n").envofs("pack", boundRef, "--from-env", "-").ok()
	return u
}

const callWithPasted = `curl -sS -H "Authorization: $PASTED" https://` + boundHost + "/check; env"

func TestCopyOfABoundValueStaysHiddenWhateverBecomesOfTheOriginal(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{
		"rotated": {boundRef, "--set", "BOUND_KEY"},
		"removed": {boundRef, "--unset", "BOUND_KEY"},
		"copied":  {"acme/copy", "--from", boundRef, "--only", "PASTED,BUILT"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, ref := newPaster(t), args[0]
			u.with("BOUND_KEY=" + nextBoundValue).envofs(append([]string{"pack"}, args...)...).ok().says("now bound to " + boundHost + ", for holding a value that BOUND_KEY had: PASTED;")
			u.envofs("run", ref, "--no-mask", "-c", callWithPasted).ok().says(accepted, "BUILT=<Bearer envofsStandIn").hides(boundValue)
			u.envofs("pack", ref, "--drop-bind", "PASTED").ok()
			u.envofs("run", ref, "--", "printenv", "PASTED").ok().prints("Bearer " + boundValue + "\n")
		})
	}
}

func TestMergeWithARenameKeepsTheValueBound(t *testing.T) {
	t.Parallel()
	ann, bob := newUser(t), newUser(t)
	bundle := ann.Root + "/shared.bundle"
	ann.with("KEY="+boundValue).envofs("pack", boundRef, "--set", "KEY", "--bundle", bundle).ok()
	ann.envofs("pack", boundRef, "--bind", "KEY="+boundHost).ok()
	bob.with("RENAMED="+boundValue).envofs("pack", boundRef, "--unset", "KEY", "--set", "RENAMED", "--bundle", bundle).ok()
	ann.envofs("pack", boundRef, "--bundle", bundle).ok().says("now bound to "+boundHost, "RENAMED")
	bob.envofs("run", bundle, "--", "env").ok().says("RENAMED=sk_live_envofsStandIn").hides(boundValue)
}

func TestOwnValueDoesNotUncoverTheTeamsBoundOne(t *testing.T) {
	t.Parallel()
	u := newPaster(t)
	u.write(u.Root+"/auth.json", `{"OPENAI_API_KEY":"`+boundValue+`"}`)
	u.envofs("pack", boundRef, "--auth", "codex="+u.Root+"/auth.json").ok()
	u.envofs("run", boundRef, "--", "env", "ENVO_KEY="+fixtureKeyText(t), "envofs", "pack", boundRef, "--mine", "--set", "BOUND_KEY").exits(1).says("holds the stand-in")
	u.with("BOUND_KEY=short").envofs("pack", boundRef, "--mine", "--set", "BOUND_KEY").exits(1).says("under 8 bytes")

	rotating := u.with("BOUND_KEY=" + nextBoundValue)
	rotating.envofs("pack", boundRef, "--mine", "--set", "BOUND_KEY").ok()
	view := u.mount(boundRef)
	view.sh("cd .envo/secrets; cat env environ auth/codex").ok().says("PASTED=Bearer sk_test_envofsStandIn").hides(boundValue, nextBoundValue)
	view.run("cat", ".envo/ENVIRONMENT.md").ok().says("`PASTED`, which is built from")
	// A login cannot be bound in its turn.
	rotating.envofs("pack", boundRef, "--set", "BOUND_KEY").exits(1).says("the login of codex holds a value", "--drop-auth codex")
	rotating.envofs("pack", boundRef, "--set", "BOUND_KEY", "--drop-auth", "codex").ok()
}

func TestPackSaysWhereABindingWouldNotDoWhatIsMeant(t *testing.T) {
	t.Parallel()
	u, _ := newBinder(t)
	packing := func(text string, flags ...string) result {
		return u.piping(text).envofs(append([]string{"pack", "acme/other", "--from-env", "-"}, flags...)...)
	}
	packing("PIN=1234\n", "--bind", "PIN=a.test").exits(1).says("under 8 bytes")
	packing("DB=postgres://me:"+devValue+"@db.test/app\n", "--bind", "DB=db.test:5432").ok().says("DB is a URL")
	packing("SOURCE="+nextBoundValue+"\nBOUND_KEY=${SOURCE}\n", "--bind", "BOUND_KEY=other.test").ok().hides("commands still get")

	u.envofs("pack", "acme/other", "--from", boundRef).exits(1).says("bound to "+boundHost+" in "+boundRef+", and to other.test here", "--bind BOUND_KEY=HOST")
	u.envofs("pack", "acme/other", "--from", boundRef, "--bind", "BOUND_KEY="+boundHost).ok()
	u.envofs("rollback", "acme/other@1", "--old-secrets").ok()
	packing("LATE=" + devValue + "-late\n").ok()
	u.envofs("pack", "acme/other", "--bind", "LATE=a.test").ok()
	u.envofs("rollback", "acme/other@5", "--old-secrets").ok().says("commands get the value again: LATE")
}

func TestSwitchLeavesNoValueOfTheEarlierEnvironmentInTheView(t *testing.T) {
	t.Parallel()
	u, _ := newBinder(t)
	u.with("PASSWORD="+devValue).envofs("pack", "acme/prod", "--set", "PASSWORD").ok()
	u.envofs("up", "acme/prod").ok()
	u.envofs("up", boundRef, "--switch").ok()
	if listing := u.read(".envo/secrets/environ"); strings.Contains(listing, devValue) {
		t.Error("the listing has the earlier environment's value")
	}
}

func TestMountThatWasStartedInsideARunOutlivesThatRunsBroker(t *testing.T) {
	t.Parallel()
	u, _ := newBinder(t)
	u.envofs("run", boundRef, "--", "env", "ENVO_KEY="+fixtureKeyText(t), "envofs", "up", boundRef).ok()
	u.envofs("run", "-c", callBound).ok().prints(accepted)
}
