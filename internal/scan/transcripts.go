package scan

import (
	"errors"
	"io/fs"
	"os"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/xdg"
)

// Transcripts returns the folders in which this user's agents keep conversations.
func Transcripts() []string {
	var candidates, present []string
	for _, h := range harness.All {
		for _, path := range h.Transcripts {
			candidates = append(candidates, xdg.Expand(path))
		}
	}
	// These move a harness's folder. The usual one may still hold older sessions.
	for _, moved := range []struct{ variable, below string }{
		{"CLAUDE_CONFIG_DIR", ""}, {"CODEX_HOME", ""}, {"PI_CODING_AGENT_DIR", ""}, {"XDG_DATA_HOME", "/opencode"},
	} {
		if dir := os.Getenv(moved.variable); dir != "" {
			candidates = append(candidates, dir+moved.below)
		}
	}
	for _, path := range candidates {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			present = append(present, path)
		}
	}
	return present
}
