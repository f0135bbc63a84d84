// Package mount finds envofs mounts in the kernel's table, talks to them
// through their control files, and unmounts them.
package mount

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"github.com/envofs/envofs/fs"
)

// Where `up` mounts, relative to the workdir. It takes the second when the
// first already has files.
const (
	EnvoDir = ".envo"
	LiveDir = ".envo/live"
)

// A Mount is an envofs entry of the mount table.
type Mount struct {
	Point string
	// id and device are unique among live mounts only: the kernel reuses both at once.
	id, device int
	owner      int
	// covered is set if something is mounted on top, as a sandbox does to hide a path.
	covered bool
}

// A Table is the envofs mounts that this process can see, oldest first.
type Table []Mount

// ReadTable reads the kernel's mount table, which touches no mount.
func ReadTable() (Table, error) {
	entries, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("cannot read the mount table: %w", err)
	}
	var table Table
	for _, entry := range entries {
		if entry.FSType != fs.Type {
			continue
		}
		if entry.Root != "/" && entry.Root != "/"+EnvoDir {
			continue // a bind of some part that has no control files
		}
		m := Mount{Point: entry.Mountpoint, id: entry.ID, device: entry.Minor, owner: -1}
		m.covered = slices.ContainsFunc(entries, func(other *mountinfo.Info) bool {
			return other.Parent == entry.ID && other.Mountpoint == entry.Mountpoint && other.FSType != fs.Type
		})
		for option := range strings.SplitSeq(entry.VFSOptions, ",") {
			if uid, ok := strings.CutPrefix(option, "user_id="); ok {
				m.owner, _ = strconv.Atoi(uid)
			}
		}
		table = append(table, m)
	}
	return table, nil
}

// At returns the mount that shows at the first of points that has one.
func (t Table) At(points ...string) (Mount, bool) {
	for _, point := range points {
		for _, m := range slices.Backward(t) {
			if m.Point == point {
				return m, true
			}
		}
	}
	return Mount{}, false
}

// In returns the mount that `up` would have made in a workdir.
func (t Table) In(workdir string) (Mount, bool) {
	return t.At(filepath.Join(workdir, EnvoDir), filepath.Join(workdir, LiveDir))
}

// Current returns m as the table has it now: a directory above may have been renamed.
func (t Table) Current(m Mount) (Mount, bool) {
	if i := slices.IndexFunc(t, func(now Mount) bool { return now.id == m.id && now.device == m.device }); i >= 0 {
		return t[i], true
	}
	return m, false
}

// Mounted reports whether m is still what shows at its Point.
func (m Mount) Mounted() bool {
	table, _ := ReadTable()
	now, ok := table.At(m.Point)
	return ok && now == m
}

// Own returns this user's mounts, without their bind mounts.
func (t Table) Own() Table {
	var own Table
	for _, m := range t {
		if m.owner == os.Geteuid() && !slices.ContainsFunc(own, func(other Mount) bool { return other.device == m.device }) {
			own = append(own, m)
		}
	}
	return own
}

// Workdir returns the directory that m is attached to, if `up` made it.
func (m Mount) Workdir() string {
	for _, suffix := range []string{"/" + EnvoDir, "/" + LiveDir} {
		if dir, ok := strings.CutSuffix(m.Point, suffix); ok {
			return filepath.Join("/", dir)
		}
	}
	return m.Point
}

// Dead reports whether m's server is gone. A stat would not tell: the kernel
// answers that from its cache.
func (m Mount) Dead() bool {
	_, err := ask(func() (any, error) { return nil, syscall.Statfs(m.Point, new(syscall.Statfs_t)) })
	return disconnected(err)
}

// ClearDead unmounts what shows at the first of points that has a mount, unless that is live.
func ClearDead(points ...string) (live bool, err error) {
	table, err := ReadTable()
	m, mounted := table.At(points...)
	if mounted && m.Dead() {
		return false, m.Unmount()
	}
	return mounted, err
}

// disconnected reports whether err is the kernel's word for a mount without a server.
func disconnected(err error) bool {
	return errors.Is(err, syscall.ENOTCONN) || errors.Is(err, syscall.ECONNABORTED)
}
