//go:build !linux

package workdir

import "os"

// Only Linux mounts, so nothing is attached here.

func identify(string) identity { return identity{} }

func holdOthersOff(*os.File) {}
