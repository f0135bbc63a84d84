package login

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLoginIsNotLinkedForOpenCode2(t *testing.T) {
	for _, c := range []struct {
		installedAt, script string
		refused             bool
	}{
		{"lib/node_modules/@opencode/cli/bin/opencode.exe", "exit 1", true},
		{"lib/node_modules/opencode-ai/bin/opencode.exe", "echo 2.0.0", false},
		{".opencode/bin/opencode", "echo opencode v2.2.5", true},
		{".opencode/bin/opencode", "echo 1.19.5", false},
		{".opencode/bin/opencode", "exit 1", false},
	} {
		bin, program := t.TempDir(), filepath.Join(t.TempDir(), c.installedAt)
		must(t, os.MkdirAll(filepath.Dir(program), 0o700))
		must(t, os.WriteFile(program, []byte("#!/bin/sh\n"+c.script), 0o700))
		must(t, os.Symlink(program, bin+"/opencode"))
		t.Setenv("PATH", bin)
		for _, named := range []string{"", "opencode", program} {
			if err := CheckLink("opencode", named); (err != nil) != c.refused {
				t.Errorf("%+v, named as %q: %v", c, named, err)
			}
		}
		must(t, CheckLink("codex", ""))
	}
	t.Setenv("PATH", "")
	must(t, CheckLink("opencode", ""))
	wantError(t, CheckLink("opencode", "@opencode/cli@latest"), "plaintext")
}
