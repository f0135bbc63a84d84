package mount

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/pack"
)

// The files below .envo through which commands talk to a server.
const (
	DoctorFile  = "doctor.json"
	RefreshFile = "control/refresh"
	StatusFile  = "control/status"
	EnvironFile = "secrets/environ"
)

// Status is the content of control/status.
type Status struct {
	proc.ID
	Mountpoint  string      `json:"mountpoint"`
	Workdir     string      `json:"workdir,omitempty"`
	Source      string      `json:"source"`
	Project     string      `json:"project"`
	Environment string      `json:"environment"`
	PackVersion int         `json:"packVersion"`
	Harnesses   []string    `json:"harnesses"`
	Secrets     string      `json:"secrets"` // the guard's mode
	SecretKeys  []string    `json:"secretKeys"`
	Skills      []string    `json:"skills"`
	AllowUIDs   []uint32    `json:"allowUids,omitempty"`
	Watch       string      `json:"watch,omitempty"`
	MountedAt   time.Time   `json:"mountedAt"`
	LastRefresh *RefreshLog `json:"lastRefresh"`
	Counters    Counters    `json:"counters"`
}

// Version names what is mounted, as in "acme/dev v3".
func (s Status) Version() string {
	return pack.Manifest{Project: s.Project, Environment: s.Environment, PackVersion: s.PackVersion}.String()
}

// A RefreshLog is how one refresh went.
type RefreshLog struct {
	At      time.Time `json:"at"`
	Changed bool      `json:"changed"`
	Error   string    `json:"error,omitempty"`
	Hint    string    `json:"hint,omitempty"`
}

// Err returns why the refresh failed, or nil.
func (r *RefreshLog) Err() error {
	if r == nil || r.Error == "" {
		return nil
	}
	return hint.With(errors.New(r.Error), "%s", r.Hint)
}

// Counters count from the start of the mount.
type Counters struct {
	fs.Counters
	Refreshes       int `json:"refreshes"`
	FailedRefreshes int `json:"failedRefreshes"`
}

// path locates a file of the view's .envo, which `up` mounts by itself.
func (m Mount) path(name string) string {
	if _, err := os.Lstat(filepath.Join(m.Point, EnvoDir)); err == nil {
		return filepath.Join(m.Point, EnvoDir, name)
	}
	return filepath.Join(m.Point, name)
}

// ErrDead is wrapped by ServerGone.
var ErrDead = errors.New("dead")

// ServerGone is the error for a mountpoint or workdir that has lost its server.
func ServerGone(dir string) error {
	return hint.With(fmt.Errorf("the mount for %s is %w: its server is gone", dir, ErrDead),
		"mount it again, or clean up with `envofs down %s`", quote.Shell(dir))
}

// explain gives the cause of an error from the mount, where that can be told.
func (m Mount) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errSilent):
		return hint.With(fmt.Errorf("the server for %s %w", m.Workdir(), err),
			"if it was stopped, as by Ctrl-Z, continue it; `envofs down %s` unmounts it", quote.Shell(m.Workdir()))
	case m.owner != os.Geteuid() && errors.Is(err, os.ErrPermission):
		return m.foreign()
	case m.Dead():
		return ServerGone(m.Workdir())
	}
	return err
}

func (m Mount) foreign() error {
	return hint.With(fmt.Errorf("the mount at %s belongs to uid %d", m.Point, m.owner), "run this as that user, or with sudo if it is root's")
}

var errSilent = errors.New("does not answer")

// ask runs a call on the mount that a stopped server would leave waiting for ever.
func ask[T any](call func() (T, error)) (answer T, err error) {
	type outcome struct {
		answer T
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		answer, err := call()
		done <- outcome{answer, err}
	}()
	select {
	case o := <-done:
		return o.answer, o.err
	case <-time.After(8 * time.Second):
		return answer, errSilent
	}
}

// ReadJSON decodes one of the view's JSON files.
func (m Mount) ReadJSON(name string, into any) error {
	text, err := ask(func() ([]byte, error) { return os.ReadFile(m.path(name)) })
	if err != nil {
		return m.explain(err)
	}
	return json.Unmarshal(text, into)
}

// Status asks the server how it is.
func (m Mount) Status() (status Status, err error) {
	err = m.ReadJSON(StatusFile, &status)
	return status, err
}

// Refresh moves the mount to its source's newest version, and returns the
// status after that.
func (m Mount) Refresh() (Status, error) {
	failure := os.WriteFile(m.path(RefreshFile), []byte("1\n"), 0)
	status, err := m.Status()
	if err != nil || failure == nil {
		return status, err
	}
	if cause := status.LastRefresh.Err(); cause != nil {
		failure = cause
	}
	return status, fmt.Errorf("%s stays mounted: %w", status.Version(), failure)
}
