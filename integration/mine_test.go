package integration

import (
	"strings"
	"testing"
)

const teamsVariables = "DB_HOST=db.example\nDB_PASSWORD=team-CANARY-61d0f7a2\nDATABASE_URL=postgres://shop:${DB_PASSWORD}@${DB_HOST}/shop\n"

func TestOwnVariablesAreLaidOverThePackAndNeverLeaveTheMachine(t *testing.T) {
	t.Parallel()
	r, u := startRegistry(newUser(t))
	u.packs(teamsVariables).ok()
	u.pushes().ok()
	u.envofs("up", teamRef).ok()
	u.packs("DB_HOST=localhost\nMY_KEY=mine-CANARY-3e9a5c71\nMY_URL=\"${DATABASE_URL}_test\"\n", "--mine").
		ok().says("3 variables of its own", "built from them  DATABASE_URL")
	u.sh(`envofs refresh; envofs doctor`).ok().says("this machine's own, from `envofs pack --mine`: DB_HOST, MY_KEY, MY_URL")
	const want = "postgres://shop:team-CANARY-61d0f7a2@localhost/shop"
	u.sh(`envofs run -- printenv DATABASE_URL; envofs get acme/dev MY_URL`).ok().says(want+"\n", want+"_test")
	u.envofs("run", "--mask", "--", "printenv", "MY_KEY").ok().prints("<envofs:MY_KEY>\n")
	u.envofs("export", teamRef, "--format", "json").ok().says("own value, from `envofs pack --mine`: DB_HOST, MY_KEY, MY_URL")
	u.run("grep", "-rq", "CANARY", u.Home).exits(1)

	u.packs("DB_PASSWORD=rotated-CANARY-0b48\n", "--bundle", "team.envopack").ok().says("v2")
	u.pushes().ok()
	u.gets(teamRef, "MY_URL").ok().prints("postgres://shop:rotated-CANARY-0b48@localhost/shop_test\n")
	u.sh(`envofs pack acme/copy --from acme/dev; envofs push acme/copy; envofs export acme/dev --format pack --output exported`).ok()
	colleague := r.teammate()
	for _, source := range []string{teamRef, "acme/copy", u.path("team.envopack"), u.path("exported")} {
		colleague.envofs("run", source, "--no-mask", "--", "env").ok().says("DB_HOST=db.example").hides("MY_", "localhost/shop")
	}

	u.envofs("pack", teamRef, "--mine", "--unset", "DB_HOST").ok()
	u.gets(teamRef, "DB_HOST").ok().prints("db.example\n")
}

func TestOwnVariablesThatCannotBeUsedAreNeverPassedOver(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.packs(teamsVariables+"EXTRA=1\n", "--plain", "DB_HOST").ok()
	u.envofs("pack", teamRef, "--mine", "--unset", "DB_HOST").exits(1).says("not one of this machine's own")
	u.envofs("pack", teamRef, "--mine", "--bundle", "x").exits(2).says("--mine is for variables")
	u.envofs("pack", teamRef, "--mine", "--require", "X").exits(2).says("--mine is for variables")
	u.packs("A=${NOWHERE}\n", "--mine").exits(1).says("A refers to NOWHERE")
	u.packs("DB_HOST=private-CANARY-8f2c61\nA=${EXTRA}\n", "--mine").ok()
	u.envofs("run", teamRef, "--mask", "--", "printenv", "DB_HOST").ok().prints("<envofs:DB_HOST>\n")

	u.envofs("pack", teamRef, "--unset", "EXTRA").ok()
	u.gets(teamRef, "DB_HOST").exits(1).says("A refers to EXTRA", "envofs pack acme/dev --mine --set NAME")
	u.envofs("pack", teamRef, "--mine", "--unset", "A").ok()
	u.gets(teamRef, "DB_HOST").ok()

	other := u.with("ENVO_KEY=" + strings.Repeat("a", 64))
	other.packs("DB_HOST=elsewhere\n", "--store", "other").ok()
	other.gets("other/acme/dev", "DB_HOST").exits(1).says("cannot read this machine's own variables", "mine/acme/dev.enc")
}

func TestTwoShellsSetOwnVariablesAtOnceAndLoseNone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.packs("A=1\n").ok()
	atOnce(t, []*user{u, u}, `for i in 1 2 3 4 5; do echo x | envofs pack acme/dev --mine --set V$1$i; done`)
	u.envofs("pack", teamRef, "--mine").ok().says("10 variables of its own")
}

func TestPackSaysWhenAnOwnVariableHidesItsChange(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.packs(teamsVariables).ok()
	u.packs("DB_HOST=localhost\n", "--mine").ok()
	u.packs("DB_PASSWORD=rotated-CANARY-0b48\n").ok().hides("own value")
	u.packs("DB_HOST=db2.example\n").ok().says("keeps its own value of DB_HOST", "--mine --unset")
}
