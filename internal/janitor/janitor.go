// Package janitor cleans up after a process that is killed.
//
// A janitor is a second envofs process that waits on a pipe from the first.
// The kernel closes the pipe however that one ends, kill -9 included.
package janitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/workdir"
)

// Command is the hidden subcommand that calls Main.
const Command = "_janitor"

// A Chore is what to clean up. Exactly one of Server and Run is set.
type Chore struct {
	Dir      string  // a mountpoint, or if Attached a workdir
	Attached bool    `json:",omitempty"`
	Server   proc.ID `json:",omitzero"`
	Run      proc.ID `json:",omitzero"`
}

// A Janitor is a waiting process.
type Janitor struct {
	process *exec.Cmd
	pipe    io.WriteCloser
}

// Hire starts a janitor that does chore if this process ends without dismissing it.
func Hire(chore Chore) (*Janitor, error) {
	j := &Janitor{process: proc.Detached(Command, chore.Dir)}
	var err error
	if j.pipe, err = j.process.StdinPipe(); err == nil {
		err = j.process.Start()
	}
	if err == nil {
		err = json.NewEncoder(j.pipe).Encode(chore)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start the process that cleans up after a crash: %w", err)
	}
	return j, nil
}

// Dismiss ends the janitor, its chore undone.
func (j *Janitor) Dismiss() {
	_ = j.process.Process.Kill()
	_ = j.process.Wait()
}

// Main is the janitor's process.
func Main() error {
	proc.CloseInherited()
	text, err := io.ReadAll(os.Stdin) // returns when the employer is gone
	var chore Chore
	if err = errors.Join(err, json.Unmarshal(text, &chore)); err != nil {
		return err
	}
	switch {
	case chore.Run != proc.ID{}:
		_, err = workdir.Leave(chore.Run)
	case chore.Attached:
		err = workdir.Release(chore.Server)
	default:
		var table mount.Table
		table, err = mount.ReadTable()
		if m, ok := table.At(chore.Dir); ok && m.Dead() { // a live one has replaced ours
			err = m.Unmount()
		}
	}
	return err
}
