package author

import (
	"testing"
)

func TestAuthPathsAreRecordedSoThatTheyHoldAnywhere(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	t.Chdir("/")
	for spec, want := range map[string]struct{ target, source string }{
		"codex":                            {"~/.codex/auth.json", ""},
		"codex=/home/ann/.codex/auth.json": {"~/.codex/auth.json", ""},
		"codex=~/spare=1.json":             {"~/.codex/auth.json", "~/spare=1.json"},
		"codex=home/anna/auth.json":        {"~/.codex/auth.json", "/home/anna/auth.json"},
		"tool=/home/ann/.tool/login":       {"~/.tool/login", ""},
	} {
		if c, err := declare(spec); err != nil || c.TargetPath != want.target || c.Capture.SourcePath != want.source {
			t.Errorf("%s: got %+v, %v", spec, c, err)
		}
	}
}
