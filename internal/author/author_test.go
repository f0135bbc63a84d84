package author

import (
	"fmt"
	"testing"

	"github.com/envofs/envofs/pack"
)

func TestNewerVersionIsChosenUnlessTheHistoryHasForked(t *testing.T) {
	onDay := func(m pack.Manifest, day int) pack.Manifest {
		m.CreatedAt = fmt.Sprintf("2026-01-%02dT00:00:00.000Z", day)
		return m
	}
	byEnvo := func(version, day int) pack.Manifest { return onDay(pack.Manifest{PackVersion: version}, day) }
	root := byEnvo(1, 5)
	for name, c := range map[string]struct {
		older, newer pack.Manifest
		forked       bool
	}{
		"a child":                    {root, onDay(root.Next(), 6), false},
		"a child under a slow clock": {root, onDay(root.Next(), 4), false},
		"a later pack of envo's":     {onDay(root.Next(), 6), byEnvo(3, 7), false},
		"siblings":                   {onDay(root.Next(), 6), onDay(root.Next(), 7), true},
		"a longer branch":            {onDay(root.Next(), 6), onDay(onDay(root.Next(), 7).Next(), 8), true},
		"a fresh start":              {byEnvo(7, 6), byEnvo(1, 7), true},
	} {
		ahead, aheadErr := publishedIsNewer(c.older, c.newer)
		behind, behindErr := publishedIsNewer(c.newer, c.older)
		if (aheadErr != nil) != c.forked || (behindErr != nil) != c.forked || !c.forked && (!ahead || behind) {
			t.Errorf("%s: got %v, %v and %v, %v", name, ahead, aheadErr, behind, behindErr)
		}
	}
}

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
