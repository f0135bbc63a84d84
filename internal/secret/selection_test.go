package secret

import (
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/message"
)

func newItem(kind Kind, name, value string) Item {
	return Item{Kind: kind, Name: name, Value: []byte(value)}
}

var items = []Item{
	newItem(Secret, "PASS", "thursday-CANARY-71"),
	newItem(Secret, "NESTED", "{{secret:PASS}}"),
	newItem(Plain, "REGION", "eu-central-1"),
	newItem(Token, "codex", "login-CANARY"),
}

func TestEnvironment(t *testing.T) {
	const pass, nested, region = "PASS=thursday-CANARY-71", "NESTED={{secret:PASS}}", "REGION=eu-central-1"
	for name, c := range map[string]struct {
		selection Selection
		inherited []string
		want      []string
	}{
		"the pack wins":               {Selection{}, []string{"PASS=old", "A=1", "PASS=older"}, []string{pass, "A=1", nested, region}},
		"key and token are withheld":  {Selection{Only: []string{"PASS"}}, []string{"ENVO_KEY=k", "ENVO_TOKEN=t"}, []string{pass}},
		"inherited references stay":   {Selection{Only: []string{}}, []string{"PROMPT={{secret:PASS}}"}, []string{"PROMPT={{secret:PASS}}"}},
		"only drops inherited copies": {Selection{Only: []string{"REGION"}}, []string{pass, "NESTED=mine"}, []string{"NESTED=mine", region}},
		"references resolve once": {
			Selection{Only: []string{}, Assignments: []string{"URL=db://u:{{secret:PASS}}@{{secret:REGION}}/x", "B={{secret:NESTED}}"}},
			nil, []string{"URL=db://u:thursday-CANARY-71@eu-central-1/x", "B={{secret:PASS}}"},
		},
		"an assignment wins": {Selection{Assignments: []string{"REGION="}}, nil, []string{pass, nested, "REGION="}},
	} {
		if got, err := c.selection.Environment(Recipient{Inherited: c.inherited}, NewIndex(items)); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestOrdinaryAssignmentsPass(t *testing.T) {
	for _, assignment := range []string{
		`JSON={"a":{"b":1}}`, "ZONE=eu-central-1", "MAX_TOKENS=100000000", "TOKEN_FILE=secrets/token.txt", "SSH_PRIVATE_KEY=/keys/id_ed25519",
		"URL=http://localhost:8080/a@b", "SHA=0123456789abcdef0123456789abcdef01234567", "JOB=task-runner-for-nightly", "npm_config_cache=x",
		"DATABASE_URL=postgres://test:test@localhost/test", "DB_PASSWORD=only for tests", "STRIPE_KEY=sk_test_0123456789abcdef",
	} {
		if got, err := (Selection{Assignments: []string{assignment}}).Environment(Recipient{}, NewIndex(items)); err != nil || !slices.Contains(got, assignment) {
			t.Errorf("%s: got %q, %v", assignment, got, err)
		}
	}
}

func TestBadAssignmentsSayWhatToTypeAndNoValue(t *testing.T) {
	for assignment, want := range map[string]string{
		"A={{secret:NOPE}}":                 "the pack has PASS, NESTED, REGION",
		"A={{secret:codex}}":                "not a variable of the pack",
		"A={{secret:thursday-CANARY-71}}":   "looks like a value",
		"A={{secret:sk-CANARY0123456789}}":  "looks like a value",
		"A={{CANARY}}":                      "'A={{secret:NAME}}'",
		"A={{ secret:PASS }}":               "not a reference",
		"A={{secret:PASS}":                  "not a reference",
		"A={secret:PASS}":                   "not a reference",
		"A={{secret:}}":                     "not a reference",
		"A=Bearer thursday-CANARY-71":       "'A={{secret:PASS}}'",
		"CANARY":                            "NAME=VALUE",
		"thursday-CANARY-71=":               "NAME=VALUE",
		"ENVO_KEY={{secret:PASS}}":          "never reaches",
		"A=" + strings.Repeat("x", 128<<10): "128 KiB",
	} {
		_, err := Selection{Assignments: []string{assignment}}.Environment(Recipient{}, NewIndex(items))
		if err == nil {
			t.Errorf("%.40s was accepted", assignment)
		} else if msg := err.Error() + "\n" + message.HintOf(err); !strings.Contains(msg, want) || strings.Contains(msg, "CANARY") {
			t.Errorf("%.40s: %s", assignment, msg)
		}
	}
}

func TestVariableThatThePackCannotGiveStopsTheCommand(t *testing.T) {
	for _, kind := range []Kind{Missing, Undeliverable} {
		items := append(slices.Clone(items), newItem(kind, "DSN", ""))
		for _, refused := range []Selection{{}, {Only: []string{"DSN"}}, {Force: true, Assignments: []string{"A={{secret:DSN}}"}}} {
			if _, err := refused.Environment(Recipient{}, NewIndex(items)); err == nil || !strings.Contains(err.Error(), "DSN") {
				t.Errorf("%c %+v: %v", kind, refused, err)
			}
		}
		for _, allowed := range []Selection{{Force: true}, {Only: []string{"PASS"}}} {
			if env, err := allowed.Environment(Recipient{}, NewIndex(items)); err != nil || slices.Contains(env, "DSN=") {
				t.Errorf("%c %+v: %q, %v", kind, allowed, env, err)
			}
		}
	}
}

func TestAgentGetsConfigurationAndOnlyTheSecretsThatAreForIt(t *testing.T) {
	items := append(slices.Clone(items), newItem(Secret, "MODEL_KEY", "model-CANARY"))
	to := Recipient{Inherited: []string{"PASS=thursday-CANARY-71", "OLD=CANARY", "A=1"}, Given: map[string]bool{"OLD": true}, IsAgent: true, ModelVariables: []string{"MODEL_KEY"}}
	for name, c := range map[string]struct {
		selection Selection
		want      string
	}{
		"unasked": {Selection{}, "A=1 REGION=eu-central-1 MODEL_KEY=model-CANARY"},
		"give":    {Selection{Give: []string{"NESTED"}}, "A=1 NESTED={{secret:PASS}} REGION=eu-central-1 MODEL_KEY=model-CANARY"},
		"only":    {Selection{Only: []string{"PASS"}, Give: []string{"NESTED"}}, "A=1 NESTED={{secret:PASS}}"},
		"env":     {Selection{Only: []string{"PASS"}, Assignments: []string{"B={{secret:PASS}}"}}, "A=1 B=thursday-CANARY-71"},
	} {
		if got, err := c.selection.Environment(to, NewIndex(items)); err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestSessionBindsItsCommandsAndStillMasksWhatItLeavesOut(t *testing.T) {
	bound := Bind(items, Selection{Only: []string{"REGION"}, Assignments: []string{"ALIAS={{secret:PASS}}", "GONE={{secret:DROPPED}}"}})
	if got, err := (Selection{}).Environment(Recipient{}, NewIndex(bound)); err != nil || strings.Join(got, " ") != "ALIAS=thursday-CANARY-71 REGION=eu-central-1" {
		t.Errorf("got %q, %v", got, err)
	}
	for _, wider := range []Selection{{Only: []string{"PASS"}}, {Assignments: []string{"A={{secret:PASS}}"}}} {
		if _, err := wider.Environment(Recipient{}, NewIndex(bound)); err == nil || !strings.Contains(err.Error(), "was not given") {
			t.Errorf("%+v: %v", wider, err)
		}
	}
	if name, _ := secretIn("thursday-CANARY-71", bound); name != "PASS" {
		t.Errorf("the value that was left out is masked as %q", name)
	}
}
