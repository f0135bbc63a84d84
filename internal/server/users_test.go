package server

import (
	"fmt"
	"testing"

	"github.com/envofs/envofs/internal/guard"
)

func TestUsersDecideTheHarnessesAndTheMode(t *testing.T) {
	up := func(mode guard.Mode, harnesses ...string) Request {
		return Request{Secrets: mode, Harnesses: harnesses}
	}
	run := func(mode guard.Mode, harnesses ...string) Request {
		return Request{Visit: true, Secrets: mode, Harnesses: harnesses}
	}
	for _, c := range []struct {
		requests []Request
		want     string
	}{
		{[]Request{up("")}, "[pi] guarded"},
		{[]Request{run("")}, "[pi] closed"},
		{[]Request{up("", "claude"), up("", "codex", "claude-code")}, "[claude-code codex] guarded"},
		{[]Request{up(guard.Open, "codex"), up("")}, "[codex] open"},
		{[]Request{up(guard.Open), up(guard.Closed)}, "[pi] closed"},
		{[]Request{up("", "codex"), run("")}, "[codex] guarded"},
		{[]Request{run("", "codex"), up("")}, "[codex pi] guarded"},
		{[]Request{run(guard.Open, "codex"), run("")}, "[codex] open"},
		{[]Request{run(guard.Open), up("")}, "[pi] guarded"},
		{[]Request{up(""), run("", "unheard-of")}, "[pi unheard-of] closed"},
	} {
		var all users
		for _, request := range c.requests {
			all, _ = all.with(request, "pi")
		}
		if got := fmt.Sprint(all.harnessNames(), " ", all.secrets(true)); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.requests, got, c.want)
		}
	}
}
