package run

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/supervise"
	"github.com/envofs/envofs/internal/view"
)

// ErrIncomplete means that the pack lacks something, which has been reported.
var ErrIncomplete = errors.New("the pack is incomplete")

// Enter is Run for .envo/enter, whose path is program. It takes the values from
// the view that serves it, and in a container links logins and skills into HOME.
func (j Job) Enter(program string) (supervise.Result, error) {
	envo := filepath.Dir(program)
	agent.RejoinSession()
	time.AfterFunc(100*time.Millisecond, func() { keepInMemory(program) })
	force := j.Force
	j.Force = true // the doctor decides, and has said what is left out
	command := agent.Find(j.Args)
	return j.run(command, func(s *supply, _ *agent.Session) error {
		if err := s.fromView(envo); err != nil {
			return err
		}
		var report doctor.Report
		if err := disk.ReadJSON(filepath.Join(envo, mount.DoctorFile), &report); err != nil {
			return err
		}
		report = report.InContainer()
		j.Report.Findings(report.Checks)
		if !report.OK && !force {
			return ErrIncomplete
		}
		var home view.Home
		if err := disk.ReadJSON(filepath.Join(envo, view.HomeFile), &home); err != nil {
			return err
		}
		furnishHome(home, envo, command, j.Report)
		return nil
	})
}

// keepInMemory reads all of a program into the page cache. A page that it first
// needed after its view was unmounted would end it, and its command with it.
func keepInMemory(program string) {
	if file, err := os.Open(program); err == nil {
		_, _ = io.Copy(io.Discard, file)
		file.Close()
	}
}
