package mount

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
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
	return message.WithHint(errors.New(r.Error), "%s", r.Hint)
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

// IsAt reports whether the server's own mountpoint is point. JSON has replaced
// any bytes of the former that are not UTF-8, and so does a conversion to runes.
func (s Status) IsAt(point string) bool { return s.Mountpoint == string([]rune(point)) }
