package integration

import "testing"

func TestRollbackBringsBackNoSecretUnasked(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	packing := func(text string, flags ...string) {
		u.piping(text).envofs(append([]string{"pack", "acme/dev", "--from-env", "-"}, flags...)...).ok()
	}
	values := func() result { return u.envofs("export", "acme/dev", "--format", "dotenv").ok() }
	packing("TOKEN=CANARY-revoked\nGONE=CANARY-removed\nLINK=x${GONE}\nLATE=CANARY-bound-later\nNOTE=CANARY-a-note\nPORT=1\nURL=db://u:${TOKEN}@h:${PORT}\n", "--plain", "NOTE")
	packing("TOKEN=CANARY-current\nPORT=2\nNEW=CANARY-added\n", "--unset", "GONE", "--unset", "LINK", "--bind", "LATE=a.test", "--drop-plain", "NOTE")
	packing("PORT=3\n")

	u.envofs("rollback", "acme/dev@1").exits(1).says("GONE", "TOKEN", "binding of LATE", "mark of NOTE", "--keep-secrets", "--old-secrets").hides("CANARY", "PORT", "URL", "NEW")
	u.envofs("rollback", "acme/dev@1", "--keep-secrets", "--old-secrets").exits(2)
	u.envofs("rollback", "acme/dev@1", "--keep-secrets").ok().says("acme/dev v4")
	values().says("CANARY-current@h:1", "CANARY-added").hides("revoked", "removed")
	u.envofs("run", "acme/dev", "--mask", "-c", `echo $NOTE $LATE`).ok().says("<envofs:NOTE> envofsStandIn")

	// Going back is not stopped by configuration, nor by a secret that only goes.
	packing("PORT=4\nNEWER=CANARY-newer\n")
	u.envofs("rollback", "acme/dev@4").ok()
	u.envofs("diff", "acme/dev@4", "acme/dev").ok().prints("")

	u.envofs("rollback", "acme/dev@1", "--old-secrets").ok()
	u.envofs("diff", "acme/dev@1", "acme/dev").ok().prints("")
}

func TestRollbackBringsBackNoProvidersKeyUnasked(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.with("OPENAI_API_KEY=sk-CANARY-revoked").envofs("pack", "acme/dev", "--auth", "openai").ok()
	u.with("OPENAI_API_KEY=sk-CANARY-current").envofs("pack", "acme/dev", "--auth", "openai", "--bind", "OPENAI_API_KEY=a.test").ok()
	u.envofs("pack", "acme/dev", "--keep-auth", "--require", "OPENAI_API_KEY").ok()
	u.envofs("rollback", "acme/dev@1").exits(1).says("OPENAI_API_KEY")
	u.envofs("rollback", "acme/dev@1", "--keep-secrets").ok()
	u.envofs("diff", "acme/dev@2", "acme/dev").ok().prints("")
}

func TestRollbackOfOneVersionOrOneSecretIsNotStopped(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.packs("TOKEN=CANARY-right\nPORT=1").ok()
	u.packs("TOKEN=CANARY-mistyped\nPORT=2").ok()
	u.envofs("rollback", teamRef+"@1").ok().says("as in v1 again: TOKEN", "`envofs rollback acme/dev@2`")
	u.packs("TOKEN=CANARY-wrong").ok()
	u.packs("TOKEN=CANARY-wrong-again").ok()
	u.envofs("rollback", teamRef+"@3").ok()
	u.envofs("diff", teamRef+"@1", teamRef).ok().prints("")
}

func TestRollbackOfYourOwnVersionUndoesNoColleaguesRotationUnasked(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.ann.packs("PORT=1").ok()
	tm.carol.packs("STRIPE_KEY=CANARY-stripe-2").ok()
	tm.carol.pushes().ok()
	tm.ann.envofs("rollback", teamRef+"@4").exits(1).says("STRIPE_KEY", "--keep-secrets")
	tm.ann.envofs("rollback", teamRef+"@4", "--old-secrets").ok().says("as in v4 again: STRIPE_KEY").hides("@5")
}
