//go:build !linux

package supervise

import "syscall"

// diesWithParent is more than this system offers.
func diesWithParent() *syscall.SysProcAttr { return nil }

// widen leaves a pipe as it is: its size is fixed here.
func widen(int) {}
