package integration

import (
	"testing"
	"time"
)

func TestLoginThatIsRenewedWhileACommandRunsIsMasked(t *testing.T) {
	s := newSubscriber(t)
	source, _ := s.packCodex(time.Hour)
	s.envofs("up", source).ok()
	const script = `echo before; echo 1 > .envo/control/renew; cat ` + servedCodex
	wantMasked := func(r result) {
		for _, token := range s.issuer.Tokens() {
			r.ok().says("before", "<envofs:codex>").hides(token[len(token)-16:])
		}
	}
	wantMasked(s.envofs("run", "--mask", "-c", script))
	wantMasked(s.envofs("run", source, "--mask", "-c", script))
	wantMasked(s.sh(`here=$PWD; cd /; envofs run "$1" --mask -c "cd $here; $2"`, source, script))
	wantMasked(s.asAgent([]string{"envofs", "run", "--agent", "--"}, `bash -c "$1"`, script))

	// What is left in the background starts only once envofs has ended.
	wantMasked(s.sh(`mkfifo go; envofs run --mask -c "{ read x < go; $1; } &"; echo > go`, script))
}

func TestSecretThatIsRotatedWhileACommandRunsIsMasked(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, u *user, start way) {
		u.write(u.Root+"/new", rotatedValue)
		u.asAgent(start(u), `mkfifo started rotated
			bash -c 'echo $TOKEN; echo > started; read x < rotated; cat log; echo $TOKEN' &
			read x < started
			envofs pack acme/dev --key-file "$FIXTURES/test.key" --set TOKEN < ../new > /dev/null
			[ ! -d .envo ] || envofs refresh > /dev/null
			bash -c 'echo $TOKEN > log'; echo > rotated; wait`).ok().prints("<envofs:TOKEN>\n<envofs:TOKEN>\n<envofs:TOKEN>\n")
	})
}

func TestBoundValueInAFileIsMaskedInAnAgentsCommand(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, u *user, start way) {
		u.write(".env", "STRIPE_KEY="+boundValue+"\n")
		u.envofs("pack", "acme/dev", "--from-env", ".env", "--bind", "STRIPE_KEY="+boundHost).ok()
		u.asAgent(start(u), `bash -c 'grep STRIPE .env'; envofs run -- cat .env`).ok().
			prints("STRIPE_KEY=<envofs:STRIPE_KEY>\nSTRIPE_KEY=<envofs:STRIPE_KEY>\n")
	})
}
