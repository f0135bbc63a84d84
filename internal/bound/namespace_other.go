//go:build !linux

package bound

import "syscall"

func namespace(string) string { return "" }

func binderAttributes() []*syscall.SysProcAttr { return []*syscall.SysProcAttr{{}} }
