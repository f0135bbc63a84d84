//go:build !linux

package crypto

import "golang.org/x/sys/unix"

// ForbidDumps keeps this process and its children out of core dumps.
func ForbidDumps() error { return unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) }

// The rest protects and speeds up a long-lived server, which only Linux has.

func excludeFromDumps([]byte) {}

func preferHugePages([]byte) {}

func avoidHugePages([]byte) {}

func holdSignals() (release func()) { return func() {} }
