package login

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

// moved returns the variable that makes a provider's harness look for its login away from
// the usual path, and where it looks. Both are empty if there is none.
func moved(p harness.Provider) (variable, path string) {
	variable, below, _ := strings.Cut(strings.TrimPrefix(p.Moved, "$"), "/")
	dir := os.Getenv(variable)
	if dir == "" {
		return "", ""
	}
	path, usual := filepath.Join(disk.ExpandHome(dir), below), disk.ExpandHome(p.Path)
	here, _ := os.Stat(filepath.Dir(path))
	there, _ := os.Stat(filepath.Dir(usual))
	if path == usual || os.SameFile(here, there) {
		return "", ""
	}
	return variable, path
}

// CheckWhichFile refuses to guess which login is meant, where the harness uses one away
// from the usual path. Renewing the wrong one would log its owner out.
func CheckWhichFile(p harness.Provider) error {
	variable, path := moved(p)
	if !exists(path) {
		return nil
	}
	return message.WithHint(fmt.Errorf("%s leads %s to another login than the one in %s", variable, p.Name, p.Path),
		"name the file that you mean: `--auth %s` or `--auth %s=%s`", message.ForShell(p.Name+"="+path), p.Name, p.Path)
}

// HiddenBy returns the variable that leaves a provider's harness with no login, although
// one is linked at the usual path. It is empty if there is none.
func HiddenBy(provider string) string {
	p, _ := harness.ProviderNamed(provider)
	variable, path := moved(p)
	if exists(path) {
		return ""
	}
	return variable
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
