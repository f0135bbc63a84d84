//go:build !linux

package supervise

import "syscall"

// diesWithParent is more than this system offers.
func diesWithParent() *syscall.SysProcAttr { return nil }
