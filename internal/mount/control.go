package mount

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/pack"
)

// The files below .envo through which commands talk to a server.
const (
	DoctorFile  = "doctor.json"
	RefreshFile = "control/refresh"
	RenewFile   = "control/renew"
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

// IsAt reports whether the server's own mountpoint is point. JSON has replaced the
// bytes of Mountpoint that are not UTF-8; converting point to runes does the same.
func (s Status) IsAt(point string) bool { return s.Mountpoint == string([]rune(point)) }

// maxEnviron is more than the listing of any pack that is within the limits.
const maxEnviron = 32 << 20

// Envo returns the path of the view's .envo.
func (m Mount) Envo() string { return m.path("") }

// Environ returns the listing of the mount's variables, for secret.Read.
func (m Mount) Environ() (*crypto.Secret, error) {
	listing, err := readEnviron(func() string { return m.path(EnvironFile) })
	return listing, m.explain(err)
}

// ReadEnviron is Environ for a view that is known only by the path of its .envo.
func ReadEnviron(envo string) (*crypto.Secret, error) {
	return readEnviron(func() string { return filepath.Join(envo, EnvironFile) })
}

// readEnviron takes the path from a function, since finding it may wait for the server too.
func readEnviron(path func() string) (*crypto.Secret, error) {
	file, err := ask(func() (*os.File, error) { return os.Open(path()) })
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return crypto.ReadSecret(file, maxEnviron)
}
