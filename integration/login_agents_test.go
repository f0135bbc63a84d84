package integration

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/integration/agent"
	"github.com/envofs/envofs/internal/testenv"
)

// promptTokens returns the tokens with which an agent prompted the model, without repeats.
func promptTokens(result agent.Result) (tokens []string) {
	for _, request := range result.Requests {
		if request.IsPrompt() {
			tokens = append(tokens, request.Token())
		}
	}
	return slices.Compact(tokens)
}

// modelBeside returns a model that also answers as the issuer, since an agent
// and its envofs have one proxy between them.
func modelBeside(t *testing.T, issuer *testenv.Issuer) *agent.Model {
	model := agent.NewModel(t)
	for _, path := range []string{"/oauth/token", "/v1/oauth/token", "/api/accounts/oauth/token"} {
		model.Handle("POST "+path, issuer)
	}
	return model
}

func forEachSubscribedAgent(t *testing.T, test func(*testing.T, subscriber, *agent.CLI)) {
	t.Parallel()
	for _, cli := range agent.All {
		t.Run(cli.Harness, func(t *testing.T) {
			cli.Require(t)
			test(t, newSubscriber(t), cli)
		})
	}
}

func TestAgentSendsThePacksTokenAndThenTheRenewedOne(t *testing.T) {
	forEachSubscribedAgent(t, func(t *testing.T, s subscriber, cli *agent.CLI) {
		// The model decides when the token has expired, but pi goes by its own clock.
		const piMargin = 5 * time.Minute // it takes a token with less left for expired
		left := 10 * time.Minute
		if cli == agent.Pi {
			left = piMargin + 15*time.Second
		}
		login, model := s.issuer.LogIn("ann", left), agent.NewModel(t)
		s.issuerIsDown() // until the agent has used the pack's token
		s.envofs("up", s.packLogin(cli.Harness, login.File(cli.Harness)), "--harness", cli.Harness).ok()

		var expiredAt time.Time
		expire := func() {
			s.issuer.Intercept(nil)
			for start := time.Now(); time.Since(start) < patience/2; time.Sleep(50 * time.Millisecond) {
				if report, _ := s.command("cat", ".envo/doctor").Output(); !strings.Contains(string(report), "cannot be renewed") {
					break
				}
			}
			if cli == agent.Pi {
				time.Sleep(time.Until(login.Expires) - piMargin)
			}
			model.Reject(login.Access)
			expiredAt = time.Now()
		}
		result := cli.Run(t, agent.Turn{
			Dir: s.Dir, Home: s.Home, Model: model, NoAPIKey: true, Script: []agent.Step{agent.Shell("true").After(expire)},
		})

		grants := s.issuer.Grants()
		if got := promptTokens(result); len(grants) != 1 || !slices.Equal(got, []string{login.Access, grants[0].Access}) {
			t.Errorf("it prompted with %q, and the issuer made %d grants", got, len(grants))
		}
		if stall := time.Since(expiredAt); stall > 40*time.Second { // the least that pi spends on a lock it cannot make
			t.Errorf("it stalled for %v", stall)
		}
		s.run("test", "-L", s.path(loginPath(cli.Harness))).ok()
		s.envofs("down").ok()
		s.wantNoTokenOnDisk()
	})
}

func TestAgentWakesUpLoggedInFromAPackWhoseTokenHasExpired(t *testing.T) {
	forEachSubscribedAgent(t, func(t *testing.T, s subscriber, cli *agent.CLI) {
		source := s.packLogin(cli.Harness, s.issuer.LogIn("ann", longExpired).File(cli.Harness))
		result := cli.Run(t, agent.Turn{
			Dir: s.Dir, Home: s.Home, NoAPIKey: true, Model: modelBeside(t, s.issuer),
			Env:     []string{"ENVO_KEY=" + strings.TrimSpace(readFile(t, fixture("test.key")))},
			Wrapper: []string{binDir + "/envofs", "run", source, "--"},
		})
		if got := promptTokens(result); !slices.Equal(got, []string{s.onlyGrant().Access}) {
			t.Errorf("it prompted with %q", got)
		}
		s.run("test", "!", "-L", s.path(loginPath(cli.Harness))).ok()
		s.wantNoTokenOnDisk()
	})
}

