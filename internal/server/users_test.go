package server

import (
	"fmt"
	"testing"

	"github.com/envofs/envofs/internal/view"
)

func TestUsersDecideTheHarnessesAndTheMode(t *testing.T) {
	up := func(mode view.Mode, harnesses ...string) Request {
		return Request{Secrets: mode, Harnesses: harnesses}
	}
	run := func(mode view.Mode, harnesses ...string) Request {
		return Request{Visit: true, Secrets: mode, Harnesses: harnesses}
	}
	for _, c := range []struct {
		requests []Request
		want     string
	}{
		{[]Request{up("")}, "[pi] guarded"},
		{[]Request{run("")}, "[pi] closed"},
		{[]Request{up("", "claude"), up("", "codex", "claude-code")}, "[claude-code codex] guarded"},
		{[]Request{up(view.Open, "codex"), up("")}, "[codex] open"},
		{[]Request{up(view.Open), up(view.Closed)}, "[pi] closed"},
		{[]Request{up("", "codex"), run("")}, "[codex] guarded"},
		{[]Request{run("", "codex"), up("")}, "[codex pi] guarded"},
		{[]Request{run(view.Open, "codex"), run("")}, "[codex] open"},
		{[]Request{run(view.Open), up("")}, "[pi] guarded"},
		{[]Request{up(""), run("", "unheard-of")}, "[pi unheard-of] closed"},
	} {
		var all users
		for _, request := range c.requests {
			all, _ = all.with(request, []string{"pi"})
		}
		if got := fmt.Sprint(all.harnessNames(), " ", all.secrets(true)); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.requests, got, c.want)
		}
	}
}
