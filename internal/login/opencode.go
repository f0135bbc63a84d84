package login

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/envofs/envofs/internal/hint"
)

// The npm packages of OpenCode, before and from version 2.
const (
	openCode1Package = "opencode-ai"
	openCode2Package = "@opencode/cli"
)

// CheckLink says why a provider's login must not be linked into the home
// directory, or returns nil. program is the command or the npm package that
// starts that provider's harness; "" stands for the one on PATH.
//
// It may run OpenCode to ask its version, so ask once and keep the answer.
func CheckLink(provider, program string) error {
	if provider != "opencode" || !isOpenCode2(cmp.Or(program, "opencode")) {
		return nil
	}
	return hint.With(errors.New("OpenCode 2 would ignore it, or copy it into its database in plaintext and never read it again"),
		"give it an API key with `envofs pack --drop-auth opencode --auth openai` (or --auth anthropic), or use OpenCode 1")
}

func isOpenCode2(program string) bool {
	if strings.HasPrefix(program, openCode2Package) {
		return true
	}
	path, err := exec.LookPath(program)
	if err != nil {
		return false
	}
	// Its place answers at once, where starting it takes up to a second.
	installed, _ := filepath.EvalSymlinks(path)
	switch {
	case strings.Contains(installed, "/node_modules/"+openCode2Package):
		return true
	case strings.Contains(installed, "/node_modules/"+openCode1Package+"/"):
		return false
	}
	return majorVersion(path) >= 2
}

// majorVersion returns the first number of what a program prints for --version, or 0.
func majorVersion(path string) int {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "--version")
	cmd.WaitDelay = time.Second
	printed, _ := cmd.Output() // a program that fails may still have said it
	version := regexp.MustCompile(`(\d+)\.\d+\.\d+`).FindSubmatch(printed)
	if version == nil {
		return 0
	}
	major, _ := strconv.Atoi(string(version[1]))
	return major
}
