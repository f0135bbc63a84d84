// Package proc identifies processes and their ancestors.
package proc

import (
	"os"
	"slices"
)

// Name is the process name that every envofs process gives itself, whatever
// its binary is called.
const Name = "envofs"

// An ID names one process, where a pid may come to name another.
type ID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
}

// A Process is a process as it was when it was looked at.
type Process struct {
	ID
	Name    string
	parent  int
	leaders [2]int // of its process group and its session
	exited  bool   // but not yet reaped
}

// Self returns the ID of this process.
func Self() ID { return IDOf(os.Getpid()) }

// IDOf returns the ID of the process that has a pid now.
func IDOf(pid int) ID {
	p, _ := read(pid)
	return ID{pid, p.Start}
}

// Alive reports whether the process is still running.
func (id ID) Alive() bool {
	p, err := read(id.PID)
	return err == nil && p.ID == id && !p.exited
}

// Ancestry returns the process that a thread belongs to, then its parent, and
// so on as far as they can be seen.
func Ancestry(thread int) []Process {
	var chain []Process
	const maxDepth = 1024 // pids that are reused during the walk could form a cycle
	for pid := processOf(thread); pid > 0 && len(chain) < maxDepth; {
		p, err := read(pid)
		if err != nil {
			break
		}
		chain = append(chain, p)
		pid = p.parent
	}
	return chain
}

// WithLeaders adds to an ancestry those of the process's group and session
// leaders. They tell where a process came from after its parent has exited.
func WithLeaders(ancestry []Process) []Process {
	if len(ancestry) == 0 {
		return nil
	}
	for _, leader := range ancestry[0].leaders {
		if !slices.ContainsFunc(ancestry, func(p Process) bool { return p.PID == leader }) {
			ancestry = slices.Concat(ancestry, Ancestry(leader))
		}
	}
	return ancestry
}
