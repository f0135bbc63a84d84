package main

import (
	"os"
	"os/exec"
	"path/filepath"
)

// firstRelease is the commit against which some targets are set.
const firstRelease = "efa304b"

// released returns the envofs of the first release, built from this repository's history.
func (l *lab) released() string {
	dir := filepath.Join(l.dir, "released")
	if os.Mkdir(dir, 0o755) == nil {
		build := exec.CommandContext(l.ctx, "sh", "-ec", `git archive "$1" | tar -x -C "$2"; cd "$2"; go build -trimpath ./cmd/envofs`, "sh", firstRelease, dir)
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		check(build.Run())
	}
	return filepath.Join(dir, "envofs")
}
