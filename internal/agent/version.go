package agent

import (
	"context"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/proc"
)

// HasDaemon reports whether a version of h is one with h.Daemon. program is the
// command or the npm package that starts it.
func HasDaemon(h harness.Harness, program string) bool {
	pkg, version := cutVersion(program)
	if !slices.Contains(h.Packages, pkg) {
		pkg, version = identify(h, program)
	} else if version == "" { // asking npx could start a download
		version = versionOfPackage("node_modules/" + pkg)
	}
	if !semver.IsValid("v" + version) {
		return pkg == h.Daemon.Package // whose latest version has one
	}
	return semver.Compare("v"+version, "v"+h.Daemon.Since) >= 0
}

// identify returns a command's package, and its version if that can be told.
func identify(h harness.Harness, command string) (pkg, version string) {
	// Its package answers at once, where starting it takes up to a second.
	path := resolve(command)
	for _, pkg := range h.Packages {
		if above, _, ok := strings.Cut(path, "/node_modules/"+pkg+"/"); ok {
			return pkg, versionOfPackage(above + "/node_modules/" + pkg)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	ask := exec.CommandContext(ctx, command, "--version")
	ask.Env, ask.WaitDelay = proc.CleanEnvironment(), time.Second
	answer, _ := ask.Output()
	return h.Packages[0], string(regexp.MustCompile(`\d+\.\d+\.\d+`).Find(answer))
}

func versionOfPackage(dir string) string {
	var manifest struct{ Version string }
	_ = disk.ReadJSON(dir+"/package.json", &manifest)
	return manifest.Version
}