// No real issuer can be tried, so each harness is the reference: given an
// expired login of its own, it shows what its issuer expects.
func TestGrantIsTheOneThatTheHarnessSends(t *testing.T) {
	for name, c := range map[string]struct {
		cli   *agent.CLI
		entry string
		args  []string
	}{
		"claude-code":     {cli: agent.ClaudeCode},
		"codex":           {cli: agent.Codex},
		"opencode":        {cli: agent.OpenCode},
		"pi/anthropic":    {cli: agent.Pi},
		"pi/openai-codex": {agent.Pi, "openai-codex", []string{"--provider", "openai-codex", "--model", "gpt-5.5"}},
		"pi/openai":       {agent.Pi, "openai", []string{"--provider", "openai", "--model", "gpt-5.5"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.cli.Require(t)
			issuer := testenv.NewIssuer(t)
			u, model := newUser(t).with(issuer.Env()...), modelBeside(t, issuer)
			login := issuer.LogIn("ann", longExpired)
			file := login.File(c.cli.Harness)
			if c.entry != "" {
				file = "{" + login.Entry(c.entry) + "}"
			}
			if c.entry == "openai" {
				file = strings.Replace(file, `"type"`, `"clientId": "registered-at-login", "type"`, 1)
			}
			u.write(loginPath(c.cli.Harness), file)
			// The model is also the agent's proxy, so it hears the issuer's real name.
			result, _ := c.cli.Try(t, agent.Turn{
				Home: u.Home, Model: model, NoAPIKey: true, Args: c.args,
				Env: []string{"CODEX_REFRESH_TOKEN_URL_OVERRIDE=https://auth.openai.com/oauth/token"},
			})
			if len(issuer.Requests()) == 0 {
				t.Fatalf("the harness asked for no grant:\n%s", result.Console)
			}

			u.write("~/ours.json", strings.Replace(file, login.Refresh, issuer.Grants()[0].Refresh, 1))
			must(t, os.Remove(u.path(loginPath(c.cli.Harness))))
			asked := len(issuer.Requests())
			u.envofs("pack", "acme/agent", "--auth", c.cli.Harness+"="+u.path("~/ours.json")).ok()
			requests := issuer.Requests()
			theirs, ours := requests[0], requests[asked]
			ours.Fields["refresh_token"] = login.Refresh
			if !reflect.DeepEqual(theirs, ours) {
				t.Errorf("the harness sends\n%+v\nand envofs sends\n%+v", theirs, ours)
			}
		})
	}
}

func TestCodexRecoversFromATokenThatIsRevokedEarly(t *testing.T) {
	t.Parallel()
	agent.Codex.Require(t)
	for _, when := range []string{"never", "before the turn", "during the turn"} {
		t.Run(when, func(t *testing.T) {
			s := subscribe(newUser(t))
			source, login := s.packCodex(24 * time.Hour)
			s.envofs("up", source, "--harness", "codex").ok()
			model := modelBeside(t, s.issuer) // a grant that Codex asked for would count too
			revoke := func(at string) {
				if at == when {
					model.Reject(login.Access)
				}
			}
			revoke("before the turn")
			result := agent.Codex.Run(t, agent.Turn{
				Dir: s.Dir, Home: s.Home, Model: model, NoAPIKey: true,
				Script: []agent.Step{agent.Shell("true").After(func() { revoke("during the turn") })},
			})

			want := []string{login.Access}
			if when != "never" {
				want = append(want, s.onlyGrant().Access)
			} else if n := len(s.issuer.Requests()); n > 0 {
				t.Errorf("the issuer was asked %d times", n)
			}
			if got := promptTokens(result); !slices.Equal(got, want) {
				t.Errorf("it prompted with %q, want %q", got, want)
			}
			s.envofs("down").ok()
			s.wantNoTokenOnDisk()
		})
	}
}

func TestDoctorNamesTheCommandThatReplacesARevokedToken(t *testing.T) {
	forEachSubscribedAgent(t, func(t *testing.T, s subscriber, cli *agent.CLI) {
		login, model := s.issuer.LogIn("ann", 24*time.Hour), agent.NewModel(t)
		s.envofs("up", s.packLogin(cli.Harness, login.File(cli.Harness)), "--harness", cli.Harness).ok()
		model.Reject(login.Access)
		s.envofs("doctor").ok().says("`envofs refresh --renew`")
		s.envofs("refresh", "--renew").ok().says("renewed").hides(s.issuer.Tokens()...)

		result := cli.Run(t, agent.Turn{Dir: s.Dir, Home: s.Home, Model: model, NoAPIKey: true})
		if got := promptTokens(result); !slices.Equal(got, []string{s.onlyGrant().Access}) {
			t.Errorf("it prompted with %q", got)
		}
	})
}
