// Package testenv tells tests what the machine offers and where the fixtures are.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Missing ends a test that lacks something: it fails in CI and skips elsewhere.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of a program on PATH, or ends the test as Missing does.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not installed; `make deps` installs it", name)
	}
	return path
}

// FUSE ends the test as Missing does unless this user can open /dev/fuse.
func FUSE(t testing.TB) {
	t.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		Missing(t, "FUSE is unavailable: %v", err)
	}
	_ = device.Close()
}

// Envo returns the format's own client. No registry carries it, so a test
// without it skips, in CI too.
func Envo(t testing.TB) string {
	t.Helper()
	path := os.Getenv("ENVO_BIN")
	if path == "" {
		t.Skip("ENVO_BIN does not name an envo binary")
	}
	return path
}

// Home points HOME at an empty directory for the rest of the test, clears the
// variables that would lead elsewhere, and returns the directory.
func Home(t testing.TB) string {
	t.Helper()
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, name := range []string{
		"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME",
		"ENVO_KEY", "ENVO_TOKEN", "ENVO_REGISTRY", "CREDENTIALS_DIRECTORY",
	} {
		t.Setenv(name, "")
	}
	return home
}

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "../../..")
}

// Fixture returns the absolute path of a file below testdata.
func Fixture(path string) string { return filepath.Join(Root(), "testdata", path) }
